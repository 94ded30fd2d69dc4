"""The Responses API. The ledger holds the state behind its ids, over any provider."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Annotated, Literal

import structlog
from fastapi import APIRouter, Path, Query, Request, Response

from chatledger import Chat, Ledger, LedgerError
from chatledger.access.grant import Grant
from chatledger.api.internals import parts_of
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import Json
from chatledger.turns.responses.call import RepeatedCall, ResponseCall
from chatledger.turns.responses.service import ResponseRequest
from chatledger.turns.responses.stored import StoredResponse
from chatledger_services.gateway.dependencies import LedgerDep, lifecycle_of, scoped_chat
from chatledger_services.gateway.http.bodies import (
    JsonResponse,
    openapi_body,
    read_object,
    relayed_json,
)
from chatledger_services.gateway.http.errors import openai_error, openai_error_response
from chatledger_services.gateway.http.sse import (
    MAY_STREAM,
    EventStream,
    typed_frames,
    while_connected,
)
from chatledger_services.gateway.routes.placement import (
    choose_conversation,
    client_of,
    existing_conversation,
    turn_headers,
)

router = APIRouter(prefix="/v1/responses", tags=["OpenAI-compatible"])

ResponseId = Annotated[str, Path(alias="id")]


@router.post("", openapi_extra=openapi_body(), responses=MAY_STREAM)
async def create_response(request: Request, ledger: LedgerDep) -> Response:
    """Have the provider answer, and record it as a turn."""
    asked, call, headers = await _prepare(request, ledger, compact=False)
    async with lifecycle_of(request).admitting():
        await call.start()
    try:
        if not asked.params.get("stream"):
            return _whole(await while_connected(request.receive, call.result()), headers)
        # The status line waits for the first event, so that a refusal keeps the provider's status.
        events = call.events()
        first = await while_connected(request.receive, anext(events, []))
    except LedgerError as error:
        return openai_error_response(error, headers)
    return _Frames(first, events).response(headers)


@router.post("/compact", openapi_extra=openapi_body())
async def compact_response(request: Request, ledger: LedgerDep) -> Response:
    """Have the provider shorten a conversation to items that can take its place."""
    _, call, headers = await _prepare(request, ledger, compact=True)
    async with lifecycle_of(request).admitting():
        await call.start()
    try:
        return _whole(await while_connected(request.receive, call.compaction()), headers)
    except LedgerError as error:
        return openai_error_response(error, headers)


@router.get("/{id}", responses=MAY_STREAM)
async def read_response(
    request: Request,
    ledger: LedgerDep,
    response_id: ResponseId,
    stream: bool = False,
    starting_after: int = -1,
) -> Response:
    """A response as it is now. With `stream`, its events after a sequence number, to its end."""
    stored = await _find(request, ledger, response_id)
    responses = parts_of(ledger).responses.stored
    if not stream:
        return JsonResponse(await responses.read(stored))
    return _Frames([], responses.replay(stored, starting_after)).response({})


@router.post("/{id}/cancel")
async def cancel_response(request: Request, ledger: LedgerDep, response_id: ResponseId) -> Response:
    """Stop a response. It keeps its output so far."""
    stored = await _find(request, ledger, response_id)
    await parts_of(ledger).responses.stored.cancel(stored, ledger.actor)
    return await read_response(request, ledger, response_id)


@router.delete("/{id}")
async def delete_response(request: Request, ledger: LedgerDep, response_id: ResponseId) -> Response:
    """The response can no longer be fetched or continued. Its messages stay in the record."""
    stored = await _find(request, ledger, response_id)
    await parts_of(ledger).responses.stored.delete(stored, ledger.actor)
    return JsonResponse({"id": response_id, "object": "response.deleted", "deleted": True})


@router.get("/{id}/input_items")
async def list_input_items(
    request: Request,
    ledger: LedgerDep,
    response_id: ResponseId,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> Response:
    """The items that led up to a response."""
    stored = await _find(request, ledger, response_id)
    page = await parts_of(ledger).responses.stored.input_items(
        stored, after=after, limit=limit, descending=order == "desc"
    )
    return JsonResponse(page)


async def _prepare(
    request: Request, ledger: Ledger, *, compact: bool
) -> tuple[ResponseRequest, ResponseCall | RepeatedCall, dict[str, str]]:
    responses = parts_of(ledger).responses
    asked = await responses.read(await read_object(request), partial(_reaches, request.auth))
    chat = await _chat_of(request, ledger, asked)
    call = await responses.prepare(
        asked, chat.conversation, chat.actor, client_of(request), compact=compact
    )
    structlog.contextvars.bind_contextvars(turn_id=call.turn_id)
    return asked, call, turn_headers(chat, call.turn_id)


async def _chat_of(request: Request, ledger: Ledger, asked: ResponseRequest) -> Chat:
    if asked.previous:
        return await scoped_chat(request, ledger.conversation(str(asked.previous.conversation)))
    if asked.conversation and asked.conversation.count(":") >= 2:
        return await scoped_chat(request, ledger.conversation(asked.conversation))
    if asked.conversation:
        return await existing_conversation(request, ledger, asked.conversation)
    if asked.compacted and "x-conversation-id" not in request.headers:
        return await scoped_chat(request, ledger.conversation(str(asked.compacted)))
    return await choose_conversation(request, ledger, asked.body, asked.messages)


async def _find(request: Request, ledger: Ledger, response_id: str) -> StoredResponse:
    responses = parts_of(ledger).responses.stored
    stored = await responses.find(response_id, partial(_reaches, request.auth))
    await scoped_chat(request, ledger.conversation(str(stored.conversation)))
    return stored


def _reaches(grant: Grant, conversation: ConversationId) -> bool:
    """An id out of reach is answered as an unknown one, so that it proves nothing."""
    in_project = grant.covers(frozenset({conversation.project}))
    return in_project and grant.user in (None, conversation.user)


def _whole(body: Json, headers: dict[str, str]) -> Response:
    return Response(relayed_json(body), headers=headers, media_type="application/json")


class _Frames:
    """Events under their types. An error that breaks them off takes the next sequence number."""

    def __init__(self, first: list[Json], rest: AsyncGenerator[list[Json]]) -> None:
        self._first = first
        self._rest = rest
        self._last: Json = {}

    def response(self, headers: dict[str, str]) -> Response:
        return EventStream(self._all(), headers, self._error)

    async def _all(self) -> AsyncGenerator[bytes]:
        async with aclosing(self._rest) as groups:
            if self._first:
                yield self._frames(self._first)
            async for events in groups:
                yield self._frames(events)
        yield b"data: [DONE]\n\n"

    def _error(self, error: Exception) -> bytes:
        number = self._last.get("sequence_number", -1) + 1
        return self._frames([{"type": "error", "sequence_number": number} | openai_error(error)[1]])

    def _frames(self, events: list[Json]) -> bytes:
        self._last = events[-1]
        return typed_frames(events)
