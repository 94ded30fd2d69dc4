"""How the ledger is doing."""

import asyncio
import time
from contextlib import suppress
from typing import TypedDict

from chatledger.api.disk_use import archive_bytes, database_bytes
from chatledger.errors import LedgerError, LogFull, LogUnavailable
from chatledger.log.connection import Connection
from chatledger.log.notices import ask_consumer, progress_subject, starting_subject
from chatledger.store.maintenance import JobStatus, read_jobs
from chatledger.views.history.monitoring import StoppedConversation, open_turns, quarantined
from chatledger.views.reader import ViewReader
from chatledger.views.runner.loss import REMEDY
from chatledger.views.runner.store import ViewStore

_SECONDS = 5
_SIZE_SECONDS = 3
_ASK_SECONDS = 0.5
_ASK_AGAIN_SECONDS = 0.1
_STARTING_SECONDS = 3


class LogStatus(TypedDict):
    """The log's layout and size."""

    epoch: str
    partitions: int
    commits: int


class DiskStatus(TypedDict):
    """The bytes used in all and by each store, and the log's room for new turns.

    A store that could not be measured is null, and so is the room if no limit is known.
    """

    used_bytes: int
    log_bytes: int
    view_bytes: int | None
    archive_bytes: int | None
    free_bytes: int | None


class ViewStatus(TypedDict):
    """`lag` is the commits that a view has yet to take in. One not in use has generation 0."""

    generation: int
    lag: int


class LedgerStatus(TypedDict):
    """How the ledger is doing. What an outage keeps from being read is null."""

    healthy: bool
    log: LogStatus | None
    disk: DiskStatus | None
    encrypted: bool | None
    views: dict[str, ViewStatus]
    unserved: dict[str, list[int]]
    open_turns: int | None
    quarantine: list[StoppedConversation]
    jobs: dict[str, JobStatus]
    problems: list[str]


def unknown_status() -> LedgerStatus:
    """Every field of a status, as it is before anything has been read."""
    return {
        "healthy": False,
        "log": None,
        "disk": None,
        "encrypted": None,
        "views": {},
        "unserved": {},
        "open_turns": None,
        "quarantine": [],
        "jobs": {},
        "problems": [],
    }


async def read_status(store: ViewStore, views: ViewReader) -> LedgerStatus:
    """`read_health`, with the sizes of the views and the archives."""
    status = await read_health(store, views)
    if (disk := status["disk"]) and status["open_turns"] is not None:  # Both stores answer.
        sizes = store.database.read(database_bytes), archive_bytes(store.log.segments.home)
        in_time = (asyncio.wait_for(size, _SIZE_SECONDS) for size in sizes)
        found = await asyncio.gather(*in_time, return_exceptions=True)
        disk["view_bytes"], disk["archive_bytes"] = (n if type(n) is int else None for n in found)
        disk["used_bytes"] += (disk["view_bytes"] or 0) + (disk["archive_bytes"] or 0)
    return status


async def read_health(store: ViewStore, views: ViewReader) -> LedgerStatus:
    """A status that is cheap enough for probes. `problems` says what is unhealthy."""
    status = unknown_status()
    try:
        async with asyncio.timeout(_SECONDS):
            await _fill(status, store, views)
    except LedgerError as error:
        status["problems"].append(str(error))
    except TimeoutError:
        status["problems"].append(f"NATS or the database did not answer in {_SECONDS} s")
    if count := len(status["quarantine"]):
        status["problems"].append(f"conversations in quarantine: {count}")
    status["problems"] += (
        f"the {name} job is failing: {failure['error']}"
        for name, job in status["jobs"].items()
        if job["failing"] and (failure := job["last_error"])
    )
    return status | {"healthy": not status["problems"]}


async def _fill(status: LedgerStatus, store: ViewStore, views: ViewReader) -> None:
    log = store.log
    status["encrypted"] = log.keyring is not None
    ends = await asyncio.gather(*map(log.end, log.partitions))
    status["log"] = LogStatus(
        epoch=log.layout.epoch, partitions=log.layout.partitions, commits=sum(ends)
    )
    try:
        await log.capacity.require_writable()
    except LogFull as error:
        status["problems"].append(str(error))
    used, free = await log.capacity.disk_use()
    status["disk"] = DiskStatus(
        used_bytes=used, log_bytes=used, view_bytes=None, archive_bytes=None, free_bytes=free
    )
    status["jobs"] = await read_jobs(log.connection)
    stopped: dict[str, StoppedConversation] = {}
    subjects: dict[tuple[str, int], str] = {}
    in_use = await store.in_use()
    for name, view in store.views.items():
        if view not in in_use:
            status["views"][name] = {"generation": 0, "lag": 0}
            continue
        pointer, checkpoints = await store.progress(view)
        lag = sum(max(0, end - checkpoints[partition].seq) for partition, end in enumerate(ends))
        for partition in log.partitions:
            subjects[name, partition] = progress_subject(pointer.database_id, name, partition)
        status["views"][name] = {"generation": pointer.generation, "lag": lag}
        for row in await store.database.read(quarantined, pointer.generation, name):
            stopped[row["subject"]] = row
    status["quarantine"] = list(stopped.values())
    damage = await store.losses.known()
    status["problems"] += (f"the stream {name} vanished: {REMEDY}" for name in damage.replaced)
    if count := len(damage.lost):
        status["problems"].append(
            f"conversations that the log has lost commits of: {count}: {REMEDY}"
        )
    served = await asyncio.gather(
        *(_is_served(log.connection, name, at) for (name, _), at in subjects.items())
    )
    for (name, partition), is_served in zip(subjects, served, strict=True):
        if not is_served:
            status["unserved"].setdefault(name, []).append(partition)
    status["open_turns"] = len(await views.read_stale("history", open_turns))


async def _is_served(connection: Connection, view: str, subject: str) -> bool:
    """A frozen consumer does not answer. One that is starting, or starting over, soon does."""
    deadline = time.monotonic() + _STARTING_SECONDS
    while not await _answers(connection, subject):
        is_starting = await _answers(connection, starting_subject(view))
        await asyncio.sleep(_ASK_AGAIN_SECONDS)
        if not is_starting or time.monotonic() > deadline:
            return await _answers(connection, subject)
    return True


async def _answers(connection: Connection, subject: str) -> bool:
    with suppress(LogUnavailable):
        return await ask_consumer(connection, subject, 0, _ASK_SECONDS)
    return False
