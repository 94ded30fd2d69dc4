"""The one function that wires the gateway."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from chatledger import Ledger
from chatledger.access.authenticator import Authenticator
from chatledger.domain.values import Json
from chatledger_services.gateway.auth import rules
from chatledger_services.gateway.auth.middleware import AuthMiddleware
from chatledger_services.gateway.auth.rate_limits import RequestLimits
from chatledger_services.gateway.http.bodies import Uploads
from chatledger_services.gateway.http.errors import error_response
from chatledger_services.gateway.http.lifecycle import Lifecycle
from chatledger_services.gateway.http.middleware import (
    KnownParameters,
    RequestLog,
    Stagger,
    StrictUrls,
)
from chatledger_services.gateway.routes import (
    analytics,
    audit,
    conversations,
    credentials,
    custody,
    events,
    external_turns,
    health,
    memory,
    messages,
    projects,
    recall,
    reference,
    search,
    sessions,
    simple_stream,
    turns,
)
from chatledger_services.gateway.routes.ai_sdk import routes as ai_sdk
from chatledger_services.gateway.settings import load_gateway_settings
from chatledger_services.gateway.v1 import registry
from chatledger_services.web import routes as pages


class Gateway(FastAPI):
    """An application whose document says what each route answers with, and whom."""

    def openapi(self) -> Json:
        """FastAPI's document, with that added. It is made when it is first asked for."""
        from chatledger_services.gateway.openapi import complete

        return self.openapi_schema or complete(super().openapi(), _ROUTERS, RULES)


RULES = {**rules.RULES, **registry.RULES}
_ROUTERS = (
    turns.router,
    simple_stream.router,
    ai_sdk.router,
    external_turns.router,
    *registry.ROUTERS,
    events.router,
    messages.router,
    memory.router,
    conversations.router,
    projects.router,
    search.router,
    recall.router,
    audit.router,
    analytics.router,
    custody.router,
    credentials.router,
    sessions.router,
    reference.router,
    pages.router,
    health.router,
)


def create_app(ledger: Ledger) -> FastAPI:
    """The HTTP API over an open ledger."""
    settings = load_gateway_settings()
    registry.require_known_apis(ledger.settings)
    app = Gateway(
        title="chatledger",
        version=version("chatledger"),
        summary="The system of record for LLM conversations",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own spans hold the path and the query, and so ids and questions.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        middleware=[
            *([_cors(settings.origins)] if settings.origins else []),
            Middleware(registry.ChooseApi),
            Middleware(RequestLog),
            Middleware(Stagger),
            Middleware(StrictUrls),
            Middleware(AuthMiddleware, RULES),
            Middleware(KnownParameters, _ROUTERS),
            Middleware(Uploads),
        ],
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
    )
    app.state.ledger = ledger
    app.state.settings = settings
    app.state.authenticator = Authenticator(ledger)
    app.state.limits = RequestLimits(settings)
    app.state.lifecycle = Lifecycle()
    for router in _ROUTERS:
        app.include_router(router)
    return app


def _cors(origins: list[str]) -> Middleware:
    """Other sites bring a token. They are never allowed to bring a cookie."""
    return Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["*"],
    )


async def _refuse(request: Request, error: Exception) -> Response:
    """Stands in for FastAPI's own two handlers. All other errors reach `RequestLog`."""
    return error_response(request.scope, error)
