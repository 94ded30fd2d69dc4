"""The feed over all conversations, exports, turns and usage."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from chatledger import Page, RecordedEvent
from chatledger.analytics.export import Export, ExportQuery
from chatledger.analytics.formats import FormatName
from chatledger.analytics.reader import EventReader
from chatledger.analytics.tables import TableName
from chatledger.analytics.usage import Bucket, GroupBy, TurnSummary, Usage
from chatledger.api.internals import parts_of
from chatledger.audit.reads import ReadRange
from chatledger.errors import Quarantined
from chatledger_services.gateway.auth.reads import extend_read, record_read
from chatledger_services.gateway.dependencies import CONVERSATION, ChatDep, LedgerDep, Limit
from chatledger_services.gateway.http.bodies import JsonRoute, openapi_text
from chatledger_services.gateway.http.sse import MEDIA_TYPE, EventStream, json_frame
from chatledger_services.gateway.routes.conversations import labels_in

router = APIRouter(tags=["analytics"], route_class=JsonRoute)


@router.get("/api/events")
async def read_feed(
    request: Request,
    ledger: LedgerDep,
    cursor: str | None = None,
    project: str | None = None,
    types: Annotated[list[str] | None, Query(alias="type", max_length=100)] = None,
    limit: Limit = 100,
    seen: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
) -> Page[RecordedEvent] | EventStream:
    """A page of every conversation's events. With `Accept: text/event-stream`, follow them."""
    cursor = seen or cursor or None
    opened = ReadRange.of(project, types=types, cursor=cursor)
    if MEDIA_TYPE not in request.headers.get("accept", ""):
        page = await ledger.events(cursor=cursor, project=project, types=types, limit=limit)
        await record_read(request, opened)
        extend_read(request, opened, page.next)
        return page
    reader = ledger.reader(cursor=cursor, project=project, types=types)
    await reader.ends()  # A refusal or an outage is told by the status, while there still is one.
    await record_read(request, opened)
    return EventStream(_frames(reader))


@router.get("/api/export", responses=openapi_text("*/*"))
async def export(
    request: Request,
    ledger: LedgerDep,
    file_format: Annotated[FormatName, Query(alias="format")] = "jsonl",
    table: TableName = "events",
    project: str | None = None,
    user: str | None = None,
    conversation: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    scores: Annotated[list[str] | None, Query(alias="score", max_length=20)] = None,
    incomplete: bool = False,
) -> Response:
    """Download a table. If the log holds a damaged commit, the download breaks off at its end.

    With `incomplete` it ends as usual, for a caller who knows of the damage and wants the rest.
    `score=accuracy>=0.8` and `metadata.KEY=VALUE` choose among `conversations`.
    """
    query = ExportQuery(
        format=file_format,
        table=table,
        project=project,
        user=user,
        conversation=conversation,
        since=since,
        until=until,
        scores=scores or (),
        metadata=labels_in(request),
    )
    started = await Export(parts_of(ledger), query).start(ledger.actor)
    await record_read(request, ReadRange.of(project, user, conversation, since, until))
    headers = {"Content-Disposition": f'attachment; filename="{table}.{file_format}"'}
    chunks = _download(started, incomplete=incomplete)
    return StreamingResponse(chunks, headers=headers, media_type=started.media_type)


@router.get("/api/usage")
async def read_usage(
    ledger: LedgerDep,
    project: str | None = None,
    user: str | None = None,
    model: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    bucket: Bucket = "day",
    group_by: GroupBy | None = None,
) -> Usage:
    """Turns, outcomes, tokens and cost, by hour or day in UTC."""
    return await ledger.usage(
        project=project,
        user=user,
        model=model,
        since=since,
        until=until,
        bucket=bucket,
        group_by=group_by,
    )


@router.get(f"{CONVERSATION}/usage")
async def read_conversation_usage(ledger: LedgerDep, chat: ChatDep) -> Usage:
    """What the conversation has cost, by day and model, with its summaries and profile calls."""
    return await ledger.usage(conversation=chat.id, group_by="model")


@router.get(f"{CONVERSATION}/turns")
async def list_turns(
    ledger: LedgerDep, chat: ChatDep, limit: Limit = 100, cursor: str | None = None
) -> Page[TurnSummary]:
    """A page of the conversation's turns, oldest first, with timings, tokens and cost."""
    return await ledger.turns(chat.id, limit=limit, cursor=cursor)


async def _frames(reader: EventReader) -> AsyncGenerator[bytes]:
    async with aclosing(reader.follow()) as steps:
        async for event, cursor in steps:
            if event is not None:
                yield json_frame(event.type, event, str(cursor))


async def _download(started: Export, *, incomplete: bool) -> AsyncGenerator[bytes]:
    async with aclosing(started.chunks()) as chunks:
        async for chunk in chunks:
            yield chunk
    if started.result.damaged and not incomplete:
        raise Quarantined("the export lacks damaged commits: run `chatledger verify`")
