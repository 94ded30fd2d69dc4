"""A response of server-sent events, with heartbeats and bounded memory."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from chatledger import RecordedEvent
from chatledger.access.grant import Unauthorized
from chatledger.domain.values import one_line
from chatledger_services.gateway.auth.middleware import require_still_valid
from chatledger_services.gateway.http.bodies import openapi_text
from chatledger_services.gateway.http.errors import report

HEARTBEAT = b": heartbeat\n\n"

T = TypeVar("T")

MEDIA_TYPE = "text/event-stream"
MAY_STREAM = openapi_text(MEDIA_TYPE)
"""The `responses` of a route under /v1 that streams if it is asked to."""
_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}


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


async def while_connected(receive: Receive, work: Coroutine[Any, Any, T]) -> T:
    """Run `work`. If the caller hangs up first, cancel it and raise `ClientDisconnect`."""
    task = asyncio.current_task()
    assert task is not None
    watcher = asyncio.create_task(_cancel_on_disconnect(receive, task))
    try:
        return await work
    except asyncio.CancelledError:
        if watcher.done() and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


def _problem_frame(error: Exception) -> bytes:
    return json_frame("error", report(error))


class EventStream(Response):
    """Sends `frames`. If they raise or are broken off, `error_frame` makes the last one.

    It stops reading while the client is behind: the log keeps the rest.
    """

    media_type = MEDIA_TYPE

    def __init__(
        self,
        frames: AsyncGenerator[bytes],
        headers: Mapping[str, str] | None = None,
        error_frame: Callable[[Exception], bytes] = _problem_frame,
    ) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers({**_HEADERS, **(headers or {})})
        self._frames = frames
        self._error_frame = error_frame
        self._sent_at = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send frames until they end or the reader leaves."""
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        if scope["method"] == "HEAD":  # Following would block the connection's next request.
            await send({"type": "http.response.body"})
            return
        # In this task, each frame would have to wake every middleware.
        sending = asyncio.create_task(self._send_frames(scope, send))
        try:
            await while_connected(receive, self._send_heartbeats(scope, send, sending))
        except ClientDisconnect:
            if not sending.done():  # The server calls a response's end a disconnect, too.
                raise
        except Unauthorized as refusal:
            if sending.cancel():
                await send({"type": "http.response.body", "body": self._error_frame(refusal)})
        finally:
            sending.cancel()

    async def _send_frames(self, scope: Scope, send: Send) -> None:
        last = b""
        try:
            async with scope["app"].state.lifecycle.reading(), aclosing(self._frames) as frames:
                async for data in frames:
                    self._sent_at = time.monotonic()
                    await send({"type": "http.response.body", "body": data, "more_body": True})
        except Exception as error:
            last = self._error_frame(error)
        await send({"type": "http.response.body", "body": last})

    async def _send_heartbeats(self, scope: Scope, send: Send, sending: asyncio.Task[None]) -> None:
        """One after each silence, until `sending` ends."""
        seconds = scope["app"].state.settings.heartbeat_seconds
        while not sending.done():
            if (left := self._sent_at + seconds - time.monotonic()) > 0:
                await asyncio.wait([sending], timeout=left)
                continue
            await require_still_valid(scope)
            self._sent_at = time.monotonic()
            if not sending.done():
                await send({"type": "http.response.body", "body": HEARTBEAT, "more_body": True})
        sending.result()


async def _cancel_on_disconnect(receive: Receive, task: asyncio.Task[Any]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    task.cancel()
