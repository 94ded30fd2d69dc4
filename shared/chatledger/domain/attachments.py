"""Attachments: the images, sounds and files inside messages. See docs/log-format.md.

The data of a large one leaves its message when that is written, and a reference takes its place.
State, views and hashes know only the reference. The data is put back on the way out.
"""

import binascii
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import quote, unquote_to_bytes

from chatledger.domain.values import Json, encode, sha256
from chatledger.errors import InvalidInput

Value = TypeVar("Value")
AttachmentForm = Literal["inline", "links"]

MIN_DETACHED_CHARACTERS = 32 * 1024
REFERENCE = "^chatledger-attachment:[0-9]{1,9}:[A-Za-z0-9_-]{43}$"
"""How many characters a reference stands for, and their hash."""

_is_reference = re.compile(REFERENCE).fullmatch
_data_url_header = re.compile("data:[^,]{0,256},", re.IGNORECASE).match
_is_media_type = re.compile("[a-z0-9.+-]{1,64}/[a-z0-9.+-]{1,128}").fullmatch
_DATA_FIELDS = ("data", "file_data")
_FIELDS = frozenset(("url", "image_url", *_DATA_FIELDS))
_OPAQUE_FIELDS = ("tool_calls", "function_call")
"""Shaping a request may turn these into text, where no reference would be found again."""


class Attachment(NamedTuple):
    """An image, sound or file. Its type and name are what its sender said."""

    data: bytes
    media_type: str
    name: str | None


def size_of(reference: str) -> int:
    """The length of the data that a reference stands for."""
    return int(reference.split(":")[1])


def hash_of(reference: str) -> str:
    """The hash of the data that a reference stands for."""
    return reference.split(":")[2]


def detached(value: Value, found: dict[str, str] | None = None) -> Value:
    """`value` with references in place of large data, which is added to `found`."""
    if not _has_data_field(value):
        return value

    def reference_to(data: str) -> str:
        if len(data) < MIN_DETACHED_CHARACTERS or not data.isascii():
            return data
        reference = f"chatledger-attachment:{len(data)}:{sha256(data.encode())}"
        if found is not None:
            found[reference] = data
        return reference

    return _map_data(value, reference_to)


def references(value: object) -> list[str]:
    """The references in `value`, each once."""
    if not _has_data_field(value):
        return []
    return list(dict.fromkeys(filter(_is_reference, all_data(value))))


def whole_size(message: Json) -> int:
    """The bytes that a message takes as JSON, with the data of its attachments."""
    return len(encode(message)) + sum(map(size_of, references(message)))


def attached_again(value: Value, data: Mapping[str, str]) -> Value:
    """`value` with the data of these references put back."""
    return _map_data(value, lambda given: data.get(given, given))


def wants_links(form: AttachmentForm) -> bool:
    """Check a caller's choice."""
    if form not in ("inline", "links"):
        raise InvalidInput(f"attachments must be inline or links, not {str(form)[:40]!r}")
    return form == "links"


def linked(message: Json, conversation: str, message_id: int) -> Json:
    """The message with a link in place of each attachment's data, whatever its size."""
    if not isinstance(content := message.get("content"), list):
        return message
    path = f"/api/conversations/{quote(conversation, safe='')}/messages/{message_id}/attachments"
    parts, links = list(content), {}
    for index, part in enumerate(content):
        if data := all_data(part):
            url = links[data[0]] = f"{path}/{index}"
            parts[index] = part | {"attachment": {"url": url, "media_type": _media_type(part)}}
    shown = message | {"content": parts}
    return _map_strings(shown, lambda header, data: links.get(data, header + data))


def part_with_data(message: Json, index: int) -> Json | None:
    """The part of the message's content at `index`, if that holds an attachment."""
    content = message.get("content")
    parts = content[index : index + 1] if isinstance(content, list) and index >= 0 else []
    return next(filter(all_data, parts), None)


def attachment_of(part: Json) -> Attachment:
    """What a part holds, once its data is back in it."""
    header, text = _all_strings(part)[0]
    data = unquote_to_bytes(text)
    if not header or header.lower().endswith(";base64,"):
        try:
            data = b64decode(data + b"==", altchars=b"-_")
        except binascii.Error:
            raise InvalidInput("the attachment is not valid base64") from None
    name = _details(part).get("filename")
    return Attachment(data, _media_type(part), name if isinstance(name, str) else None)


def _has_data_field(value: Any) -> bool:
    """Few messages have one, and this is far quicker than a search for the data."""
    if type(value) is dict:
        if not _FIELDS.isdisjoint(value):
            return True
        value = value.values()
    elif type(value) is not list:
        return False
    for item in value:  # noqa: SIM110 (a generator would take twice as long)
        if type(item) is not str and _has_data_field(item):
            return True
    return False


def _details(part: Json) -> Json:
    """A part's fields, and those of the objects in it."""
    inner = (value for value in part.values() if isinstance(value, dict))
    return part | {name: value for fields in inner for name, value in fields.items()}


def _media_type(part: Json) -> str:
    details, (header, _) = _details(part), _all_strings(part)[0]
    sound = {"wav": "audio/wav", "mp3": "audio/mpeg"}.get(str(details.get("format")))
    said = header[len("data:") : -1] or details.get("media_type") or details.get("mime_type")
    name = str(said or sound).partition(";")[0].strip().lower()
    return name if _is_media_type(name) else "application/octet-stream"


def _all_strings(value: object) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    _map_strings(value, lambda header, data: found.append((header, data)))
    return found


def all_data(value: object) -> list[str]:
    """The data of each attachment in `value`, or its reference."""
    return [data for _, data in _all_strings(value)]


def _map_data(value: Value, convert: Callable[[str], str]) -> Value:
    def keep_header(header: str, data: str) -> str | None:
        return None if (new := convert(data)) is data else header + new

    return _map_strings(value, keep_header)


def _map_strings(value: Value, convert: Callable[[str, str], str | None]) -> Value:
    """Convert each string that holds data, given as its data URL's header and the rest.

    None leaves a string as it is, and a value in which nothing changes is not copied.
    """
    converted: Value = _visit(value, "", convert)
    return converted


def _visit(item: Any, name: str, convert: Callable[[str, str], str | None]) -> Any:
    if type(item) is str and name in _FIELDS:
        header = found[0] if (found := _data_url_header(item)) else ""
        if header or name in _DATA_FIELDS:
            return convert(header, item[len(header) :]) or item
    elif type(item) is dict and name not in _OPAQUE_FIELDS:
        new = {k: seen for k, v in item.items() if (seen := _visit(v, k, convert)) is not v}
        return item | new if new else item
    elif type(item) is list and name not in _OPAQUE_FIELDS:
        items = [_visit(each, "", convert) for each in item]
        return items if any(a is not b for a, b in zip(items, item, strict=True)) else item
    return item
