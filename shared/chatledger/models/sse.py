"""Cutting a response's bytes into frames: server-sent events, or a body that came in their place.

The frames' bytes add up to the response's, so a client can be given exactly what was sent.
"""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from itertools import pairwise
from typing import Self

from msgspec import Struct

from chatledger.domain.values import MAX_BYTES, Json, decode, encode, one_line
from chatledger.models.errors import ProviderDisconnected, ProviderError

# A frame ends at a blank line. Some servers leave that out between two lines of data.
_END = re.compile(rb"\n\r?\n|\r\r|\}(?:\r\n|\r|\n)(?=data: ?[{\[])")
_LONGEST_END = 16
_BLANK = BOM_UTF8 + b" \t\r\n"
_BODY_STARTS = b"{[<"
# Unlike faster parsers, this one lets half an emoji and NaN through, for a reader to mend.
_decode_leniently = json.JSONDecoder(strict=False).decode


class Frame(Struct, gc=False):
    """One event or comment of a stream, or with `is_body`, all of an answer that is no stream."""

    raw: bytes
    event: bytes = b""
    data: bytes = b""
    is_body: bool = False

    @classmethod
    def of(cls, value: Json, event: str = "") -> Self:
        """An event that the ledger spells itself."""
        name, data = encode(event)[1:-1], one_line(_encode(value))
        return cls((b"event: %b\n" % name if name else b"") + b"data: %b\n\n" % data, name, data)

    @classmethod
    def body(cls, value: Json) -> Self:
        """A body that the ledger spells itself."""
        return cls(data := _encode(value), data=data, is_body=True)

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing of the answer, as a comment or the mark of the end does."""
        return self.data in (b"", b"null", DONE.data)

    def json(self) -> Json:
        """Its data as an object. The data of an `error` event always gives one with an error."""
        value = parse(self.data)
        if isinstance(value, list) and len(value) == 1:  # Gemini wraps its error in a list.
            value = value[0]
        if isinstance(value, dict) and (self.event != b"error" or {"error", "type"} & value.keys()):
            return value
        if self.event == b"error":
            return {"error": value or self.data.decode(errors="replace") or "no reason given"}
        if self.is_body:
            raise ProviderError("the provider sent neither an event stream nor JSON")
        raise ProviderError("the provider sent a chunk that is not a JSON object")


DONE = Frame(b"data: [DONE]\n\n", data=b"[DONE]")


class FrameParser:
    """Give `feed` the bytes as they come, and then call `finish`."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._first = b""
        """The first byte that is not blank, which tells a body from a stream."""

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that these bytes complete."""
        pending, ends = self._pending, [0]
        searched = max(len(pending) - _LONGEST_END, 0) if self._first else 0
        pending += data
        self._first = self._first or data.lstrip(_BLANK)[:1]
        if self._first and self._first not in _BODY_STARTS:
            ends += [end.end() for end in _END.finditer(pending, searched)]
        frames = [_frame(bytes(pending[start:end])) for start, end in pairwise(ends)]
        del pending[: ends[-1]]
        if len(pending) > MAX_BYTES:
            raise ProviderError(f"the provider sent a chunk of more than {MAX_BYTES:,} bytes")
        return frames

    def finish(self) -> list[Frame]:
        """What is left when the response ends. Raises if it ended in the middle of a frame."""
        rest, self._pending = bytes(self._pending), bytearray()
        if rest and self._first and self._first in _BODY_STARTS:
            return [Frame(rest, data=rest.removeprefix(BOM_UTF8), is_body=True)]
        last = _frame(rest)
        if not (last.is_empty or last.event == b"error" or parse(last.data) is not None):
            raise ProviderDisconnected("the provider's stream ended in the middle of a chunk")
        return [last] if rest else []


def parse(data: bytes) -> object:
    """The value that a provider's JSON spells, or None if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return decode(data)
    with suppress(ValueError, RecursionError):
        return _decode_leniently(data.decode(errors="replace"))
    return None


def _frame(raw: bytes) -> Frame:
    event, data = b"", []
    for line in raw.removeprefix(BOM_UTF8).splitlines():  # Bytes split at CR and LF only.
        name, _, value = line.lstrip().partition(b":")
        if name == b"data":
            data.append(value.strip())
        elif name == b"event":
            event = value.strip()
        elif name == b"error":  # As llama.cpp spells it.
            event, data = name, [value.strip()]
        elif line.startswith(b"{") and not data:  # A bare error, after the stream has begun.
            return Frame(raw, b"error", raw[raw.index(line) :])
    return Frame(raw, event, b"\n".join(data).strip())


def _encode(value: Json) -> bytes:
    try:
        return encode(value)
    except UnicodeEncodeError:  # Half an emoji, which only an escape can spell.
        return json.dumps(value).encode()
