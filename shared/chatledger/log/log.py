"""The log, in terms of commits."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from chatledger.domain.events import ConversationErased
from chatledger.domain.ids import ConversationId
from chatledger.errors import InvalidInput, LogUnavailable, Misconfigured
from chatledger.log.address import (
    BLOB_STREAM,
    Address,
    key_address,
    partition_address,
    subject_address,
    tails_address,
)
from chatledger.log.append import append
from chatledger.log.archive import Segments
from chatledger.log.blobs import MAX_INLINE_BYTES, get_blob, put_blob, shred_blob
from chatledger.log.capacity import Capacity
from chatledger.log.codec import decode_record
from chatledger.log.commit import (
    CLEAR,
    REDACTION,
    START,
    Commit,
    CommitBody,
    Damaged,
    PortableRecord,
    Position,
    Record,
    assemble,
    write_body,
    write_header,
)
from chatledger.log.connection import RETRY_FOR_SECONDS, RETRY_SECONDS, Connection
from chatledger.log.damage import ReadError
from chatledger.log.encryption import Keyring
from chatledger.log.packing import TimedDelta
from chatledger.log.read import Scanner, last_record, next_record, seek
from chatledger.log.signers import Signers
from chatledger.log.signing import signed_tombstone, tombstone_signer
from chatledger.log.streams import LogLayout, ensure_streams, last_sequence
from chatledger.log.tail import Tail, Tails
from chatledger.settings import Settings
from chatledger.support.telemetry import tracing_is_on

if TYPE_CHECKING:
    from chatledger.log.spans import Spans

logger = logging.getLogger(__name__)

_FEW_EVENTS = 12


class Log:
    """Appends and reads commits. Every commit read from a conversation is checked to chain."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        layout: LogLayout,
        keyring: Keyring | None = None,
    ) -> None:
        self.keyring = keyring
        self.segments = Segments(settings)
        self.signers = Signers(connection, settings)
        self.connection = connection
        self.layout = layout
        self._settings = settings
        self.scanner = Scanner(connection)
        self.tails = Tails(connection, self.scanner)
        self.capacity = self._unmeasured_capacity()
        self.spans = _spans()

    @property
    def partitions(self) -> range:
        """The numbers of the partitions."""
        return range(self.layout.partitions)

    def address(self, conversation: ConversationId) -> Address:
        """Where a conversation lives."""
        return self.address_by_key(conversation.project, conversation.key)

    def address_by_key(self, project: str, key: str) -> Address:
        """Where a conversation lives that is known only by its key."""
        return key_address(project, key, self.layout.partitions)

    def is_own_subject(self, subject: str, conversation: str) -> bool:
        """Whether this is the one subject of the conversation with this id."""
        try:
            return self.address(ConversationId.parse(conversation)).subject == subject
        except InvalidInput:
            return False

    async def reload_layout(self) -> None:
        """Learn the layout again. After an outage, the server may hold another log or none."""
        try:
            self.layout = await ensure_streams(self.connection, self._settings)
            self.capacity = self._unmeasured_capacity()
            await self.signers.load(self.layout)
        except LogUnavailable:
            logger.warning("JetStream is not ready after reconnecting")

    async def append(
        self,
        address: Address,
        after: Position,
        body: CommitBody,
        deadline: float,
        *,
        new_work: bool = False,
    ) -> Commit | None:
        """Make `body` the commit that follows `after`. None if another commit follows it.

        A nearly full log refuses `new_work`, and takes the rest until it is quite full.
        """
        data = stored = write_body(body)
        large = len(data) > MAX_INLINE_BYTES
        if new_work:
            streams = (address.stream, BLOB_STREAM) if large else (address.stream,)
            await self.capacity.require(streams, len(data))
        with self.spans.appending(address, body) if self.spans else nullcontext(None) as trace:
            key_id = CLEAR
            if self.keyring is not None:
                cipher = await self.keyring.find_or_make(address.key)
                key_id, stored = cipher.id, cipher.seal(data, address.key)
            if large:
                stored = await put_blob(self.connection, address.key, stored)
            mark = REDACTION if body.restates else ""
            header = write_header(after, stored, key_id, mark)
            seq = await append(self.connection, address, after.seq, header, stored, deadline, trace)
        if seq is None:
            if large:  # Its conversation may be erased by now, and then nothing would remove it.
                await shred_blob(self.connection, Record(address.subject, 0, header, stored))
            return None
        self.capacity.spend(len(data))
        record = Record(address.subject, seq, header, stored)
        return assemble(record, body, after.digest, after.version + 1, len(data))

    async def append_delta(
        self, tail: Tail, delta: TimedDelta, record: Record, deadline: float
    ) -> Tail | None:
        """Store the record of a delta in a tail. None if something else has come first.

        A trimmed subject takes a first record again, so that counts only while the tail is open.
        """
        stored = await self.tails.append(tail, record, deadline)
        if stored and tail.seq:
            return tail.with_delta(delta, stored)
        address, opener = subject_address(tail.opener.subject), tail.opener.position
        assert address is not None
        if (following := await self._commit_after(address, opener.seq, deadline)) is None:
            return tail.with_delta(delta, stored) if stored else None
        # The commit that settled the tail may have found this delta there.
        settled = following.deltas()[len(tail.deltas) :][:1]
        if [(each.time, each.actor, each.events[0]) for each in settled] != [delta]:
            return None
        return replace(tail.with_delta(delta, record), fenced=True)

    async def _commit_after(self, address: Address, after: int, deadline: float) -> Commit | None:
        """A write is in doubt until this answers, so it must not be decided again before that."""
        while True:
            try:
                record = await next_record(self.connection, address, after)
                return await self.open(record) if record else None
            except LogUnavailable as error:
                if asyncio.get_running_loop().time() > deadline:
                    raise LogUnavailable(f"{error}. The write may have been recorded") from None
            await asyncio.sleep(RETRY_SECONDS)

    async def append_tombstone(
        self, address: Address, head: Record | None, event: ConversationErased, actor: str
    ) -> bool:
        """Put a signed tombstone after `head`, sound or not. False if it is no longer the head."""
        after = START
        if head is not None:
            after = Position(0, head.seq, head.digest)
            with suppress(Damaged):
                last = await self.open(head)
                after = last.position
                if tail := Tail.opened_by(last):  # Its deltas are discarded, their versions not.
                    await self.tails.fence(tail)
                    after = after._replace(version=(await self.tails.read(tail)).version)
        body = signed_tombstone(await self.signers.signer(), address.key, after, event, actor)
        data, deadline = write_body(body), asyncio.get_running_loop().time() + RETRY_FOR_SECONDS
        header = write_header(after, data)
        return await append(self.connection, address, after.seq, header, data, deadline) is not None

    async def stored(self, record: Record) -> PortableRecord:
        """A record with its blob, as they are stored: what a file needs to stand in for it."""
        return PortableRecord(record.header, record.body, await get_blob(self.connection, record))

    async def open(
        self, record: Record, blob: bytes | None = None, *, archived: bool = False
    ) -> Commit:
        """Read a record, or raise `Damaged`. Its `blob` is fetched unless it is given."""
        header, cipher = record.parse_header(), None
        if blob is None:
            blob = await get_blob(self.connection, record)
        if header.key_id != CLEAR:
            if self.keyring is None:
                raise Misconfigured("this ledger is now encrypted: set CHATLEDGER_ENCRYPTION_KEY")
            cipher = await self.keyring.find(record.key)
        commit = decode_record(record, header, blob, cipher)
        if commit.is_tombstone:
            await self.signers.check(record, "tombstone", tombstone_signer(record), record.seq)
        elif not self.is_own_subject(record.subject, commit.conversation):
            raise record.damaged("belongs to another conversation")
        elif (event := commit.events[0]).type == "conversation.redacted":
            seq = 1 if archived else record.seq  # In an archive it has none to be judged by.
            await self.signers.check(record, "redaction", event.signer, seq)
        return commit

    async def is_erasure(self, record: Record) -> bool:
        """Whether a record is a tombstone that the ledger wrote, and not one that only looks it."""
        with suppress(Damaged):
            return record.is_tombstone and (await self.open(record)).is_tombstone
        return False

    async def tombstone(self, address: Address) -> Record | None:
        """The conversation's tombstone, if the ledger has erased it."""
        head = await self.head(address)
        return head if head and await self.is_erasure(head) else None

    async def archived(self, marker: Commit, after: int = 0) -> AsyncGenerator[Commit]:
        """The commits past version `after` that a marker stands for, and the log may lack."""
        async for _, commit in self.archived_as_stored(marker, after):
            yield commit

    async def archived_as_stored(
        self, marker: Commit, after: int
    ) -> AsyncGenerator[tuple[PortableRecord, Commit]]:
        """The same commits as `archived`, each with its stored form."""
        for link in marker.restated:
            if link[1].start_version > after:
                yield link
        if (event := marker.archive) is None or event.through <= after:
            return
        # They have no sequence any more. This one makes a reader go on at the marker.
        seq = marker.position.seq - 1
        place = Record(marker.subject, marker.position.seq, "", b"")
        for stored in await self.segments.read(place, event):
            record = Record(marker.subject, seq, stored.header, stored.body)
            if record.parse_header().first_version > after:
                commit = await self.open(record, stored.blob, archived=True)
                for link in commit.restated:
                    if link[1].start_version > after:
                        yield link
                yield stored, commit

    async def read_as_stored(
        self, address: Address
    ) -> AsyncGenerator[tuple[PortableRecord, Commit]]:
        """Every commit with its stored form, checked to chain. Markers have theirs spliced in."""
        if (head := await self.head(address)) is None:
            return
        position, skipped = START, list[ReadError]()  # The chain shows if those mattered.
        async for page in self.scan(
            address, head.seq - 1 if head.is_tombstone else 0, head.seq, skipped
        ):
            for record in page:
                stored = await self.stored(record)
                commit = await self.open(record, stored.blob)
                earlier = [each async for each in self.archived_as_stored(commit, position.version)]
                for link in (*earlier, (stored, commit)):
                    link[1].check_follows(position)
                    position = link[1].position
                    yield link

    async def expand_archive(self, record: Record, after: Position) -> AsyncGenerator[Commit]:
        """The commits from `after` up to and including `record`, each checked to chain."""
        last = await self.open(record)
        if last.is_marker:
            async for commit in self.archived(last, after.version):
                commit.check_follows(after)
                after = commit.position
                yield commit
        last.check_follows(after)
        yield last

    async def head(self, address: Address) -> Record | None:
        """The last record of a conversation or a partition."""
        return await last_record(self.connection, address)

    async def record_at(self, address: Address, seq: int) -> Record:
        """The record with this sequence, or `Damaged` if it is gone."""
        record = await next_record(self.connection, address, seq - 1)
        if record is None or record.seq != seq:
            raise Damaged(address.subject, seq, "is missing")
        return record

    async def is_being_removed(self, record: Record) -> bool:
        """Whether an archive or an erasure is taking, or has taken, a record that was just read."""
        address = subject_address(record.subject)
        return address is not None and await self._is_leaving(address, record.seq)

    async def end(self, partition: int) -> int:
        """The sequence of a partition's last record."""
        record = await self.head(partition_address(partition))
        return record.seq if record else await self.length(partition)  # It may be unreadable.

    async def length(self, partition: int) -> int:
        """How many records a partition has ever stored."""
        return await last_sequence(self.connection, partition_address(partition).stream)

    def scan(
        self, address: Address, after: int, through: int, skipped: list[ReadError] | None = None
    ) -> AsyncGenerator[list[Record]]:
        """The records with a sequence in (after, through], a page at a time, unchecked.

        A range that cannot be read raises `ReadError`, unless there is a `skipped` to add it to.
        """
        return self.scanner.pages(address, after, through, skipped)

    async def records(self, address: Address) -> AsyncGenerator[Record]:
        """Every record that is at `address` now, unchecked."""
        if last := await self.head(address):
            async for page in self.scan(address, 0, last.seq):
                for record in page:
                    yield record

    async def read(
        self, address: Address, after: Position, head: Record, *, few: bool = False
    ) -> AsyncGenerator[Commit]:
        """A conversation's commits that follow `after`, up to and including `head`.

        Archived commits are spliced in. Of an erased conversation there is only the tombstone.
        `few` says that the caller is likely to stop soon.
        """
        try:
            async with aclosing(self._read(address, after, head, few=few)) as commits:
                async for commit in commits:
                    after = commit.position
                    yield commit
        except Damaged as damage:
            latest = await self.head(address)
            if latest is None or not await self._is_leaving(address, damage.seq):
                raise
            last = head.parse_header().first_version
            async with aclosing(self._read(address, after, latest)) as commits:
                async for commit in commits:
                    if commit.start_version > last and not commit.is_tombstone:
                        return
                    yield commit

    async def _read(
        self, address: Address, after: Position, head: Record, *, few: bool = False
    ) -> AsyncGenerator[Commit]:
        if head.seq <= after.seq:
            return
        # Even a head that seems to come next is no proof that nothing is stored before it.
        few |= head.parse_header().first_version - after.version <= _FEW_EVENTS
        through = after.seq if head.is_tombstone else head.seq - 1
        skipped: list[ReadError] = []  # The chain tells whether they held any of these commits.
        try:
            async for page in self.scanner.pages(address, after.seq, through, skipped, few=few):
                for record in page:
                    async for commit in self.expand_archive(record, after):
                        after = commit.position
                        yield commit
            async for commit in self.expand_archive(head, after):
                yield commit
        except Damaged as damage:
            raise next(
                (gap for gap in skipped if after.seq < gap.seq < damage.seq), damage
            ) from None

    async def read_versions(
        self, address: Address, first: int = 1, last: int | None = None
    ) -> AsyncGenerator[Commit]:
        """The commits that hold versions `first` to `last`, or to the head."""
        if (head := await self.head(address)) is None:
            return
        start = await self.position_before(address, first, head)
        async with aclosing(self.read(address, start, head)) as commits:
            async for commit in commits:
                if commit.position.version >= first:
                    yield commit
                if last is not None and commit.position.version >= last:
                    return

    async def read_with_tail(
        self, address: Address, first: int = 1, *, few: bool = False
    ) -> AsyncGenerator[Commit]:
        """The commits from the one that holds version `first`, and then the open tail's deltas."""
        head = await self.head(address)
        position = await self.position_before(address, first, head) if head else START
        while head:
            last = None
            async with aclosing(self.read(address, position, head, few=few)) as commits:
                async for last in commits:
                    yield last
            if last is None or (tail := Tail.opened_by(last)) is None:
                return
            tail, position = await self.tails.read(tail), last.position
            if (head := await self.head(address)) and head.seq == position.seq:
                for delta in tail.commits():
                    yield delta
                return

    async def position_before(self, address: Address, version: int, head: Record) -> Position:
        """Where to read from, to get the commit that holds `version` first."""
        if version <= 1:
            return START
        seq = await seek(self.connection, address, version, head)
        record = head if seq == head.seq - 1 else await next_record(self.connection, address, seq)
        header = (record or head).parse_header()
        if not seq or header.first_version > version:  # The version is in an archive.
            return START
        return Position(header.first_version - 1, seq, header.previous)

    async def _is_leaving(self, address: Address, seq: int) -> bool:
        """Both append first and delete then, so a record that has gone has one after it."""
        following = await next_record(self.connection, address, seq - 1)
        if following is None or following.seq != seq:
            return following is not None
        tombstone = await self.tombstone(address)
        return tombstone is not None and tombstone.seq > seq

    def _unmeasured_capacity(self) -> Capacity:
        kinds = (partition_address, tails_address)
        streams = [*(of(number).stream for of in kinds for number in self.partitions), BLOB_STREAM]
        return Capacity(self.connection, streams, self._settings)


def _spans() -> "Spans | None":
    if not tracing_is_on():
        return None
    from chatledger.log.spans import Spans

    return Spans()
