"""Moving about the tree of messages. Editing and regenerating are options of a turn."""

from fastapi import APIRouter, Request, Response

from chatledger import Page
from chatledger.access.showing import shown_history
from chatledger_services.gateway.bodies import Body, JsonResponse, takes
from chatledger_services.gateway.dependencies import CONVERSATION, MessageId, TheChat

router = APIRouter(prefix=CONVERSATION, tags=["branches"])


class SwitchBody(Body):
    """A message of the branch to make active."""

    message_id: int


class ForkBody(Body):
    """What to copy, and where to."""

    session: str | None = None
    """The new conversation's session. By default, a random one."""
    at: int | None = None
    """The last message to copy. By default, the last of the active branch."""


@router.get("/messages/{message}/siblings")
async def read_siblings(request: Request, chat: TheChat, message: MessageId) -> Response:
    """A message and its alternatives, oldest first."""
    return JsonResponse(Page(shown_history(request.auth, await chat.siblings(message))))


@router.post("/switch", openapi_extra=takes(SwitchBody))
async def switch_branch(request: Request, chat: TheChat) -> Response:
    """Make the branch through a message active. `head` is that branch's last message."""
    return JsonResponse({"head": await chat.switch((await SwitchBody.read(request)).message_id)})


@router.post("/pop")
async def pop_message(chat: TheChat) -> Response:
    """Take the newest message off the active branch."""
    return JsonResponse({"message": await chat.pop()})


@router.post("/fork", openapi_extra=takes(ForkBody))
async def fork_conversation(request: Request, chat: TheChat) -> Response:
    """Copy a branch into a new conversation of the same user and project."""
    body = await ForkBody.read(request)
    return JsonResponse({"conversation": (await chat.fork(body.session, at=body.at)).id})
