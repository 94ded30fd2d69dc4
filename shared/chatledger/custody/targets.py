"""Finding the conversations that an erasure, a redaction, a hold or an archive names."""

from dataclasses import dataclass
from datetime import UTC, datetime

from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import (
    ConversationId,
    check_project,
    key_of,
    parse_conversation,
    user_id,
)
from chatledger.domain.projects import Project
from chatledger.errors import InvalidInput, NotFound
from chatledger.log.address import Address
from chatledger.log.log import Log
from chatledger.views.history.monitoring import (
    Cutoffs,
    conversations_under,
    is_overdue,
)
from chatledger.views.reader import ViewReader
from chatledger.views.runner.store import ViewStore


@dataclass(frozen=True, slots=True)
class TargetResolver:
    """Turns the conversation, user or project that a caller names into conversations."""

    _log: Log
    _store: ViewStore
    _views: ViewReader

    async def is_overdue(self, address: Address, project: Project) -> bool:
        """Whether the project's settings now want the conversation erased."""
        cutoffs = Cutoffs.of(project, datetime.now(UTC))
        return await self._views.read_fresh("history", is_overdue, address.key, cutoffs)

    async def resolve(
        self, conversation: str | None, user: str | None, project: str | None = None
    ) -> tuple[HoldTarget, list[ConversationId]]:
        """What the caller names, and the conversations that it has now."""
        if [conversation, user, project].count(None) != 2:
            raise InvalidInput("name either a conversation or a user, or for a hold a project")
        if conversation is not None:
            chosen, log = parse_conversation(conversation), self._log
            in_log = await log.head(log.address(chosen))
            # One that the log has lost may still be in the views.
            if not (in_log or (await self._store.losses.look_up(chosen))[0]):
                raise NotFound(f"there is no conversation {chosen}")
            return HoldTarget.of(chosen), [chosen]
        if project is None:
            target = HoldTarget(user=key_of(user_id(user)))
        else:
            target = HoldTarget(check_project(project))
        return target, await self.under(target)

    async def under(self, target: HoldTarget) -> list[ConversationId]:
        """The conversations that a target has now."""
        return await self._views.read_fresh("history", conversations_under, target)


def nothing_matched(user: str | None, project: str | None, advice: str = "") -> NotFound:
    """The error for a user or a project that has no conversation."""
    whose = f"user {user!r}" if project is None else f"project {project!r}"
    return NotFound(f"nothing matched: {whose} has no conversation, and letter case counts{advice}")
