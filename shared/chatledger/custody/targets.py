"""Finding the conversations that an erasure, a redaction, a hold or an archive names."""

from chatledger.core import Core
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import (
    ConversationId,
    check_project,
    key_of,
    parse_conversation,
    user_id,
)
from chatledger.errors import InvalidInput, NotFound
from chatledger.views.history.monitoring import conversations_under


async def resolve(
    core: Core, conversation: str | None, user: str | None, project: str | None = None
) -> tuple[HoldTarget, list[ConversationId]]:
    """What the caller names, and the conversations that it has now. A parent comes first."""
    if [conversation, user, project].count(None) != 2:
        raise InvalidInput("name either a conversation or a user, or for a hold a project")
    if conversation is not None:
        chosen, log = parse_conversation(conversation), core.log
        in_log = await log.head(log.address(chosen))
        # One that the log has lost may still be in the views.
        if not (in_log or (await core.store.losses.look_up(chosen))[0]):
            raise NotFound(f"there is no conversation {chosen}")
        found = await conversations_of(core, target := HoldTarget.of(chosen))
        return target, [*dict.fromkeys([chosen.root, *found])]
    if project is None:
        target = HoldTarget(user=key_of(user_id(user)))
    else:
        target = HoldTarget(check_project(project))
    return target, await conversations_of(core, target)


async def conversations_of(core: Core, target: HoldTarget) -> list[ConversationId]:
    """The conversations that a target has now."""
    return await core.views.read_fresh("history", conversations_under, target)


def nothing_matched(user: str | None, project: str | None, advice: str = "") -> NotFound:
    """The error for a user or a project that has no conversation."""
    whose = f"user {user!r}" if project is None else f"project {project!r}"
    return NotFound(f"nothing matched: {whose} has no conversation, and letter case counts{advice}")
