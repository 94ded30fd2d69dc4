"""OpenAI's Conversations API. Each is a ledger conversation, and deleting one removes it."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from chatledger import Chat, Ledger
from chatledger.domain.values import Json
from chatledger_services.gateway.dependencies import LedgerDep, require_own_files, scoped_chat
from chatledger_services.gateway.http.bodies import JsonResponse, RequestBody, openapi_body
from chatledger_services.gateway.v1.placement import (
    conversation_header,
    user_of,
)
from chatledger_services.gateway.v1.responses.ids import item_page, new_conversation_id
from chatledger_services.gateway.v1.responses.items import ConversationItems
from chatledger_services.gateway.v1.responses.lookup import existing_conversation

router = APIRouter(prefix="/v1/conversations", tags=["OpenAI-compatible"])

ApiId = Annotated[str, Path(alias="id", description="`conv_…`, or `user:project:session`")]


class ConversationUpdate(RequestBody):
    """Metadata, in place of all that a conversation had."""

    metadata: Json | None = None


class NewConversation(ConversationUpdate):
    """What a conversation begins with. `metadata.user_id` names its user."""

    items: list[Json] | None = None


class NewItems(RequestBody):
    """Items of the Responses API, to add at the end."""

    items: list[Json]


async def _existing(request: Request, ledger: LedgerDep, api_id: ApiId) -> Chat:
    return await existing_conversation(request, ledger, api_id)


Existing = Annotated[Chat, Depends(_existing)]


@router.post("", openapi_extra=openapi_body(NewConversation))
async def create_openai_conversation(request: Request, ledger: LedgerDep) -> Response:
    """Begin a conversation in the key's project."""
    body = await NewConversation.read(request)
    user = user_of(request, {"metadata": body.metadata})
    api_id, conversation = new_conversation_id(user, request.auth.home)
    chat = await scoped_chat(request, ledger.conversation(str(conversation)))
    await require_own_files(request, chat, body.items or [])
    await ConversationItems(chat).add(body.items or [], metadata=body.metadata or {})
    return await _shown(ledger, chat, api_id)


@router.get("/{id}")
async def read_openai_conversation(ledger: LedgerDep, chat: Existing, api_id: ApiId) -> Response:
    """A conversation and its metadata."""
    return await _shown(ledger, chat, api_id)


@router.post("/{id}", openapi_extra=openapi_body(ConversationUpdate))
async def update_openai_conversation(
    request: Request, ledger: LedgerDep, chat: Existing, api_id: ApiId
) -> Response:
    """Replace a conversation's metadata."""
    body = await ConversationUpdate.read(request)
    if "metadata" in body.model_fields_set:
        await chat.set_metadata(body.metadata or {}, replace=True)
    return await _shown(ledger, chat, api_id)


@router.delete("/{id}")
async def delete_openai_conversation(chat: Existing, api_id: ApiId) -> Response:
    """Remove a conversation. Auditors still see it."""
    await chat.remove()
    return JsonResponse({"id": api_id, "object": "conversation.deleted", "deleted": True})


@router.post("/{id}/items", openapi_extra=openapi_body(NewItems))
async def create_items(request: Request, chat: Existing) -> Response:
    """Add items, with no model call."""
    items = (await NewItems.read(request)).items
    await require_own_files(request, chat, items)
    added = await ConversationItems(chat).add(items)
    return JsonResponse(item_page(added, len(added)))


@router.get("/{id}/items")
async def list_items(
    chat: Existing,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> Response:
    """A page of the active branch's items."""
    page = await ConversationItems(chat).page(after=after, limit=limit, descending=order == "desc")
    return JsonResponse(page)


@router.get("/{id}/items/{item}")
async def read_item(chat: Existing, item: str) -> Response:
    """One item."""
    return JsonResponse(await ConversationItems(chat).get(item))


@router.delete("/{id}/items/{item}")
async def delete_item(ledger: LedgerDep, chat: Existing, api_id: ApiId, item: str) -> Response:
    """Take an item out of the list, and out of what the model gets. The record keeps it."""
    await ConversationItems(chat).delete(item)
    return await _shown(ledger, chat, api_id)


async def _shown(ledger: Ledger, chat: Chat, api_id: str) -> Response:
    described = await ledger.describe(chat.id)
    shown = {
        "id": api_id,
        "object": "conversation",
        "created_at": int(datetime.fromisoformat(described["created_at"]).timestamp()),
        "metadata": described["metadata"],
    }
    return JsonResponse(shown, headers=conversation_header(chat))
