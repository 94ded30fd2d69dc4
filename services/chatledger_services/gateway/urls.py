"""Refusing the URLs that decoding would turn into other ones."""

from urllib.parse import unquote_to_bytes

from starlette.types import ASGIApp, Receive, Scope, Send

from chatledger.errors import InvalidInput


class StrictUrls:
    """Middleware. Without it, `%2F` in an id picks a route, and bad bytes merge two users."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Check the raw path and query, then pass the request on."""
        if scope["type"] == "http":
            _check(scope["raw_path"], scope["query_string"])
        await self._app(scope, receive, send)


def _check(path: bytes, query: bytes) -> None:
    if b"%2f" in path.lower() and not path.startswith(b"/v1/models/"):  # As in `org/model`.
        raise InvalidInput("an id must not hold '/'")
    try:
        unquote_to_bytes(path + b"?" + query).decode()
    except UnicodeDecodeError:
        raise InvalidInput("the URL is not percent-encoded UTF-8") from None
