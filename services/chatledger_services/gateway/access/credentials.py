"""Finding the credential that a request carries."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.requests import Request

from chatledger.access.authority import Authority
from chatledger.access.grant import Grant
from chatledger_services.gateway.access import cookies
from chatledger_services.gateway.access.rules import Rule

Credential = Callable[[], Awaitable[Grant | None]]
"""Tells what it allows at the moment of asking, so that a stream can ask again."""


def find_credential(request: Request, rule: Rule) -> Credential | None:
    """The first that is there counts, valid or not. A write by cookie must prove its origin."""
    authority: Authority = request.app.state.authority
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return partial(_by_bearer, authority, secret.strip())
    if rule.url_token and (token := request.query_params.get("token")):
        return partial(authority.by_token, token)
    writes = request.method not in ("GET", "HEAD")
    if writes and not rule.roles:  # Logging in needs no cookie to be worth forging.
        cookies.require_own_origin(request)
    if not rule.cookies:
        return None
    if session := cookies.read_cookie(request, cookies.SESSION):
        if writes and rule.roles:
            cookies.require_csrf_token(request, session)
        return partial(authority.by_session, session)
    if token := request.cookies.get(cookies.TOKEN):
        if writes:
            cookies.require_own_origin(request)
        return partial(authority.by_token, token)
    return None


async def _by_bearer(authority: Authority, secret: str) -> Grant | None:
    return await authority.by_key(secret) or await authority.by_token(secret)
