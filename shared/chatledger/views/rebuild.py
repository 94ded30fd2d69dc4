"""Rebuilding views from the log, while the old generation goes on being written and read."""

from collections.abc import Callable, Mapping, Sequence

from chatledger.log.log import Log
from chatledger.views import generations
from chatledger.views.database import Database
from chatledger.views.projector import Projector, Target
from chatledger.views.store import ViewStore
from chatledger.views.view import AnyView

OnProgress = Callable[[int, int], None]
"""Told how many commits are done, and of how many."""

_CLOSE_ENOUGH = 1000
_MOST_PASSES = 5


async def rebuild(
    store: ViewStore, views: Sequence[AnyView], on_progress: OnProgress | None = None
) -> int:
    """Fill a new generation, flip to it, and delete the old. Returns the commits it read."""
    log, database = store.log, store.database
    epoch = store.epoch
    for view in views:
        await store.progress(view)  # A view that is started later would overtake this rebuild.
    targets = [(v, await database.write(generations.allot, v.name, log.partitions)) for v in views]
    done = 0
    for _ in range(_MOST_PASSES):  # Each pass reads what was written during the one before.
        ends = {partition: await log.end(partition) for partition in log.partitions}
        await fill(log, database, targets, ends, on_progress)
        read, done = sum(ends.values()) - done, sum(ends.values())
        if read <= _CLOSE_ENOUGH:
            break
    for view, generation in targets:
        await database.write(generations.flip, view.name, generation, epoch)
    for view, generation in targets:
        await store.sweep(view, generation)
    return done


async def fill(
    log: Log,
    database: Database,
    targets: Sequence[Target],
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

    for partition, end in ends.items():
        projector = await Projector.at_checkpoint(log, database, partition, targets)
        advanced(min(projector.seq, end))
        await projector.catch_up(end, advanced)
