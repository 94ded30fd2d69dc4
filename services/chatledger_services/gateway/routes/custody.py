"""Erasure, redaction and legal holds."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Path, Query, Request

from chatledger import Ledger, Page
from chatledger.custody.receipts import ErasureReceipt, RedactionPlan, RedactionReceipt
from chatledger.domain.holds import HoldEntry, PlacedHold
from chatledger.domain.ids import parse_conversation
from chatledger.domain.values import Json
from chatledger.errors import NotFound
from chatledger.views.pages import bad_cursor
from chatledger_services.gateway.auth.scope import require_all_projects, require_scope
from chatledger_services.gateway.dependencies import (
    CONVERSATION,
    ChatDep,
    GrantDep,
    LedgerDep,
    Limit,
)
from chatledger_services.gateway.http.bodies import JsonRoute, RequestBody, openapi_body

router = APIRouter(tags=["custody"], route_class=JsonRoute)


class HoldBody(RequestBody):
    """Why the conversation must be kept."""

    reason: str | None = None


class NewHoldBody(HoldBody):
    """What to hold: one of a conversation, a user and a project."""

    conversation: str | None = None
    user: str | None = None
    project: str | None = None
    in_advance: bool = False
    """Whether a user or project that has no conversation yet is meant."""


class RedactBody(RequestBody):
    """What to take out, which is one of a text and a message, and why."""

    text: str | None = None
    message_id: int | None = None
    reason: str | None = None


class TextBody(RequestBody):
    """The text to take out, and why."""

    text: str
    reason: str | None = None


class Receipts(TypedDict):
    """A receipt for each conversation that held the text."""

    receipts: list[RedactionReceipt]


@router.post(f"{CONVERSATION}/redact", openapi_extra=openapi_body(RedactBody))
async def redact(
    request: Request, ledger: LedgerDep, chat: ChatDep, grant: GrantDep, dry_run: bool = False
) -> RedactionReceipt | RedactionPlan:
    """Take a text or a message out of the record for good, and answer with the receipt."""
    asked: Json = (await RedactBody.read(request)).model_dump() | {"visible": grant.projects}
    return await (ledger.plan_redaction if dry_run else ledger.redact)(chat.id, **asked)


@router.post("/api/users/{user:path}/redact", openapi_extra=openapi_body(TextBody))
async def redact_user(
    request: Request, ledger: LedgerDep, user: str, dry_run: bool = False
) -> Receipts | RedactionPlan:
    """Take a text out of all of a user's conversations, and mask it in their later ones."""
    return await _redact_all(request, ledger, {"user": user}, dry_run=dry_run)


@router.post("/api/projects/{project}/redact", openapi_extra=openapi_body(TextBody))
async def redact_project(
    request: Request, ledger: LedgerDep, project: str, dry_run: bool = False
) -> Receipts | RedactionPlan:
    """Take a text out of all of a project's conversations, and mask it in its later ones."""
    return await _redact_all(request, ledger, {"project": project}, dry_run=dry_run)


async def _redact_all(
    request: Request, ledger: Ledger, scope: Json, *, dry_run: bool
) -> Receipts | RedactionPlan:
    asked = (await TextBody.read(request)).model_dump() | scope
    if dry_run:
        return await ledger.plan_redaction(**asked)
    return {"receipts": await ledger.redact_all(**asked)}


@router.delete(CONVERSATION)
async def erase_conversation(
    ledger: LedgerDep, chat: ChatDep, dry_run: bool = False
) -> ErasureReceipt:
    """Erase the conversation for good, and answer with the receipt."""
    return await ledger.erase(chat.id, dry_run=dry_run)


@router.get(f"{CONVERSATION}/receipt")
async def read_receipt(
    ledger: LedgerDep, chat: ChatDep, redaction: str | None = None
) -> ErasureReceipt | RedactionReceipt:
    """A signed receipt for the conversation's erasure, or else for this redaction or the latest."""
    return await ledger.receipt(chat.id, redaction=redaction)


@router.delete("/api/users/{user:path}")
async def erase_user(ledger: LedgerDep, user: str, dry_run: bool = False) -> ErasureReceipt:
    """Erase the user's conversations and profiles in every project, or none if one is held."""
    return await ledger.erase(user=user, dry_run=dry_run)


@router.put(f"{CONVERSATION}/hold", status_code=204, openapi_extra=openapi_body(HoldBody))
async def hold_conversation(request: Request, ledger: LedgerDep, chat: ChatDep) -> None:
    """Forbid erasure, by request or by retention."""
    await ledger.hold(chat.id, reason=(await HoldBody.read(request)).reason)


@router.delete(f"{CONVERSATION}/hold", status_code=204)
async def release_conversation(
    ledger: LedgerDep,
    chat: ChatDep,
    reason: str | None = None,
    every: Annotated[bool, Query(alias="all")] = False,
) -> None:
    """Lift the conversation's hold. Of several, the one placed for this `reason`, or `all`."""
    await ledger.release(chat.id, reason=reason, all=every)


@router.get("/api/holds")
async def list_holds(
    ledger: LedgerDep,
    conversation: str | None = None,
    user: str | None = None,
    project: str | None = None,
    standing: bool = False,
    limit: Limit = 100,
    cursor: str | None = None,
) -> Page[HoldEntry]:
    """A page of the register of holds, oldest first, released ones too unless `standing`."""
    entries = await ledger.holds(conversation, user=user, project=project)
    ids = [entry["id"] for entry in entries]
    if cursor and cursor not in ids:
        raise bad_cursor(cursor)
    rest = entries[ids.index(cursor) + 1 :] if cursor else entries
    rest = [entry for entry in rest if not (standing and entry["released_at"])]
    return Page(rest[:limit], rest[limit - 1]["id"] if len(rest) > limit else None)


@router.post("/api/holds", status_code=201, openapi_extra=openapi_body(NewHoldBody))
async def place_hold(request: Request, ledger: LedgerDep) -> PlacedHold:
    """Hold a conversation, or all that a user or a project has and will have."""
    body = await NewHoldBody.read(request)
    named = body.conversation and parse_conversation(body.conversation)
    if (project := named.project if named else body.project) is None:
        require_all_projects(request.auth)  # A hold on a user reaches into every project.
    else:
        await require_scope(request, project, None, produces=False)
    return await ledger.place_hold(**body.model_dump())


class Released(TypedDict):
    """How many conversations are left with no hold."""

    released: int


@router.delete("/api/holds/{id}")
async def release_hold(
    ledger: LedgerDep,
    grant: GrantDep,
    hold: Annotated[str, Path(alias="id")],
    reason: str | None = None,
) -> Released:
    """Lift one hold, and answer with how many conversations are left with none."""
    if grant.projects is not None:
        projects = {entry["id"]: entry["project"] for entry in await ledger.holds()}
        if projects.get(hold) not in grant.projects:
            raise NotFound(f"no standing hold has the id {hold[:80]!r}")
    return {"released": await ledger.release(hold=hold, reason=reason)}
