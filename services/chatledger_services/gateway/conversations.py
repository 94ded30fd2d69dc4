"""Conversations as wholes."""

from datetime import datetime

from fastapi import APIRouter, Request, Response

from chatledger_services.gateway.bodies import Body, JsonResponse, takes
from chatledger_services.gateway.dependencies import Limit, TheChat, TheLedger

router = APIRouter(prefix="/api/conversations", tags=["conversations"])


class TitleBody(Body):
    """A conversation's name."""

    title: str


@router.get("")
async def list_conversations(
    ledger: TheLedger,
    project: str | None = None,
    user: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    text: str | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Response:
    """A page of conversations, the one with the latest message first."""
    page = await ledger.conversations(
        project=project, user=user, since=since, until=until, text=text, limit=limit, cursor=cursor
    )
    return JsonResponse(page)


@router.put("/{id}/title", status_code=204, openapi_extra=takes(TitleBody))
async def set_title(request: Request, chat: TheChat) -> None:
    """Name the conversation."""
    await chat.set_title((await TitleBody.read(request)).title)


@router.post("/{id}/close", status_code=204)
async def close_conversation(chat: TheChat) -> None:
    """Cancel open turns, end memory, and refuse further messages. History stays."""
    await chat.close()
