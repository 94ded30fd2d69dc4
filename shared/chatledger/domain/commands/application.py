"""Rules for what an application does with whole conversations: labelling and removing them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.decide import Decision
from chatledger.domain.events import ConversationRemoved, MetadataSet
from chatledger.domain.ids import check_name
from chatledger.domain.values import Json, encode, storable
from chatledger.errors import InvalidInput, NotFound, TooLarge

MAX_LABELS = 64
MAX_LABEL_LENGTH = 1024


def check_labels(values: Mapping[str, Any]) -> Json:
    """A checked copy of a caller's metadata."""
    if sum(value is not None for value in values.values()) > MAX_LABELS:
        raise TooLarge(f"metadata may have {MAX_LABELS} keys at most")
    for name, value in values.items():
        check_name(name, "a metadata key", allow="/")
        if not isinstance(value, str | int | float | None):
            raise InvalidInput(f"metadata {name!r} must be text, a number, true, false or null")
        if isinstance(value, str) and len(value) > MAX_LABEL_LENGTH:
            raise TooLarge(f"metadata {name!r} is longer than {MAX_LABEL_LENGTH:,} characters")
    checked: Json = storable(dict(values), "metadata")
    return checked


def label_text(value: object) -> str:
    """A label's value as a query spells it, so that `7` finds both 7 and "7"."""
    return value if isinstance(value, str) else encode(value).decode()


@dataclass(frozen=True, slots=True)
class SetMetadata:
    """Set some labels; None removes one. Returns them all. It may begin a conversation."""

    values: Json
    replace: bool = False
    """Also remove the labels that `values` lacks."""

    def decide(self, decision: Decision) -> Json:
        state = decision.state
        values = dict.fromkeys(state.metadata if self.replace else ()) | self.values
        changes = {k: v for k, v in values.items() if encode(state.metadata.get(k)) != encode(v)}
        if changes or not state.version:
            decision.emit(MetadataSet(values=changes))
        if len(decision.state.metadata) > MAX_LABELS:
            raise TooLarge(f"{state.id} would have more than {MAX_LABELS} metadata keys")
        return dict(decision.state.metadata)


@dataclass(frozen=True, slots=True)
class Remove:
    """A user's "delete chat": end its turns and its memory. The record stays."""

    def decide(self, decision: Decision) -> None:
        if decision.state.version == 0:
            raise NotFound(f"there is no conversation {decision.state.id}")
        for turn in decision.state.open_turns:
            EndTurn(turn.id, "cancelled", reason="removed").decide(decision)
        if not decision.state.removed:
            decision.emit(ConversationRemoved())
