"""`decide`: the events that a command causes in a given state, or the reason it is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol, TypeVar

from chatledger.domain.attachments import detached
from chatledger.domain.events import REDACTED, Event
from chatledger.domain.evolve import evolve
from chatledger.domain.ids import parent_of
from chatledger.domain.rules import EVENT, Rule, masked
from chatledger.domain.state import Conversation
from chatledger.errors import Erased, NotFound, Removed

Answer_co = TypeVar("Answer_co", covariant=True)

CLOCK_SKEW = timedelta(minutes=1)
"""How far sound clocks may differ. A time further ahead than this came from a wrong one."""


_NOT_AFTER_REMOVAL = (
    "message.",
    "turn.",
    "head.",
    "memory.",
    "model.requested",
    "summary.",
    "profile.",
    "title.",
    "state.",
    "metadata.",
    "feedback.",
    "thread.",
)
"""How the types of the events begin that users and producers cause. Custody goes on."""


@dataclass(slots=True)
class Decision:
    """The events of one commit. `state` includes them, so a rule can build on the one before."""

    state: Conversation
    now: datetime
    events: list[Event] = field(default_factory=list)
    attachments: dict[str, str] = field(default_factory=dict)
    """The data that has left their messages, by reference."""
    rules: Sequence[Rule] = ()
    """Those of the standing redactions that cover the conversation."""
    is_masked: bool = False
    has_repeat: bool = False
    """Whether an answer was masked, whose deltas have been stored as they came."""

    def emit(self, event: Event) -> None:
        """Add an event to the commit. Large attachments leave the messages that a caller gave."""
        if self.state.removed and event.type.startswith(_NOT_AFTER_REMOVAL):
            require_not_removed(self.state)
        if not self.state.version and event.type != "thread.started" and parent_of(self.state.id):
            raise NotFound(f"there is no thread {self.state.id}, and only the ledger makes one")
        if event.type == "message.added" and not event.generated:
            if (message := detached(event.message, self.attachments)) is not event.message:
                event = event.model_copy(update={"message": message})
        elif event.type == "turn.queued":
            event = event.model_copy(update={"input": detached(event.input, self.attachments)})
        if self.rules and event.type != "turn.delta":
            event = self._masked(event)
        self.state = evolve(self.state, event)
        self.events.append(event)

    def _masked(self, event: Event) -> Event:
        """Mask redacted text, and drop the commit's hashes from which it could be guessed."""
        if (
            data := masked(self.rules, event.model_dump(mode="json", exclude_none=True))
        ) is not None:
            self.is_masked, self.has_repeat = True, self.has_repeat or "generated" in data
            if event.type == "model.requested":
                data |= {"sha256": REDACTED, "prefix": None}
            if "origin" in data:  # Its provider would refuse reasoning that has changed.
                data["origin"] = REDACTED
            event = EVENT.validate_python(data)
        has_hash = self.is_masked and getattr(event, "fingerprint", None)
        return event.model_copy(update={"fingerprint": REDACTED}) if has_hash else event


class Command(Protocol[Answer_co]):
    """Something a caller wants. After a conflict it is decided again, so it must be pure."""

    def decide(self, decision: Decision) -> Answer_co:
        """Emit events and return what the caller needs to know, or raise to refuse."""


def require_not_removed(state: Conversation) -> None:
    """A removed conversation is only a record."""
    if state.removed:
        raise Removed(f"{state.id} has been removed: start a new session")


def is_ahead(state: Conversation, now: datetime) -> bool:
    """Whether the last commit is dated so far after `now` that one of the two clocks is wrong."""
    return state.updated_at is not None and state.updated_at - now > CLOCK_SKEW


def decide(
    state: Conversation, command: Command[Answer_co], now: datetime, rules: Sequence[Rule] = ()
) -> tuple[Decision, Answer_co]:
    """Decide `command`. Time never runs backwards in a conversation, but from a wrong clock's."""
    if state.erased:
        raise Erased(f"{state.id} has been erased, for good: start a new session")
    now = now if is_ahead(state, now) else max(now, state.updated_at or now)
    decision = Decision(state, now, rules=rules)
    return decision, command.decide(decision)
