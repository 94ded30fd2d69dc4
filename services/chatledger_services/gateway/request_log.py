"""Every request gets an id, an answer whatever goes wrong, and one line in the log."""

import re
import time

import structlog
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chatledger.domain.ids import new_id
from chatledger_services.gateway.openai_errors import error_response

logger = structlog.get_logger(__name__)

_SAFE_ID = re.compile(r"[A-Za-z0-9._:=-]{1,128}")
_CALLER_LEFT = 499  # As nginx logs it.


class RequestLog:
    """Middleware. It logs a route's template, since a URL holds users' text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve the request under its id, and log how it ended."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status, request_id = time.perf_counter(), None, _request_id(scope)
        structlog.contextvars.clear_contextvars()
        structlog.contextvars.bind_contextvars(request_id=request_id)
        ours = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *ours]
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
