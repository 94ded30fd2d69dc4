"""Asking the model, and stopping it."""

from typing import Any, TypedDict
from urllib.parse import quote

import structlog
from fastapi import APIRouter, Request

from chatledger import RecordedEvent, Reply
from chatledger.access.visibility import visible_event, visible_events
from chatledger.access.write_policy import (
    allowed_parent,
    require_browser_options,
    require_user_messages,
)
from chatledger.api.internals import parts_of
from chatledger.domain.commands.start_turn import OnBusy
from chatledger.domain.events import Status
from chatledger.domain.ids import key_of
from chatledger.domain.messages import Message, MessagesLike
from chatledger.domain.prompt.requests import LeftOut
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.turns.external import ExternalStart, start_external
from chatledger.turns.service import TurnOptions
from chatledger_services.gateway.dependencies import (
    CONVERSATION,
    ChatDep,
    IdempotencyKey,
    LastVersion,
    lifecycle_of,
    require_own_files,
)
from chatledger_services.gateway.http.bodies import (
    JsonResponse,
    JsonRoute,
    RequestBody,
    openapi_body,
)
from chatledger_services.gateway.http.sse import EventStream, event_frames, while_connected


def turn_headers(reply: Reply) -> dict[str, str]:
    """Name the turn in the log, and return the headers that name it to the caller."""
    structlog.contextvars.bind_contextvars(turn_id=reply.turn_id)
    return {"X-Turn-Id": quote(reply.turn_id)}


class TurnOutcome(TypedDict):
    """How a turn ended."""

    turn_id: str
    status: Status
    version: int
    message: Message | None
    reason: str | None
    error: Json | None
    usage: Json | None
    finish_reason: str | None
    left_out: list[LeftOut]
    shortened: list[int]


def outcome(ending: RecordedEvent) -> TurnOutcome:
    """How a turn ended, for a caller that did not stream it."""
    assert ending.turn_id is not None
    assert ending.status is not None
    return {
        "turn_id": ending.turn_id,
        "status": ending.status,
        "version": ending.version,
        "message": ending.data.get("message"),
        "reason": ending.data.get("reason"),
        "error": ending.data.get("error"),
        "usage": ending.data.get("usage"),
        "finish_reason": ending.data.get("finish_reason"),
        "left_out": ending.data.get("left_out", []),
        "shortened": ending.data.get("shortened", []),
    }


router = APIRouter(prefix=CONVERSATION, tags=["turns"], route_class=JsonRoute)


class TurnBody(RequestBody):
    """A question, as `content` or as `messages`."""

    content: Any = None
    """The text of one user message, or its list of parts."""
    messages: list[Json] | None = None
    stream: bool = False
    """Answer with the turn's events as they happen."""
    turn_id: str | None = None
    """Your own id for the turn. Sending it again attaches to that turn."""
    on_busy: OnBusy = "enqueue"
    params: Json | None = None
    """Goes to the model: `tools`, `response_format`, `temperature` and so on."""
    variables: Json | None = None
    """Values for the project's system prompt."""
    system_prompt: str | None = None
    """Takes the place of the project's, for this turn."""
    parent_id: int | None = None
    """Go on from this message, on a new branch. To edit a message, give its parent; 0 is none."""
    regenerate: bool = False
    """Answer the latest question, or the one at `parent_id`, again."""
    detached: bool = False
    """Go on even when nobody reads the answer."""
    external: bool = False
    """You call the model: get the messages to send, then post the deltas and the end."""

    def question(self) -> MessagesLike:
        """What is asked, in the form that the library takes."""
        if self.content is None:
            return self.messages or ()
        if self.messages is not None:
            raise InvalidInput("give `content` or `messages`, not both")
        if isinstance(self.content, str):
            return self.content
        return {"role": "user", "content": self.content}

    def options(self, turn_id: str | None) -> TurnOptions:
        """All else that is asked, likewise."""
        return TurnOptions(
            turn_id=turn_id,
            on_busy=self.on_busy,
            params=self.params,
            variables=self.variables,
            system_prompt=self.system_prompt,
            parent_id=self.parent_id,
            regenerate=self.regenerate,
        )


class CancelBody(RequestBody):
    """Which turn to cancel."""

    turn_id: str | None = None
    """By default, the one that is running."""


@router.post("/turns", openapi_extra=openapi_body(TurnBody))
async def send_turn(
    request: Request,
    chat: ChatDep,
    key: IdempotencyKey = None,
    seen: LastVersion = None,
) -> JsonResponse[TurnOutcome] | ExternalStart | EventStream:
    """Record a question and have the model answer it. A model's failure is a turn's `status`."""
    body, grant = await TurnBody.read(request), request.auth
    require_browser_options(grant, body)
    require_user_messages(grant, body.question())
    said = body.messages or [{"content": body.content}]
    await require_own_files(request, chat, said)
    body.parent_id = await allowed_parent(grant, chat, body.parent_id)
    turn_id = body.turn_id if body.turn_id is not None else _as_turn_id(key)
    if body.external:
        lifecycle_of(request).require_serving()
        turns, options = parts_of(chat).turns, body.options(turn_id)
        starting = start_external(turns, chat.conversation, chat.actor, body.question(), options)
        async with lifecycle_of(request).reading():
            return await while_connected(request.receive, starting)
    if seen is None:
        async with lifecycle_of(request).admitting():
            reply = await chat.send(
                body.question(), detached=body.detached, **body.options(turn_id)
            )
    elif turn_id is None:
        raise InvalidInput("Last-Event-ID resumes a turn: name it by `turn_id` or Idempotency-Key")
    else:
        reply = await chat.attach(turn_id)
    headers = turn_headers(reply)
    if body.stream:
        return EventStream(event_frames(visible_events(grant, reply.events(seen or 0))), headers)
    async with lifecycle_of(request).reading():
        ending = await while_connected(request.receive, reply.ending())
    return JsonResponse(outcome(visible_event(grant, ending)), headers=headers)


class Cancelled(TypedDict):
    """The turn that was cancelled, if one was open."""

    cancelled: bool
    turn_id: str | None


@router.post("/cancel", openapi_extra=openapi_body(CancelBody))
async def cancel_turn(request: Request, chat: ChatDep) -> Cancelled:
    """End a turn, and keep its text so far. Cancelling one that has ended is no error."""
    turn_id = await chat.cancel((await CancelBody.read(request)).turn_id)
    structlog.contextvars.bind_contextvars(turn_id=turn_id)
    return {"cancelled": turn_id is not None, "turn_id": turn_id}


def _as_turn_id(key: str | None) -> str | None:
    return key_of(key) if key and "/" in key else key  # Base64 has slashes, and no turn id may.
