"""Memory: what the model would get."""

from fastapi import APIRouter, Response

from chatledger_services.gateway.bodies import JsonResponse
from chatledger_services.gateway.dependencies import CONVERSATION, TheChat

router = APIRouter(prefix=CONVERSATION, tags=["memory"])


@router.get("/window")
async def read_window(chat: TheChat, max_messages: int | None = None) -> Response:
    """What the model would get now."""
    return JsonResponse(await chat.window(max_messages=max_messages))


@router.delete("/window", status_code=204)
async def clear_window(chat: TheChat) -> Response:
    """Make the model forget the conversation so far. History stays."""
    await chat.clear()
    return Response(status_code=204)
