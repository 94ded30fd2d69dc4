"""The OpenAI-compatible routes. A client changes its `base_url`, and nothing else."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

import structlog
from fastapi import APIRouter, Header, Path, Request, Response

from chatledger import Ledger, LedgerError
from chatledger.api.internals import parts_of
from chatledger.domain.values import Json, one_line
from chatledger.errors import NotFound
from chatledger.models.chunks import JoinedChunks
from chatledger.models.errors import ProviderError
from chatledger.models.sse import WholeCompletion
from chatledger.turns.proxy import History, ProxyResponse, forward, messages_in
from chatledger_services.gateway.auth.scope import require_scope
from chatledger_services.gateway.dependencies import LedgerDep, lifecycle_of, require_own_files
from chatledger_services.gateway.http.bodies import (
    JsonResponse,
    openapi_body,
    read_object,
    relayed_json,
)
from chatledger_services.gateway.http.errors import openai_error, openai_error_response
from chatledger_services.gateway.http.sse import (
    MAY_STREAM,
    EventStream,
    data_frames,
    while_connected,
)
from chatledger_services.gateway.routes.placement import (
    choose_conversation,
    client_of,
    turn_headers,
)

router = APIRouter(prefix="/v1", tags=["OpenAI-compatible"])


@router.post("/chat/completions", openapi_extra=openapi_body(), responses=MAY_STREAM)
async def chat_completions(
    request: Request,
    ledger: LedgerDep,
    x_conversation_id: Annotated[str | None, Header()] = None,
    x_chatledger_history: Annotated[History, Header()] = "client",
    x_chatledger_side: Annotated[str | None, Header()] = None,
) -> Response:
    """Pass a request on to the provider, and record it as a turn."""
    body = await read_object(request)
    messages = messages_in(body)
    chat = await choose_conversation(request, ledger, body, messages)
    await require_own_files(request, chat, messages)
    client = client_of(request)
    turns, history = parts_of(chat).turns, x_chatledger_history
    answer = await forward(turns, chat.conversation, chat.actor, body, messages, history, client)
    async with lifecycle_of(request).admitting():
        await answer.start()
    structlog.contextvars.bind_contextvars(turn_id=answer.turn_id)
    headers = turn_headers(chat, answer.turn_id)
    try:
        if not body.get("stream"):
            whole = await while_connected(request.receive, _completion(answer))
            return Response(relayed_json(whole), headers=headers, media_type="application/json")
        # The status line waits for the first chunk, so that a refusal keeps the provider's status.
        first = await while_connected(request.receive, anext(answer.chunks, []))
    except LedgerError as error:
        return openai_error_response(error, headers)
    return EventStream(_frames(first, answer), headers, _error_frame)


@router.post("/embeddings", openapi_extra=openapi_body())
async def embeddings(request: Request, ledger: LedgerDep, project: str | None = None) -> Response:
    """Pass a request on to the project's provider. It is no conversation, and is not recorded."""
    project = project or request.auth.home
    await require_scope(request, project, None, produces=True)
    parts = parts_of(ledger)
    model = parts.providers.named((await parts.projects.get(project)).provider)
    answer = await while_connected(request.receive, model.embeddings(await read_object(request)))
    return Response(answer, media_type="application/json")


@router.get("/models")
async def list_models(request: Request, ledger: LedgerDep, project: str | None = None) -> Response:
    """The models of a project's provider. By default, the key's project."""
    return JsonResponse({"object": "list", "data": await _catalogue(request, ledger, project)})


@router.get("/models/{name:path}")
async def read_model(
    request: Request,
    ledger: LedgerDep,
    model: Annotated[str, Path(alias="name")],
    project: str | None = None,
) -> Response:
    """One of the listed models."""
    for listed in await _catalogue(request, ledger, project):
        if isinstance(listed, dict) and listed.get("id") == model:
            return JsonResponse(listed)
    raise NotFound(f"the provider lists no model {model[:256]!r}")


async def _catalogue(request: Request, ledger: Ledger, project: str | None) -> list[Json]:
    project = project or request.auth.home
    await require_scope(request, project, None, produces=False)
    model = parts_of(ledger).providers.named((await ledger.projects.get(project)).provider)
    try:
        return await model.catalogue()
    except ProviderError as error:
        if error.status != 404 or model.name is None:
            raise
        return [{"id": model.name, "object": "model", "created": 0, "owned_by": "unknown"}]


async def _completion(answer: ProxyResponse) -> Json:
    chunks = [chunk async for group in answer.chunks for chunk in group]
    if len(chunks) == 1 and isinstance(chunks[0], WholeCompletion):
        return chunks[0].completion
    return answer.completion()


async def _frames(first: list[Json], answer: ProxyResponse) -> AsyncGenerator[bytes]:
    async with aclosing(answer.chunks) as groups:
        yield _data(first)
        async for group in groups:
            yield _data(group)
    yield b"data: [DONE]\n\n"


def _error_frame(error: Exception) -> bytes:
    """OpenAI's clients take a stream that ends in any other way for a whole answer."""
    return _data([openai_error(error)[1]])


def _data(chunks: list[Json]) -> bytes:
    return b"".join(map(_frames_of, chunks))


def _frames_of(chunk: Json) -> bytes:
    if type(chunk) is JoinedChunks:
        return one_line(chunk.events)
    return data_frames([relayed_json(chunk)])
