"""Middleware: request ids, the request log, refusing ambiguous URLs, and staggering a burst."""

import asyncio
import re
import time
from collections.abc import Iterable
from difflib import get_close_matches
from urllib.parse import unquote_to_bytes

import structlog
from fastapi import APIRouter, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.datastructures import Headers, QueryParams
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chatledger.domain.ids import new_id
from chatledger.errors import InvalidInput
from chatledger_services.gateway.auth.rules import AccessRule
from chatledger_services.gateway.http.errors import error_response

logger = structlog.get_logger(__name__)

_SAFE_ID = re.compile(r"[A-Za-z0-9._:=-]{1,128}")
_CALLER_LEFT = 499  # As nginx logs it.
_STARTS_PER_ROUND = 2


class Stagger:
    """Middleware that starts only a few requests in each round of the event loop, oldest first.

    Started together, a burst's requests take each step together, and all finish with the last.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._starts = asyncio.Semaphore(_STARTS_PER_ROUND)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on when its round comes. It holds its place for that round only."""
        await self._starts.acquire()
        asyncio.get_running_loop().call_soon(self._starts.release)
        await self._app(scope, receive, send)


class StrictUrls:
    """Middleware. Without it, `%2F` in an id picks a route, and bad bytes merge two users."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Check the raw path and query, then pass the request on."""
        _check(scope["raw_path"], scope["query_string"])
        await self._app(scope, receive, send)


class KnownParameters:
    """Middleware. A misspelt filter that was ignored would select everything."""

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._app = app
        self._routes = {
            f"{method} {route.path_format}": route
            for router in routers
            for route in router.routes
            if isinstance(route, APIRoute) and route.path.startswith("/api/")
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Check the query against the route that the request's access rule names."""
        if scope["query_string"] and (route := self._routes.get(scope["rule"].route)):
            scope["route"] = route  # For the request's line in the log.
            _require_known(QueryParams(scope["query_string"]), route, scope["rule"])
        await self._app(scope, receive, send)


class RequestLog:
    """Middleware. It logs a route's template, since a URL holds users' text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the request under its id, and log how it ended."""
        began, status, request_id = time.perf_counter(), None, _request_id(scope)
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(request_id=request_id)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if status == 408:  # The server would go on waiting for the rest of the body.
                    message["headers"] = [*message["headers"], (b"connection", b"close")]
                own = dict(message["headers"])
                added = (pair for pair in _added_headers(scope, request_id) if pair[0] not in own)
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = error_response(scope, error)
            if status is None:
                await response(scope, receive, send_with_id)
        finally:
            _log(scope, status or _CALLER_LEFT, time.perf_counter() - began)


def _added_headers(scope: Scope, request_id: str) -> list[tuple[bytes, bytes]]:
    """SDKs show `X-Request-Id` as the provider's, so that wins, unless the caller chose its own."""
    headers = {"x-request-id": request_id, "x-content-type-options": "nosniff"}
    if returned := scope.get("provider_headers"):
        headers |= returned
        if upstream := returned.get("x-request-id") or returned.get("request-id"):
            structlog.contextvars.bind_contextvars(upstream_request_id=upstream)
            headers["x-upstream-request-id"] = upstream
        if Headers(scope=scope).get("x-request-id") == request_id:
            headers["x-request-id"] = request_id
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def _require_known(names: Iterable[str], route: APIRoute, rule: AccessRule) -> None:
    fields = get_flat_params(route.dependant)
    known = [field.alias for field in fields if isinstance(field.field_info, params.Query)]
    if rule.url_token:
        known.append("token")
    for name in names:
        if name not in known and not (
            name.startswith("metadata.") and route.name in ("list_conversations", "export")
        ):
            raise InvalidInput(f"there is no query parameter `{name[:80]}`: {_advice(name, known)}")


def _advice(name: str, known: list[str]) -> str:
    if close := get_close_matches(name[:80].lower(), known, n=1):
        return f"did you mean `{close[0]}`?"
    return f"this route takes {', '.join(known) or 'none'}"


def _check(path: bytes, query: bytes) -> None:
    # A model may be `org/model`, and a user a URL. Each of these is the whole rest of its path.
    if b"%2f" in path.lower() and not path.startswith((b"/v1/models/", b"/api/users/")):
        raise InvalidInput("an id must not hold '/'")
    try:
        unquote_to_bytes(path + b"?" + query).decode()
    except UnicodeDecodeError:
        raise InvalidInput("the URL is not percent-encoded UTF-8") from None


def _request_id(scope: Scope) -> str:
    given = Headers(scope=scope).get("x-request-id", "")
    return given if _SAFE_ID.fullmatch(given) else new_id()


def _log(scope: Scope, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "path", None)
    if status >= 500:
        log = logger.error if status == 500 else logger.warning
    else:
        log = logger.debug if route in ("/healthz", "/readyz") else logger.info
    log("request", method=scope["method"], route=route, status=status, ms=round(seconds * 1000, 1))
