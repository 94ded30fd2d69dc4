"""The one function that wires the gateway."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from chatledger import Ledger
from chatledger.embedded import admin_key
from chatledger_services.gateway import (
    analytics,
    audit,
    branches,
    conversations,
    custody,
    events,
    external,
    health,
    messages,
    metrics,
    projects,
    proxy,
    recall,
    simple_stream,
    state,
    turns,
    window,
)
from chatledger_services.gateway.access import Access
from chatledger_services.gateway.ai_sdk import routes as ai_sdk
from chatledger_services.gateway.lifecycle import Lifecycle
from chatledger_services.gateway.openai_errors import error_response
from chatledger_services.gateway.openapi import PROBLEMS, Gateway
from chatledger_services.gateway.request_log import RequestLog
from chatledger_services.gateway.settings import load_gateway_settings
from chatledger_services.gateway.urls import StrictUrls
from chatledger_services.web import routes as pages

_ROUTERS = (
    turns.router,
    simple_stream.router,
    ai_sdk.router,
    external.router,
    proxy.router,
    events.router,
    messages.router,
    window.router,
    state.router,
    branches.router,
    conversations.router,
    projects.router,
    recall.router,
    audit.router,
    analytics.router,
    custody.router,
    pages.router,
    health.router,
    metrics.router,
)


def create_app(ledger: Ledger) -> FastAPI:
    """The HTTP API over an open ledger."""
    app = Gateway(
        title="chatledger",
        version=version("chatledger"),
        summary="The system of record for LLM conversations",
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        redirect_slashes=False,
        responses=PROBLEMS,
        # FastAPI's own spans hold the path and the query, and so ids and questions.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        middleware=[
            Middleware(RequestLog),
            Middleware(Access, admin_key(ledger.runtime.settings)),
            Middleware(StrictUrls),
        ],
        exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse},
    )
    app.state.ledger = ledger
    app.state.settings = load_gateway_settings()
    app.state.lifecycle = Lifecycle()
    for router in _ROUTERS:
        app.include_router(router)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    """Stands in for FastAPI's own two handlers. All other errors reach `RequestLog`."""
    return error_response(request.scope, error)
