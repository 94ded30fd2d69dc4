"""Running a maintenance job for ever, and recording its last success and its last error.

The record is kept in NATS, so that `status` shows it in any process.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypedDict

from chatledger.domain.values import Json, Timestamp, decode, encode
from chatledger.errors import LedgerError
from chatledger.log.connection import Connection
from chatledger.log.latest import LatestValues

logger = logging.getLogger(__name__)

JOBS = ("tails", "reaper", "erasures", "redactions", "list", "retention", "scrub")
_RECORD_SECONDS = 30
"""An outcome that stays the same is recorded this often."""
_MOST_ERRORS = 10


class MaintenanceRun:
    """One run of a job, and the errors of its parts."""

    def __init__(self) -> None:
        self.errors: dict[str, Exception] = {}

    @contextmanager
    def attempt(self, part: str = "") -> Iterator[None]:
        """Whatever the block raises, the job goes on after it. `part` must name no user."""
        try:
            yield
        except Exception as error:
            self.errors[part] = error

    @property
    def fault(self) -> str:
        """Each error's code, or a bug's class. An error's text may name a user, or quote one."""
        kinds = (
            (part, error.code if isinstance(error, LedgerError) else type(error).__name__)
            for part, error in [*self.errors.items()][:_MOST_ERRORS]
        )
        return "; ".join(f"{part}: {kind}" if part else kind for part, kind in kinds)


async def repeat(
    connection: Connection,
    name: str,
    job: Callable[[MaintenanceRun], Awaitable[None]],
    seconds: float,
) -> None:
    """Run `job` with a pause before each round, until cancelled."""
    outcomes, logged, recorded, due = _outcomes(connection), "", None, 0.0
    while True:
        await asyncio.sleep(seconds)
        with (run := MaintenanceRun()).attempt():
            await job(run)
        if (fault := run.fault) != logged:
            logged = fault
            for part, error in run.errors.items():
                details = {"job": name, "part": part}
                logger.error("a maintenance job failed", exc_info=error, extra=details)
        if fault != recorded or time.monotonic() > due:
            outcome = {"time": datetime.now(UTC)} | ({"error": fault} if fault else {})
            with suppress(LedgerError):  # `status` reports the outage itself.
                await outcomes.put(f"{name}-{'error' if fault else 'success'}", encode(outcome))
                recorded, due = fault, time.monotonic() + _RECORD_SECONDS


class JobStatus(TypedDict):
    """How a maintenance job last went."""

    last_success: Timestamp | None
    last_error: Json | None
    failing: bool


async def read_jobs(connection: Connection) -> dict[str, JobStatus]:
    """Each job's `last_success` and `last_error`, and whether it is `failing` since the former."""
    outcomes, jobs = _outcomes(connection), dict[str, JobStatus]()
    for name in JOBS:
        success, error = await outcomes.get(f"{name}-success", f"{name}-error")
        jobs[name] = {
            "last_success": decode(success.body)["time"] if success else None,
            "last_error": decode(error.body) if error else None,
            "failing": error is not None and (success is None or success.seq < error.seq),
        }
    return jobs


def _outcomes(connection: Connection) -> LatestValues:
    return LatestValues(connection, "CHAT_JOBS", "chatjob")
