"""Rules for events about a conversation, not in it: holds, feedback, archives, admin events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from chatledger.domain.commands.writes import require_idle, require_message, require_version
from chatledger.domain.decide import Decision
from chatledger.domain.events import (
    AdminEvent,
    ConversationArchived,
    ConversationHeld,
    ConversationReleased,
    ErasureRefused,
    FeedbackGiven,
    FeedbackScored,
    HoldReleased,
)
from chatledger.domain.holds import Hold
from chatledger.domain.ids import SCORE_NAME, UNNAMED_SCORE
from chatledger.domain.values import Json, storable
from chatledger.errors import InvalidInput, NotFound


@dataclass(frozen=True, slots=True)
class PlaceHolds:
    """Add holds to the register. Returns each, or the same one that stood already."""

    holds: Sequence[Hold]

    def decide(self, decision: Decision) -> list[Hold]:
        standing = {(hold.target, hold.reason): hold for hold in decision.state.holds.values()}
        for hold in self.holds:
            if (hold.target, hold.reason) not in standing:
                standing[hold.target, hold.reason] = hold
                decision.emit(hold.as_event())
        return [standing[hold.target, hold.reason] for hold in self.holds]


@dataclass(frozen=True, slots=True)
class ReleaseHolds:
    """Lift the holds with these ids. It is no error if one is lifted already."""

    ids: Sequence[str]
    reason: str | None

    def decide(self, decision: Decision) -> None:
        for each in self.ids:
            if each in decision.state.holds:
                decision.emit(HoldReleased(hold=each, reason=self.reason))


@dataclass(frozen=True, slots=True)
class MarkHeld:
    """Say in a conversation that it has come under hold, or that its last hold is lifted."""

    held: bool
    reason: str | None = None

    def decide(self, decision: Decision) -> None:
        if decision.state.version == 0:
            raise NotFound(f"{decision.state.id} has no event, so there is nothing to hold")
        if decision.state.held != self.held:
            mark = ConversationHeld if self.held else ConversationReleased
            decision.emit(mark(reason=self.reason))


@dataclass(frozen=True, slots=True)
class GiveFeedback:
    """Rate or comment on a message. A later one takes the place of an earlier of its name."""

    message_id: int
    rating: float | None
    comment: str | None
    name: str | None = None

    def __post_init__(self) -> None:
        rating, comment, name = self.rating, self.comment, self.name
        if rating is None and comment is None:
            raise InvalidInput("feedback needs a rating or a comment")
        if name is not None and (name == UNNAMED_SCORE or not re.fullmatch(SCORE_NAME, name)):
            raise InvalidInput(
                "a score's name has up to 64 letters, digits, _, . or -, "
                f"and is not {UNNAMED_SCORE!r}"
            )
        is_number = type(rating) is int or (name is not None and isinstance(rating, float))
        if rating is not None and not (is_number and abs(rating) <= 100):
            raise InvalidInput("a rating is from -100 to 100, and whole unless it has a name")
        if comment is not None and len(storable(comment, "the comment")) > 10_000:
            raise InvalidInput("a comment has at most 10,000 characters")

    def decide(self, decision: Decision) -> int:
        given: Json = {"rating": self.rating, "comment": self.comment}
        given["id"] = require_message(decision.state, self.message_id)
        name = self.name
        decision.emit(FeedbackScored(name=name, **given) if name else FeedbackGiven(**given))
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
class Note:
    """Record an event that depends on no state, such as an administrator's act."""

    event: AdminEvent | ErasureRefused

    def decide(self, decision: Decision) -> None:
        decision.emit(self.event)
