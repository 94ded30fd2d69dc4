"""Rebuilding views from the log, while the old generation goes on being written and read."""

from collections.abc import Callable, Mapping, Sequence

from sqlalchemy import Connection

from chatledger.log.damage import UNREADABLE
from chatledger.log.log import Log
from chatledger.support.tasks import map_concurrently
from chatledger.views.history.monitoring import quarantined
from chatledger.views.runner.loss import Incomplete, ViewCopy, describe, read_copies
from chatledger.views.runner.projector import PARTITIONS_AT_ONCE, Projector, ViewGeneration
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql import generations
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.database import Database
from chatledger.views.view import AnyView

OnProgress = Callable[[int, int], None]
"""Told how many commits are done, and of how many."""

_CLOSE_ENOUGH = 1000
_MOST_PASSES = 5


async def rebuild(
    store: ViewStore, views: Sequence[AnyView], on_progress: OnProgress | None = None
) -> int:
    """Fill a new generation, flip to it, and delete the old. Returns the commits it read.

    If the old one has commits that the log has lost, it stays, and `Incomplete` is raised.
    """
    log, database = store.log, store.database
    epoch = store.epoch
    for view in views:
        await store.progress(view)  # A view that is started later would overtake this rebuild.
    old = [await database.read(_served_copies, store, view) for view in views]
    targets = [
        (v, await database.write(generations.create_generation, v.name, log.partitions))
        for v in views
    ]
    done, lost = 0, list[Row]()
    for _ in range(_MOST_PASSES):  # Each pass reads what was written during the one before.
        ends = {partition: await log.end(partition) for partition in log.partitions}
        await fill(log, database, targets, ends, on_progress)
        read, done = sum(ends.values()) - done, sum(ends.values())
        if read <= _CLOSE_ENOUGH:
            break
    for copies, target in zip(old, targets, strict=True):
        new = {c.conversation: c.position.digest for c in await database.read(read_copies, *target)}
        differing = (c for c in copies if new.get(c.conversation) != c.position.digest)
        lost += await store.losses.confirm(differing)
    skipped = await database.read(_skipped, *targets[0]) if targets else []
    if lost:
        raise Incomplete("the views were kept as they are", describe([*skipped, *lost]))
    for view, generation in targets:
        await database.write(generations.serve_generation, view.name, generation, epoch)
    for view, generation in targets:
        await store.sweep(view, generation)
    if skipped:
        raise Incomplete("the views were rebuilt from only a part of the log", describe(skipped))
    return done


async def fill(
    log: Log,
    database: Database,
    targets: Sequence[ViewGeneration],
    ends: Mapping[int, int],
    on_progress: OnProgress | None,
) -> None:
    """Bring generations up to a sequence in each partition."""
    done, total = 0, sum(ends.values())

    def advanced(commits: int) -> None:
        nonlocal done
        done += commits
        if on_progress:
            on_progress(done, total)

    async def fill_one(partition: int) -> None:
        projector = await Projector.at_checkpoint(log, database, partition, targets)
        advanced(min(projector.seq, ends[partition]))
        await projector.catch_up(ends[partition], advanced)

    await map_concurrently(fill_one, ends, PARTITIONS_AT_ONCE)


def _served_copies(sql: Connection, store: ViewStore, view: AnyView) -> list[ViewCopy]:
    return read_copies(sql, view, generations.served(sql, view.name, store.epoch).generation)


def _skipped(sql: Connection, view: AnyView, generation: int) -> list[Row]:
    rows = quarantined(sql, generation, view.name)
    return [dict(row) for row in rows if row["cause"].startswith(UNREADABLE)]
