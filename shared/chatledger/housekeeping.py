"""What some process must do though nobody asks. Any number may do it at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from chatledger.custody import erasure
from chatledger.errors import LedgerError
from chatledger.projects import Projects
from chatledger.runtime import Runtime
from chatledger.views.health import idle_conversations, open_turns

logger = logging.getLogger(__name__)

_ERASED_AT_ONCE = 500


def keep_house(runtime: Runtime) -> None:
    """Start the jobs. They end when the ledger is closed."""
    lease = runtime.settings.lease_seconds
    for job, seconds in [(_reap, min(2, lease / 5)), (_resume_erasures, lease), (_retain, lease)]:
        runtime.tasks.spawn(_repeat(runtime, job, seconds))


async def _repeat(
    runtime: Runtime, job: Callable[[Runtime], Awaitable[None]], seconds: float
) -> None:
    while True:
        await asyncio.sleep(seconds)
        with suppress(LedgerError):  # Readers and `status` report an outage.
            await job(runtime)


async def _reap(runtime: Runtime) -> None:
    """Find the turns that nobody is ending, and fill the views if no consumer does."""
    with suppress(LedgerError, TimeoutError):
        async with asyncio.timeout(runtime.settings.lease_seconds / 5):
            await runtime.freshness.reach_end(["history", "memory"])
    runtime.reaper.review(await runtime.views.as_it_stands("history", open_turns))


async def _resume_erasures(runtime: Runtime) -> None:
    for order in await erasure.unfinished(runtime):
        await runtime.leases.lapse(order.id)
        if order in await erasure.unfinished(runtime):
            try:
                await erasure.finish(runtime, order)
            except LedgerError as error:
                logger.warning("an erasure cannot be finished yet", extra={"error": error.code})


async def _retain(runtime: Runtime) -> None:
    """Erase the conversations whose last message is older than their project keeps them."""
    now = datetime.now(UTC)
    cutoffs = {
        name: now - timedelta(days=project.retention_days)
        for name, project in (await Projects(runtime, "retention").list()).items()
        if project.retention_days is not None
    }
    # Most rounds find nothing, so all projects share the first look.
    for name in await runtime.views.as_it_stands("history", _overdue, cutoffs):
        before = cutoffs[name]
        due = await runtime.views.up_to_date(
            "history", idle_conversations, before, project=name, most=_ERASED_AT_ONCE, unheld=True
        )
        if due:
            await erasure.erase(runtime, due, "retention", reason="retention")
            logger.info("erased by retention", extra={"project": name, "conversations": len(due)})


def _overdue(sql: Connection, generation: int, cutoffs: dict[str, datetime]) -> list[str]:
    return [
        name
        for name, before in cutoffs.items()
        if idle_conversations(sql, generation, before, project=name, most=1, unheld=True)
    ]
