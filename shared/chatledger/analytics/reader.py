"""Reading the events of many conversations: which ones, and from where."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from chatledger.analytics.cursor import Cursor, ForeignCursor, PartitionCursor, checksum_of
from chatledger.domain.events import event_classes
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import (
    PROFILES,
    RESERVED_PROJECTS,
    ConversationId,
    check_project,
    user_id,
)
from chatledger.domain.recorded import AfterDeltas, RecordedEvent, envelope
from chatledger.domain.values import encode
from chatledger.errors import Conflict, InvalidInput, LogUnavailable
from chatledger.log.address import Address, partition_address
from chatledger.log.attachments import commit_with_attachments
from chatledger.log.commit import Commit, Damaged, Record
from chatledger.log.damage import ReadError
from chatledger.log.log import Log
from chatledger.log.notices import commit_signal
from chatledger.support.tasks import is_set_within
from chatledger.views.pages import Page

DAMAGED = "commit.damaged"
"""The type of the notice that stands in for a commit that cannot be read."""
_ALWAYS = ("conversation.erased", "conversation.redacted", DAMAGED)
logger = logging.getLogger(__name__)

_PAGE_BYTES = 8 * 2**20
_CLOCK_SKEW_MICROSECONDS = 10_000_000
"""How far the times of a partition's commits may be out of order, through retries and clocks."""
_PACE_SECONDS = 0.02
_RETRY_SECONDS = 0.5
_RECHECK_SECONDS = 60
"""The signal of a commit is sent at most once. This bounds the delay when it is lost."""


@dataclass(frozen=True, slots=True)
class EventFilter:
    """The ledger's own records are left out, unless they are asked for by project or type."""

    project: str | None = None
    types: frozenset[str] | None = None
    key: str | None = None
    user: str | None = None
    attachments: bool = True
    """False if nobody will look at the messages."""
    aliased: frozenset[str] = frozenset()
    """The ids of the user's conversations that are stored under another user's id, or erased."""
    threads: frozenset[str] = frozenset()
    """The keys of the threads of the conversation with `key`."""
    restates: bool = False
    """Whether a redaction gives all of its conversation's events again, as they now read."""
    bulk_deltas: bool = False
    """Whether packed deltas come inside the next event, as `AfterDeltas`. That needs every type."""

    @classmethod
    def of(
        cls,
        project: str | None,
        types: Iterable[str] | str | None,
        key: str | None = None,
        user: str | None = None,
    ) -> Self:
        """Check what a caller gave. A type may hold `*`, as in `turn.*`."""
        if project is not None and project not in RESERVED_PROJECTS:
            check_project(project)
        patterns = [types] if isinstance(types, str) else list(types or ())
        named = frozenset(name for pattern in patterns for name in _types_like(pattern))
        return cls(project, named or None, key, None if user is None else user_id(user))

    def address(self, partition: int) -> Address | None:
        """The part of a partition that the server can pick out, unless all of it is wanted."""
        project = self.project if self.user is None else None  # Their profile is elsewhere.
        key = None if self.threads else self.key
        if project is key is None:
            return None
        subject = f"chat.{partition}.{project or '*'}.{key or '*'}"
        return partition_address(partition)._replace(subject=subject)

    def has_subject(self, subject: str) -> bool:
        """Whether commits on this subject are worth opening."""
        if self.key is not None and not (
            subject.endswith(self.key) or subject[-32:] in self.threads
        ):
            return False
        project = subject.split(".")[2]
        if project == PROFILES and self.user is not None:  # Corrections are that user's data too.
            return True
        if self.project is not None:
            return project == self.project
        return self.types is not None or project not in RESERVED_PROJECTS

    def has_conversation(self, conversation: str) -> bool:
        """No subject names its user, so this is known only once a commit is open."""
        if self.user is None or conversation in self.aliased:
            return True
        if conversation.rsplit(":", 2)[0] != self.user:
            return False
        owned = ConversationId.parse(conversation)
        return self.project in (None, owned.project, HoldTarget.of(owned).project)

    def has_type(self, name: str) -> bool:
        """Nobody may miss an erasure, a redaction or damage, whatever they asked for."""
        return self.types is None or name in self.types or name in _ALWAYS


class ReadStep(NamedTuple):
    """An event and the place just after it. With no event, the reader has only moved on."""

    event: RecordedEvent | None
    cursor: Cursor


class EventReader:
    """Takes a page of each partition in turn. `cursor` is just after the last step it gave."""

    def __init__(self, log: Log, selection: EventFilter, after: str | None) -> None:
        self._log = log
        self._selection = selection
        self.cursor = Cursor.parse(after, log.layout)

    async def ends(self) -> list[int]:
        """Where each partition ends now."""
        log = self._log
        ends = await asyncio.gather(*map(log.end, log.partitions))
        for partition, mark in enumerate(self.cursor.require_from(log.layout).marks):
            if mark.seq > ends[partition] and mark.seq > await log.length(partition):
                raise ForeignCursor("the cursor is past the end of this log: read from the start")
            if mark.checksum and mark.behind < ends[partition]:
                await self._require_same_record(partition, mark)
        return ends

    async def _require_same_record(self, partition: int, mark: PartitionCursor) -> None:
        with suppress(Damaged):  # It has been erased or archived.
            record = await self._log.record_at(partition_address(partition), mark.seq)
            if checksum_of(record.digest) != mark.checksum:
                raise ForeignCursor(
                    "the log has lost commits that this cursor had passed, and has others in "
                    "their place: read from the start"
                )

    async def skip_to_end(self, ends: list[int] | None = None) -> None:
        """Pass over all up to `ends`, by default all that the log holds now."""
        now = _microseconds(datetime.now(UTC))
        marks = tuple(PartitionCursor(end, time=now) for end in ends or await self.ends())
        self.cursor = self.cursor._replace(marks=marks)

    async def read(self, ends: list[int] | None = None) -> AsyncGenerator[ReadStep]:
        """The steps up to `ends`, by default to where the log ends now."""
        ends, first = ends or await self.ends(), self.cursor.first
        pending = [*range(first, len(ends)), *range(first)]
        while pending := [each for each in pending if self.cursor.marks[each].behind < ends[each]]:
            for partition in pending:
                async with aclosing(self._page(partition, ends[partition])) as steps:
                    async for step in steps:
                        self.cursor = step.cursor
                        yield step

    async def next_page(self, limit: int) -> Page[RecordedEvent]:
        """The next events, up to `limit` or a bound on their size."""
        items, size = [], 0
        async with aclosing(self.read()) as steps:
            async for event, _ in steps:
                if event is not None:
                    items.append(event)
                    size += len(encode(event.data))
                if len(items) == limit or size >= _PAGE_BYTES:
                    break
        return Page(items, str(self.cursor))

    async def follow(self) -> AsyncGenerator[ReadStep]:
        """The steps for ever. An outage is waited out."""
        async with commit_signal(self._log.connection, self._selection.project) as news:
            while True:
                news.clear()
                try:
                    async with aclosing(self.read()) as steps:
                        async for step in steps:
                            yield step
                except LogUnavailable:
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                await asyncio.sleep(_PACE_SECONDS)
                await is_set_within(news, _RECHECK_SECONDS)

    async def _page(self, partition: int, end: int) -> AsyncGenerator[ReadStep]:
        log, mark = self._log, self.cursor.marks[partition]
        if not mark.seq:
            mark = mark._replace(origin=end)
        skipped: list[ReadError] = []
        page, holes = await self._fetch(partition, mark, end, skipped)
        if skipped and not (page and page[0].seq < skipped[0].seq):  # Else it is met again.
            gap = skipped[0]
            after = self.cursor.moved(partition, mark.past(gap.last))
            yield ReadStep(_notice_of(Record(gap.stream, gap.seq, "", b""), gap), after)
            return
        if holes:
            mark = mark.missing(holes, await log.end(partition))
        for record in page:
            if self._selection.has_subject(record.subject):
                taken = mark.version if record.seq == mark.seq else 0
                try:
                    commits, mark = await self._open(partition, record, mark)
                    for step in self._steps(partition, commits, mark, taken):
                        yield step
                except Damaged as damage:
                    if await log.is_being_removed(record):  # Its key or its blob went before it.
                        mark = mark.missing(1, await log.end(partition))
                    else:
                        after = self.cursor.moved(partition, mark.past(record.seq, record.digest))
                        yield ReadStep(_notice_of(record, damage), after)
            mark = mark.past(record.seq)
        mark = mark.past(page[-1].seq, page[-1].digest) if page else mark.past(end)
        yield ReadStep(None, self.cursor.moved(partition, mark))

    async def _fetch(
        self, partition: int, mark: PartitionCursor, end: int, skipped: list[ReadError]
    ) -> tuple[list[Record], int]:
        """The next page, and how many records were gone from it.

        A page that the server has filtered shows no holes. That does no harm up to the origin,
        where archives are taken whole, as long as no marker has been put after it.
        """
        address = self._selection.address(partition)
        if address and end <= mark.origin and await self._ends_by(address, end):
            page = await self._scan(address, mark, end, skipped)
            if await self._ends_by(address, end):
                return page, 0
        page = await self._scan(partition_address(partition), mark, end, skipped)
        return page, (page[-1].seq if page else end) - mark.behind - len(page)

    async def _ends_by(self, address: Address, end: int) -> bool:
        head = await self._log.head(address)
        return head is None or head.seq <= end

    async def _scan(
        self, address: Address, mark: PartitionCursor, end: int, skipped: list[ReadError]
    ) -> list[Record]:
        async with aclosing(self._log.scan(address, mark.behind, end, skipped)) as pages:
            return await anext(pages, [])

    async def _open(
        self, partition: int, record: Record, mark: PartitionCursor
    ) -> tuple[list[Commit], PartitionCursor]:
        """The record's commit, after any from its archive, and the mark that accounts for them."""
        commit = await self._log.open(record)
        earlier = []
        if commit.is_marker:
            earlier = await _missed_commits(self._log, partition_address(partition), commit, mark)
            if mark.seq != record.seq:
                mark = mark._replace(holes=max(mark.holes - len(earlier), 0))
        if self._selection.restates and any(each.restated for each in (*earlier, commit)):
            address = self._log.address(ConversationId.parse(commit.conversation))
            whole = self._log.read_versions(address, last=commit.position.version)
            earlier = [each async for each in whole if each.first_version < commit.first_version]
        commits = [
            await self._whole(each) if each.attachments else each for each in (*earlier, commit)
        ]
        return commits, mark._replace(time=_microseconds(commit.time))

    async def _whole(self, commit: Commit) -> Commit:
        selection = self._selection
        is_shown = selection.has_conversation(commit.conversation) and any(
            selection.has_type(event.type) for event in commit.events
        )
        wanted = selection.attachments and is_shown
        return await commit_with_attachments(self._log, commit) if wanted else commit

    def _steps(
        self, partition: int, commits: list[Commit], mark: PartitionCursor, taken: int
    ) -> Iterator[ReadStep]:
        last = commits[-1].position
        wanted = [each for each in commits if self._selection.has_conversation(each.conversation)]
        for commit in wanted:
            for event in self._events_of(commit, taken):
                if event.version == last.version:
                    after = mark.past(last.seq, last.digest)
                else:
                    after = mark.within(last.seq, last.digest, event.version)
                yield ReadStep(event, self.cursor.moved(partition, after))

    def _events_of(self, commit: Commit, taken: int = 0) -> Iterator[RecordedEvent]:
        """The commit's events of the selected types, past version `taken`."""
        selection, parts, deltas = self._selection, [commit], []
        if selection.has_type("turn.delta") and selection.bulk_deltas:
            deltas = commit.delta_rows(taken)
        elif selection.has_type("turn.delta"):
            parts = commit.with_deltas(taken)
        for part in parts:
            for version, event in enumerate(part.events, part.first_version):
                if version > taken and selection.has_type(event.type):
                    fields = envelope(event, part.conversation, version, part.time, part.actor)
                    yield (
                        AfterDeltas(**fields, deltas=deltas) if deltas else RecordedEvent(**fields)
                    )
                    deltas = []


class ConversationReader(EventReader):
    """Reads a few known conversations, each whole, without a pass over the log.

    Its `cursor` moves only once all are read.
    """

    def __init__(
        self, log: Log, selection: EventFilter, conversations: Sequence[ConversationId]
    ) -> None:
        super().__init__(log, selection, None)
        self._addresses = list(map(log.address, conversations))

    async def read(self, ends: list[int] | None = None) -> AsyncGenerator[ReadStep]:
        """The events up to `ends`, and then the step to there."""
        ends = ends or await self.ends()
        for address in self._addresses:
            try:
                async with aclosing(self._events(address, ends[address.partition])) as events:
                    async for event in events:
                        yield ReadStep(event, self.cursor)
            except Damaged as damage:
                place = Record(address.subject, damage.seq, "", b"")
                yield ReadStep(_notice_of(place, damage), self.cursor)
        await self.skip_to_end(ends)
        yield ReadStep(None, self.cursor)

    async def _events(self, address: Address, end: int) -> AsyncGenerator[RecordedEvent]:
        async with aclosing(self._log.read_versions(address)) as commits:
            async for commit in commits:
                if commit.position.seq <= end:
                    for event in self._events_of(await self._whole(commit)):
                        yield event
                elif commit.is_marker:  # Its commits no longer show which came first.
                    raise Conflict(
                        f"{address.subject} was archived or redacted meanwhile: export it again"
                    )


def _notice_of(record: Record, damage: Damaged) -> RecordedEvent:
    """The event that stands in for a record that cannot be read."""
    details = {"subject": record.subject, "seq": record.seq, "cause": damage.cause}
    logger.error("met an unreadable commit", extra=details)
    return RecordedEvent(
        conversation=record.key,
        version=0,
        type=DAMAGED,
        time=datetime.now(UTC),
        actor="ledger",
        data=details,
    )


async def _missed_commits(
    log: Log, address: Address, marker: Commit, mark: PartitionCursor
) -> list[Commit]:
    """The commits of the marker's file that had left the log before the reader came to them.

    A file holds no sequences. So where a reader was overtaken by the archiving, times decide,
    and a commit that is too close to call comes again if any hole could have been it.
    """
    seq = marker.position.seq
    if seq > max(mark.origin, mark.horizon):
        return []
    if mark.seq == seq:
        return [each async for each in log.archived(marker) if each.position.version > mark.version]
    pages = log.scan(address._replace(subject=marker.subject), 0, seq - 1)
    still_there = {record.digest async for page in pages for record in page}
    gone = [each async for each in log.archived(marker) if each.position.digest not in still_there]
    if seq <= mark.origin:
        return gone
    certain = sum(_microseconds(each.time) > mark.since for each in gone)
    possible = sum(
        _microseconds(each.time) > mark.since - _CLOCK_SKEW_MICROSECONDS for each in gone
    )
    return gone[len(gone) - max(certain, min(possible, mark.holes)) :]


def _microseconds(time: datetime) -> int:
    """A commit's time, as a mark holds it."""
    return max((time - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1), 0)


def _types_like(pattern: str) -> list[str]:
    known = event_classes()
    if found := [name for name in (*known, DAMAGED) if fnmatchcase(name, pattern[:100])]:
        return found
    raise InvalidInput(f"no event has the type {pattern[:80]!r}: use {', '.join(known)}")
