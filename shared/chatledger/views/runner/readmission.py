"""Lifting the quarantine of a conversation that the log can give whole again."""

import logging
import random
from contextlib import suppress

from chatledger.log.address import Address, subject_address
from chatledger.log.commit import Damaged
from chatledger.views.history.monitoring import quarantined
from chatledger.views.runner.loss import missing_reason, read_copies
from chatledger.views.runner.projector import PartitionWriter
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.generations import CheckpointMoved
from chatledger.views.view import AnyView

logger = logging.getLogger(__name__)
_MOST_AT_ONCE = 50
_MOST_SAVES = 10


async def lift_quarantines(store: ViewStore) -> None:
    """Try some of each view's quarantined conversations again. Each try reads one whole."""
    for view in await store.in_use():
        generation = (await store.progress(view))[0].generation
        rows = await store.database.read(quarantined, generation, view.name)
        for row in random.sample(rows, min(len(rows), _MOST_AT_ONCE)):
            address = subject_address(row["subject"])
            if address and address == store.log.address_by_key(address.project, address.key):
                with suppress(CheckpointMoved, Damaged):
                    await _readmit(store, view, generation, address, row["seq"])


async def _readmit(
    store: ViewStore, view: AnyView, generation: int, address: Address, seq: int
) -> None:
    """The view's rows may be the last copy, so they are replaced only if the log has them all."""
    log, database, partition = store.log, store.database, address.partition
    if (head := await log.head(address)) is None or head.seq < seq:
        return
    for copy in await database.read(read_copies, view, generation, [address.key]):
        if await missing_reason(log, address, copy.position):
            return
    await (await store.projector(partition, [view])).catch_up(head.seq)
    writer = await database.read(PartitionWriter, view, generation, partition)
    if not await writer.readmit(address, log):
        return
    for _ in range(_MOST_SAVES):  # The rows fit any checkpoint, until the head moves.
        writer.checkpoint = (await store.progress(view))[1][partition]
        if await log.head(address) != head:
            return
        with suppress(CheckpointMoved):
            await database.write(writer.save, writer.checkpoint)
            logger.info("lifted a quarantine", extra={"view": view.name, "subject": head.subject})
            return
