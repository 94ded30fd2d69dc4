"""Erasure and legal holds."""

from fastapi import APIRouter, Request, Response

from chatledger_services.gateway.bodies import Body, JsonResponse, takes
from chatledger_services.gateway.dependencies import CONVERSATION, TheChat, TheLedger

router = APIRouter(tags=["custody"])


class HoldBody(Body):
    """Why the conversation must be kept."""

    reason: str | None = None


@router.delete(CONVERSATION)
async def erase_conversation(ledger: TheLedger, chat: TheChat, dry_run: bool = False) -> Response:
    """Erase the conversation for good, and answer with the receipt."""
    return JsonResponse(await ledger.erase(chat.id, dry_run=dry_run))


@router.delete("/api/users/{user}")
async def erase_user(ledger: TheLedger, user: str, dry_run: bool = False) -> Response:
    """Erase the user's conversations and profiles in every project, or none if one is held."""
    return JsonResponse(await ledger.erase(user=user, dry_run=dry_run))


@router.put(f"{CONVERSATION}/hold", status_code=204, openapi_extra=takes(HoldBody))
async def hold_conversation(request: Request, ledger: TheLedger, chat: TheChat) -> None:
    """Forbid erasure, by request or by retention."""
    await ledger.hold(chat.id, reason=(await HoldBody.read(request)).reason)


@router.delete(f"{CONVERSATION}/hold", status_code=204)
async def release_conversation(ledger: TheLedger, chat: TheChat) -> None:
    """Allow erasure again."""
    await ledger.release(chat.id)
