"""The simple stream: a question in a URL, and its answer as plain text."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Request

from chatledger import Chat, Reply
from chatledger.access.grant import Grant
from chatledger.access.visibility import visible_events
from chatledger.access.write_policy import require_browser_options
from chatledger.errors import InvalidInput, Unavailable
from chatledger_services.gateway.auth.reads import record_conversations
from chatledger_services.gateway.dependencies import LedgerDep, lifecycle_of, scoped_chat
from chatledger_services.gateway.http.bodies import JsonRoute
from chatledger_services.gateway.http.errors import report
from chatledger_services.gateway.http.sse import EventStream, frame, json_frame
from chatledger_services.gateway.routes.turns import turn_headers

router = APIRouter(tags=["turns"], route_class=JsonRoute)

_EVENT_ID = re.compile(r"(?P<turn>[0-9a-f]+)\.(?P<seen>[0-9]{1,18}|done)")
_CARRIAGE_RETURN = re.compile(r"\r\n?")


@router.get("/api/chat/stream")
async def simple_stream(
    request: Request,
    ledger: LedgerDep,
    user: Annotated[str, Query(alias="userId")],
    project: Annotated[str, Query(alias="projectId")],
    session: Annotated[str, Query(alias="sessionId")],
    q: str,
    system_prompt: Annotated[str | None, Query(alias="systemPrompt")] = None,
    last_event_id: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
) -> EventStream | None:
    """Ask `q`. Sends `delta` events of plain text, then `done`. A reconnect resumes."""
    if request.method == "HEAD":  # FastAPI sends it here, and a link checker must start no turn.
        raise HTTPException(405, headers={"Allow": "GET"})
    named = ledger.conversation(user=request.auth.speaker(user), project=project, session=session)
    chat = await scoped_chat(request, named, produces=not last_event_id)
    require_browser_options(grant := request.auth, [("systemPrompt", system_prompt)])
    if last_event_id:
        return await _resume(request, chat, last_event_id)
    async with lifecycle_of(request).admitting():
        reply = await chat.send(q, system_prompt=system_prompt)
    return EventStream(_frames(grant, reply, 0), turn_headers(reply))


async def _resume(request: Request, chat: Chat, last_event_id: str) -> EventStream | None:
    if not (place := _EVENT_ID.fullmatch(last_event_id)):
        raise InvalidInput("Last-Event-ID is not an id that this stream sent")
    if place["seen"] == "done":
        return None
    try:
        reply = await chat.attach(place["turn"])
        await record_conversations(request, [chat.id])
    except Unavailable as error:  # EventSource gives up on a 503, but retries a stream that ends.
        return EventStream(_only(json_frame("error", report(error), last_event_id)))
    return EventStream(_frames(request.auth, reply, int(place["seen"])), turn_headers(reply))


async def _frames(grant: Grant, reply: Reply, seen: int) -> AsyncGenerator[bytes]:
    yield f"id: {reply.turn_id}.{seen}\n\n".encode()
    after_return = False
    async with aclosing(visible_events(grant, reply.events())) as events:
        async for event in events:
            if event.status:
                why = {
                    name: event.data[name] for name in ("reason", "error") if event.data.get(name)
                }
                yield json_frame("done", {"status": event.status} | why, f"{reply.turn_id}.done")
            elif event.text:
                # SSE cannot carry CR, so CR and CRLF become LF, also when a delta splits the pair.
                text = event.text.removeprefix("\n") if after_return else event.text
                after_return = event.text.endswith("\r")
                if text and event.version > seen:
                    data = _CARRIAGE_RETURN.sub("\n", text).encode()
                    yield frame("delta", data, f"{reply.turn_id}.{event.version}")


async def _only(data: bytes) -> AsyncGenerator[bytes]:
    yield data
