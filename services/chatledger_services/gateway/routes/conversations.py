"""Conversations as wholes."""

from datetime import datetime

from fastapi import APIRouter, Request

from chatledger import Page
from chatledger.access.grant import Forbidden, Grant
from chatledger.domain.events import Status
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.views.history.queries import ConversationSummary
from chatledger_services.gateway.auth.reads import record_conversations
from chatledger_services.gateway.dependencies import ChatDep, GrantDep, LedgerDep, Limit
from chatledger_services.gateway.http.bodies import JsonRoute, RequestBody, openapi_body
from chatledger_services.gateway.routes.results import Values, Written

router = APIRouter(prefix="/api/conversations", tags=["conversations"], route_class=JsonRoute)


class TitleBody(RequestBody):
    """A conversation's name."""

    title: str


class MetadataBody(RequestBody):
    """An application's own labels."""

    values: Json
    """Text, numbers, true or false, by key. A null removes its label, and the others stay."""


class FeedbackBody(RequestBody):
    """What someone thinks of a message. It replaces earlier feedback of the same name."""

    message_id: int
    rating: int | float | None = None
    """From -100 to 100. Use 1 and -1 for thumbs."""
    comment: str | None = None
    name: str | None = None
    """Makes it a score, which may be a fraction. A browser token cannot give one."""


@router.get("")
async def list_conversations(
    request: Request,
    ledger: LedgerDep,
    grant: GrantDep,
    project: str | None = None,
    user: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    text: str | None = None,
    outcome: Status | None = None,
    session: str | None = None,
    removed: bool | None = None,
    threads: bool = False,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[ConversationSummary]:
    """A page of conversations, the one with the latest message first.

    `metadata.KEY=VALUE` finds those with that label. Producers and users see no removed ones.
    With `threads`, each thread has a row of its own.
    """
    if grant.roles.isdisjoint(("admin", "auditor", "analyst")):
        if removed:
            raise Forbidden("only auditors, analysts and admins list removed conversations")
        removed = False
    page = await ledger.conversations(
        project=project,
        user=user,
        since=since,
        until=until,
        text=text,
        outcome=outcome,
        session=session,
        metadata=labels_in(request),
        removed=removed,
        shown_only=grant.is_browser,
        threads=threads,
        limit=limit,
        cursor=cursor,
    )
    await record_conversations(request, (item["id"] for item in page.items))
    return Page([_shown(item, grant) for item in page.items], page.next)


@router.get("/{id}")
async def read_conversation(
    ledger: LedgerDep, chat: ChatDep, grant: GrantDep
) -> ConversationSummary:
    """One conversation, as the list shows it."""
    return _shown(await ledger.describe(chat.id), grant)


@router.get("/{id}/threads")
async def list_threads(
    ledger: LedgerDep, chat: ChatDep, limit: Limit = 100, cursor: str | None = None
) -> Page[ConversationSummary]:
    """A page of a conversation's threads: sub-agents, side calls and answers given beside it."""
    return await ledger.threads(chat.id, limit=limit, cursor=cursor)


@router.post("/{id}/feedback", openapi_extra=openapi_body(FeedbackBody))
async def give_feedback(request: Request, chat: ChatDep, grant: GrantDep) -> Written:
    """Rate a message, or comment on it."""
    body = await FeedbackBody.read(request)
    if body.name is not None and grant.is_browser:
        raise Forbidden("a browser token cannot give a named score")
    version = await chat.feedback(
        body.message_id, rating=body.rating, comment=body.comment, name=body.name
    )
    return {"version": version}


@router.put("/{id}/title", status_code=204, openapi_extra=openapi_body(TitleBody))
async def set_title(request: Request, chat: ChatDep) -> None:
    """Name the conversation."""
    await chat.set_title((await TitleBody.read(request)).title)


@router.post("/{id}/close", status_code=204)
async def close_conversation(chat: ChatDep) -> None:
    """Cancel open turns, end memory, and refuse further messages. History stays."""
    await chat.close()


@router.post("/{id}/remove", status_code=204)
async def remove_conversation(chat: ChatDep) -> None:
    """A user's "delete chat". It leaves lists, memory, recall and profile. The record stays."""
    await chat.remove()


@router.get("/{id}/metadata")
async def read_metadata(chat: ChatDep) -> Values:
    """The application's own labels."""
    return {"values": await chat.metadata()}


@router.patch("/{id}/metadata", openapi_extra=openapi_body(MetadataBody))
async def set_metadata(request: Request, chat: ChatDep) -> Values:
    """Set some labels. The answer has them all."""
    body = await MetadataBody.read(request)
    return {"values": await chat.set_metadata(body.values)}


def labels_in(request: Request) -> dict[str, str]:
    """The `metadata.KEY=VALUE` parameters of a request."""
    labels: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        key = name.removeprefix("metadata.")
        if key != name and labels.setdefault(key, value) != value:
            raise InvalidInput(f"`{name[:80]}` is given twice, and a label has one value")
    return labels


def _shown(conversation: ConversationSummary, grant: Grant) -> ConversationSummary:
    """A legal hold is not for its subject to learn of, and labels are the application's own."""
    if grant.is_browser:
        del conversation["held"], conversation["metadata"]
    return conversation
