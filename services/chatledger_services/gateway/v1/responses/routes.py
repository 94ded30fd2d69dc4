"""The routes of the Responses API."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response

from chatledger.domain.wire.responses import labels_in, references_in
from chatledger.errors import InvalidInput
from chatledger_services.gateway.dependencies import LedgerDep
from chatledger_services.gateway.http.bodies import JsonResponse, openapi_body
from chatledger_services.gateway.http.sse import MAY_STREAM
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.responses.call import event_stream
from chatledger_services.gateway.v1.responses.lookup import existing_response, stored_responses
from chatledger_services.gateway.v1.responses.preparation import place
from chatledger_services.gateway.v1.serving import serve_call, stream_of

router = APIRouter(prefix="/v1/responses", tags=["OpenAI-compatible"])

ResponseId = Annotated[str, Path(alias="id")]


@router.post("", openapi_extra=openapi_body(), responses=MAY_STREAM)
async def create_response(request: Request, ledger: LedgerDep) -> Response:
    """Have the provider answer, and record it as a turn."""
    return await serve_call(request, ledger)


@router.get("", include_in_schema=False)
async def open_socket(request: Request) -> Response:
    """The handshake of a WebSocket, which is accepted if this route can be reached."""
    if "is_socket" not in request.scope:
        raise HTTPException(404)
    return Response(status_code=101)


@router.post("/input_tokens", openapi_extra=openapi_body())
async def count_input_tokens(request: Request, ledger: LedgerDep) -> Response:
    """The provider's count of a request's tokens. Nothing is recorded."""
    asked = await ClientRequest.read(request, ledger)
    checked, _, upstream = await place(asked)
    if checked.conversation:
        raise InvalidInput("the provider does not hold the `conversation`: count its items instead")
    await upstream.guard(references_in(asked.unchecked), labels_in(asked.unchecked))
    return await upstream.pass_on(asked.raw)


@router.post("/compact", openapi_extra=openapi_body())
async def compact_response(request: Request, ledger: LedgerDep) -> Response:
    """Have the provider shorten a conversation to items that can take its place."""
    return await serve_call(request, ledger)


@router.get("/{id}", responses=MAY_STREAM)
async def read_response(
    request: Request,
    ledger: LedgerDep,
    response_id: ResponseId,
    stream: bool = False,
    starting_after: int = -1,
) -> Response:
    """A response as it is now. With `stream`, its events after a sequence number, to its end."""
    stored = await existing_response(request, ledger, response_id)
    responses = stored_responses(request)
    if not stream:
        return JsonResponse(await responses.read(stored))
    frames = event_stream(responses.replay(stored, starting_after))
    return stream_of(request.scope["api"], frames, [], {})


@router.post("/{id}/cancel")
async def cancel_response(request: Request, ledger: LedgerDep, response_id: ResponseId) -> Response:
    """Stop a response. It keeps its output so far."""
    stored = await existing_response(request, ledger, response_id)
    await stored_responses(request).cancel(stored, ledger.actor)
    return await read_response(request, ledger, response_id)


@router.delete("/{id}")
async def delete_response(request: Request, ledger: LedgerDep, response_id: ResponseId) -> Response:
    """The response can no longer be fetched or continued. Its messages stay in the record."""
    stored = await existing_response(request, ledger, response_id)
    await stored_responses(request).delete(stored, ledger.actor)
    return JsonResponse({"id": response_id, "object": "response.deleted", "deleted": True})


@router.get("/{id}/input_items")
async def list_input_items(
    request: Request,
    ledger: LedgerDep,
    response_id: ResponseId,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> Response:
    """The items that led up to a response."""
    stored = await existing_response(request, ledger, response_id)
    page = await stored_responses(request).input_items(
        stored, after=after, limit=limit, descending=order == "desc"
    )
    return JsonResponse(page)
