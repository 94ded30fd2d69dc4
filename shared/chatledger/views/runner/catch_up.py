"""Read your writes: waiting until a view has reached a place in the log."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from chatledger.errors import LedgerError, LogUnavailable
from chatledger.log.notices import ask_consumer, progress_subject
from chatledger.support.tasks import Tasks, map_concurrently, until_first_ends
from chatledger.views.runner.projector import PARTITIONS_AT_ONCE
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.generations import CheckpointMoved, GenerationPointer
from chatledger.views.view import AnyView, projected_together

_ASK_SECONDS = 1.0
_WATCH_SECONDS = 0.2
_FROZEN_SECONDS = 3.0
"""A consumer that listens, and has saved nothing for this long while a reader waits, is frozen."""


class ViewCatchUp:
    """Asks the view's consumer. Where none is at work, does the consumer's work here."""

    def __init__(self, store: ViewStore, tasks: Tasks) -> None:
        self._store = store
        self._tasks = tasks
        self._stalls: dict[tuple[str, int], tuple[int, float]] = {}
        self._projecting: dict[tuple[str, int], asyncio.Task[LedgerError | None]] = {}
        self._filling: dict[GenerationPointer, asyncio.Task[LedgerError | None]] = {}

    async def reach(self, view: AnyView, partition: int, seq: int) -> None:
        """Return when the view has taken in this record. The caller sets the time limit."""
        await self._reach([view], partition, seq)

    async def reach_end(
        self, names: Sequence[str] | None = None, advanced: Callable[[], None] | None = None
    ) -> None:
        """Return when these views, or all that are in use, hold all that the log holds now.

        Meanwhile `advanced` is called whenever they have come nearer to that.
        """
        log, views = self._store.log, await self._store.in_use(names)
        ends = await asyncio.gather(*map(log.end, log.partitions))
        for group in projected_together(views):
            if lags := await self._lags(group, ends):
                behind = [(group, partition, ends[partition]) for partition in lags]
                work = map_concurrently(lambda at: self._reach(*at), behind, PARTITIONS_AT_ONCE)
                if advanced:
                    await until_first_ends(work, self._watch(group, ends, lags, advanced))
                    advanced()
                else:
                    await work

    async def _lags(self, views: Sequence[AnyView], ends: Sequence[int]) -> Counter[int]:
        """How far the slowest view is from `ends`, in each partition where one is behind."""
        lags = Counter[int]()
        for view in views:
            _, saved = await self._store.progress(view)
            lags |= Counter({number: end - saved[number].seq for number, end in enumerate(ends)})
        return lags

    async def _watch(
        self,
        views: Sequence[AnyView],
        ends: Sequence[int],
        lags: Counter[int],
        advanced: Callable[[], None],
    ) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            before, lags = lags, await self._lags(views, ends)
            if lags.total() < before.total():
                advanced()

    async def _reach(self, views: Sequence[AnyView], partition: int, seq: int) -> None:
        connection, promised = self._store.log.connection, set[str]()
        while True:
            behind, unserved = False, []
            for view in views:
                pointer, checkpoints = await self._store.progress(view)
                if (saved := checkpoints[partition].seq) >= seq:
                    continue
                behind, subject = True, progress_subject(pointer.database_id, view.name, partition)
                connection.require_up()
                with suppress(LogUnavailable):  # It is still at work, or has just died: ask again.
                    # A consumer that says yes in vain fills a generation that has been replaced.
                    in_vain = view.name in promised or self._is_stalled(view, partition, saved)
                    promised.discard(view.name)
                    if not in_vain and await ask_consumer(connection, subject, seq, _ASK_SECONDS):
                        promised.add(view.name)
                    else:
                        unserved.append(view)
            if not behind:
                return
            with suppress(LogUnavailable):
                if unserved and not await self._project_in_process(unserved, partition, seq):
                    return

    async def fill(self, view: AnyView) -> None:
        """Return once the view has reached the log's end, now or earlier. It may be behind again.

        The work goes on after its caller has given up.
        """
        pointer, _ = await self._store.progress(view)
        if (task := self._filling.get(pointer)) is None:
            task = self._filling[pointer] = self._tasks.spawn(self._fill(view, pointer))
        if error := await asyncio.shield(task):
            raise error

    async def _fill(self, view: AnyView, pointer: GenerationPointer) -> LedgerError | None:
        try:
            await self.reach_end([view.name])
        except LedgerError as error:
            del self._filling[pointer]
            return error
        return None

    def _is_stalled(self, view: AnyView, partition: int, seq: int) -> bool:
        """Whether readers have long been finding the checkpoint at this same sequence."""
        name, now = (view.name, partition), time.monotonic()
        if name not in self._stalls or self._stalls[name][0] != seq:
            self._stalls[name] = seq, now
        return now - self._stalls[name][1] > _FROZEN_SECONDS

    async def _project_in_process(self, views: Sequence[AnyView], partition: int, seq: int) -> bool:
        """Project in the background, so that it outlasts the reader. False: the record is gone."""
        names = [(view.name, partition) for view in views]
        running = (task for task in map(self._projecting.get, names) if task and not task.done())
        if (task := next(running, None)) is None:
            task = self._tasks.spawn(self._project(views, partition))
            self._projecting |= dict.fromkeys(names, task)
        if error := await asyncio.shield(task):
            raise error
        return await self._store.log.end(partition) >= seq

    async def _project(self, views: Sequence[AnyView], partition: int) -> LedgerError | None:
        try:
            projector = await self._store.projector(partition, views)
            end = await self._store.log.end(partition)
            relief = [self._until_served(view, partition) for view in views if view.on_demand]
            await until_first_ends(projector.catch_up(end), *relief)
        except CheckpointMoved:
            return None
        except LedgerError as error:
            return error
        return None

    async def _until_served(self, view: AnyView, partition: int) -> None:
        """A consumer needs a moment to notice that its view has come into use. Then it fills it."""
        pointer, _ = await self._store.progress(view)
        subject = progress_subject(pointer.database_id, view.name, partition)
        while True:
            await asyncio.sleep(_ASK_SECONDS)
            with suppress(LogUnavailable):
                if await ask_consumer(self._store.log.connection, subject, 0, _ASK_SECONDS):
                    return
