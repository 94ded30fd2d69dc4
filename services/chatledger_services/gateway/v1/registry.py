"""The APIs that are served, and which of them a request is in."""

from collections.abc import Iterator, Mapping

from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from chatledger import Settings
from chatledger.errors import Misconfigured
from chatledger_services.gateway.auth.rules import PRODUCERS, AccessRule
from chatledger_services.gateway.v1 import serving
from chatledger_services.gateway.v1.anthropic.api import AnthropicMessages
from chatledger_services.gateway.v1.api import Api, listed_apis
from chatledger_services.gateway.v1.chat.api import ChatCompletions
from chatledger_services.gateway.v1.headers import HeaderRules
from chatledger_services.gateway.v1.responses.api import Responses

APIS: tuple[Api, ...] = (
    ChatCompletions(),  # The first is also the API of any request that no other claims.
    Responses(),
    AnthropicMessages(),
)
ROUTERS = (*(api.router for api in APIS), serving.router)


def _rules() -> Iterator[AccessRule]:
    reading = {name for api in APIS for name in api.reading_routes}
    for route in (route for router in ROUTERS for route in router.routes):
        assert isinstance(route, APIRoute)
        for method in route.methods or ():
            name = f"{method} {route.path_format}"
            yield AccessRule(PRODUCERS, reads=route.name in reading, route=name)


RULES: Mapping[str, AccessRule] = {rule.route: rule for rule in _rules()}


class ChooseApi:
    """Middleware that gives a request under /v1 its `api`, and hands a WebSocket over to it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # A header of one maker's often goes with another's API, as through OpenRouter.
        self._header_rules = HeaderRules.of_all(api.headers for api in APIS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on."""
        if scope["path"].startswith("/v1/"):
            scope["api"], scope["header_rules"] = _api_of(scope), self._header_rules
        if scope["type"] == "websocket":
            await _api_of(scope).serve_socket(WebSocket(scope, receive, send), self._app)
        else:
            await self._app(scope, receive, send)


def require_known_apis(settings: Settings) -> None:
    """Refuse a misspelt API, which would quietly leave its provider with none."""
    known = [api.name for api in APIS]
    for listed in (settings.provider_api, *(each.api for each in settings.providers.values())):
        if unknown := sorted(listed_apis(listed) - {*known}):
            raise Misconfigured(
                f"a provider's API is set to {unknown[0]!r}, which is none of {', '.join(known)}"
            )


def _api_of(scope: Scope) -> Api:
    path = f"{scope['path']}/"
    for api in APIS:
        if any(path.startswith(f"{each}/") for each in api.paths):
            return api
    headers = Headers(scope=scope)
    return next((a for a in APIS if a.marker_header and a.marker_header in headers), APIS[0])
