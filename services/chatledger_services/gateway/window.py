"""Memory: what the model would get."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from chatledger_services.gateway.bodies import JsonResponse, parse_object
from chatledger_services.gateway.dependencies import CONVERSATION, MessageId, TheChat

router = APIRouter(prefix=CONVERSATION, tags=["memory"])


@router.get("/window")
async def read_window(
    chat: TheChat,
    max_messages: int | None = None,
    max_turns: int | None = None,
    max_tokens: int | None = None,
    variables: Annotated[str, Query(description="A JSON object, for the system prompt")] = "{}",
) -> Response:
    """What the model would get now. A limit given here takes the place of the project's."""
    window = await chat.window(
        max_messages=max_messages,
        max_turns=max_turns,
        max_tokens=max_tokens,
        variables=parse_object(variables, "variables"),
    )
    return JsonResponse(window)


@router.delete("/window", status_code=204)
async def clear_window(chat: TheChat) -> None:
    """Make the model forget the conversation so far. History stays."""
    await chat.clear()


@router.put("/messages/{message}/pin", status_code=204)
async def pin_message(chat: TheChat, message: MessageId) -> None:
    """Keep a message in the window, however old it gets."""
    await chat.pin(message)


@router.delete("/messages/{message}/pin", status_code=204)
async def unpin_message(chat: TheChat, message: MessageId) -> None:
    """Let a message age like any other."""
    await chat.unpin(message)
