"""API keys, and browser tokens: made by an application's server, or fetched by the chat page."""

import time

from fastapi import APIRouter, Request

from chatledger import Ledger, Page
from chatledger.access.authenticator import TOKEN_SECONDS, Authenticator, Token
from chatledger.access.grant import Grant, KeyRole, Unauthorized
from chatledger.access.keys import ListedKey, NewKey
from chatledger.access.visitors import new_visitor, returning_visitor
from chatledger.api.internals import parts_of
from chatledger.audit.reads import ReadRange
from chatledger.domain.ids import check_project
from chatledger.domain.values import Json
from chatledger.views.pages import number_in
from chatledger_services.gateway.auth import cookies
from chatledger_services.gateway.auth.rate_limits import RequestLimits, address_of
from chatledger_services.gateway.auth.reads import record_read
from chatledger_services.gateway.auth.scope import require_scope
from chatledger_services.gateway.dependencies import (
    AuthenticatorDep,
    GrantDep,
    LedgerDep,
    Limit,
    RequestLimitsDep,
)
from chatledger_services.gateway.http.bodies import (
    JsonResponse,
    JsonRoute,
    RequestBody,
    openapi_body,
)

router = APIRouter(prefix="/api", tags=["access"], route_class=JsonRoute)

_VISITOR_SECONDS = 365 * 86_400


class KeyBody(RequestBody):
    """A new key."""

    name: str
    """Events name it as their actor."""
    roles: list[KeyRole]
    projects: list[str] | None = None
    """By default, all of them."""
    user: str | None = None
    """Makes a producer's key one person's: it speaks as this user, and reaches no other."""


@router.get("/keys")
async def list_keys(
    authenticator: AuthenticatorDep, grant: GrantDep, limit: Limit = 100, cursor: str = "0"
) -> Page[ListedKey]:
    """A page of the keys within your projects, oldest first."""
    keys, start = await authenticator.keys.all(by=grant), number_in(cursor)
    end = start + limit
    return Page(keys[start:end], str(end) if len(keys) > end else None)


@router.post("/keys", openapi_extra=openapi_body(KeyBody))
async def create_key(request: Request, authenticator: AuthenticatorDep, grant: GrantDep) -> NewKey:
    """Make a key. This answer is the only place where `key` is ever shown."""
    body = await KeyBody.read(request)
    return await authenticator.keys.create(
        body.name, body.roles, body.projects, body.user, by=grant
    )


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(authenticator: AuthenticatorDep, grant: GrantDep, id: str) -> None:  # noqa: A002
    """End a key on every gateway, with its streams, its sessions and the tokens that it made."""
    await authenticator.keys.revoke(id, by=grant)


class TokenBody(RequestBody):
    """Whom a token is for."""

    user: str
    project: str
    ttl: int = TOKEN_SECONDS
    """Seconds until it expires, up to a day."""


@router.post("/tokens", openapi_extra=openapi_body(TokenBody))
async def create_token(request: Request, authenticator: AuthenticatorDep, grant: GrantDep) -> Token:
    """A short-lived token with which one user's browser chats in one project."""
    body = await TokenBody.read(request)
    await require_scope(request, body.project, body.user, produces=True)
    await record_read(request, ReadRange.of(body.project, body.user))  # The token can read it all.
    return await authenticator.issue_token(body.user, body.project, body.ttl, by=grant)


class Visit(Token):
    """A browser token, and whom it is for."""

    user: str
    project: str


@router.post("/projects/{project}/visit")
async def visit_project(
    request: Request,
    ledger: LedgerDep,
    authenticator: AuthenticatorDep,
    limits: RequestLimitsDep,
    project: str,
) -> JsonResponse[Visit]:
    """A token for whoever is logged in, or else for a visitor, if the project allows them."""
    grant: Grant | None = request.auth
    is_open = (await parts_of(ledger).projects.get(check_project(project))).anonymous
    if grant is not None and await _may_chat(authenticator, grant, project, is_open=is_open):
        return await _admit(authenticator, grant.own_user, project, grant)
    if not is_open:
        raise Unauthorized("log in to chat here")
    visitor = await _visitor(request, ledger, authenticator, limits)
    response = await _admit(authenticator, visitor["sub"], project, None)
    expires = int(time.time()) + _VISITOR_SECONDS
    cookie = await authenticator.signer.sign("visitor", visitor, expires)
    cookies.set_cookie(request, response, cookies.VISITOR, cookie, _VISITOR_SECONDS)
    return response


async def _may_chat(
    authenticator: Authenticator, grant: Grant, project: str, *, is_open: bool
) -> bool:
    """Anyone can register, so that alone opens no more of others' projects than a visit does."""
    if grant.covers(frozenset({project})):
        return not grant.roles.isdisjoint({"producer", "admin"})
    if grant.kind != "account":
        return False
    return is_open or not (await authenticator.accounts.require(grant.name))["stranger"]


async def _admit(
    authenticator: Authenticator, user: str, project: str, by: Grant | None
) -> JsonResponse[Visit]:
    token = await authenticator.issue_token(user, project, by=by)
    return JsonResponse({**token, "user": user, "project": project})


async def _visitor(
    request: Request, ledger: Ledger, authenticator: Authenticator, limits: RequestLimits
) -> Json:
    cookie = cookies.read_cookie(request, cookies.VISITOR) or ""
    known = await authenticator.signer.read("visitor", cookie)
    if known and not await authenticator.was_erased(known["sub"]):
        return known
    limits.visitors.spend(address_of(request))
    trust = request.app.state.settings.trust_old_backups
    known = await returning_visitor(ledger, authenticator.signer, cookie, trust_old_backups=trust)
    return known if known and not await authenticator.was_erased(known["sub"]) else new_visitor()
