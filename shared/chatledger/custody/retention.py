"""Retention: erasing the conversations whose last message is too old, and the removed ones."""

import logging
import time
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice

from sqlalchemy import Connection, select

from chatledger.core import Core
from chatledger.custody.erasure import Eraser
from chatledger.custody.holds import HoldRegister
from chatledger.domain.holds import HoldTarget, covering
from chatledger.domain.ids import ConversationId, key_of
from chatledger.domain.projects import Project
from chatledger.domain.transcripts import Transcript
from chatledger.errors import ConfirmationNeeded, Held, Misconfigured, PastRetention
from chatledger.log.address import partition_address
from chatledger.log.read import server_time
from chatledger.store.maintenance import MaintenanceRun
from chatledger.views.history.monitoring import Cutoffs
from chatledger.views.sql.column_values import time_value
from chatledger.views.sql.tables import conversations

logger = logging.getLogger(__name__)

_ERASED_AT_ONCE = 500
_QUICK_ROUND_SECONDS = 2
_REST_FACTOR = 20
_LONGEST_JUMP_SECONDS = 3600
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
"""A clock that cannot be set, and that runs on while the machine sleeps."""


class ClockJumped(Misconfigured):
    """The machine's clock has been set ahead since this process started."""

    code = "clock_jumped"


def _booted_at() -> float:
    return time.time() - time.clock_gettime(_UPTIME)


class Retention:
    """Erases what is overdue, and refuses changes that would erase something by surprise."""

    def __init__(self, core: Core, holds: HoldRegister, eraser: Eraser) -> None:
        self._core, self._holds, self._eraser = core, holds, eraser
        self._booted_at = _booted_at()
        self.rest_until = 0.0
        """When the next round is due, by `time.monotonic`."""

    async def enforce(self, projects: Mapping[str, Project], run: MaintenanceRun) -> None:
        """Erase some of what is overdue in each project. One that fails stops no other."""
        erasing = {name: project for name, project in projects.items() if project.erases}
        if not erasing:
            return
        now = await self._now()
        cutoffs = {name: Cutoffs.of(project, now) for name, project in erasing.items()}
        began, batches = time.monotonic(), []
        # Most rounds find nothing, so all projects share the first look.
        for name in await self._core.views.read_stale("history", _with_expired, cutoffs):
            with run.attempt(f"project {name}"):
                if due := await self._overdue(name, cutoffs[name], _ERASED_AT_ONCE):
                    with suppress(Held):  # A hold came just now. The next round goes around it.
                        await self._eraser.erase(due, "retention", reason="retention")
                        details = {"project": name, "conversations": len(due)}
                        logger.info("erased by retention", extra=details)
                        batches.append(len(due))
        # On SQLite each erasure rewrites the whole file, so slow rounds must not run back to back.
        if batches and _ERASED_AT_ONCE not in batches:  # A full batch may have left a backlog.
            excess = time.monotonic() - began - _QUICK_ROUND_SECONDS
            self.rest_until = time.monotonic() + _REST_FACTOR * excess

    async def require_confirmed(self, project: str, wanted: Project, so_far: Project) -> None:
        """Raise `ConfirmationNeeded` if a first or shorter period would erase at once."""
        shorter = {
            name: days
            for name in ("retention_days", "erase_removed_after_days")
            if (days := getattr(wanted, name)) is not None
            and ((before := getattr(so_far, name)) is None or days < before)
        }
        cutoffs = Cutoffs.of(Project(**shorter), datetime.now(UTC))
        if shorter and (count := len(await self._overdue(project, cutoffs))):
            change = " and ".join(f"{name}={days:g}" for name, days in shorter.items())
            raise ConfirmationNeeded(
                f"{change} would erase {count:,} conversation{'s' * (count != 1)} "
                f"of {project} at once, for good: confirm it to go on",
                count,
            )

    async def require_importable(
        self, conversation: ConversationId, transcript: Transcript
    ) -> None:
        """Raise `PastRetention` if importing would make a conversation only to have it erased."""
        days = (await self._core.projects.get(conversation.project)).retention_days
        if days is None or not transcript.nodes:
            return
        before = time_value(datetime.now(UTC) - timedelta(days=days))
        if any(
            not each.created_at or time_value(each.created_at) >= before
            for each in transcript.nodes
        ):
            return
        is_new = await self._core.log.head(self._core.log.address(conversation)) is None
        if is_new and not covering(await self._holds.standing(), HoldTarget.of(conversation)):
            raise PastRetention(
                f"{conversation} has no message in the last {days:g} days, so the retention of "
                f"{conversation.project} would erase it at once. Nothing was imported: raise "
                "retention_days, or import into another project"
            )

    async def _now(self) -> datetime:
        """The earlier of this clock and the server's, so that one that is ahead erases nothing."""
        if _booted_at() - self._booted_at > _LONGEST_JUMP_SECONDS:
            raise ClockJumped("the clock has jumped ahead: correct it, or restart if it is right")
        return min(
            datetime.now(UTC), await server_time(self._core.log.connection, partition_address(0))
        )

    async def _overdue(
        self, project: str, before: Cutoffs, most: int | None = None
    ) -> list[ConversationId]:
        """The project's idle conversations that are past a cutoff, but for those that are kept."""
        holds = await self._holds.standing()
        if any(hold.target == HoldTarget(project) for hold in holds):
            return []
        kept = {key for hold in holds if (key := hold.target.conversation or hold.target.user)}
        kept.update(await self._holds.held_by_alias(holds))
        while True:
            due = await self._core.views.read_fresh(
                "history", _expired, project, before, kept, most
            )
            owners = {(key_of(each.user), project) for each in due}
            for hold in holds:
                if (hold.target.user, hold.target.project) in owners:
                    kept |= await self._holds.recalled_by(hold)
            if kept.isdisjoint(each.key for each in due):
                return due


def _with_expired(sql: Connection, generation: int, cutoffs: dict[str, Cutoffs]) -> list[str]:
    return [name for name in cutoffs if _expired(sql, generation, name, cutoffs[name], set(), 1)]


def _expired(
    sql: Connection,
    generation: int,
    project: str,
    before: Cutoffs,
    kept: Set[str],
    most: int | None,
) -> list[ConversationId]:
    """`kept` holds the keys of users and of conversations."""
    c = conversations.c
    query = select(c.conversation, c.conversation_key, c.user_key).where(
        c.generation == generation,
        c.project == project,
        before.condition(),
    )
    with sql.execute(query if kept else query.limit(most)) as rows:
        free = (name for name, *keys in rows if kept.isdisjoint(keys))
        return [*map(ConversationId.parse, islice(free, most))]
