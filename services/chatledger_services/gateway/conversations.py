"""Conversations as wholes."""

from datetime import datetime

from fastapi import APIRouter, Response

from chatledger_services.gateway.bodies import JsonResponse
from chatledger_services.gateway.dependencies import Limit, TheLedger

router = APIRouter(prefix="/api/conversations", tags=["conversations"])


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
