"""A conversation's state slots."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import NonNegativeInt

from chatledger.domain.values import Json
from chatledger_services.gateway.bodies import Body, JsonResponse, takes
from chatledger_services.gateway.dependencies import CONVERSATION, TheChat

router = APIRouter(prefix=CONVERSATION, tags=["memory"])


class StateBody(Body):
    """Changes to the slots."""

    values: Json
    """The slots to set. Null removes one, and those left out stay."""
    expected_version: NonNegativeInt | None = None
    """Refuse unless the conversation is at this version."""


@router.get("/state")
async def read_state(chat: TheChat, at: Annotated[int | None, Query(ge=0)] = None) -> Response:
    """The slots, now or as of a version."""
    return JsonResponse({"values": await chat.state(at=at)})


@router.patch("/state", openapi_extra=takes(StateBody))
async def set_state(request: Request, chat: TheChat) -> Response:
    """Set some slots."""
    body = await StateBody.read(request)
    version = await chat.set_state(body.values, expected_version=body.expected_version)
    return JsonResponse({"version": version})
