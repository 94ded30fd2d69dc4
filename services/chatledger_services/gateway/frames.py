"""The bytes of server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from pydantic_core import to_json

from chatledger.domain.recorded import RecordedEvent

HEARTBEAT = b": heartbeat\n\n"

# SSE ends a line at CR and LF only, but clients built on `splitlines` also end one at these.
_ESCAPES = [(mark.encode(), b"\\u%04x" % ord(mark)) for mark in "\x85\u2028\u2029"]


def frame(event: str, data: bytes, event_id: object = None) -> bytes:
    """One event. `data` may hold line feeds, but no carriage return."""
    head = f"event: {event}\n" if event_id is None else f"id: {event_id}\nevent: {event}\n"
    return b"%sdata: %s\n\n" % (head.encode(), data.replace(b"\n", b"\ndata: "))


def json_frame(event: str, value: object, event_id: object = None) -> bytes:
    """An event whose data is JSON on one line."""
    return frame(event, one_line(to_json(value)), event_id)


def one_line(json: bytes) -> bytes:
    """The same JSON, with nothing in its strings that any client takes for the end of a line."""
    if not json.isascii():
        for mark, escape in _ESCAPES:
            json = json.replace(mark, escape)
    return json


async def event_frames(events: AsyncGenerator[RecordedEvent]) -> AsyncGenerator[bytes]:
    """The log's events, each under its type, with its version as its id."""
    async with aclosing(events):
        async for event in events:
            yield json_frame(event.type, event, event.version)
