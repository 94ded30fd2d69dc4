"""History: what the product shows."""

from datetime import datetime

from fastapi import APIRouter, Request, Response
from pydantic import NonNegativeInt

from chatledger import Page
from chatledger.access.saying import require_own_words
from chatledger.access.showing import shown_history
from chatledger.domain.values import Json
from chatledger.views.message_query import Branch, Order
from chatledger_services.gateway.bodies import Body, JsonResponse, takes
from chatledger_services.gateway.dependencies import CONVERSATION, IdempotencyKey, Limit, TheChat

router = APIRouter(prefix=CONVERSATION, tags=["messages"])


class AddBody(Body):
    """Messages in OpenAI's chat shape."""

    messages: list[Json]
    expected_version: NonNegativeInt | None = None
    """Refuse unless the conversation is at this version."""


@router.post("/messages", openapi_extra=takes(AddBody))
async def add_messages(request: Request, chat: TheChat, key: IdempotencyKey = None) -> Response:
    """Add messages as one commit, with no model call."""
    body = await AddBody.read(request)
    require_own_words(request.auth, body.messages)
    version = await chat.add(
        body.messages, expected_version=body.expected_version, idempotency_key=key
    )
    return JsonResponse({"version": version})


@router.get("/messages")
async def read_messages(
    request: Request,
    chat: TheChat,
    limit: Limit = 100,
    cursor: str | None = None,
    order: Order = "asc",
    since: datetime | None = None,
    until: datetime | None = None,
    branch: Branch = "active",
) -> Response:
    """A page of history: each message with its `id`, `status` and `created_at`."""
    page = await chat.history(
        limit=limit, cursor=cursor, order=order, since=since, until=until, branch=branch
    )
    return JsonResponse(Page(shown_history(request.auth, page.items), page.next))
