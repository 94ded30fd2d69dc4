"""What the gateway needs to know of an API. The defaults are OpenAI's, which most others copy."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from chatledger.access.grant import RateLimited
from chatledger.domain.values import Json, encode
from chatledger.errors import NotFound
from chatledger.models.errors import ProviderError
from chatledger.models.providers import Providers
from chatledger.models.sse import Frame, parse
from chatledger.settings import OPENAI_URL
from chatledger_services.gateway.http.bodies import JsonResponse
from chatledger_services.gateway.http.errors import report
from chatledger_services.gateway.v1.call import Call
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.headers import HeaderRules
from chatledger_services.gateway.v1.upstream import catalogue


class Api(ABC):
    """One API under /v1."""

    name: str
    """As the operator lists it among the APIs that a provider speaks."""
    router: APIRouter
    """Its routes, which are all for producers."""
    reading_routes: Collection[str] = ()
    """The names of those that show stored text, so that staff's use of them is recorded."""
    paths: tuple[str, ...] = ()
    """A request for one of these, or for anything under it, is in this API."""
    marker_header: str | None = None
    """So is a request for any other path that has this header."""
    history_field = "messages"
    """The list in which a request brings its history."""
    key_header = "authorization"
    """Where its providers take their key."""
    default_headers: tuple[tuple[str, str], ...] = ()
    """What its providers need, and a client may leave out."""
    headers = HeaderRules()

    @abstractmethod
    async def prepare(self, asked: ClientRequest) -> Call:
        """Read a request into messages, and choose its conversation. Nothing is recorded yet."""

    def is_spoken_by(self, provider: str | None, providers: Providers) -> bool:
        """Whether a provider speaks it: as it is set up, or else as its name and URL suggest."""
        settings = providers.settings_of(provider)
        if settings.provider_api:
            return self.name in listed_apis(settings.provider_api)
        url = (settings.openai_base_url or "").strip() or (settings.openai_api_key and OPENAI_URL)
        return self.is_native_to(provider, str(url or "").rstrip("/"))

    def is_native_to(self, provider: str | None, url: str) -> bool:
        """Whether a provider speaks it, if the operator has not listed that provider's APIs."""
        return False

    async def models(self, asked: ClientRequest, project: str, model: str | None) -> Response:
        """The list of a project's models, or one of them."""
        listed = await catalogue(asked.parts, project)
        if model is None:
            return JsonResponse({"object": "list", "data": listed})
        if found := next((each for each in listed if each.get("id") == model), None):
            return JsonResponse(found)
        raise NotFound(f"the provider lists no model {model[:256]!r}")

    async def serve_socket(self, socket: WebSocket, http: ASGIApp) -> None:
        """Serve a WebSocket, by requests to the gateway's `http` side."""
        await socket.send_denial_response(self.error_response(HTTPException(404)))

    def error_body(self, status: int, error: Json) -> Json:
        """An error with a `message`, a `type` and a `code`, as this API spells it."""
        return {"error": error}

    def error_frame(self, error: Exception, sent: list[Frame]) -> Frame:
        """What follows the frames last `sent` if a stream fails, so that it does not seem whole."""
        return Frame.of(self.describe(error)[1])

    def describe(self, error: Exception) -> tuple[int, Json]:
        """An error's status and body."""
        if isinstance(error, HTTPException) and error.status_code in (404, 405):
            error = NotFound("the ledger does not serve this route: /docs lists those that it does")
        problem = report(error)
        status, said = problem["status"], None
        if isinstance(error, ProviderError):
            status = error.status if error.status and error.status >= 400 else status
            said = error.body and error.body["error"]
        kind = "server_error" if status >= 500 else "invalid_request_error"
        own = {"message": problem["detail"], "type": kind, "param": None, "code": problem["code"]}
        return status, self.error_body(status, said or own)

    def error_response(self, error: Exception, headers: Mapping[str, str] = {}) -> Response:
        """The provider's refusal as it came, or the ledger's with advice on trying again."""
        (status, body), advice = self.describe(error), {}
        if isinstance(error, ProviderError):
            if error.raw is not None and error.status == status:
                kind = "text/plain" if parse(error.raw) is None else JsonResponse.media_type
                return Response(error.raw, status, headers, kind)
        elif status == 409:  # An SDK would otherwise send a cancelled turn again.
            advice["X-Should-Retry"] = "false"
        elif status in (429, 503):
            advice["Retry-After"] = str(error.retry_after if isinstance(error, RateLimited) else 1)
        return Response(encode(body), status, {**headers, **advice}, JsonResponse.media_type)


def listed_apis(setting: str | None) -> set[str]:
    """The names in a provider's list of APIs."""
    return set((setting or "").lower().replace(",", " ").split())
