"""Tails: where a streaming answer's deltas are durable until a commit settles them.

A commit that ends in a delta opens a tail, which is a subject of its own in a separate stream.
The next commit first fences the tail, and then carries its deltas. So a tail is open exactly as
long as its opening commit is the conversation's head. See docs/log-format.md.
"""

import secrets
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple, Self

from msgspec import Raw, Struct
from msgspec.structs import replace
from pydantic import BaseModel

from chatledger.domain.events import TurnDelta
from chatledger.domain.ids import new_id
from chatledger.domain.values import encode
from chatledger.log.address import Address, opener_address, tail_address, tails_address
from chatledger.log.append import append
from chatledger.log.commit import FORMAT, HEADER, Commit, Damaged, Record
from chatledger.log.connection import Connection, jetstream_answer
from chatledger.log.damage import ReadError
from chatledger.log.encryption import Cipher
from chatledger.log.packing import MILLISECOND, TimedDelta
from chatledger.log.read import Scanner, last_record, next_record

_MOST_DELTAS = 1000
_MOST_BYTES = 2**20
_MOST_DELTA_BYTES = 64 * 1024
_FEW_DELTAS = 4

Standing = Literal["settled", "ahead"]
"""Of a tail whose opener is not the head. One is ahead if the main log has lost its opener."""


class _Stored(BaseModel):
    """A delta as a tail holds it."""

    time: datetime
    actor: str
    event: TurnDelta


class Tail(Struct, frozen=True, eq=False):
    """What is known of one tail."""

    opener: Commit
    address: Address
    cipher: Cipher
    seq: int = 0
    """The sequence of the last record that has been seen."""
    deltas: tuple[TimedDelta, ...] = ()
    size: int = 0
    fenced: bool = False
    broken: bool = False
    """A record is lost or damaged. An empty delta keeps its version, which a reader may hold."""
    rewound: bool = False
    """The stream no longer has the last of `deltas`, so only a commit can keep them."""

    @classmethod
    def opened_by(cls, commit: Commit) -> Self | None:
        """The empty tail that a commit opens, if it opens one."""
        if commit.tail_key is None:
            return None
        address = tail_address(commit.subject, commit.position.digest)
        return cls(commit, address, Cipher(bytes.fromhex(commit.tail_key)))

    @property
    def version(self) -> int:
        """The version of the last delta, or else the opener's."""
        return self.opener.position.version + len(self.deltas)

    @property
    def takes_more(self) -> bool:
        """Whether another delta may go here. A long tail is settled, and a new one opened."""
        full = len(self.deltas) >= _MOST_DELTAS or self.size >= _MOST_BYTES
        return not (self.fenced or self.broken or self.rewound or full)

    def after(self, record: Record) -> Self:
        """The tail with its next record. A fence is empty, and the first one counts."""
        seen, version = replace(self, seq=record.seq), _version_of(record)
        if self.fenced:
            return seen
        if version is None or version > self.opener.position.version + _MOST_DELTAS + 1:
            version = self.version + 1
        seen = seen.lost_through(version - 1)
        if not record.body:
            return replace(seen, fenced=True)
        if version <= self.version:
            return seen
        if (data := self.cipher.open(record.body, str(version))) is None:
            return seen.lost_through(version)
        stored = _Stored.model_validate_json(data)
        event = stored.event
        if seen.broken:  # These are malformed without the pieces before them.
            event = event.model_copy(update={"tool_calls": None, "choices": None, "other": None})
        return seen.with_delta(TimedDelta(stored.time, stored.actor, event), record)

    def with_delta(self, delta: TimedDelta, record: Record) -> Self:
        """The tail with the delta that `record` holds."""
        size = self.size + len(record.body)
        return replace(self, seq=record.seq, deltas=(*self.deltas, delta), size=size)

    def record_of(self, delta: TimedDelta) -> Record | None:
        """The next record, not yet stored. None if the delta is too large for a tail."""
        event = delta.event.__pydantic_serializer__.to_json(delta.event, exclude_none=True)
        data = encode({"time": delta.time, "actor": delta.actor, "event": Raw(event)})
        if len(data) > _MOST_DELTA_BYTES:
            return None
        version = str(self.version + 1)
        header = f"{FORMAT} {new_id()} {version}"
        return Record(self.address.subject, 0, header, self.cipher.seal(data, version))

    def commit_of(self, version: int) -> Commit:
        """One delta, in the shape of a commit that follows the opener."""
        delta = self.deltas[version - self.opener.position.version - 1]
        return self.opener.of_delta(delta, version)

    def commits(self) -> list[Commit]:
        """Every delta in that shape."""
        return [*map(self.commit_of, range(self.opener.position.version + 1, self.version + 1))]

    def lost_through(self, version: int) -> Self:
        """The tail with an empty delta for each version up to this one that it lacks."""
        if version <= self.version:
            return self
        last = self.deltas[-1] if self.deltas else self.opener
        empty = TurnDelta(turn_id=str(self.opener.events[-1].turn_id))
        lost = (TimedDelta(whole_millisecond(last.time), last.actor, empty),)
        return replace(self, deltas=self.deltas + lost * (version - self.version), broken=True)


def new_tail_key() -> str:
    """Only the opening commit holds it, so erasing that makes the tail's bytes unreadable."""
    return secrets.token_hex(16)


def whole_millisecond(time: datetime) -> datetime:
    """The time that a delta of a tail gets: this one, rounded up."""
    return time + (MILLISECOND - time.microsecond * time.resolution) % MILLISECOND


class Survey(NamedTuple):
    """The tails that have a record up to a sequence. The server lists 100,000 at most."""

    through: int
    tails: list[Address]
    is_whole: bool


class Tails:
    """The tail streams. Only the main log can say whether what is read here still stands."""

    def __init__(self, connection: Connection, scanner: Scanner) -> None:
        self._connection = connection
        self._scanner = scanner

    async def append(self, tail: Tail, record: Record, deadline: float) -> Record | None:
        """Store a record after the last that `tail` has seen. None if another has come."""
        address, after = tail.address, tail.seq
        seq = await append(self._connection, address, after, record.header, record.body, deadline)
        return None if seq is None else replace(record, seq=seq)

    async def close(self, tail: Tail, deadline: float) -> bool:
        """Fence the tail. False if it may hold more than `tail` has seen."""
        if tail.fenced or await self.append(tail, _fence(tail), deadline):
            return True
        await self.fence(tail)  # Unguarded, so that no writer, however fast, can keep it out.
        return False

    async def fence(self, tail: Tail) -> None:
        """End the tail, wherever it has got to."""
        headers = {HEADER: _fence(tail).header}
        jetstream_answer(await self._connection.request(tail.address.subject, b"", headers))

    async def read(self, tail: Tail) -> Tail:
        """The tail with the records that it has not seen."""
        if tail.fenced:
            return tail
        last = await last_record(self._connection, tail.address)
        seen_through = last.seq - (not last.body) if last else 0  # A fence has not been seen.
        if seen_through < tail.seq:
            tail = replace(tail, seq=0, rewound=True)
        if last is None:
            return tail
        few = bool(last.body) and (_version_of(last) or 0) - tail.version <= _FEW_DELTAS
        skipped: list[ReadError] = []
        async for page in self._scanner.pages(tail.address, tail.seq, last.seq, skipped, few=few):
            for record in page:
                tail = tail.after(record)
        return replace(tail, broken=True) if skipped else tail

    async def survey(self, partition: int) -> Survey:
        """What a partition's tail stream holds now."""
        stream = tails_address(partition)
        query = {"subjects_filter": stream.subject}
        info = await self._connection.stream_info(stream.stream, query)
        tails = [stream._replace(subject=each) for each in info["state"].get("subjects") or ()]
        return Survey(info["state"]["last_seq"], tails, len(tails) >= info.get("total", 0))

    async def standing(self, tail: Address) -> Record | Standing:
        """The record that opened a tail, if the tail is still open."""
        address, digest = opener_address(tail)
        if address is None or (head := await last_record(self._connection, address)) is None:
            return "ahead"
        if head.digest == digest:
            return head
        if head.is_tombstone or digest in head.header:
            return "settled"
        last = await last_record(self._connection, tail)
        is_passed = last is None or (_version_of(head) or 0) >= (_version_of(last) or 0)
        return "settled" if is_passed else "ahead"

    async def first_seq(self, tail: Address) -> int | None:
        """The sequence of a tail's first record."""
        record = await next_record(self._connection, tail, 0)
        return record.seq if record else None


def _fence(tail: Tail) -> Record:
    return Record(tail.address.subject, 0, f"{FORMAT} {new_id()} {tail.version + 1}", b"")


def _version_of(record: Record) -> int | None:
    with suppress(Damaged):
        return record.first_version
    return None
