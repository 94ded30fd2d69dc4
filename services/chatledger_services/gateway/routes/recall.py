"""What is remembered of a user across conversations."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from chatledger import Page
from chatledger.audit.reads import ReadRange
from chatledger.domain.commands.profiles import ProfileFact
from chatledger.recall.service import MAX_HITS, RecallHit
from chatledger_services.gateway.auth.reads import record_conversations, record_read
from chatledger_services.gateway.dependencies import LedgerDep
from chatledger_services.gateway.http.bodies import JsonRoute, RequestBody, openapi_body

router = APIRouter(prefix="/api", tags=["recall"], route_class=JsonRoute)


class CorrectionBody(RequestBody):
    """A person's correction of a profile."""

    add: list[str] = Field(default_factory=list)
    """Facts to add."""
    retract: list[str] = Field(default_factory=list)
    """The ids of facts to take out."""


@router.get("/recall")
async def recall(
    request: Request,
    ledger: LedgerDep,
    project: str,
    user: str,
    q: str,
    limit: Annotated[int, Query(ge=1, le=MAX_HITS)] = 5,
) -> Page[RecallHit]:
    """The user's most relevant past messages in this project, best first."""
    page = await ledger.recall(project=project, user=user, q=q, limit=limit)
    await record_conversations(request, (hit["conversation"] for hit in page.items))
    return page


@router.get("/profile")
async def read_profile(
    request: Request, ledger: LedgerDep, project: str, user: str
) -> Page[ProfileFact]:
    """The lasting facts about the user in this project, each with its sources."""
    await record_read(request, ReadRange.of(project, user))
    return await ledger.profile(project=project, user=user)


@router.patch("/profile", openapi_extra=openapi_body(CorrectionBody))
async def correct_profile(
    request: Request, ledger: LedgerDep, project: str, user: str
) -> Page[ProfileFact]:
    """Add and retract facts, as one event. Returns the profile after it."""
    body = await CorrectionBody.read(request)
    await record_read(request, ReadRange.of(project, user))
    return await ledger.correct_profile(
        project=project, user=user, add=body.add, retract=body.retract
    )
