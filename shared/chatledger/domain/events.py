"""The events of a conversation. These classes are the stored format: see docs/log-format.md."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from chatledger.domain.deltas import Delta
from chatledger.domain.values import Json

Status = Literal["completed", "cancelled", "failed"]
Source = Literal["sent", "declared", "handed_over"]

Reference = tuple[int, int] | str | Json
"""Part of a request: a range of message ids, the hash of a value given earlier, or a value."""


class BaseEvent(BaseModel):
    """What all events share. A field that is None is not stored."""

    model_config = ConfigDict(frozen=True)

    turn_id: str | None = None


class MessageAdded(BaseEvent):
    """A message joined the conversation, as the child of its head."""

    type: Literal["message.added"] = "message.added"
    id: int
    parent: int
    message: Json
    created_at: datetime | None = None
    """When it was first written, if that was before it was imported."""
    generated: bool | None = None
    """True if it was assembled from this turn's deltas."""
    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None
    choices: list[Json] | None = None
    key: str | None = None
    """The idempotency key of the write that this message ends."""
    fingerprint: str | None = None


class TurnQueued(BaseEvent):
    """A turn waits for the ones before it. Its input is not yet a message."""

    type: Literal["turn.queued"] = "turn.queued"
    turn_id: str
    owner: str
    fingerprint: str
    input: list[Json]


class TurnStarted(BaseEvent):
    """A turn has the conversation to itself, and only its owner may write to it."""

    type: Literal["turn.started"] = "turn.started"
    turn_id: str
    owner: str
    fingerprint: str


class ModelRequested(BaseEvent):
    """One call to a model, in enough detail to show it again."""

    type: Literal["model.requested"] = "model.requested"
    turn_id: str
    source: Source
    assembler: int
    sha256: str
    model: str | None = None
    params: str | Json | None = None
    messages: list[Reference]


class TurnDelta(BaseEvent):
    """What the model sent since the delta before."""

    type: Literal["turn.delta"] = "turn.delta"
    turn_id: str
    text: str = ""
    reasoning: str | None = None
    tool_calls: list[Json] | None = None
    other: Json | None = None
    choices: list[Json] | None = None

    @property
    def delta(self) -> Delta:
        """The fields that say something."""
        fields: Any = {name: value for name, value in vars(self).items() if value}
        del fields["type"], fields["turn_id"]
        delta: Delta = fields
        return delta


class TurnEnding(BaseEvent):
    """The last event of a turn. It holds the whole answer, so consumers can ignore deltas."""

    turn_id: str
    id: int | None = None
    parent: int | None = None
    message: Json | None = None
    generated: bool | None = None
    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None
    choices: list[Json] | None = None
    reason: str | None = None
    error: Json | None = None


class TurnCompleted(TurnEnding):
    """The model finished."""

    type: Literal["turn.completed"] = "turn.completed"


class TurnCancelled(TurnEnding):
    """The turn was stopped: `requested`, `superseded`, `disconnected` or `abandoned`."""

    type: Literal["turn.cancelled"] = "turn.cancelled"


class TurnFailed(TurnEnding):
    """The turn broke: `provider_error`, `timeout`, `interrupted`, or another error's code."""

    type: Literal["turn.failed"] = "turn.failed"


class HeadMoved(BaseEvent):
    """The active branch now ends at message `to`; 0 is the root. No message is removed."""

    type: Literal["head.moved"] = "head.moved"
    to: int
    reason: Literal["edit", "regenerate", "pop", "rollback", "switch", "import"]


class MemoryCleared(BaseEvent):
    """The model forgets every message so far. History keeps them."""

    type: Literal["memory.cleared"] = "memory.cleared"
    reason: Literal["requested", "expired"] = "requested"


class TitleSet(BaseEvent):
    """The conversation was given a title."""

    type: Literal["title.set"] = "title.set"
    title: str


Ending = TurnCompleted | TurnCancelled | TurnFailed
Event = Annotated[
    MessageAdded
    | TurnQueued
    | TurnStarted
    | ModelRequested
    | TurnDelta
    | Ending
    | HeadMoved
    | MemoryCleared
    | TitleSet,
    Field(discriminator="type"),
]

ENDINGS: dict[Status, type[Ending]] = {
    "completed": TurnCompleted,
    "cancelled": TurnCancelled,
    "failed": TurnFailed,
}
STATUS_OF: dict[str, Status] = {f"turn.{status}": status for status in ENDINGS}
"""The status that each type of ending gives its turn and its message."""
