"""Whose memory it is."""

from dataclasses import dataclass
from typing import Self

from chatledger.domain.ids import (
    PROFILES,
    ConversationId,
    check_name,
    check_project,
    corrected_project,
    key_of,
)


@dataclass(frozen=True, slots=True)
class Scope:
    """One user in one project. Every search and every profile is confined to one scope."""

    user: str
    project: str

    def __post_init__(self) -> None:
        check_name(self.user, "user")
        check_project(self.project)

    @property
    def key(self) -> str:
        """Stands for the scope in tables and caches."""
        return scope_key(self.user, self.project)

    @classmethod
    def of(cls, conversation: ConversationId) -> Self:
        """The scope of a user's conversation."""
        return cls(conversation.user, conversation.project)


def scope_key(user: str, project: str) -> str:
    """A project holds no colon, so no two scopes have the same spelling."""
    return key_of(f"{user}:{project}")


def scope_key_of(conversation: ConversationId) -> str:
    """The record of a profile's corrections belongs to the project that it corrects."""
    corrects = conversation.project == PROFILES
    project = corrected_project(conversation) if corrects else conversation.project
    return scope_key(conversation.user, project)
