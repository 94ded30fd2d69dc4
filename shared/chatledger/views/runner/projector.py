"""Turning one partition's records into rows: the same code for consumers, rebuild and verify."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Self

from cachetools import LRUCache
from sqlalchemy import Connection, select

from chatledger.domain.ids import key_of
from chatledger.log.address import Address, is_key_in, partition_address
from chatledger.log.commit import Commit, Damaged, Record
from chatledger.log.damage import ReadError
from chatledger.log.log import Log
from chatledger.support.caches import size_bounded_cache
from chatledger.views.history.erased_usage import erased_rows
from chatledger.views.runner.erase import barred_subjects, delete_rows
from chatledger.views.sql.bulk import Row, insert, upsert
from chatledger.views.sql.column_values import check_columns, is_malformed, text_value
from chatledger.views.sql.database import Database
from chatledger.views.sql.generations import (
    Checkpoint,
    CheckpointMoved,
    advance,
    pointer,
    quarantine_row,
    read_checkpoints,
)
from chatledger.views.sql.tables import erased_usage, quarantine
from chatledger.views.view import AnyView, Projection, rows_of

logger = logging.getLogger(__name__)
PARTITIONS_AT_ONCE = 2
"""One is decoded while the other waits for the log or the database. Each has its own caches."""
_CACHE_BYTES = 8 * 2**20
_TRANSACTION_BYTES = 8 * 2**20
ViewGeneration = tuple[AnyView, int]
"""A view, and the generation of it to fill."""


class PartitionWriter:
    """Its cache is right for as long as nobody else moves the checkpoint, which `save` checks."""

    def __init__(self, sql: Connection, view: AnyView, generation: int, partition: int) -> None:
        self.view = view
        self.generation = generation
        self._partition = partition
        checkpoint = read_checkpoints(sql, view.name, generation).get(partition)
        if checkpoint is None:
            raise CheckpointMoved(f"a rebuild has replaced generation {generation} of {view.name}")
        self.checkpoint = checkpoint
        served = pointer(sql, view.name)
        self._is_rebuilding = served is None or served.generation != generation
        self._quarantined = self._stopped(sql)
        self._cache: LRUCache[str, Projection] = size_bounded_cache(_CACHE_BYTES)
        self._open: dict[str, Projection] = {}
        self._passed_over: set[str] = set()
        """The quarantined subjects that have had a record since the last save."""
        self._unsaved_quarantine: list[Row] = []
        self._unsaved_tombstones: list[Record] = []
        self._unsaved_usage: list[Row] = []
        self._restarted: dict[str, str] = {}
        """The subject, by key, of each conversation whose saved rows a redaction has outdated."""

    @property
    def seq(self) -> int:
        """The last record that it has saved."""
        return self.checkpoint.seq

    async def open(self, database: Database, keys: Collection[str]) -> None:
        """Get ready for commits of these conversations."""
        self._open = {key: self._cache[key] for key in keys if key in self._cache}
        if missing := [key for key in keys if key not in self._open]:
            self._open |= await database.read(self.view.load, self.generation, missing)

    async def apply(self, record: Record, commit: Commit | Damaged, log: Log) -> None:
        """Take in a record. One that is unreadable stops its own conversation, and no other."""
        if record.seq <= self.checkpoint.seq:
            return
        if isinstance(commit, Commit) and commit.is_tombstone:
            if (forged := await self._erase(record, commit, log)) is None:
                return
            commit = forged
        is_restated = isinstance(commit, Commit) and commit.restated
        if text_value(record.subject) in self._quarantined and not is_restated:
            self._passed_over.add(text_value(record.subject))
            return
        if isinstance(commit, Commit):
            await self._project(record, commit, log)
        elif not await log.is_being_removed(record):  # Else a marker or tombstone replaces it.
            name = known.conversation if (known := self._open.get(record.key)) else None
            at_home = name and log.is_own_subject(record.subject, name)
            self._quarantine(record, name if at_home else None, commit.cause)

    async def readmit(self, address: Address, log: Log) -> bool:
        """Take in a quarantined conversation anew, for `save` to lift. False if it is not sound."""
        self._restarted[address.key] = self._start_over(address.key, address.subject)
        async for record in log.records(address):
            commit = await _open(log, record)
            if isinstance(commit, Damaged) or commit.is_tombstone:
                return False
            await self._project(record, commit, log)
            if self._unsaved_quarantine:
                return False
        return True

    async def _erase(self, record: Record, tombstone: Commit, log: Log) -> Damaged | None:
        """Forget a conversation, also one that stopped at a gap that its erasure made.

        Returns what is wrong with a tombstone that must not be obeyed.
        """
        known = self._open.get(record.key)
        is_ours = is_key_in(self._partition, log.layout.partitions, record.key)
        if not is_ours or (known and not log.is_own_subject(record.subject, known.conversation)):
            return record.damaged("is a tombstone on another subject than its conversation's")
        self._start_over(record.key, record.subject)
        self._unsaved_tombstones.append(record)
        if erased_usage in self.view.tables:
            self._unsaved_usage += erased_rows(tombstone, self.generation)
        return None

    async def _project(self, record: Record, commit: Commit, log: Log) -> None:
        key, taking = record.key, commit
        try:
            if commit.archive is not None:
                known = self._open.get(key)
                async for taking in log.archived(commit, known.position.version if known else 0):
                    await self._take(key, taking, log)
            await self._take(key, commit, log)
        except Damaged as damage:
            if not await log.is_being_removed(record):
                self._quarantine(record, commit.conversation, damage.cause)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if not (is_malformed(commit) or is_malformed(taking)):
                raise  # The fault is in the view's code, and the conversation is sound.
            cause = f"holds a malformed value ({type(error).__name__})"
            self._quarantine(record, commit.conversation, cause)

    def save(self, sql: Connection, checkpoint: Checkpoint) -> None:
        """Write the rows and the checkpoint. After a failure the writer must be thrown away."""
        advance(sql, self.view.name, self.generation, self._partition, self.seq, checkpoint)
        if self._is_rebuilding:
            for key, subject in barred_subjects(sql, self.view, self.generation).items():
                if key not in self._restarted:
                    self._forget(key, subject)
                    self._quarantined.add(subject)
        for key, subject in self._restarted.items():
            for table in self.view.tables:
                sql.execute(table.delete().where(rows_of(table, self.generation, [key])))
            self._lift_quarantine(sql, subject)
        if erased := self._unsaved_tombstones:
            delete_rows(sql, self.view, [each.key for each in erased])
            self._lift_quarantine(sql, *(text_value(each.subject) for each in erased))
        upsert(sql, erased_usage, self._unsaved_usage)
        self.view.save(sql, self.generation, self._open.values())
        insert(sql, quarantine, self._unsaved_quarantine)
        if self._passed_over and not self._passed_over <= self._stopped(sql):
            raise CheckpointMoved(f"another worker has lifted a quarantine of {self.view.name}")

    def saved(self, checkpoint: Checkpoint) -> None:
        """Note that `save` has been committed."""
        self.checkpoint = checkpoint
        self._cache.update(self._open)
        self._open = {}
        for row in self._unsaved_quarantine:  # Not before: an overtaken writer sees false damage.
            details = {name: row[name] for name in ("subject", "seq", "cause")}
            logger.error("quarantined a conversation", extra={"view": self.view.name, **details})
        self._unsaved_quarantine = []
        self._unsaved_tombstones = []
        self._unsaved_usage = []
        self._restarted = {}
        self._passed_over = set()

    def _stopped(self, sql: Connection) -> set[str]:
        ours = {"view_name": self.view.name, "generation": self.generation}
        return set(sql.scalars(select(quarantine.c.subject).filter_by(**ours)))

    async def _take(self, key: str, commit: Commit, log: Log) -> None:
        if commit.restated:
            self._restarted[key] = self._start_over(key, commit.subject)
            for _, earlier in commit.restated:
                await self._take(key, earlier, log)
        projection = self._open.get(key) or self.view.start(self.generation, key, commit)
        commit.check_follows(projection.position)
        self._open[key] = projection
        await projection.apply(commit, log)
        projection.position = commit.position

    def _start_over(self, key: str, subject: str) -> str:
        """Returns the subject as a column holds it."""
        self._forget(key, subject := text_value(subject))
        self._quarantined.discard(subject)
        self._passed_over.discard(subject)
        return subject

    def _forget(self, key: str, subject: str) -> None:
        self._open.pop(key, None)
        self._cache.pop(key, None)
        self._unsaved_quarantine = [q for q in self._unsaved_quarantine if q["subject"] != subject]

    def _lift_quarantine(self, sql: Connection, *subjects: str) -> None:
        ours = quarantine.delete().filter_by(view_name=self.view.name, generation=self.generation)
        sql.execute(ours.where(quarantine.c.subject.in_(subjects)))

    def _quarantine(self, record: Record, conversation: str | None, cause: str) -> None:
        subject = text_value(record.subject)
        self._quarantined.add(subject)
        # A stray subject may end in anything, even in the key of a sound conversation.
        key = record.key if conversation else key_of(subject)
        stop = key, conversation, record.damaged(cause)
        self._unsaved_quarantine.append(quarantine_row(self.view.name, self.generation, *stop))


@dataclass(frozen=True, slots=True)
class Projector:
    """Reads each record once for all its views. After an error it must be thrown away."""

    _log: Log
    _database: Database
    _partition: int
    _writers: list[PartitionWriter]

    @classmethod
    async def at_checkpoint(
        cls, log: Log, database: Database, partition: int, targets: Sequence[ViewGeneration]
    ) -> Self:
        """A projector that goes on from where the database says."""
        writers = await database.read(
            lambda sql: [PartitionWriter(sql, *each, partition) for each in targets]
        )
        return cls(log, database, partition, writers)

    @property
    def seq(self) -> int:
        """Every view has taken in the records up to this one."""
        return min(writer.seq for writer in self._writers)

    async def catch_up(self, through: int, advanced: Callable[[int], None] | None = None) -> None:
        """Read the log up to a sequence. `advanced` is told how far each step went.

        A range that cannot be read goes into quarantine, and stops nothing after it.
        """
        address, skipped = partition_address(self._partition), list[ReadError]()
        async for page in self._log.scan(address, self.seq, through, skipped):
            before = self.seq
            await self._note(skipped)
            await self.apply(page)
            if advanced:
                advanced(self.seq - before)
        await self._note(skipped)
        if self.seq < through:  # It ends in a gap.
            await self._save(Checkpoint(through))

    async def _note(self, skipped: list[ReadError]) -> None:
        while skipped:
            gap = skipped.pop()
            logger.error("cannot read the log", extra={"cause": str(gap)})
            key = key_of(f"{gap.stream} {gap.seq}")
            behind = (writer for writer in self._writers if writer.seq < gap.last)
            rows = [quarantine_row(w.view.name, w.generation, key, None, gap) for w in behind]
            await self._database.write(upsert, quarantine, rows)

    async def apply(self, records: Sequence[Record]) -> None:
        """Take in the partition's next records. Rows and checkpoints are committed together."""
        while records:
            records = records[await self._transact(records) :]

    async def _transact(self, records: Sequence[Record]) -> int:
        """Returns how many of the records made one transaction."""
        # A stray subject must not make us load, and then write back, another partition's row.
        log, tokens = self._log, {record.key for record in records}
        keys = [each for each in tokens if is_key_in(self._partition, log.layout.partitions, each)]
        writers = [writer for writer in self._writers if writer.seq < records[-1].seq]
        for writer in writers:
            await writer.open(self._database, keys)
        taken = size = 0
        while taken < len(records) and size <= _TRANSACTION_BYTES:
            commit = await _open(log, last := records[taken])
            for writer in writers:
                await writer.apply(last, commit, log)
            taken, size = taken + 1, size + (commit.size if isinstance(commit, Commit) else 0)
        await self._save(Checkpoint(last.seq, last.digest))
        return taken

    async def _save(self, checkpoint: Checkpoint) -> None:
        behind = [writer for writer in self._writers if writer.seq < checkpoint.seq]

        def save_all(sql: Connection) -> None:
            for writer in behind:
                writer.save(sql, checkpoint)

        await self._database.write(save_all)
        for writer in behind:
            writer.saved(checkpoint)


async def _open(log: Log, record: Record) -> Commit | Damaged:
    try:
        commit = await log.open(record)
        check_columns(commit)
    except Damaged as damage:
        return damage
    return commit
