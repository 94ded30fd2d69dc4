"""The consumers: long-running followers that keep views at the log's head."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial

from chatledger.errors import InvalidInput, Unavailable
from chatledger.log.commit import Record
from chatledger.log.consumer import NextBatch, Subscriptions
from chatledger.log.notices import announce_starting, answer_readers, progress_subject
from chatledger.support.tasks import is_set_within, until_all_end, until_first_ends
from chatledger.views.runner.projector import Projector
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.generations import CheckpointMoved
from chatledger.views.view import AnyView, projected_together

logger = logging.getLogger(__name__)

_TRANSACTION_RECORDS = 2000
_TRANSACTION_BYTES = 4 * 2**20
_GATHER_SECONDS, _GATHER_ON_DEMAND_SECONDS = 0.25, 2
"""How long commits gather between transactions, unless a reader is waiting."""
_IDLE_SECONDS = 2
_LONGEST_IDLE_SECONDS = 8
_RETRY_SECONDS = 0.5
_READER_SECONDS = 1
_UNUSED_SECONDS = 1
_START_SECONDS = 2


async def consume(
    store: ViewStore, views: Sequence[AnyView], partitions: Sequence[int] | None = None
) -> None:
    """Keep `views` up to date until cancelled. Outages are waited out."""
    if unknown := set(partitions or ()).difference(store.log.partitions):
        count = store.log.layout.partitions
        raise InvalidInput(f"there is no partition {min(unknown)}: the log has 0 to {count - 1}")
    subscriptions = Subscriptions(store.log)
    await subscriptions.start()

    async def follow(together: Sequence[AnyView]) -> None:
        numbers = set(partitions or store.log.partitions)
        await until_first_ends(
            *(PartitionConsumer(store, subscriptions, together, each).run() for each in numbers)
        )

    async def follow_once_in_use(view: AnyView) -> None:
        announce = partial(announce_starting, store.log.connection, [view.name])
        await announce(lambda: _until_in_use(store, view))
        await until_all_end(announce(lambda: asyncio.sleep(_START_SECONDS)), follow([view]))

    groups = projected_together(views)
    await until_first_ends(
        *(follow_once_in_use(each[0]) if each[0].on_demand else follow(each) for each in groups)
    )


async def _until_in_use(store: ViewStore, view: AnyView) -> None:
    while True:
        with suppress(Unavailable):
            if view in await store.in_use():
                return
        await asyncio.sleep(_UNUSED_SECONDS)


class PartitionConsumer:
    """Follows one partition. Whenever it is idle or in doubt, it starts over from SQL."""

    def __init__(
        self,
        store: ViewStore,
        subscriptions: Subscriptions,
        views: Sequence[AnyView],
        partition: int,
    ) -> None:
        self._store = store
        self._subscriptions = subscriptions
        self._views = views
        self._partition = partition
        self._seq = 0
        self._idle_seconds: float = _IDLE_SECONDS
        self._failing = False
        self._advanced = asyncio.Condition()
        self._reader_waits = asyncio.Event()

    async def run(self) -> None:
        """Consume until cancelled, or until the log turns out to need a newer release."""
        while True:
            try:
                await self._session()
            except CheckpointMoved:
                continue
            except Unavailable as error:
                if not self._failing:
                    details = {"partition": self._partition, "cause": str(error)}
                    logger.warning("a consumer is waiting out an outage", extra=details)
                self._failing = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _session(self) -> None:
        invalidations = self._store.invalidations
        projector = await self._store.projector(self._partition, self._views)
        if self._failing:  # A scan also gets past a record that the subscriber cannot deliver.
            await projector.catch_up(await self._store.log.end(self._partition))
            self._failing = False
        await self._announce(projector)
        async with AsyncExitStack() as stack:
            for view in self._views:
                pointer, _ = await self._store.progress(view)
                subject = progress_subject(pointer.database_id, view.name, self._partition)
                await stack.enter_async_context(
                    answer_readers(
                        self._store.log.connection, subject, self._reach, _READER_SECONDS
                    )
                )
            next_batch: NextBatch | None = None
            while await self._more(projector):
                next_batch = next_batch or await stack.enter_async_context(
                    self._subscriptions.subscribe(self._partition, projector.seq)
                )
                end = await self._subscriptions.end_hint(self._partition)
                records = await _collect(next_batch, end)
                if invalidations != self._store.invalidations:
                    return  # The log may have come back shorter.
                if records[-1].seq - projector.seq > len(records):  # A scan explains each gap.
                    await projector.catch_up(records[-1].seq)
                else:
                    await self._apply(projector, records)
                await self._announce(projector)
                if projector.seq >= end:
                    seconds = (
                        _GATHER_ON_DEMAND_SECONDS if self._views[0].on_demand else _GATHER_SECONDS
                    )
                    await is_set_within(self._reader_waits, seconds)

    async def _apply(self, projector: Projector, records: list[Record]) -> None:
        spans, names = self._store.log.spans, [view.name for view in self._views]
        with spans.consuming(records, names) if spans else nullcontext():
            await projector.apply(records)

    async def _more(self, projector: Projector) -> bool:
        """A new record ends the wait at once, so a quiet partition starts over ever more rarely."""
        waited = self._idle_seconds
        more = await self._subscriptions.wait_for_more(self._partition, projector.seq, waited)
        self._idle_seconds = _IDLE_SECONDS if more else min(2 * waited, _LONGEST_IDLE_SECONDS)
        return more

    async def _announce(self, projector: Projector) -> None:
        self._seq = projector.seq
        self._reader_waits.clear()
        async with self._advanced:
            self._advanced.notify_all()

    async def _reach(self, seq: int) -> None:
        async with self._advanced:
            while self._seq < seq:
                self._reader_waits.set()
                await self._advanced.wait()


async def _collect(next_batch: NextBatch, end: int) -> list[Record]:
    """The batches up to `end`, as far as they make one transaction."""
    records: list[Record] = []
    size = 0
    while len(records) < _TRANSACTION_RECORDS and size < _TRANSACTION_BYTES:
        records += (batch := await next_batch())
        size += sum(len(record.body) for record in batch)
        if batch[-1].seq >= end:
            break
    return records
