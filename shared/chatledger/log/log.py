"""The log, in terms of commits."""

import logging
from collections.abc import AsyncGenerator
from contextlib import nullcontext
from typing import TYPE_CHECKING

from chatledger.domain.ids import ConversationId
from chatledger.errors import InvalidInput, LogUnavailable
from chatledger.log.address import BLOB_STREAM, Address, conversation_address, partition_address
from chatledger.log.append import append
from chatledger.log.blobs import MAX_INLINE_BYTES, POINTER_PREFIX, get_blob, put_blob
from chatledger.log.commit import (
    START,
    Body,
    Commit,
    Damaged,
    Position,
    Record,
    assemble,
    checksum,
    read_body,
    write_body,
    write_header,
)
from chatledger.log.connection import Connection
from chatledger.log.read import last_record, next_record, seek
from chatledger.log.room import Room
from chatledger.log.scan import Scanner
from chatledger.log.streams import Shape, ensure_streams, last_sequence
from chatledger.settings import Settings
from chatledger.tracing import tracing_is_on

if TYPE_CHECKING:
    from chatledger.log.spans import Spans

logger = logging.getLogger(__name__)

_FEW_EVENTS = 12


class Log:
    """Appends and reads commits. Every commit read from a conversation is checked to chain."""

    def __init__(self, connection: Connection, settings: Settings, shape: Shape) -> None:
        self.connection = connection
        self.shape = shape
        self._settings = settings
        self._scanner = Scanner(connection)
        self._room = self._unread_room()
        self.spans = _spans()

    @property
    def partitions(self) -> range:
        """The numbers of the partitions."""
        return range(self.shape.partitions)

    def address(self, conversation: ConversationId) -> Address:
        """Where a conversation lives."""
        return conversation_address(conversation, self.shape.partitions)

    def is_home(self, subject: str, conversation: str) -> bool:
        """Whether this is the one subject of the conversation with this id."""
        try:
            return self.address(ConversationId.parse(conversation)).subject == subject
        except InvalidInput:
            return False

    async def rediscover(self) -> None:
        """Learn the shape again. After an outage, the server may hold another log or none."""
        try:
            self.shape = await ensure_streams(self.connection, self._settings)
            self._room = self._unread_room()
        except LogUnavailable:
            logger.warning("JetStream is not ready after reconnecting")

    async def append(
        self,
        address: Address,
        after: Position,
        body: Body,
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
            await self._room.require(streams, len(data))
        with self.spans.appending(address, body) if self.spans else nullcontext(None) as trace:
            if large:
                stored = await put_blob(self.connection, address.key, data)
            header = write_header(after, stored)
            seq = await append(self.connection, address, after.seq, header, stored, deadline, trace)
        if seq is None:
            return None
        self._room.spend(len(data))
        record = Record(address.subject, seq, header, stored)
        return assemble(record, body, after.digest, after.version + 1, len(data))

    async def open(self, record: Record) -> Commit:
        """Read a record, or raise `Damaged`."""
        header, data = record.parse_header(), record.body
        if header.checksum != checksum(data):
            raise record.damaged("does not match its checksum")
        if data.startswith(POINTER_PREFIX):
            data = await get_blob(self.connection, record, data)
        body = read_body(record, data)
        if not self.is_home(record.subject, body.conversation):
            raise record.damaged("belongs to another conversation")
        return assemble(record, body, header.previous, header.first_version, len(data))

    async def head(self, address: Address) -> Record | None:
        """The last record of a conversation or a partition."""
        return await last_record(self.connection, address)

    async def record_at(self, address: Address, seq: int) -> Record:
        """The record with this sequence, or `Damaged` if it is gone."""
        record = await next_record(self.connection, address, seq - 1)
        if record is None or record.seq != seq:
            raise Damaged(address.subject, seq, "is missing")
        return record

    async def end(self, partition: int) -> int:
        """The sequence of a partition's last record."""
        record = await self.head(partition_address(partition))
        return record.seq if record else 0

    async def length(self, partition: int) -> int:
        """How many records a partition has ever stored."""
        return await last_sequence(self.connection, partition_address(partition).stream)

    def scan(self, address: Address, after: int, through: int) -> AsyncGenerator[list[Record]]:
        """The records with a sequence in (after, through], a page at a time, unchecked."""
        return self._scanner.pages(address, after, through)

    async def read(self, address: Address, after: Position, head: Record) -> AsyncGenerator[Commit]:
        """A conversation's commits that follow `after`, up to and including `head`."""
        if head.seq <= after.seq:
            return
        # Even a head that seems to come next is no proof that nothing is stored before it.
        few = head.parse_header().first_version - after.version <= _FEW_EVENTS
        async for page in self._scanner.pages(address, after.seq, head.seq - 1, few=few):
            for record in page:
                commit = await self.open(record)
                commit.check_follows(after)
                after = commit.position
                yield commit
        commit = await self.open(head)
        commit.check_follows(after)
        yield commit

    async def position_before(self, address: Address, version: int, head: Record) -> Position:
        """Where to read from, to get the commit that holds `version` first."""
        if version <= 1:
            return START
        seq = await seek(self.connection, address, version, head)
        record = head if seq == head.seq - 1 else await next_record(self.connection, address, seq)
        header = (record or head).parse_header()
        return Position(header.first_version - 1, seq, header.previous) if seq else START

    def _unread_room(self) -> Room:
        streams = [*(partition_address(number).stream for number in self.partitions), BLOB_STREAM]
        embedded = self._settings.nats_url is None
        return Room(
            self.connection, streams, self._settings.data_dir.absolute() if embedded else None
        )


def _spans() -> "Spans | None":
    if not tracing_is_on():
        return None
    from chatledger.log.spans import Spans

    return Spans()
