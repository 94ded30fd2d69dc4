"""The one place that decides who may call what. Whatever is not named here needs the key."""

import hmac

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from chatledger_services.gateway.problems import Unauthorized

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/docs", "/openapi.json"})
"""They hold no data, and neither a probe nor a browser's address bar can send a header."""


class Access:
    """Middleware. It runs before routing, so a refusal reads no body and reveals no route."""

    def __init__(self, app: ASGIApp, admin_key: str) -> None:
        self._app = app
        self._admin_key = admin_key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and scope["path"] not in OPEN_PATHS:
            self._require_key(Headers(scope=scope))
        await self._app(scope, receive, send)

    def _require_key(self, headers: Headers) -> None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise Unauthorized("send a key, as `Authorization: Bearer KEY`")
        if not hmac.compare_digest(key.encode("latin-1"), self._admin_key):
            raise Unauthorized("the key is not valid")
