"""Registering, logging in and out, and changing a password."""

from typing import TypedDict

from fastapi import APIRouter, Request, Response

from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import ADMIN, Forbidden, Grant, Unauthorized
from chatledger.access.sessions import SESSION_SECONDS, redeem_code
from chatledger.api.internals import parts_of
from chatledger.domain.ids import USER, key_of
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger_services.gateway.auth import cookies
from chatledger_services.gateway.auth.rate_limits import RequestLimits, address_of
from chatledger_services.gateway.dependencies import (
    AuthenticatorDep,
    GrantDep,
    LedgerDep,
    RequestLimitsDep,
)
from chatledger_services.gateway.http.bodies import (
    JsonResponse,
    JsonRoute,
    RequestBody,
    openapi_body,
)

router = APIRouter(prefix="/api", tags=["access"], route_class=JsonRoute)


class AccountBody(RequestBody):
    """A new account."""

    name: str
    password: str


class LoginBody(RequestBody):
    """A name and a password, or a key, or a code that `chatledger up` printed."""

    name: str | None = None
    password: str | None = None
    key: str | None = None
    code: str | None = None


class PasswordBody(RequestBody):
    """A change of password."""

    current: str
    new: str


class Session(TypedDict):
    """Who is logged in."""

    kind: str
    name: str | None
    roles: list[str]
    projects: list[str] | None
    user: str | None
    csrf: str | None
    registration: bool


@router.post("/accounts", openapi_extra=openapi_body(AccountBody))
async def register(
    request: Request, authenticator: AuthenticatorDep, limits: RequestLimitsDep
) -> JsonResponse[Session]:
    """Make an account and log in, if the operator has opened registration."""
    if not request.app.state.settings.open_registration:
        raise Forbidden("registration is closed: ask the operator for an account")
    body = await AccountBody.read(request)
    limits.registrations.spend(address_of(request))
    account = await authenticator.accounts.add(body.name, body.password, by=USER, stranger=True)
    return await _logged_in(request, authenticator, account)


@router.get("/session")
async def read_session(request: Request) -> Session:
    """Who is logged in, and the `csrf` that their writes must carry as X-CSRF-Token."""
    return _describe(request, request.auth, cookies.read_cookie(request, cookies.SESSION))


@router.post("/session", openapi_extra=openapi_body(LoginBody))
async def log_in(
    request: Request, ledger: LedgerDep, authenticator: AuthenticatorDep, limits: RequestLimitsDep
) -> JsonResponse[Session]:
    """Log in, by cookie."""
    body = await LoginBody.read(request)
    limits.logins_from.spend(address_of(request))
    who: Grant | Json | None
    match body:
        case LoginBody(name=str(name), password=str(password), key=None, code=None):
            who = await _authenticate(authenticator, limits, name, password)
        case LoginBody(name=None, password=None, key=str(key), code=None):
            who = await authenticator.authenticate_key(key.strip())
        case LoginBody(name=None, password=None, key=None, code=str(code)):
            who = ADMIN if await redeem_code(parts_of(ledger).vault, code.strip()) else None
        case _:
            raise InvalidInput("give `name` and `password`, or `key`, or `code`")
    if who is None:
        raise Unauthorized("that is not valid, or has expired")
    return await _logged_in(request, authenticator, who)


@router.delete("/session", status_code=204)
async def log_out(request: Request, authenticator: AuthenticatorDep, grant: GrantDep) -> Response:
    """End this session on every gateway, with the tokens that it fetched."""
    if grant.session is not None:
        await authenticator.sessions.end(grant.holder, grant.session)
    response = Response(status_code=204)
    cookies.set_cookie(request, response, cookies.SESSION, "", 0)
    return response


@router.put("/session/password", openapi_extra=openapi_body(PasswordBody))
async def change_password(
    request: Request, authenticator: AuthenticatorDep, limits: RequestLimitsDep, grant: GrantDep
) -> JsonResponse[Session]:
    """End all of the account's sessions, and begin a new one here, with a new `csrf`."""
    if grant.kind != "account":
        raise Forbidden("only an account has a password")
    body = await PasswordBody.read(request)
    try:
        await _authenticate(authenticator, limits, grant.name, body.current)
    except Unauthorized:  # A 401 would say that the session has ended.
        raise Forbidden("the current password is wrong") from None
    account = await authenticator.accounts.set_password(grant.name, body.new, by=USER)
    return await _logged_in(request, authenticator, account)


async def _authenticate(
    authenticator: Authenticator, limits: RequestLimits, name: str, password: str
) -> Json:
    limits.logins_as.spend(counted := key_of(name.lower()))
    account = await authenticator.accounts.check(name, password)
    limits.logins_as.reset_count(counted)
    return account


async def _logged_in(
    request: Request, authenticator: Authenticator, who: Grant | Json
) -> JsonResponse[Session]:
    cookie = await authenticator.log_in(who)
    grant = await authenticator.authenticate_session(cookie)
    response = JsonResponse(_describe(request, grant, cookie))
    cookies.set_cookie(request, response, cookies.SESSION, cookie, SESSION_SECONDS)
    return response


def _describe(request: Request, grant: Grant | None, cookie: str | None) -> Session:
    registration = request.app.state.settings.open_registration
    if grant is None or grant.is_browser:
        return Session(
            kind="none",
            name=None,
            roles=[],
            projects=[],
            user=None,
            csrf=None,
            registration=registration,
        )
    return {
        "kind": grant.kind,
        "name": grant.name,
        "user": grant.user,
        "roles": sorted(grant.roles),
        "projects": None if grant.projects is None else sorted(grant.projects),
        "csrf": cookies.csrf_token(cookie) if cookie and grant.session else None,
        "registration": registration,
    }
