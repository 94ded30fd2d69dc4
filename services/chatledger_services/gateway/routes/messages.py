"""History and branches: what the product shows."""

from datetime import datetime
from typing import TypedDict
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from pydantic import NonNegativeInt

from chatledger import Page
from chatledger.access.visibility import visible_history
from chatledger.access.write_policy import require_user_messages
from chatledger.domain.attachments import AttachmentForm
from chatledger.domain.messages import HistoryMessage
from chatledger.domain.values import Json
from chatledger.errors import NotFound
from chatledger.views.history.queries import Branch, Order
from chatledger_services.gateway.dependencies import (
    CONVERSATION,
    ChatDep,
    IdempotencyKey,
    Limit,
    MessageId,
    require_own_files,
)
from chatledger_services.gateway.http.bodies import (
    JsonRoute,
    RequestBody,
    openapi_body,
    openapi_text,
)
from chatledger_services.gateway.routes.results import Written

router = APIRouter(prefix=CONVERSATION, tags=["messages"], route_class=JsonRoute)

_RASTER_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/avif")
_SANDBOX = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",  # A copy in a cache would outlive an erasure.
}


class SwitchBody(RequestBody):
    """A message of the branch to make active."""

    message_id: int


class ForkBody(RequestBody):
    """What to copy, and where to."""

    session: str | None = None
    """The new conversation's session. By default, a random one."""
    at: int | None = None
    """The last message to copy. By default, the last of the active branch."""


@router.get("/messages/{message}/siblings")
async def read_siblings(
    request: Request, chat: ChatDep, message: MessageId, attachments: AttachmentForm = "inline"
) -> Page[HistoryMessage]:
    """A message and its alternatives, oldest first."""
    siblings = await chat.siblings(message, attachments=attachments)
    return Page(visible_history(request.auth, siblings))


@router.get("/messages/{message}/attachments/{index}", responses=openapi_text("*/*"))
async def read_attachment(
    request: Request, chat: ChatDep, message: MessageId, index: NonNegativeInt
) -> Response:
    """The image, sound or file at this index of a message's `content`."""
    page = await chat.history(
        limit=1, cursor=str(max(message - 1, 0)), branch="all", attachments="links"
    )
    if [item["id"] for item in visible_history(request.auth, page.items)] != [message]:
        raise NotFound(f"{chat.id} has no message {message}")
    data, media_type, name = await chat.attachment(message, index)
    disposition = "inline" if media_type in _RASTER_IMAGES else "attachment"
    if name:
        disposition += f"; filename*=UTF-8''{quote(name[:200], safe='')}"
    is_passive = media_type in (*_RASTER_IMAGES, "application/pdf", "audio/wav", "audio/mpeg")
    headers = _SANDBOX | {"Content-Disposition": disposition}
    return Response(data, 200, headers, media_type if is_passive else "application/octet-stream")


class Switched(TypedDict):
    """The last message of the branch that is now active."""

    head: int


@router.post("/switch", openapi_extra=openapi_body(SwitchBody))
async def switch_branch(request: Request, chat: ChatDep) -> Switched:
    """Make the branch through a message active. `head` is that branch's last message."""
    return {"head": await chat.switch((await SwitchBody.read(request)).message_id)}


class Popped(TypedDict):
    """The message that left the active branch, if there was one."""

    message: Json | None


@router.post("/pop")
async def pop_message(chat: ChatDep) -> Popped:
    """Take the newest message off the active branch."""
    return {"message": await chat.pop()}


class Forked(TypedDict):
    """The id of the copy."""

    conversation: str


@router.post("/fork", openapi_extra=openapi_body(ForkBody))
async def fork_conversation(request: Request, chat: ChatDep) -> Forked:
    """Copy a branch into a new conversation of the same user and project."""
    body = await ForkBody.read(request)
    return {"conversation": (await chat.fork(body.session, at=body.at)).id}


class AddBody(RequestBody):
    """Messages in OpenAI's chat shape."""

    messages: list[Json]
    expected_version: NonNegativeInt | None = None
    """Refuse unless the conversation is at this version."""


@router.post("/messages", openapi_extra=openapi_body(AddBody))
async def add_messages(request: Request, chat: ChatDep, key: IdempotencyKey = None) -> Written:
    """Add messages as one commit, with no model call."""
    body = await AddBody.read(request)
    require_user_messages(request.auth, body.messages)
    await require_own_files(request, chat, body.messages)
    version = await chat.add(
        body.messages, expected_version=body.expected_version, idempotency_key=key
    )
    return {"version": version}


@router.get("/messages")
async def read_messages(
    request: Request,
    chat: ChatDep,
    limit: Limit = 100,
    cursor: str | None = None,
    order: Order = "asc",
    since: datetime | None = None,
    until: datetime | None = None,
    branch: Branch = "active",
    attachments: AttachmentForm = "inline",
) -> Page[HistoryMessage]:
    """A page of history: each message with its `id`, `status` and `created_at`."""
    page = await chat.history(
        limit=limit,
        cursor=cursor,
        order=order,
        since=since,
        until=until,
        branch=branch,
        attachments=attachments,
    )
    return Page(visible_history(request.auth, page.items), page.next)
