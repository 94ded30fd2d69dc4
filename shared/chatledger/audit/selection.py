"""Which conversations a bundle holds. The log decides, so no view can hide one."""

from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime

from chatledger.audit.moments import in_zone
from chatledger.audit.sweep import sweep
from chatledger.domain.ids import (
    ACTS,
    PROJECTS,
    ConversationId,
    check_name,
    check_project,
    parse_conversation,
)
from chatledger.errors import NotFound
from chatledger.log.address import Address
from chatledger.log.log import Log


@dataclass(frozen=True, slots=True)
class Selection:
    """A conversation must meet every condition that is given. It is then taken whole."""

    project: str | None = None
    user: str | None = None
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.project is not None:
            check_project(self.project)
        if self.user is not None:
            check_name(self.user, "user")

    async def candidates(self, log: Log) -> list[Address]:
        """The conversations that their subjects do not rule out."""
        if self.conversation is None:
            found = list({address: None async for address, _ in sweep(log)})
        else:
            found = [log.address(parse_conversation(self.conversation))]
            if await log.head(found[0]) is None:
                raise NotFound(f"there is no conversation {self.conversation}")
        return [address for address in found if self.project in (None, address.project)]

    async def admits(self, log: Log, address: Address) -> bool:
        """Whether a candidate is the user's, and has a commit in the period."""
        if self.user is not None and self.user != await _user_of(log, address):
            return False
        if self.since is self.until is None:
            return True
        async with aclosing(log.read_versions(address)) as commits:
            async for commit in commits:
                if self.since is None or commit.time >= in_zone(self.since):
                    return self.until is None or commit.time < in_zone(self.until)
        return False


async def _user_of(log: Log, address: Address) -> str | None:
    head = await log.head(address)
    if head is None or head.is_tombstone or address.project in (PROJECTS, ACTS):
        return None
    return ConversationId.parse((await log.open(head)).conversation).user
