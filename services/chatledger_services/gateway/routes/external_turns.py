"""The writes of a turn whose model the caller runs. Any gateway can take any of them."""

import json
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Request
from pydantic import Field

from chatledger.api.internals import external_turn
from chatledger.domain.deltas import CallMetadata
from chatledger.domain.events import Status
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.models.errors import ProviderError
from chatledger_services.gateway.dependencies import CONVERSATION, ChatDep
from chatledger_services.gateway.http.bodies import (
    JsonRoute,
    RequestBody,
    openapi_body,
    read_object,
)
from chatledger_services.gateway.routes.turns import TurnOutcome, outcome

router = APIRouter(
    prefix=CONVERSATION + "/turns/{turn}", tags=["external turns"], route_class=JsonRoute
)


class DeltaBody(RequestBody):
    """One piece of the answer."""

    seq: Annotated[int, Field(ge=0)]
    """Counts up by one, from 0 or 1. A number that is sent again is ignored."""
    text: str | None = None
    chunk: Json | None = None
    """A chunk as an OpenAI-compatible server streams it."""


class EndBody(RequestBody):
    """How the turn ended. With no answer given, the answer is the deltas so far."""

    status: Status = "completed"
    content: Any = None
    message: Json | None = None
    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None
    error: str | None = None
    """What went wrong. Give a provider's own words, and the next turn avoids what it refused."""
    error_status: Annotated[int, Field(ge=100, le=599)] | None = None
    """The HTTP status that the provider answered with."""

    def answer(self) -> Json | None:
        """The whole answer, if it was given."""
        if self.content is None:
            return self.message
        if self.message is not None:
            raise InvalidInput("give `content` or `message`, not both")
        return {"role": "assistant", "content": self.content}


class DeltaRecorded(TypedDict):
    """The piece that the log now holds."""

    seq: int


@router.post("/deltas", openapi_extra=openapi_body(DeltaBody))
async def record_delta(request: Request, chat: ChatDep, turn: str) -> DeltaRecorded:
    """Record a piece of the answer, and show it only then. 409 once the turn has ended."""
    # JavaScript cuts strings inside an emoji, and only this parser lets the halves through.
    body = await DeltaBody.read(request, json.loads)
    if (body.text is None) == (body.chunk is None):
        raise InvalidInput("give either `text` or `chunk`")
    await external_turn(chat, turn).delta(body.seq, [body.chunk or body.text or ""])
    return {"seq": body.seq}


@router.post("/heartbeat", status_code=204)
async def renew_lease(chat: ChatDep, turn: str) -> None:
    """Keep the turn alive while the model is silent. 409 once it has ended."""
    await external_turn(chat, turn).heartbeat()


@router.post("/request", status_code=204, openapi_extra=openapi_body())
async def declare_request(request: Request, chat: ChatDep, turn: str) -> None:
    """Declare the body that you really sent to the model, so that replay can show it."""
    await external_turn(chat, turn).declare(await read_object(request))


@router.post("/end", openapi_extra=openapi_body(EndBody))
async def end_turn(request: Request, chat: ChatDep, turn: str) -> TurnOutcome:
    """End the turn. 409 if it has already ended in another way."""
    body = await EndBody.read(request)
    call = CallMetadata(body.model, body.usage, body.finish_reason)
    error = ProviderError(body.error, status=body.error_status) if body.error else None
    ending = await external_turn(chat, turn).end(body.status, body.answer(), call, error)
    return outcome(ending)
