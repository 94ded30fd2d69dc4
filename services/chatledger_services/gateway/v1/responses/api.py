"""The Responses API. The ledger holds the state behind its ids, over any provider."""

from fastapi import APIRouter
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from chatledger.domain.wire.responses import API
from chatledger.models.sse import Frame, parse
from chatledger.settings import OPENAI_URL
from chatledger_services.gateway.v1.api import Api
from chatledger_services.gateway.v1.call import Call
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.headers import HeaderRules
from chatledger_services.gateway.v1.responses import conversations, routes
from chatledger_services.gateway.v1.responses.preparation import prepare
from chatledger_services.gateway.v1.responses.websocket import ResponsesSocket


class Responses(Api):
    """It is translated for a provider that speaks chat completions alone."""

    name = API
    router = APIRouter(routes=[*routes.router.routes, *conversations.router.routes])
    reading_routes = (
        *("read_response", "cancel_response", "list_input_items"),
        *("read_openai_conversation", "update_openai_conversation"),
        *("list_items", "read_item", "delete_item"),
    )
    history_field = "input"
    paths = (routes.router.prefix, conversations.router.prefix)
    headers = HeaderRules(
        forwarded=("x-codex-*",), returned=("x-codex-turn-state", "x-reasoning-included")
    )

    async def prepare(self, asked: ClientRequest) -> Call:
        return await prepare(asked)

    def is_native_to(self, provider: str | None, url: str) -> bool:
        return url == OPENAI_URL

    async def serve_socket(self, socket: WebSocket, http: ASGIApp) -> None:
        if socket.scope["path"] == routes.router.prefix:
            await ResponsesSocket(socket, http, self).serve()
        else:
            await super().serve_socket(socket, http)

    def error_frame(self, error: Exception, sent: list[Frame]) -> Frame:
        event = {"type": "error", "sequence_number": 0}
        for frame in sent:
            match parse(frame.data):
                case {"sequence_number": int(number)}:
                    event["sequence_number"] = number + 1
        return Frame.of(event | self.describe(error)[1], "error")
