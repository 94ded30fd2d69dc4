"""Rules for moving about the tree of messages. None of them removes a message."""

from collections.abc import Sequence
from dataclasses import dataclass

from chatledger.domain.commands.writes import (
    append_message,
    require_idle,
    require_message,
    require_open,
)
from chatledger.domain.decide import Decision
from chatledger.domain.events import Forked, HeadMoved, MoveReason, StateSet
from chatledger.domain.memory import index_of, undeleted
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json, clone
from chatledger.errors import Conflict, InvalidInput


@dataclass(frozen=True, slots=True)
class Pop:
    """Take the newest message out of memory. Returns it, or None if memory is empty."""

    def decide(self, decision: Decision) -> Json | None:
        require_idle(decision.state)
        if not (entries := undeleted(decision.state.memory, decision.state.memory.entries)):
            return None
        move_head(decision, entries[-1].parent, "pop")
        message: Json = clone(entries[-1].message)
        return message


@dataclass(frozen=True, slots=True)
class Switch:
    """Make the branch through a message active, down to its latest message. Returns the head."""

    message_id: int

    def decide(self, decision: Decision) -> int:
        state = decision.state
        require_open(state)
        require_idle(state)
        below = {require_message(state, self.message_id)}
        for entry in state.whole_tree()[self.message_id :]:
            if entry.parent in below:
                below.add(entry.id)
        move_head(decision, max(below), "switch")
        return max(below)


@dataclass(frozen=True, slots=True)
class Fork:
    """Begin a conversation with a branch of another, and with its state."""

    source_key: str
    path: Sequence[Entry]
    slots: Json

    def decide(self, decision: Decision) -> None:
        if decision.state.version:
            raise Conflict(f"{decision.state.id} exists already: fork into a new session")
        decision.emit(Forked(source=self.source_key, at=self.path[-1].id))
        for entry in self.path:
            append_message(decision, entry.message, generated=entry.generated or None)
        if self.slots:
            decision.emit(StateSet(values=self.slots))


def move_head(decision: Decision, to: int, reason: MoveReason) -> None:
    """Move the head, unless it is there."""
    if to != decision.state.head:
        decision.emit(HeadMoved(to=to, reason=reason))


def question_above(state: Conversation, message_id: int) -> int:
    """The user message that `message_id` is, or answers."""
    entries: Sequence[Entry] = state.memory.recent
    at = index_of(entries, message_id)
    entries = entries[: at + 1] if at < len(entries) and entries[at].id == message_id else ()
    if all(entry.role != "user" for entry in undeleted(state.memory, entries)):
        entries = state.path_to(message_id)
    for entry in reversed(undeleted(state.memory, entries)):
        if entry.role == "user" and entry.id > state.memory.cleared_through:
            return entry.id
    raise InvalidInput(f"{state.id} remembers no question to answer again")
