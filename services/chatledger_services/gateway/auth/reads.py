"""Recording what admins, auditors and analysts read, before they get it."""

from collections.abc import Iterable

from starlette.requests import Request

from chatledger.access.grant import Grant
from chatledger.api.internals import parts_of
from chatledger.audit.reads import Action, Reader, ReadLog, ReadRange
from chatledger.domain.ids import ConversationId, key_of, parent_of

_RECORDED_ROLES = frozenset({"admin", "auditor", "analyst"})
_ACTIONS: dict[str, Action] = {
    "GET /api/conversations": "listed",
    **dict.fromkeys(("GET /api/search", "GET /api/recall"), "searched"),
    **dict.fromkeys(("GET /api/export", "GET /api/report"), "exported"),
    "GET /api/conversations/{id}/bundle": "exported",
    "GET /api/events": "followed",
}
"""Every other route that shows text opens it."""


async def note_named(request: Request, named: ConversationId) -> None:
    """The request names this conversation, whose text its route may show.

    A GET is recorded by `record_named`, so that a refusal counts as no read. A write cannot wait
    for that, since it would be done and then refused.
    """
    if request.scope["rule"].reads:
        request.scope["read"] = str(named)
        if request.method not in ("GET", "HEAD"):
            await record_named(request)


async def record_named(request: Request) -> None:
    """The request is about to be answered with success."""
    if named := request.scope.pop("read", None):
        await record_conversations(request, [named])


async def record_conversations(request: Request, ids: Iterable[str]) -> None:
    """The answer holds text of these conversations. A thread counts as its parent."""
    grant: Grant = request.auth  # Its own chats are left out.
    others = (each for each in ids if each.rsplit(":", 2)[0] != grant.own_user)
    await record_read(request, (key_of(parent_of(each) or each) for each in others))


async def record_read(request: Request, what: Iterable[str] | ReadRange) -> None:
    """The answer holds text of a range, or of the conversations with these keys."""
    if not _RECORDED_ROLES.isdisjoint(request.auth.roles):
        await _reads(request).record(_reader(request), what)


def extend_read(request: Request, recorded: ReadRange, cursor: str | None) -> None:
    """The page of a feed that begins at `cursor` goes on with the same read."""
    _reads(request).extend(_reader(request), recorded, cursor)


def _reads(request: Request) -> ReadLog:
    return parts_of(request.app.state.ledger).read_log


def _reader(request: Request) -> Reader:
    action = _ACTIONS.get(route := request.scope["rule"].route, "opened")
    if action == "listed" and request.query_params.get("text"):
        action = "searched"
    return Reader(request.auth.actor, route, request.auth.holder, action)
