"""Finding what the log has lost, by comparing it with the views.

A view's row names the last commit that it took in. If the log of the same epoch has neither that
commit, nor an archive of it, nor a tombstone, then the view has the last copy. The conversation
is put in quarantine, which keeps its rows as they are and refuses its writes.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import BindParameter, Connection, Select, Table, bindparam, select

from chatledger.domain.ids import ConversationId, key_of, user_id
from chatledger.errors import Quarantined, ViewUnavailable
from chatledger.log.address import (
    BLOB_STREAM,
    VAULT,
    Address,
    partition_address,
    partition_of,
    subject_address,
)
from chatledger.log.attachments import check_attachments, may_name_attachments
from chatledger.log.commit import START, Damaged, Position, Record
from chatledger.log.damage import UNREADABLE, ReadError, count_records, is_replaced
from chatledger.log.log import Log
from chatledger.log.notices import announce_erasure
from chatledger.log.streams import last_sequence
from chatledger.support.tasks import Batcher
from chatledger.views.sql import generations
from chatledger.views.sql.bulk import Row, upsert
from chatledger.views.sql.database import Database
from chatledger.views.sql.generations import Checkpoint, quarantine_row
from chatledger.views.sql.tables import quarantine
from chatledger.views.view import AnyView

logger = logging.getLogger(__name__)
LOST = "is lost from the log"
"""How the cause starts, in the quarantine row of a conversation whose last copy is in a view."""
REMEDY = "restore a backup, or run `chatledger accept-loss`"
_NAMED_IN_AN_ERROR = 10
_IS_LOST = quarantine.c.cause.startswith(LOST)
_MARKS = select(quarantine).where(_IS_LOST).order_by(quarantine.c.seq)
_KEYS: BindParameter[Any] = bindparam("keys", expanding=True)
_MARKS_OF_SOME = select(quarantine).where(
    (_IS_LOST & quarantine.c.conversation_key.in_(_KEYS))
    | quarantine.c.cause.startswith(UNREADABLE)
)


class Incomplete(Quarantined):
    """A job did what it could, but the log has lost a part of what it should have read."""

    def __init__(self, outcome: str, problems: Sequence[str]) -> None:
        lines = [*problems[:_NAMED_IN_AN_ERROR]]
        if rest := len(problems) - len(lines):
            lines.append(f"and {rest:,} more, which `chatledger verify` lists")
        super().__init__(f"{outcome}, because the log is damaged: {'; '.join(lines)}: {REMEDY}")
        self.problems = problems


Depth = Literal["chains", "attachments", "everything"]
"""What a survey checks: the hashes alone, attachments too, or also every blob and archive."""


class ViewCopy(NamedTuple):
    """A conversation as one view has it: `position` is the last commit that the view took in."""

    view: str
    generation: int
    conversation: str
    position: Position

    @property
    def key(self) -> str:
        """The conversation's key."""
        return key_of(self.conversation)


Traces = tuple[list[ViewCopy], list[Row]]


@dataclass(slots=True)
class Damage:
    """What is wrong with the log."""

    unreadable: list[ReadError] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """Streams that vanished."""
    lost: dict[str, Row] = field(default_factory=dict)
    """By subject, the quarantine row of each conversation that a view has more of than the log."""
    broken: dict[str, Damaged] = field(default_factory=dict)
    """By subject, the first break in each chain."""

    def problems(self) -> list[tuple[str, str]]:
        """Each stream or conversation, and what is wrong with it."""
        vanished = "the stream vanished, and an empty one took its place"
        broken = [item for item in self.broken.items() if item[0] not in self.lost]
        return [
            *((gap.stream, _at(gap.seq, gap.cause)) for gap in self.unreadable),
            *((stream, vanished) for stream in self.replaced),
            *((row["conversation"], _at(row["seq"], row["cause"])) for row in self.lost.values()),
            *((subject, _at(damage.seq, damage.cause)) for subject, damage in broken),
        ]

    def causes(self) -> Iterator[tuple[str, str]]:
        """Each stream or subject, and what happened to a commit of it."""
        yield from ((name, "went with the stream, which vanished") for name in self.replaced)
        yield from ((gap.stream, f"at sequence {gap.seq} {gap.cause}") for gap in self.unreadable)
        yield from ((subject, each.cause) for subject, each in self.broken.items())
        yield from ((subject, row["cause"]) for subject, row in self.lost.items())

    def within(self, project: str | None, user: str | None) -> "Damage":
        """The part that may touch one project's or one user's conversations."""

        def touches(subject: str) -> bool:
            row = self.lost.get(subject)
            if user and row and ConversationId.parse(row["conversation"]).user != user_id(user):
                return False
            return project in (None, subject.split(".")[2])

        lost = {subject: row for subject, row in self.lost.items() if touches(subject)}
        broken = {subject: each for subject, each in self.broken.items() if touches(subject)}
        return Damage(self.unreadable, self.replaced, lost, broken if user is None else {})

    def require_none(self, outcome: str) -> None:
        """Raise `Incomplete` if there is any. `outcome` says what became of the job."""
        if problems := self.problems():
            raise Incomplete(outcome, [f"{name}: {cause}" for name, cause in problems])


class LossDetector:
    """Compares the log with the served generations that were made from it."""

    def __init__(self, log: Log, database: Database, views: Sequence[AnyView]) -> None:
        self._log = log
        self._database = database
        self._views = views
        self._traces = Batcher[str, Traces](lambda keys: database.read(self._traces_of, keys))

    @property
    def streams(self) -> list[str]:
        """Every stream that holds a part of the record."""
        partitions = (partition_address(number).stream for number in self._log.partitions)
        return [*partitions, BLOB_STREAM, VAULT.stream]

    async def replaced(self) -> list[str]:
        """The streams that stand in for ones that vanished."""
        return [name for name in self.streams if await is_replaced(self._log.connection, name)]

    async def known(self) -> Damage:
        """What has been found so far. It reads no record."""
        marks = await self._database.read(self._marks)
        return Damage(replaced=await self.replaced(), lost={row["subject"]: row for row in marks})

    async def survey(
        self, partitions: Iterable[int] | None = None, depth: Depth = "chains"
    ) -> Damage:
        """Read the log, or only some partitions, and quarantine its losses."""
        return await (await self._start(partitions, depth)).finish(views_needed=True)

    async def start_survey(self) -> "Survey":
        """Begin a `survey` for a job that reads the log anyway, and works while views are down."""
        try:
            return await self._start(None, "chains")
        except ViewUnavailable:
            return Survey(
                self._log, self, {n: _Scan() for n in self._log.partitions}, has_views=False
            )

    async def inspect(self) -> Damage:
        """`survey`, for a job that must also work while the views are down."""
        return await (await self.start_survey()).finish()

    async def look_up(self, conversation: ConversationId) -> Traces:
        """The views' copies of a conversation, and the quarantine rows that may concern it."""
        return await self._traces.get(conversation.key)

    def _traces_of(self, sql: Connection, keys: list[str]) -> dict[str, Traces]:
        marks = self._marks(sql, keys)  # `require_whole` picks out those of its conversation.
        traces: dict[str, Traces] = {key: ([], marks) for key in keys}
        for copy in self._copies(sql, keys):
            traces[copy.key][0].append(copy)
        return traces

    async def require_whole(
        self,
        conversation: ConversationId,
        copies: Sequence[ViewCopy],
        marks: Sequence[Row],
        head: Position | None = None,
    ) -> None:
        """Raise `Damaged` if the log lacks what `look_up` found. `head` saves asking the log."""
        if not (copies or marks):
            return
        address = self._log.address(conversation)
        if head is None:
            record = await self._log.head(address)
            head = Position(0, record.seq, record.digest) if record else START
        doubtful = [
            copy
            for copy in copies
            if copy.position.digest != head.digest
            and copy.position.version >= head.version
            and not await _has_commit(self._log, address, copy.position)
        ]
        # Where no view has seen it, only the index shows that it lies in a damaged range.
        causes = [row for row in marks if row["subject"] == address.subject]
        ranges = [row for row in marks if row["subject"] == address.stream]
        if ranges and not head.seq and await count_records(self._log.connection, address):
            causes += ranges
        for row in causes or await self.confirm(doubtful):
            if not await self._log.tombstone(address):
                raise Damaged(row["subject"], row["seq"], row["cause"])

    async def confirm(self, copies: Iterable[ViewCopy]) -> list[Row]:
        """Quarantine those of these copies that the log cannot reproduce, and return their rows."""
        rows: list[Row] = []
        reasons: dict[tuple[Address, Position], str | None] = {}  # Most views agree.
        for copy in copies:
            address = self._log.address(ConversationId.parse(copy.conversation))
            if (place := (address, copy.position)) not in reasons:
                reasons[place] = await missing_reason(self._log, *place)
            if reason := reasons[place]:
                view, generation, conversation, position = copy
                cause = f"{LOST}: the views have version {position.version}, but {reason}"
                loss = Damaged(address.subject, position.seq, cause)
                rows.append(quarantine_row(view, generation, copy.key, conversation, loss))
        rows = rows and await self._database.write(self._quarantine, rows)
        if keys := {row["conversation_key"] for row in rows}:
            for key in keys:  # A process that has it cached would go on writing to it.
                await announce_erasure(self._log.connection, key)
            count = {"conversations": len(keys)}
            logger.error("the log has lost commits that the views hold", extra=count)
        return rows

    def _quarantine(self, sql: Connection, rows: list[Row]) -> list[Row]:
        """A copy that has gone meanwhile was accepted as lost, and must not be marked again."""
        views = {view.name: view for view in self._views}
        standing = [
            row
            for row in rows
            if read_copies(
                sql, views[row["view_name"]], row["generation"], [row["conversation_key"]]
            )
        ]
        upsert(sql, quarantine, standing)
        return standing

    async def _start(self, partitions: Iterable[int] | None, depth: Depth) -> "Survey":
        if await is_replaced(self._log.connection, BLOB_STREAM):
            depth = "everything"
        # The views are asked first, so that the log cannot merely be older than they are.
        scans = await self._database.read(self._scans)
        wanted = scans if partitions is None else {number: scans[number] for number in partitions}
        return Survey(self._log, self, wanted, depth, with_vault=partitions is None)

    async def reconcile(self, partition: int, scan: "_Scan", found: Damage) -> None:
        """Quarantine what the views have of a partition, and its scan has not met."""
        broken = {subject.rpartition(".")[2] for subject in found.broken}
        copies = [copy for copy in scan.copies if copy.key not in scan.erased]
        doubtful = (c for c in copies if c.position.digest in scan.missing or c.key in broken)
        lost = {(row["view_name"], row["conversation_key"]) for row in await self.confirm(doubtful)}
        for (view, generation), old in scan.checkpoints.items():
            if await holds_checkpoint(self._log, partition, old):
                continue
            # Go back to where view and log agree, since later sequences are given out again.
            sound = (c.position for c in copies if c.view == view and (view, c.key) not in lost)
            new = max((Checkpoint(at.seq, at.digest) for at in sound), default=Checkpoint())
            with suppress(generations.CheckpointMoved):  # Another process has done it.
                await self._database.write(
                    generations.advance, view, generation, partition, old.seq, new
                )

    def _served(self, sql: Connection) -> list[tuple[AnyView, int]]:
        pointers = generations.served_from(sql, self._log.layout.epoch)
        return [(view, pointers[view.name]) for view in self._views if view.name in pointers]

    def _copies(self, sql: Connection, keys: list[str] | None = None) -> list[ViewCopy]:
        return [copy for each in self._served(sql) for copy in read_copies(sql, *each, keys)]

    def _marks(self, sql: Connection, keys: list[str] | None = None) -> list[Row]:
        rows = sql.execute(_MARKS if keys is None else _MARKS_OF_SOME, {"keys": keys}).all()
        if not rows:
            return []
        served = {(view.name, generation) for view, generation in self._served(sql)}
        return [row._asdict() for row in rows if (row.view_name, row.generation) in served]

    def _scans(self, sql: Connection) -> dict[int, "_Scan"]:
        scans = {partition: _Scan() for partition in self._log.partitions}
        for view, generation in self._served(sql):
            stored = generations.read_checkpoints(sql, view.name, generation)
            for partition, scan in scans.items():
                scan.checkpoints[view.name, generation] = stored.get(partition, Checkpoint())
        for copy in self._copies(sql):
            scan = scans[partition_of(copy.key, len(scans))]
            scan.copies.append(copy)
            scan.missing.add(copy.position.digest)
        return scans


@dataclass(slots=True)
class _Scan:
    """One partition: what the views have of it, and what has been read of it."""

    copies: list[ViewCopy] = field(default_factory=list)
    checkpoints: dict[tuple[str, int], Checkpoint] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)
    """The digests that the views know, and that it has not met."""
    seq: int = 0
    heads: dict[str, str] = field(default_factory=dict)
    doubtful: set[str] = field(default_factory=set)
    erased: set[str] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Survey:
    """One search for loss."""

    _log: Log
    _losses: LossDetector
    _scans: dict[int, _Scan]
    _depth: Depth = "chains"
    with_vault: bool = True
    has_views: bool = True

    @property
    def conversations(self) -> list[Address]:
        """Those that it has met, erased ones included."""
        count = len(self._log.partitions)
        met = (subject_address(each) for scan in self._scans.values() for each in scan.heads)
        return [each for each in met if each and partition_of(each.key, count) == each.partition]

    async def see(self, partition: int, page: list[Record]) -> None:
        """Take a partition's next records."""
        log, scan = self._log, self._scans[partition]
        for record in page:
            with suppress(Damaged):  # The projector reports it.
                before = scan.heads.setdefault(record.subject, START.digest)
                follows = record.parse_header().previous == before
                scan.heads[record.subject] = digest = record.digest
                scan.missing.discard(digest)
                if record.is_tombstone and await log.is_erasure(record):
                    scan.erased.add(record.key)
                elif await self._is_doubtful(record, follows):
                    scan.doubtful.add(record.subject)
        scan.seq = page[-1].seq

    async def finish(self, *, views_needed: bool = False) -> Damage:
        """Read what it has not been shown, and quarantine the losses if the views are up."""
        log, found = self._log, Damage()
        for partition, scan in self._scans.items():
            address, length = partition_address(partition), await log.length(partition)
            async for page in log.scan(address, scan.seq, length, found.unreadable):
                await self.see(partition, page)
            for address in filter(None, map(subject_address, scan.doubtful)):
                if isinstance(outcome := await _replay(log, address), Damaged):
                    found.broken[address.subject] = outcome
        if self.with_vault:
            length = await last_sequence(log.connection, VAULT.stream)
            async for _ in log.scan(VAULT, 0, length, found.unreadable):
                pass
        try:
            if self.has_views:
                for partition, scan in self._scans.items():
                    await self._losses.reconcile(partition, scan, found)
                known = await self._losses.known()
                return replace(found, replaced=known.replaced, lost=known.lost)
        except ViewUnavailable:
            if views_needed:
                raise
        return replace(found, replaced=await self._losses.replaced())

    async def _is_doubtful(self, record: Record, follows: bool) -> bool:
        """Whether to replay its conversation. A chain has a lawful gap before an archive marker."""
        has_files = self._depth == "attachments" and may_name_attachments(record)
        thorough = has_files or self._depth == "everything"
        if follows and not thorough:
            return False
        with suppress(Damaged):
            await check_attachments(self._log, commit := await self._log.open(record))
            return thorough if commit.archive is not None else not follows
        return True


def read_copies(
    sql: Connection, view: AnyView, generation: int, keys: list[str] | None = None
) -> list[ViewCopy]:
    """How far a generation has each conversation, or those with these keys."""
    query = _copies_query(view.tables[0], of_some=keys is not None)
    return [
        ViewCopy(view.name, generation, row.conversation, Position(*row[2:]))
        for row in sql.execute(query, {"of": generation, "keys": keys})
        if row.conversation_key == key_of(row.conversation)  # Else no projector wrote it.
    ]


def describe(rows: Iterable[Row]) -> list[str]:
    """A line for each conversation or range in these quarantine rows."""
    lines = (f"{r['conversation'] or r['subject']}: {_at(r['seq'], r['cause'])}" for r in rows)
    return list(dict.fromkeys(lines))


async def holds_checkpoint(log: Log, partition: int, checkpoint: Checkpoint) -> bool:
    """Whether the log still has the record at which a view stopped."""
    if not checkpoint.digest:  # It stopped in a gap, or has not started.
        return not checkpoint.seq or await log.length(partition) >= checkpoint.seq
    return await _has_commit(log, partition_address(partition), checkpoint)


@cache
def _copies_query(table: Table, *, of_some: bool) -> Select[Any]:
    """Built once, since each conversation's first load runs it."""
    c = table.c
    query = select(c.conversation_key, c.conversation, c.version, c.seq, c.digest)
    query = query.where(c.generation == bindparam("of"))
    return query.where(c.conversation_key.in_(_KEYS)) if of_some else query


async def _replay(log: Log, address: Address, last: int | None = None) -> Position | Damaged | None:
    """Where reading a conversation ends, or why it fails. None if it is erased."""
    reached = START
    try:
        async with aclosing(log.read_versions(address, last=last)) as commits:
            async for commit in commits:
                if commit.is_tombstone:
                    return None
                await check_attachments(log, commit)
                reached = commit.position
    except Damaged as damage:
        return damage
    return reached


async def _has_commit(log: Log, address: Address, position: Position | Checkpoint) -> bool:
    """Whether the log holds this exact commit, by sequence and hash."""
    with suppress(Damaged):
        return (await log.record_at(address, position.seq)).digest == position.digest
    return False


async def missing_reason(log: Log, address: Address, position: Position) -> str | None:
    """Why the log cannot give the conversation up to `position`, if it cannot."""
    match await _replay(log, address, position.version):
        case Damaged(seq=seq, cause=cause):
            return _at(seq, cause)
        case Position(version) if version < position.version:
            return f"the log ends at version {version}"
        case Position(digest=digest) if digest != position.digest:
            return "the log has another commit in its place"
    return None


def _at(seq: int, cause: str) -> str:
    return f"the commit at sequence {seq} {cause}"
