"""What the holder of a browser token is shown. Whatever is not named here is kept from them.

Reasoning, tool calls and a provider's errors stay out, since each may quote the instructions.
"""

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from contextlib import aclosing
from typing import Any, cast

from chatledger.access.grant import Grant
from chatledger.domain.events import STATUS_OF
from chatledger.domain.ids import USER
from chatledger.domain.messages import HistoryMessage
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json
from chatledger.models.errors import ProviderError

NO_ANSWER = "the assistant could not answer"

_ROLES = ("user", "assistant")
_MESSAGE = ("role", "content", "refusal")
_HISTORY = (
    *_MESSAGE,
    "id",
    "status",
    "created_at",
    "turn_id",
    "parent_id",
    "siblings",
    "feedback",
    "finish_reason",
)
_PAGE_METADATA = ("ui_message_id", "ui_metadata", "ui_parts")
_DATA: dict[str, tuple[str, ...]] = {
    "message.added": ("id", "parent", "message", "created_at", "generated"),
    "turn.queued": ("input",),
    "turn.started": (),
    "turn.delta": ("text",),
    **dict.fromkeys(STATUS_OF, ("id", "parent", "message", "finish_reason", "reason", "error")),
    "head.moved": ("to", "reason"),
    "title.set": ("title",),
    "feedback.given": ("id", "rating", "comment"),
    "conversation.closed": (),
    "conversation.removed": (),
    "conversation.erased": (),
}


def visible_event(grant: Grant, event: RecordedEvent) -> RecordedEvent:
    """An event that is kept back becomes `hidden`, so that versions still have no gaps."""
    if not grant.is_browser:
        return event
    actor = USER if event.actor == USER else "ledger"
    message = event.data.get("message")
    if event.type not in _DATA or (message and message["role"] not in _ROLES):
        return event.model_copy(update={"type": "hidden", "actor": actor, "data": {}})
    data = _only(event.data, _DATA[event.type])
    if message:
        data["message"] = _message(message, _MESSAGE)
    if "input" in data:
        data["input"] = _messages(data["input"], _MESSAGE)
    if "error" in data:
        data["error"] = {"message": NO_ANSWER, "kind": _kind_of_failure(event.data)}
    return event.model_copy(update={"actor": actor, "data": data})


def visible_events(
    grant: Grant, events: AsyncGenerator[RecordedEvent]
) -> AsyncGenerator[RecordedEvent]:
    """Each of `events` as it is shown."""

    async def shown() -> AsyncGenerator[RecordedEvent]:
        async with aclosing(events):
            async for event in events:
                yield visible_event(grant, event)

    return shown() if grant.is_browser else events


def visible_history(grant: Grant, items: list[HistoryMessage]) -> list[HistoryMessage]:
    """The items of history that are shown. Each keeps all the fields that its type requires."""
    return cast(list[HistoryMessage], _messages(items, _HISTORY)) if grant.is_browser else items


def _kind_of_failure(ending: Json) -> str:
    """What a user needs in order to choose their next step, in none of the provider's words."""
    reason, details = ending.get("reason"), ending["error"] or {}
    if reason in ("timeout", "interrupted"):
        return str(reason)
    error = ProviderError(str(details.get("message")), status=details.get("status"))
    if error.context_exceeded or reason == "over_budget":
        return "too_long"
    if error.refused_content or error.moderated:
        return "refused"
    if error.status in (401, 402, 403, 404) or reason in ("misconfigured", "missing_variable"):
        return "configuration"
    return "rate_limited" if error.status == 429 else "unavailable"


def _messages(messages: Iterable[Mapping[str, Any]], fields: Collection[str]) -> list[Json]:
    return [_message(message, fields) for message in messages if message["role"] in _ROLES]


def _message(message: Mapping[str, Any], fields: Collection[str]) -> Json:
    metadata = _only(message.get("metadata") or {}, _PAGE_METADATA)
    return _only(message, fields) | ({"metadata": metadata} if metadata else {})


def _only(value: Mapping[str, Any], names: Collection[str]) -> Json:
    return {name: value[name] for name in names if name in value}
