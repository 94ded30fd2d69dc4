"""The route bodies that every API shares."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Annotated

import structlog
from fastapi import APIRouter, Path, Request, Response

from chatledger import Ledger, LedgerError
from chatledger.models.sse import Frame
from chatledger_services.gateway.auth.scope import require_scope
from chatledger_services.gateway.dependencies import LedgerDep, lifecycle_of
from chatledger_services.gateway.http.sse import EventStream, while_connected
from chatledger_services.gateway.v1.api import Api
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.placement import conversation_header

router = APIRouter(prefix="/v1/models", tags=["Models"])


async def serve_call(request: Request, ledger: Ledger) -> Response:
    """Record a model call as a turn, and give the client the answer as the log takes it."""
    api: Api = request.scope["api"]
    call = await api.prepare(asked := await ClientRequest.read(request, ledger))
    async with lifecycle_of(request).admitting():
        await call.start()
    if call.send.history:
        asked.remember()
    structlog.contextvars.bind_contextvars(turn_id=call.turn_id)
    headers = conversation_header(call.chat) | {"X-Turn-Id": call.turn_id}
    groups = call.frames()
    try:  # The status line waits for the first frame, so that a refusal keeps its status.
        first = await while_connected(request.receive, _first(groups))
    except LedgerError as error:
        return api.error_response(error, headers)
    if first and first[0].is_body:
        return Response(first[0].raw, headers=headers, media_type="application/json")
    return stream_of(api, groups, first, headers)


def stream_of(
    api: Api, groups: AsyncGenerator[list[Frame]], first: list[Frame], headers: Mapping[str, str]
) -> EventStream:
    """The response that sends each group of frames as one write."""
    sent = first

    async def writes() -> AsyncGenerator[bytes]:
        nonlocal sent
        async with aclosing(groups):
            frames = first or await anext(groups, [])
            while frames:
                sent = frames
                yield b"".join([frame.raw for frame in frames])
                frames = await anext(groups, [])

    return EventStream(writes(), headers, lambda error: api.error_frame(error, sent).raw)


async def _first(groups: AsyncGenerator[list[Frame]]) -> list[Frame]:
    first: list[Frame] = await anext(groups, [])
    if first and first[0].is_body:
        await anext(groups, None)  # It stands only if its turn ends well.
    return first


@router.get("")
async def list_models(request: Request, ledger: LedgerDep, project: str | None = None) -> Response:
    """The models of a project's providers. By default, the key's project."""
    return await _models(request, ledger, project, None)


@router.get("/{name:path}")
async def read_model(
    request: Request,
    ledger: LedgerDep,
    model: Annotated[str, Path(alias="name")],
    project: str | None = None,
) -> Response:
    """One of the listed models."""
    return await _models(request, ledger, project, model)


async def _models(
    request: Request, ledger: Ledger, project: str | None, model: str | None
) -> Response:
    api: Api = request.scope["api"]
    project = project or request.auth.home
    await require_scope(request, project, request.auth.user, produces=False)
    return await api.models(ClientRequest(request, ledger), project, model)
