"""Settings as a shell gives them: a JSON file, and `a.b=value` arguments."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger_services.cli.options import as_text


def read_object(path: Path) -> Json:
    """The JSON object in a file."""
    try:
        found = from_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidInput(f"{path} is not JSON in UTF-8: {error}") from None
    if not isinstance(found, dict):
        raise InvalidInput(f"{path} must hold a JSON object")
    return found


def assign(settings: Json, assignments: Iterable[str]) -> Json:
    """Change `settings` in place, and return them."""
    for assignment in assignments:
        key, equals, value = (as_text(assignment) or "").partition("=")
        if not (key and equals):
            raise InvalidInput(f"expected KEY=VALUE, found {assignment[:80]!r}")
        *path, last = key.split(".")
        section = settings
        for name in path:
            if not isinstance(section.get(name), dict):
                section[name] = {}
            section = section[name]
        section[last] = _json_or_text(value)
    return settings


def _json_or_text(value: str) -> Any:
    try:
        return from_json(value.encode(), allow_inf_nan=False)
    except ValueError:
        return value
