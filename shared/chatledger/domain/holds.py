"""A legal hold, and what it covers. Users and conversations appear only as keys."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, Self, TypedDict

from msgspec import Struct

from chatledger.domain.events import HoldPlaced
from chatledger.domain.ids import PROFILES, ConversationId, corrected_project, key_of

Scope = Literal["conversation", "user", "project"]


class HoldEntry(TypedDict):
    """An entry in the register of holds. The names of what has been erased are null."""

    id: str
    scope: Scope
    project: str | None
    user: str | None
    user_key: str | None
    conversation: str | None
    conversation_key: str | None
    reason: str | None
    placed_at: str
    placed_by: str
    released_at: str | None
    released_by: str | None
    release_reason: str | None


class PlacedHold(HoldEntry):
    """A new hold, with how many conversations it covers, and how many had no hold before."""

    conversations: int
    newly_held: int


class HoldTarget(Struct, frozen=True, omit_defaults=True):
    """A project, a user's key, or both and a conversation's key. With none, the whole ledger."""

    project: str | None = None
    user: str | None = None
    conversation: str | None = None

    @classmethod
    def of(cls, conversation: ConversationId) -> Self:
        """One conversation with its threads. Corrections to a profile count as in its project."""
        is_profile = conversation.project == PROFILES
        project = corrected_project(conversation) if is_profile else conversation.project
        return cls(project, key_of(conversation.user), conversation.root.key)

    @property
    def scope(self) -> Scope:
        """What kind of thing it names."""
        return "conversation" if self.conversation else "user" if self.user else "project"


class Hold(Struct, frozen=True):
    """One hold, for one case. It stands until it is released, whatever other holds do."""

    id: str
    target: HoldTarget
    reason: str | None
    placed_at: datetime
    placed_by: str

    @classmethod
    def placed(cls, event: HoldPlaced) -> Self:
        """The hold that an event records."""
        target = HoldTarget(event.project, event.user_key, event.conversation_key)
        return cls(event.hold, target, event.reason, event.placed_at, event.placed_by)

    def as_event(self) -> HoldPlaced:
        """The event that records it."""
        return HoldPlaced(
            hold=self.id,
            project=self.target.project,
            user_key=self.target.user,
            conversation_key=self.target.conversation,
            reason=self.reason,
            placed_at=self.placed_at,
            placed_by=self.placed_by,
        )

    def as_entry(self) -> HoldEntry:
        """A standing hold as every interface shows it, before names are looked up."""
        return {
            "id": self.id,
            "scope": self.target.scope,
            "project": self.target.project,
            "user": None,
            "user_key": self.target.user,
            "conversation": None,
            "conversation_key": self.target.conversation,
            "reason": self.reason,
            "placed_at": f"{self.placed_at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "placed_by": self.placed_by,
            "released_at": None,
            "released_by": None,
            "release_reason": None,
        }


def targets_covering(target: HoldTarget) -> set[HoldTarget]:
    """The targets that include this one: itself, its user and its project."""
    targets = {target, HoldTarget(user=target.user), HoldTarget(project=target.project)}
    return targets - {HoldTarget()}


def covering(holds: Iterable[Hold], target: HoldTarget) -> list[Hold]:
    """Those of the holds that cover `target`."""
    targets = targets_covering(target)
    return [hold for hold in holds if hold.target in targets]
