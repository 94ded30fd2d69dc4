"""Finding messages by their words."""

from datetime import datetime

from fastapi import APIRouter, Request

from chatledger import Page
from chatledger.views.history.search import SearchHit
from chatledger_services.gateway.auth.reads import record_conversations
from chatledger_services.gateway.dependencies import GrantDep, LedgerDep, Limit
from chatledger_services.gateway.http.bodies import JsonRoute

router = APIRouter(tags=["conversations"], route_class=JsonRoute)


@router.get("/api/search")
async def search(
    request: Request,
    ledger: LedgerDep,
    grant: GrantDep,
    q: str,
    project: str | None = None,
    user: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    threads: bool = False,
    limit: Limit = 20,
    cursor: str | None = None,
) -> Page[SearchHit]:
    """The messages that hold all the words, "phrases" and prefixes* of `q`, latest first.

    A browser token matches only what it is shown. Producers and users find nothing removed.
    A side call matches only if its conversation does not, unless `threads` is set.
    """
    page = await ledger.search(
        q,
        project=project,
        user=user,
        since=since,
        until=until,
        removed=False if grant.roles.isdisjoint(("admin", "auditor", "analyst")) else None,
        shown_only=grant.is_browser,
        threads=threads,
        limit=limit,
        cursor=cursor,
    )
    await record_conversations(request, (hit["conversation"] for hit in page.items))
    return page
