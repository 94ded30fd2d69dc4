"""The routes that `useChat` calls."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Path, Request

from chatledger import Chat, Ledger, Page, RecordedEvent, Reply
from chatledger.access.grant import Grant
from chatledger.access.visibility import visible_event, visible_history
from chatledger.access.write_policy import require_browser_options
from chatledger.api.internals import load
from chatledger.domain.values import Json, decode, encode
from chatledger.models.chunks import clean_escapes
from chatledger_services.gateway.dependencies import LedgerDep, Limit, lifecycle_of, scoped_chat
from chatledger_services.gateway.http.bodies import JsonRoute, openapi_body
from chatledger_services.gateway.http.errors import report
from chatledger_services.gateway.http.sse import EventStream, data_frames
from chatledger_services.gateway.routes.ai_sdk.placement import ChatBody, answer_id, start_turn
from chatledger_services.gateway.routes.ai_sdk.ui_chunks import UiChunkEncoder
from chatledger_services.gateway.routes.ai_sdk.ui_history import UiHistoryMessage, ui_page
from chatledger_services.gateway.routes.turns import Cancelled, turn_headers

router = APIRouter(prefix="/api/chat", tags=["Vercel AI SDK"], route_class=JsonRoute)

_DONE = b"data: [DONE]\n\n"
_NEEDS_A_KEY = "the assistant called a tool, which a browser token can neither see nor answer"


async def _named(
    request: Request,
    ledger: LedgerDep,
    chat_id: Annotated[str, Path(alias="id", description="A conversation id, or a session")],
    user: str | None = None,
    project: str | None = None,
) -> Chat:
    return conversation_of(ledger, request.auth, chat_id, user, project)


Named = Annotated[Chat, Depends(_named)]
"""The conversation that the URL names, before the caller is known to reach it."""


@router.post("", openapi_extra=openapi_body(ChatBody))
async def send_ui_message(
    request: Request,
    ledger: LedgerDep,
    user: str | None = None,
    project: str | None = None,
) -> EventStream:
    """Send, edit, regenerate or return tool results, and get a UI message stream."""
    body, grant = await ChatBody.read(request, _decode_repairing_surrogates), request.auth
    named = conversation_of(ledger, grant, body.id, body.user or user, body.project or project)
    chat = await scoped_chat(request, named)
    require_browser_options(grant, [("params", body.params), ("variables", body.variables)])
    async with lifecycle_of(request).admitting():
        reply = await start_turn(grant, chat, body)
    return _stream(grant, reply, None if body.continues else await answer_id(chat, reply))


@router.get("/{id}/stream")
async def resume_ui_message(request: Request, named: Named) -> EventStream | None:
    """The running turn's answer from its start, or 204 if no turn is running."""
    chat = await scoped_chat(request, named, produces=False)
    if (running := (await load(chat)).running) is None:
        return None
    reply = await chat.attach(running.id)
    return _stream(request.auth, reply, await answer_id(chat, reply))


@router.get("/{id}/messages")
async def read_ui_messages(
    request: Request, named: Named, limit: Limit = 100, cursor: str | None = None
) -> Page[UiHistoryMessage]:
    """The end of history as `UIMessage`s, oldest first. `next` is the cursor for earlier ones."""
    chat = await scoped_chat(request, named, produces=False)
    page = await chat.history(limit=limit, cursor=cursor, order="desc")
    return ui_page(visible_history(request.auth, page.items), page.next)


@router.post("/{id}/stop")
async def stop_ui_message(request: Request, named: Named) -> Cancelled:
    """Cancel the running turn. Its stream then ends, having given all that was stored."""
    chat = await scoped_chat(request, named)
    turn_id = await chat.cancel()
    return {"cancelled": turn_id is not None, "turn_id": turn_id}


def conversation_of(
    ledger: Ledger, grant: Grant, chat_id: str, user: str | None, project: str | None
) -> Chat:
    """A chat's id is a whole conversation id if it has two colons, and else a session."""
    if chat_id.count(":") >= 2:
        return ledger.conversation(chat_id)
    user, project = grant.speaker(user), project or grant.home
    return ledger.conversation(user=user, project=project, session=chat_id)


def _decode_repairing_surrogates(data: bytes | str) -> Any:
    """JavaScript's `slice` cuts emoji in half, and the page resends that with every request."""
    try:
        return decode(data)
    except msgspec.DecodeError:
        return decode(clean_escapes(data.encode() if isinstance(data, str) else data)[0])


def _stream(grant: Grant, reply: Reply, message_id: str | None) -> EventStream:
    headers = turn_headers(reply) | {"X-Vercel-AI-UI-Message-Stream": "v1"}
    return EventStream(_frames(grant, reply, message_id), headers, _error_frame)


async def _frames(grant: Grant, reply: Reply, message_id: str | None) -> AsyncGenerator[bytes]:
    yield _data([{"type": "start"} | ({"messageId": message_id} if message_id else {})])
    translator = UiChunkEncoder()
    async with aclosing(reply.events()) as events:
        async for event in events:
            if data := _data(translator.chunks(_shown(grant, event))):
                yield data
    yield _DONE


def _shown(grant: Grant, event: RecordedEvent) -> RecordedEvent:
    """For a page that is not shown a tool call, an answer that waits on one has failed."""
    shown, answer = visible_event(grant, event), event.data.get("message") or {}
    if not (grant.is_browser and event.status == "completed" and answer.get("tool_calls")):
        return shown
    data = shown.data | {"error": {"message": _NEEDS_A_KEY}}
    return shown.model_copy(update={"type": "turn.failed", "data": data})


def _error_frame(error: Exception) -> bytes:
    return _data([{"type": "error", "errorText": report(error)["detail"]}]) + _DONE


def _data(chunks: Iterable[Json]) -> bytes:
    return data_frames(map(encode, chunks))
