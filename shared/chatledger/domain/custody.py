"""Rules for what is said about a conversation, not in it: holds, feedback, archives and acts."""

from dataclasses import dataclass

from chatledger.domain.decide import Decision
from chatledger.domain.events import (
    Act,
    ConversationArchived,
    ConversationHeld,
    ConversationReleased,
    FeedbackGiven,
)
from chatledger.domain.writes import require_idle, require_message, require_version
from chatledger.errors import NotFound


@dataclass(frozen=True, slots=True)
class Hold:
    """Forbid erasure, or allow it again. Answers whether that changed anything."""

    held: bool
    reason: str | None = None

    def decide(self, decision: Decision) -> bool:
        if decision.state.version == 0:
            raise NotFound(f"{decision.state.id} has no event, so there is nothing to hold")
        if decision.state.held == self.held:
            return False
        decision.emit((ConversationHeld if self.held else ConversationReleased)(reason=self.reason))
        return True


@dataclass(frozen=True, slots=True)
class GiveFeedback:
    """Rate or comment on a message. A later one takes the place of an earlier."""

    message_id: int
    rating: int | None
    comment: str | None

    def decide(self, decision: Decision) -> int:
        message_id = require_message(decision.state, self.message_id)
        decision.emit(FeedbackGiven(id=message_id, rating=self.rating, comment=self.comment))
        return decision.state.version


@dataclass(frozen=True, slots=True)
class MarkArchived:
    """Name the file that holds the conversation up to `through`, if nothing has come since."""

    marker: ConversationArchived

    def decide(self, decision: Decision) -> None:
        require_version(decision.state, self.marker.through)
        require_idle(decision.state)
        decision.emit(self.marker)


@dataclass(frozen=True, slots=True)
class RecordAct:
    """Note something that an administrator did."""

    act: Act

    def decide(self, decision: Decision) -> None:
        decision.emit(self.act)
