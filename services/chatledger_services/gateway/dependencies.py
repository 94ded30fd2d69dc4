"""What routes are handed. Each is a coroutine, since FastAPI gives a plain function a thread."""

from collections.abc import Iterable
from typing import Annotated, Any

import structlog
from fastapi import Depends, Header, Path, Query, Request

from chatledger import Chat, Ledger
from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import Grant
from chatledger.api.internals import parts_of
from chatledger.domain.values import Json
from chatledger.domain.wire.provider_ids import stored_ids
from chatledger.turns.issued_ids import IdOwner
from chatledger.views.pages import MAX_PAGE
from chatledger_services.gateway.auth.rate_limits import RequestLimits
from chatledger_services.gateway.auth.scope import require_conversation_scope
from chatledger_services.gateway.http.lifecycle import Lifecycle

CONVERSATION = "/api/conversations/{id}"


def logged(chat: Chat) -> Chat:
    """Name the conversation in the log by its key, since its id is users' text."""
    structlog.contextvars.bind_contextvars(conversation_key=chat.conversation.key)
    return chat


def lifecycle_of(request: Request) -> Lifecycle:
    """The gateway's. It is no dependency, since each of those costs every turn some time."""
    lifecycle: Lifecycle = request.app.state.lifecycle
    return lifecycle


async def scoped_chat(request: Request, chat: Chat, *, produces: bool = True) -> Chat:
    """A conversation that is not named by the path, once the caller is known to reach it."""
    await require_conversation_scope(request, chat.conversation, produces=produces)
    return logged(chat)


async def require_own_files(request: Request, chat: Chat, said: Iterable[Json]) -> None:
    """Projects share a provider's key, so only the operator may name any of its files."""
    state, project = request.app.state, chat.conversation.project
    if request.auth.is_limited or await state.authenticator.ownership.is_owned(project):
        parts = [each.get(name) for each in said for name in ("content", "output")]
        if ids := set(stored_ids(parts)):
            ledger = parts_of(chat)
            owner = IdOwner(project, await ledger.projects.get(project), request.auth.user)
            await ledger.issued_ids.require_own(ids, owner)


async def _ledger(request: Request) -> Ledger:
    ledger: Ledger = request.app.state.ledger
    return ledger.acting_as(request.auth.actor) if request.auth else ledger


async def _grant(request: Request) -> Grant:
    grant: Grant = request.auth
    return grant


def _shared(name: str) -> Any:
    """Depend on something that `create_app` has put in the application's state."""

    async def find(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(find)


async def _chat(
    request: Request,
    conversation: Annotated[str, Path(alias="id", description="`user:project:session`")],
) -> Chat:
    return logged((await _ledger(request)).conversation(conversation))


LedgerDep = Annotated[Ledger, Depends(_ledger)]
GrantDep = Annotated[Grant, Depends(_grant)]
AuthenticatorDep = Annotated[Authenticator, _shared("authenticator")]
RequestLimitsDep = Annotated[RequestLimits, _shared("limits")]
ChatDep = Annotated[Chat, Depends(_chat)]

MessageId = Annotated[int, Path(ge=1, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
IdempotencyKey = Annotated[str | None, Header(alias="Idempotency-Key")]
LastVersion = Annotated[int | None, Header(alias="Last-Event-ID", ge=0)]
