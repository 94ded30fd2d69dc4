"""Turning one partition's records into rows: the same code for consumers, rebuild and verify."""

from collections.abc import Callable, Sequence
from typing import Self

from sqlalchemy import Connection

from chatledger.log.address import is_key_in, partition_address
from chatledger.log.commit import Commit, Damaged, Record
from chatledger.log.log import Log
from chatledger.views.cells import check_columns
from chatledger.views.database import Database
from chatledger.views.generations import Checkpoint
from chatledger.views.lane import Lane
from chatledger.views.view import AnyView

_TRANSACTION_BYTES = 8 * 2**20

Target = tuple[AnyView, int]
"""A view, and the generation of it to fill."""
Opened = list[tuple[Record, Commit | Damaged]]


class Projector:
    """Reads each record once for all its views. After an error it must be thrown away."""

    def __init__(self, log: Log, database: Database, partition: int, lanes: list[Lane]) -> None:
        self._log = log
        self._database = database
        self._partition = partition
        self._lanes = lanes

    @classmethod
    async def at_checkpoint(
        cls, log: Log, database: Database, partition: int, targets: Sequence[Target]
    ) -> Self:
        """A projector that goes on from where the database says."""
        lanes = await database.read(lambda sql: [Lane(sql, *each, partition) for each in targets])
        return cls(log, database, partition, lanes)

    @property
    def seq(self) -> int:
        """Every view has taken in the records up to this one."""
        return min(lane.seq for lane in self._lanes)

    async def catch_up(self, through: int, advanced: Callable[[int], None] | None = None) -> None:
        """Read the log up to a sequence. `advanced` is told how far each step went."""
        async for page in self._log.scan(partition_address(self._partition), self.seq, through):
            before = self.seq
            await self.apply(page)
            if advanced:
                advanced(self.seq - before)

    async def apply(self, records: Sequence[Record]) -> None:
        """Take in the partition's next records. Rows and checkpoints are committed together."""
        opened: Opened = []
        size = 0
        for record in records:
            try:
                commit = await self._log.open(record)
                check_columns(commit)
            except Damaged as damage:
                opened.append((record, damage))
                continue
            opened.append((record, commit))
            if (size := size + commit.size) > _TRANSACTION_BYTES:
                await self._transact(opened)
                opened, size = [], 0
        if opened:
            await self._transact(opened)

    async def _transact(self, opened: Opened) -> None:
        last = opened[-1][0]
        lanes = [lane for lane in self._lanes if lane.seq < last.seq]
        # A stray subject must not make us load, and then write back, another partition's row.
        tokens, partitions = {record.key for record, _ in opened}, self._log.shape.partitions
        keys = [token for token in tokens if is_key_in(self._partition, partitions, token)]
        missing = [(lane, lane.open_cached(keys)) for lane in lanes]
        if any(absent for _, absent in missing):
            await self._database.read(_open_stored, missing)
        for lane in lanes:
            for record, commit in opened:
                await lane.apply(record, commit, self._log)
        checkpoint = Checkpoint(last.seq, last.digest)
        await self._database.write(_save, lanes, checkpoint)
        for lane in lanes:
            lane.saved(checkpoint)


def _open_stored(sql: Connection, missing: list[tuple[Lane, list[str]]]) -> None:
    for lane, keys in missing:
        lane.open_stored(sql, keys)


def _save(sql: Connection, lanes: list[Lane], checkpoint: Checkpoint) -> None:
    for lane in lanes:
        lane.save(sql, checkpoint)
