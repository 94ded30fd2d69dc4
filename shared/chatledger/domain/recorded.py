"""An event as every interface shows it."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from chatledger.domain.events import STATUS_OF, Event, Status
from chatledger.domain.ids import key_of
from chatledger.domain.values import Json

_ALWAYS_IN_AN_ENDING = {"message": None, "usage": None, "reason": None}


class RecordedEvent(BaseModel):
    """An event that the log has acknowledged, with its place in its conversation."""

    model_config = ConfigDict(frozen=True)

    conversation: str
    version: int
    type: str
    time: datetime
    actor: str
    turn_id: str | None = Field(default=None, exclude_if=lambda value: value is None)
    data: Json

    @classmethod
    def of(cls, event: Event, conversation: str, version: int, time: datetime, actor: str) -> Self:
        """Put `event` in its envelope."""
        return cls(**envelope(event, conversation, version, time, actor))

    @property
    def key(self) -> str:
        """Its conversation's key, which is all that a tombstone names."""
        return key_of(self.conversation) if ":" in self.conversation else self.conversation

    @property
    def text(self) -> str:
        """The text that a delta adds to the answer, and "" for any other event."""
        return str(self.data["text"]) if self.type == "turn.delta" else ""

    @property
    def status(self) -> Status | None:
        """How the turn ended, if this event ends one."""
        return STATUS_OF.get(self.type)


class AfterDeltas(RecordedEvent):
    """An event with the deltas just before it as plain fields, which spares a model for each."""

    deltas: SkipValidation[list[Json]]


def envelope(event: Event, conversation: str, version: int, time: datetime, actor: str) -> Json:
    """The fields of a `RecordedEvent`."""
    data = event.__pydantic_serializer__.to_python(event, mode="json", exclude_none=True)
    kind, turn_id = data.pop("type"), data.pop("turn_id", None)
    return {
        "conversation": conversation,
        "version": version,
        "type": kind,
        "time": time,
        "actor": actor,
        "turn_id": turn_id,
        "data": _ALWAYS_IN_AN_ENDING | data if kind in STATUS_OF else data,
    }
