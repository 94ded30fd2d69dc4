"""Memory: the window, pins and state slots."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import NonNegativeInt

from chatledger import Window
from chatledger.domain.values import Json
from chatledger_services.gateway.dependencies import CONVERSATION, ChatDep, MessageId
from chatledger_services.gateway.http.bodies import (
    JsonRoute,
    RequestBody,
    openapi_body,
    parse_object,
)
from chatledger_services.gateway.routes.results import Values, Written

router = APIRouter(prefix=CONVERSATION, tags=["memory"], route_class=JsonRoute)


class StateBody(RequestBody):
    """Changes to the slots."""

    values: Json
    """The slots to set. Null removes one, and those left out stay."""
    expected_version: NonNegativeInt | None = None
    """Refuse unless the conversation is at this version."""


@router.get("/state")
async def read_state(chat: ChatDep, at: Annotated[int | None, Query(ge=0)] = None) -> Values:
    """The slots, now or as of a version."""
    return {"values": await chat.state(at=at)}


@router.patch("/state", openapi_extra=openapi_body(StateBody))
async def set_state(request: Request, chat: ChatDep) -> Written:
    """Set some slots."""
    body = await StateBody.read(request)
    version = await chat.set_state(body.values, expected_version=body.expected_version)
    return {"version": version}


@router.get("/window")
async def read_window(
    chat: ChatDep,
    max_messages: int | None = None,
    max_turns: int | None = None,
    max_tokens: int | None = None,
    variables: Annotated[str, Query(description="A JSON object, for the system prompt")] = "{}",
) -> Window:
    """What the model would get now. A limit given here takes the place of the project's."""
    return await chat.window(
        max_messages=max_messages,
        max_turns=max_turns,
        max_tokens=max_tokens,
        variables=parse_object(variables, "variables"),
    )


@router.delete("/window", status_code=204)
async def clear_window(chat: ChatDep) -> None:
    """Make the model forget the conversation so far. History stays."""
    await chat.clear()


@router.put("/messages/{message}/pin", status_code=204)
async def pin_message(chat: ChatDep, message: MessageId) -> None:
    """Keep a message in the window, however old it gets."""
    await chat.pin(message)


@router.delete("/messages/{message}/pin", status_code=204)
async def unpin_message(chat: ChatDep, message: MessageId) -> None:
    """Let a message age like any other."""
    await chat.unpin(message)
