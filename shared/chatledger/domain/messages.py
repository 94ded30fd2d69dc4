"""Messages: plain dicts in OpenAI's chat shape, stored as they came."""

import base64
import binascii
import codecs
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal, NotRequired, TypedDict, cast
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel

from chatledger.domain.attachments import references
from chatledger.domain.values import Json, Timestamp, encode, storable
from chatledger.errors import InvalidInput, TooLarge

_AUDIO_FORMATS = {
    **dict.fromkeys(["audio/wav", "audio/x-wav", "audio/wave", "audio/vnd.wave"], "wav"),
    **dict.fromkeys(["audio/mpeg", "audio/mp3"], "mp3"),
}


def file_part(url: str, media_type: str, name: str) -> Json:
    """An image, audio, text or file part. Only an image may be a link: nothing is fetched."""
    kind = media_type.partition(";")[0].strip().lower() or "application/octet-stream"
    scheme = url[:8].partition(":")[0].lower()
    if kind.startswith("image/") and scheme in ("http", "https"):
        return {"type": "image_url", "image_url": {"url": url}}
    if scheme != "data":
        raise _refusal(name, "is a link, which a model cannot open: send it as a data: URL")
    data = _bytes_of(url, name)
    is_media = kind.startswith(("image/", "audio/", "application/pdf")) and "+xml" not in kind
    if not is_media and (text := _text_of(data)) is not None:
        return {"type": "text", "text": attached(name, text)}
    if kind.startswith("text/"):
        raise _refusal(name, "is not UTF-8 or UTF-16 text")
    encoded = base64.b64encode(data).decode()
    if kind.startswith("audio/"):
        if not (audio_format := _AUDIO_FORMATS.get(kind)):
            raise _refusal(name, f"is {kind[:40]}, and models take audio only as WAV or MP3")
        return {"type": "input_audio", "input_audio": {"data": encoded, "format": audio_format}}
    url = f"data:{kind};base64,{encoded}"
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": name, "file_data": url}}


def attached(name: object, text: str = "") -> str:
    """A file in words: its name, and its text if that is known."""
    heading = f"[Attachment: {name}]" if name else "[Attachment]"
    return f"{heading}\n{text}" if text else heading


def _bytes_of(url: str, name: str) -> bytes:
    header, _, payload = url.partition(",")
    data = unquote_to_bytes(payload)
    if header.lower().endswith(";base64"):
        try:
            data = base64.b64decode(b"".join(data.split()), altchars=b"-_", validate=True)
        except binascii.Error:
            raise _refusal(name, "is not valid base64") from None
    if not data:
        raise _refusal(name, "is empty")
    return data


def _text_of(data: bytes) -> str | None:
    """Browsers give Markdown no type and CSV a spreadsheet's, so the bytes decide."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        return None if "\0" in text else text
    return None


def _refusal(name: str, cause: str) -> InvalidInput:
    return InvalidInput(f"the file {name[:80]!r} {cause}")


ROLES = ("system", "developer", "user", "assistant", "tool", "function")
INSTRUCTION_ROLES = ("system", "developer")
MASK = "[redacted]"
MAX_MESSAGES = 10_000
"""The most messages that one write may hold."""

MessageLike = Mapping[str, Any] | BaseModel
MessagesLike = str | MessageLike | Sequence[MessageLike]


def as_messages(given: MessagesLike, role: str = "user", most: int = MAX_MESSAGES) -> list[Json]:
    """Checked private copies of `given`. Bare text becomes one message in `role`."""
    if isinstance(given, str):
        if not given and role == "user":
            raise InvalidInput("the question is empty")
        given = [{"role": role, "content": given}]
    elif not isinstance(given, list | tuple):
        given = [given]  # type: ignore[list-item]
    if len(given) > most:
        raise TooLarge(f"{len(given):,} messages in one write; the limit is {most:,}")
    messages: list[Json] = storable([_plain(message) for message in given], "a message")
    for number, message in enumerate(messages, 1):
        if fault := fault_in(message):
            raise InvalidInput(f"message {number}: {fault}")
    return messages


def as_answer(given: MessagesLike) -> Json:
    """A checked private copy of a whole answer."""
    messages = as_messages(given, role="assistant")
    if [message["role"] for message in messages] != ["assistant"]:
        raise InvalidInput("an answer is one message, with the role assistant")
    return messages[0]


def leading_instructions(messages: Sequence[Json]) -> list[Json]:
    """The system and developer messages that stand before any other."""
    return list(takewhile(lambda message: message["role"] in INSTRUCTION_ROLES, messages))


def text_of(message: Json) -> str:
    """The words of a message, without its images, tool calls or reasoning."""
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


def with_text(message: Json, change: Callable[[str], str]) -> Json:
    """A copy of the message, with each of its texts changed."""
    content = message.get("content")
    if isinstance(content, list):
        parts = [
            part | {"text": change(part["text"])} if isinstance(part.get("text"), str) else part
            for part in content
        ]
        return message | {"content": parts}
    return message | {"content": change(content)} if content else message


def attachments(message: Json) -> list[Json]:
    """The parts of a message that are images, sounds or files."""
    content = message.get("content")
    return [part for part in content if "text" not in part] if isinstance(content, list) else []


def described(message: Json, note: str = "attached") -> str:
    """What a message says, in plain text, with a line that names each attachment."""
    audio = message.get("audio")
    spoken = audio.get("transcript") if isinstance(audio, dict) else None
    lines = [text_of(message) or str(message.get("refusal") or spoken or "")]
    for part in attachments(message):
        held = part.get(part["type"])
        name = held.get("filename") if isinstance(held, dict) else None
        kind = part["type"].removeprefix("input_").removesuffix("_url")
        lines.append(str(held) if kind == "refusal" else f"[{note}: {str(name or kind)[:200]}]")
    return "\n".join(filter(None, lines))


class Message(TypedDict):
    """A message in OpenAI's chat shape, with any other fields that it came with."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: NotRequired[str | list[Json] | None]
    tool_calls: NotRequired[list[Json] | None]
    tool_call_id: NotRequired[str | None]
    metadata: NotRequired[Json | None]


class Feedback(TypedDict):
    """What someone thinks of a message, or a named score of it."""

    rating: float | None
    comment: str | None


class HistoryLabels(TypedDict):
    """What history adds to a message."""

    id: int
    status: Literal["streaming", "completed", "cancelled", "failed"]
    created_at: Timestamp
    turn_id: NotRequired[str]
    finish_reason: NotRequired[str]
    choices: NotRequired[list[Json]]
    parent_id: NotRequired[int]
    siblings: NotRequired[list[int]]
    feedback: NotRequired[Feedback]
    scores: NotRequired[dict[str, Feedback]]


class HistoryMessage(Message, HistoryLabels):
    """A message as history shows it. Fields of its own that labels hide are under `shadowed`."""

    shadowed: NotRequired[Json]


def labelled(message: Json, labels: HistoryLabels) -> HistoryMessage:
    """Add history's labels to a stored message, whose shape was checked when it was written."""
    shown = {**message, **labels}
    if shadowed := {name: message[name] for name in labels if name in message}:
        shown["shadowed"] = shadowed
    return cast(HistoryMessage, shown)


def has_content(message: Json) -> bool:
    """Whether a provider would accept this assistant message as having a body."""
    return any(map(message.get, ("content", "tool_calls", "refusal", "function_call", "audio")))


def _plain(message: object) -> object:
    if type(message) is dict:
        return message
    if isinstance(message, BaseModel):  # Such as the openai SDK's `choices[0].message`.
        return message.model_dump(mode="json", exclude_unset=True)
    return dict(message) if isinstance(message, Mapping) else message


def stand_in(unknown: Json) -> Json:
    """A message that holds, as JSON, what a client sent in an unknown shape."""
    role, call_id = unknown.get("role"), unknown.get("tool_call_id")
    message = {"role": role if role in ROLES else "user", "content": encode(unknown).decode()}
    return message | {"tool_call_id": call_id} if isinstance(call_id, str) else message


def fault_in(message: object) -> str | None:
    """Why a value cannot be stored as a message."""
    if not isinstance(message, dict):
        return f"expected an object with a role, found {type(message).__name__}"
    role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
    if role not in ROLES:
        return f"role {str(role)[:40]!r} is not one of {', '.join(ROLES)}"
    if content is None and role not in ("assistant", "function"):
        return f"a {role} message needs content"
    if not (content is None or isinstance(content, str) or _objects_with(content, "type")):
        return "content must be a string, or a list of parts that each have a type"
    if calls is not None and not _objects_with(calls, "id"):
        return "tool_calls must be a list of objects that each have an id"
    if not isinstance(message.get("tool_call_id"), str | None):
        return "tool_call_id must be a string"
    if not isinstance(message.get("metadata"), dict | None):
        return "metadata must be an object"
    if references(message):
        return "it holds the ledger's reference to an attachment: send the attachment's own data"
    return None


def _objects_with(items: object, key: str) -> bool:
    return isinstance(items, list) and all(
        isinstance(item, dict) and isinstance(item.get(key), str) for item in items
    )
