"""A conversation's events: a page of them, or all of them as they happen."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request
from msgspec import Raw
from pydantic_core import to_json

from chatledger import Page, RecordedEvent
from chatledger.access.visibility import visible_events
from chatledger.api.internals import parts_of
from chatledger.domain.attachments import AttachmentForm
from chatledger.views.pages import number_in
from chatledger_services.gateway.dependencies import CONVERSATION, ChatDep, LastVersion, Limit
from chatledger_services.gateway.http.bodies import JsonRoute
from chatledger_services.gateway.http.sse import MEDIA_TYPE, EventStream, event_frames

router = APIRouter(prefix=CONVERSATION, tags=["events"], route_class=JsonRoute)

_PAGE_BYTES = 8 * 2**20


@router.get("/events", response_model=Page[RecordedEvent] | EventStream)
async def read_events(
    request: Request,
    chat: ChatDep,
    after: Annotated[int, Query(ge=0)] = 0,
    limit: Limit = 100,
    cursor: str | None = None,
    seen: LastVersion = None,
    attachments: AttachmentForm = "inline",
) -> Page[Raw] | EventStream:
    """A page of the events after a version. With `Accept: text/event-stream`, follow them."""
    if cursor is not None:
        after = number_in(cursor)
    if MEDIA_TYPE not in request.headers.get("accept", ""):
        events = chat.events(after, attachments=attachments)
        return await _page(visible_events(request.auth, events), limit)
    parts_of(chat).log.connection.require_up()  # A follower would wait the outage out in silence.
    events = chat.events(after if seen is None else seen, follow=True, attachments=attachments)
    return EventStream(event_frames(visible_events(request.auth, events)))


async def _page(events: AsyncGenerator[RecordedEvent], limit: int) -> Page[Raw]:
    items: list[Raw] = []
    size = 0
    async with aclosing(events):
        async for event in events:
            if len(items) == limit or size >= _PAGE_BYTES:
                return Page(items, str(event.version - 1))
            items.append(Raw(data := to_json(event)))
            size += len(data)
    return Page(items)
