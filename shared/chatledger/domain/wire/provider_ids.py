"""The ids by which a request has its provider open something that the provider keeps."""

from collections.abc import Iterator
from typing import Any

_ID_FIELDS = frozenset(
    {"file_id", "file_ids", "container", "container_id", "vector_store_ids"}
    | {"approval_request_id", "skill_id"}
)
_CALLERS_OWN = frozenset(
    {"parameters", "schema", "output_schema", "metadata", "headers"}
    | {"arguments", "input_schema", "client_metadata"}
)
"""A name inside these fields is the caller's, and means nothing to the provider."""


def stored_ids(value: Any) -> Iterator[str]:
    """The ids of the files, containers and the like that a provider keeps, anywhere in `value`."""
    if isinstance(value, list):
        for member in value:
            yield from stored_ids(member)
    elif isinstance(value, dict):
        for name, member in value.items():
            if name in _ID_FIELDS:
                named = member if isinstance(member, list) else [member]
                yield from (each for each in named if isinstance(each, str))
            if name not in _CALLERS_OWN and isinstance(member, list | dict):
                yield from stored_ids(member)
