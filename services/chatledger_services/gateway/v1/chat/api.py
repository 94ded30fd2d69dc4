"""Chat completions. Every provider is taken to speak it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Header, Request, Response

from chatledger import Ledger
from chatledger_services.gateway.auth.scope import require_scope
from chatledger_services.gateway.dependencies import LedgerDep
from chatledger_services.gateway.http.bodies import openapi_body
from chatledger_services.gateway.http.sse import MAY_STREAM
from chatledger_services.gateway.v1.api import Api
from chatledger_services.gateway.v1.call import Call
from chatledger_services.gateway.v1.chat.call import prepare
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.headers import HeaderRules
from chatledger_services.gateway.v1.serving import serve_call
from chatledger_services.gateway.v1.upstream import Upstream

router = APIRouter(prefix="/v1", tags=["OpenAI-compatible"])


class ChatCompletions(Api):
    """Its routes are OpenAI's, apart from those of Responses."""

    name = "chat"
    router = router
    paths = ("/v1/chat", "/v1/embeddings", "/v1/moderations")
    headers = HeaderRules(
        forwarded=("openai-*", "x-openai-*"),
        of_accounts=("*openai-organization*", "*openai-project*", "*openai-account*"),
        returned=("openai-model", "openai-processing-ms", "openai-version"),
    )

    async def prepare(self, asked: ClientRequest) -> Call:
        return await prepare(asked)


@router.post("/chat/completions", openapi_extra=openapi_body(), responses=MAY_STREAM)
async def chat_completions(
    request: Request,
    ledger: LedgerDep,
    x_conversation_id: Annotated[str | None, Header()] = None,
    x_chatledger_history: Annotated[Literal["client", "ledger"], Header()] = "client",
    x_chatledger_side: Annotated[str | None, Header()] = None,
) -> Response:
    """Pass a request on to the provider, and record it as a turn."""
    return await serve_call(request, ledger)


@router.post("/embeddings", openapi_extra=openapi_body())
async def embeddings(request: Request, ledger: LedgerDep, project: str | None = None) -> Response:
    """Pass a request on to the project's provider. It is no conversation, and is not recorded."""
    return await _pass_on(request, ledger, project or request.auth.home)


@router.post("/moderations", openapi_extra=openapi_body())
async def moderations(request: Request, ledger: LedgerDep, project: str | None = None) -> Response:
    """Pass a request on to the project's provider. It is no conversation, and is not recorded."""
    return await _pass_on(request, ledger, project or request.auth.home)


async def _pass_on(request: Request, ledger: Ledger, project: str) -> Response:
    await require_scope(request, project, request.auth.user, produces=True)
    asked = await ClientRequest.read(request, ledger)
    return await (await Upstream.of(asked, project)).pass_on(asked.raw)
