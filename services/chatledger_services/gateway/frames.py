"""The bytes of server-sent events."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from pydantic_core import to_json

from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import one_line

HEARTBEAT = b": heartbeat\n\n"


def frame(event: str, data: bytes, event_id: object = None) -> bytes:
    """One event. `data` may hold line feeds, but no carriage return."""
    head = f"event: {event}\n" if event_id is None else f"id: {event_id}\nevent: {event}\n"
    return b"%sdata: %s\n\n" % (head.encode(), data.replace(b"\n", b"\ndata: "))


def json_frame(event: str, value: object, event_id: object = None) -> bytes:
    """An event whose data is JSON on one line."""
    return frame(event, one_line(to_json(value)), event_id)


def data_frames(values: Iterable[bytes]) -> bytes:
    """An event with no name for each piece of JSON."""
    return one_line(b"".join([b"data: %b\n\n" % value for value in values]))


async def event_frames(events: AsyncGenerator[RecordedEvent]) -> AsyncGenerator[bytes]:
    """The log's events, each under its type, with its version as its id."""
    async with aclosing(events):
        async for event in events:
            yield json_frame(event.type, event, event.version)
