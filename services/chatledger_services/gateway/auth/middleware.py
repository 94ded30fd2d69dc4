"""The middleware that applies the rules."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import Forbidden, Grant, Unauthorized
from chatledger.access.visibility import NO_ANSWER
from chatledger.errors import LedgerError, Misconfigured, MissingVariable, OverBudget, Unavailable
from chatledger.models.errors import ProviderError
from chatledger_services.gateway.auth import cookies
from chatledger_services.gateway.auth.reads import record_named
from chatledger_services.gateway.auth.rules import AccessRule, AccessRules
from chatledger_services.gateway.auth.scope import require_url_scope

Credential = Callable[[], Awaitable[Grant | None]]
"""Tells what it allows at the moment of asking, so that a stream can ask again."""

_RECHECK_SECONDS = 1
_NOT_FOR_USERS: dict[type[LedgerError], str] = {
    MissingVariable: "this assistant's prompt needs values that only its server can give",
    OverBudget: "the message is too long for this assistant",
    Misconfigured: NO_ANSWER,
    ProviderError: NO_ANSWER,
}
"""Errors whose own words tell of the prompt or the provider, and what a user reads instead."""


def find_credential(request: Request, rule: AccessRule) -> Credential | None:
    """The first that is there counts, valid or not. A write by cookie must prove its origin."""
    authenticator: Authenticator = request.app.state.authenticator
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return partial(_by_bearer, authenticator, secret.strip())
    if request.scope["path"].startswith("/v1/") and (key := request.headers.get("x-api-key")):
        return partial(_by_bearer, authenticator, key.strip())
    if rule.url_token and (token := request.query_params.get("token")):
        return partial(authenticator.authenticate_token, token)
    writes = request.method not in ("GET", "HEAD")
    if writes and not rule.roles:  # Logging in needs no cookie to be worth forging.
        cookies.require_own_origin(request)
    if not rule.cookies:
        return None
    if session := cookies.read_cookie(request, cookies.SESSION):
        if writes and rule.roles:
            cookies.require_csrf_token(request, session)
        return partial(authenticator.authenticate_session, session)
    if token := request.cookies.get(cookies.TOKEN):
        if writes:
            cookies.require_own_origin(request)
        return partial(authenticator.authenticate_token, token)
    return None


class AuthMiddleware:
    """It runs before routing, so a refusal reads no body. Routes find the grant in `auth`."""

    def __init__(self, app: ASGIApp, rules: Mapping[str, AccessRule]) -> None:
        self._app = app
        self._rules = AccessRules(rules)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on if its credential meets the route's rule."""
        rule, path = self._rules.find(scope["method"], scope["path"])
        scope["auth"] = scope["credential"] = None
        scope["rule"] = rule
        if not rule.identifies:
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        credential = scope["credential"] = find_credential(request, rule)
        grant = scope["auth"] = await credential() if credential else None
        scope["authenticated_at"] = time.monotonic()
        if rule.roles:
            _require_role(rule, grant, presented=credential is not None)
        with request.app.state.limits.counting(request, grant):
            await require_url_scope(request, rule, path)
            await self._serve(scope, receive, send, grant)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, grant: Grant | None) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                if "read" in scope and message["status"] < 400:
                    await record_named(Request(scope))
                message["headers"] = [*message["headers"], (b"cache-control", b"no-store")]
            elif message.get("more_body"):
                await require_still_valid(scope)
            await send(message)

        try:
            await self._app(scope, receive, send_guarded)
        except LedgerError as error:
            for kind, words in _NOT_FOR_USERS.items():
                if grant is not None and grant.is_browser and isinstance(error, kind):
                    raise kind(words) from None
            raise


async def require_still_valid(scope: Scope) -> None:
    """During a stream or a download: raise if its credential has ended, or lost a project.

    It asks at most once a second.
    """
    admitted: Grant | None = scope["auth"]
    if admitted is None or time.monotonic() - scope["authenticated_at"] < _RECHECK_SECONDS:
        return
    with suppress(Unavailable):  # An outage is no reason to doubt the caller.
        grant = await scope["credential"]()
        if grant is None or not grant.covers(admitted.projects):
            raise Unauthorized("the credential has expired or been revoked")
    scope["authenticated_at"] = time.monotonic()


async def _by_bearer(authenticator: Authenticator, secret: str) -> Grant | None:
    grant = await authenticator.authenticate_key(secret)
    return grant or await authenticator.authenticate_token(secret)


def _require_role(rule: AccessRule, grant: Grant | None, *, presented: bool) -> None:
    if grant is None:
        if presented:
            raise Unauthorized("the key or token is not valid, or has expired")
        raise Unauthorized("send a key or a token, as `Authorization: Bearer KEY`")
    if rule.roles.isdisjoint(grant.roles):
        raise Forbidden(f"this needs one of the roles {', '.join(sorted(rule.roles))}")
