"""Anthropic's Messages API. A client changes its base URL and its key, and nothing else."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

import structlog
from fastapi import APIRouter, Depends, Header, Request, Response

from chatledger import LedgerError
from chatledger.api.internals import parts_of
from chatledger.domain.values import Json
from chatledger.models.errors import ProviderError
from chatledger.turns.anthropic import MessagesRequest
from chatledger_services.gateway.dependencies import AuthenticatorDep, LedgerDep, lifecycle_of
from chatledger_services.gateway.http.bodies import openapi_body, read_object, relayed_json
from chatledger_services.gateway.http.errors import anthropic_error, anthropic_error_response
from chatledger_services.gateway.http.sse import (
    MAY_STREAM,
    EventStream,
    typed_frames,
    while_connected,
)
from chatledger_services.gateway.routes.placement import (
    choose_conversation,
    client_of,
    turn_headers,
)

router = APIRouter(prefix="/v1/messages", tags=["Anthropic-compatible"])


async def _read(
    request: Request,
    anthropic_version: Annotated[str, Header(pattern=r"^[0-9A-Za-z._-]{1,64}$")] = "2023-06-01",
) -> MessagesRequest:
    return MessagesRequest.read(await read_object(request), anthropic_version)


Asked = Annotated[MessagesRequest, Depends(_read)]


@router.post("", openapi_extra=openapi_body(), responses=MAY_STREAM)
async def create_message(
    request: Request,
    asked: Asked,
    ledger: LedgerDep,
    authenticator: AuthenticatorDep,
) -> Response:
    """Pass a request on to the provider, and record it as a turn."""
    chat = await choose_conversation(request, ledger, asked.body, asked.messages)
    is_owned = await authenticator.ownership.is_owned(chat.conversation.project)
    call = await parts_of(ledger).anthropic.prepare(
        asked, chat.conversation, chat.actor, client_of(request), may_borrow=not is_owned
    )
    async with lifecycle_of(request).admitting():
        await call.start()
    structlog.contextvars.bind_contextvars(turn_id=call.turn_id)
    headers, events = turn_headers(chat, call.turn_id), call.events()
    try:
        if not asked.body.get("stream"):
            return _whole(await while_connected(request.receive, _message(events)), headers)
        # The status line waits for the first event, so that a refusal keeps the provider's status.
        first = await while_connected(request.receive, anext(events, []))
    except LedgerError as error:
        return anthropic_error_response(error, headers)
    return EventStream(_frames(first, events), headers, _error_frame)


@router.post("/count_tokens", openapi_extra=openapi_body())
async def count_tokens(
    request: Request, asked: Asked, ledger: LedgerDep, authenticator: AuthenticatorDep
) -> Response:
    """The provider's count of a request's tokens. Nothing is recorded."""
    project = (await choose_conversation(request, ledger, asked.body, ())).conversation.project
    is_owned = await authenticator.ownership.is_owned(project)
    anthropic = parts_of(ledger).anthropic
    return _whole(await anthropic.count_tokens(asked, project, may_borrow=not is_owned), {})


async def _message(groups: AsyncGenerator[list[Json]]) -> Json:
    events = [event async for group in groups for event in group]
    if len(events) != 1:
        raise ProviderError("the provider streamed an answer that was asked for whole")
    return events[0]


def _whole(body: Json, headers: dict[str, str]) -> Response:
    return Response(relayed_json(body), headers=headers, media_type="application/json")


async def _frames(first: list[Json], rest: AsyncGenerator[list[Json]]) -> AsyncGenerator[bytes]:
    async with aclosing(rest) as groups:
        yield typed_frames(first)
        async for events in groups:
            yield typed_frames(events)


def _error_frame(error: Exception) -> bytes:
    return typed_frames([anthropic_error(error)[1]])
