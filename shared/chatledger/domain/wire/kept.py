"""Keeping an API's own items beside a message, without storing their text a second time.

They stand in the message's `metadata.wire`, with the name of their `api`. In a request that has
just been read they are whole, as `items`. In the log they are an `outline`, in which a string that
the message holds is a pointer into the message: `{"$": path, "span": [start, end]}`. A pointer
with no span stands for the object that the text there spells, such as a tool call's arguments.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from chatledger.domain.attachments import MIN_DETACHED_CHARACTERS
from chatledger.domain.values import Json, canonical, decode

Path = list[str | int]

_POINTER = "$"
_LITERAL = "$$"
_TEXT_FIELDS = frozenset(
    {"text", "content", "refusal", "thinking", "reasoning", "arguments", "input", "output"}
)
_DATA_FIELDS = frozenset({"image_url", "url", "file_data", "data"})
"""Large data stays in an outline, where it then gives way to the same blob as in the message."""
_SHORTEST = 16
"""A shorter string takes less room than its pointer."""


def keeping(message: Json, api: str, items: list[Json]) -> Json:
    """The message, with the items that it was read from."""
    return with_wire(message, {"api": api, "items": items})


def with_wire(message: Json, wire: Json | None) -> Json:
    """The message, with this in place of what it kept."""
    metadata = {k: v for k, v in (message.get("metadata") or {}).items() if k != "wire"}
    metadata |= {"wire": wire} if wire else {}
    bare = {name: value for name, value in message.items() if name != "metadata"}
    return bare | {"metadata": metadata} if metadata else bare


def wire_of(message: Json) -> Json:
    """What a message keeps of the API that it came by. Empty for chat completions."""
    metadata = message.get("metadata")
    wire = metadata.get("wire") if isinstance(metadata, dict) else None
    return wire if isinstance(wire, dict) else {}


def kept_items(message: Json, api: str) -> list[Json] | None:
    """The message's items as they came, if they came by this API."""
    wire = wire_of(message)
    if wire.get("api") != api:
        return None
    items = wire["items"] if "items" in wire else filled(wire.get("outline"), message)
    return items if isinstance(items, list) and all(type(i) is dict for i in items) else None


def outline(value: Any, source: Json) -> Any:
    """A copy of `value`, with a pointer for each text that `source` holds."""
    texts = list(_texts(source, []))
    content = source.get("content")
    if type(content) is str and content[:1] == "{" and value == [parsed(content)]:
        return [{_POINTER: ["content"]}]  # An item of an unknown kind, which is stored as its JSON.

    def copy(each: Any, field: str) -> Any:
        if isinstance(each, list):
            return [copy(member, field) for member in each]
        if isinstance(each, dict):
            for path, text in texts if field == "input" else ():
                if path[-1] == "arguments" and canonical(parsed(text)) == canonical(each):
                    return {_POINTER: path}
            fields = {name: copy(member, name) for name, member in each.items()}
            return {_LITERAL: fields} if _POINTER in each or _LITERAL in each else fields
        if isinstance(each, str) and _may_point(each, field):
            for path, text in texts:
                if (start := text.find(each)) >= 0:
                    return pointer(path, start, start + len(each))
        return each

    return copy(value, "")


def pointer(path: Path, start: int, end: int) -> Json:
    """Stands in an outline for part of the text at `path`."""
    return {_POINTER: path, "span": [start, end]}


def pointers_in(value: Any) -> Iterator[Json]:
    """The pointers in an outline that have a span."""
    match value:
        case {"$": list(), "span": [int(), int()]}:
            yield value
        case dict() | list():
            for member in value.values() if isinstance(value, dict) else value:
                yield from pointers_in(member)


def filled(value: Any, source: Json) -> Any:
    """The value that an outline stands for."""
    if isinstance(value, list):
        return [filled(member, source) for member in value]
    if not isinstance(value, dict):
        return value
    if _POINTER in value:
        return _follow(value, source)
    fields = value[_LITERAL] if isinstance(value.get(_LITERAL), dict) else value
    return {name: filled(member, source) for name, member in fields.items()}


def parsed(arguments: Any) -> Json:
    """The object that a tool call's arguments spell. It is empty if they were cut short."""
    try:
        value = decode(arguments)
    except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _may_point(text: str, field: str) -> bool:
    is_small_data = field in _DATA_FIELDS and len(text) < MIN_DETACHED_CHARACTERS
    return len(text) >= _SHORTEST and (field in _TEXT_FIELDS or is_small_data)


def _follow(reference: Json, source: Any) -> str | Json:
    try:
        for step in reference[_POINTER]:
            source = source[step]
        if "span" not in reference:
            return parsed(source)
        start, end = reference["span"]
        return source[start:end] if isinstance(source, str) else ""
    except (LookupError, TypeError, ValueError):  # Any caller can write a message's metadata.
        return ""


def _texts(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str) and len(value) >= _SHORTEST:
        yield path, value
    elif isinstance(value, list):
        for number, member in enumerate(value):
            yield from _texts(member, [*path, number])
    elif isinstance(value, dict):
        for name, member in value.items():
            if name != "metadata":
                yield from _texts(member, [*path, name])
