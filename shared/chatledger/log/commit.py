"""The commit: one NATS message that holds events of one conversation. See docs/log-format.md."""

import re
import secrets
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Struct
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from chatledger.domain.attachments import REFERENCE
from chatledger.domain.events import ConversationArchived, Event
from chatledger.domain.recorded import RecordedEvent, envelope
from chatledger.domain.values import Json, sha256
from chatledger.errors import Quarantined, UpgradeNeeded
from chatledger.log.packing import PackedDeltas, TimedDelta, unpack

FORMAT = 3
"""The format that this release writes. It also reads every older one."""
HEADER = "Chatledger"
TRACE_HEADER = "traceparent"
CLEAR = "-"
"""The key id of a body that is not encrypted."""
REDACTION = "redaction."
"""How the commit id of a redaction's marker begins, so that it is found without being opened."""
_NONE = "-"
_READABLE = frozenset(str(number) for number in range(1, FORMAT + 1))
_NUMBER = re.compile("[0-9]{1,18}").fullmatch


class Position(NamedTuple):
    """The place just after a commit. Only `seq` is particular to one copy of the log."""

    version: int = 0
    seq: int = 0
    digest: str = _NONE


START = Position()


class Damaged(Quarantined):
    """A stored message is not the commit that belongs in its place. It stops one conversation."""

    def __init__(self, subject: str, seq: int, cause: str) -> None:
        place = f"the commit at sequence {seq} of {subject}"
        super().__init__(f"{place} {cause}: run `chatledger verify`")
        self.subject = subject
        self.seq = seq
        self.cause = cause


class Header(NamedTuple):
    """What a commit says in the clear."""

    commit_id: str
    first_version: int
    previous: str
    checksum: str
    key_id: str


class Record(Struct, frozen=True, gc=False):
    """A message of a stream, as it is stored."""

    subject: str
    seq: int
    header: str
    body: bytes
    trace: str = ""
    """Its `traceparent`, if it has one and came through a consumer."""

    @property
    def key(self) -> str:
        """The key of the conversation that it was published to."""
        return self.subject.rpartition(".")[2]

    @property
    def digest(self) -> str:
        """The hash that the next commit names."""
        return sha256(b"%b\n%b" % (self.header.encode(), self.body))

    @property
    def is_tombstone(self) -> bool:
        """A tombstone is never encrypted, and names its conversation by the key alone."""
        return self.body.startswith(b'{"conversation":"%b"' % self.key.encode(errors="replace"))

    @property
    def is_redaction(self) -> bool:
        """Whether its header says that it is a redaction's marker."""
        return self.header.partition(" ")[2].startswith(REDACTION)

    @property
    def is_sealed(self) -> bool:
        """Whether its header names a key."""
        return not self.header.endswith(f" {CLEAR}")

    def damaged(self, cause: str) -> Damaged:
        """The error that says what is wrong with this record."""
        return Damaged(self.subject, self.seq, cause)

    @property
    def first_version(self) -> int:
        """The version of its first event. Every format has it as the header's third field."""
        match self.header.split(" "):
            case [number, _, first, *_] if _NUMBER(number) and _NUMBER(first):
                return int(first)
        return self.parse_header().first_version

    def parse_header(self) -> Header:
        """The header's fields. A newer format is no damage, so nothing passes over it."""
        match self.header.split(" "):
            case [number, commit_id, first, previous, checksum, key_id] if (
                number in _READABLE and _NUMBER(first)
            ):
                return Header(commit_id, int(first), previous, checksum, key_id)
            case [number, _, *_] if _NUMBER(number) and int(number) > FORMAT:
                raise UpgradeNeeded(
                    f"upgrade needed: the commit at sequence {self.seq} of {self.subject} has "
                    f"format {number}, and this release reads up to {FORMAT}"
                )
        raise self.damaged(f"has no valid {HEADER} header")


class PortableRecord(Struct, frozen=True, omit_defaults=True):
    """A record away from its stream, with the blob that it points to. Bytes are base64 in JSON."""

    header: str
    body: bytes
    blob: bytes | None = None
    replaces: str | None = None
    """The hash that it keeps of a redacted commit. Only a redaction's marker can vouch for it."""


class CommitBody(BaseModel):
    """The content of a commit."""

    conversation: str
    time: AwareDatetime
    actor: str
    events: list[Event]
    deltas: PackedDeltas | None = None
    """Those of the tail that it settles. They come before `events`."""
    tail: Annotated[str, Field(pattern="^[0-9a-f]{32}$")] | None = None
    """The key of the tail that it opens."""
    attachments: list[Annotated[str, Field(pattern=REFERENCE)]] | None = None
    """The references that its messages hold."""
    restates: list[Json] | None = None
    """In a redaction's marker: every commit before it, each as a line of an archive."""


class Commit(Struct, frozen=True):
    """A record, read."""

    subject: str
    conversation: str
    time: datetime
    actor: str
    events: Sequence[Event]
    previous: str
    position: Position
    size: int
    packed: PackedDeltas | None = None
    tail_key: str | None = None
    attachments: Sequence[str] = ()
    restated: "Sequence[tuple[PortableRecord, Commit]]" = ()
    """In a redaction's marker: every commit before it, as it now reads."""

    @property
    def first_version(self) -> int:
        """The version of the first of `events`."""
        return self.position.version - len(self.events) + 1

    @property
    def start_version(self) -> int:
        """The version of its first packed delta, or else `first_version`."""
        return self.first_version - (len(self.packed.items) if self.packed else 0)

    def of_delta(self, delta: TimedDelta, version: int) -> "Commit":
        """A delta of this commit, or of its tail, in the shape of a commit."""
        position = Position(version, self.position.seq, self.position.digest)
        where = self.subject, self.conversation
        return Commit(*where, delta.time, delta.actor, (delta.event,), self.previous, position, 0)

    def deltas(self) -> list["Commit"]:
        """The deltas that it carries, unpacked."""
        return [self.of_delta(delta, version) for version, delta in self._unpacked()]

    def delta_rows(self, after: int = 0) -> list[Json]:
        """Its deltas after a version, each as the plain fields of a `RecordedEvent`."""
        return [
            envelope(event, self.conversation, version, time, actor)
            for version, (time, actor, event) in self._unpacked()
            if version > after
        ]

    def _unpacked(self) -> Iterator[tuple[int, TimedDelta]]:
        try:
            if self.packed:
                yield from enumerate(unpack(self.packed, self.events), self.start_version)
        except ValueError:
            raise self.damaged("holds deltas that cannot be unpacked") from None

    def with_deltas(self, after: int = 0) -> list["Commit"]:
        """Its deltas, unless all have a version up to `after`, and then itself."""
        return [*self.deltas(), self] if self.packed and after + 1 < self.first_version else [self]

    @property
    def is_tombstone(self) -> bool:
        """Whether it erases its conversation."""
        return self.events[0].type == "conversation.erased"

    @property
    def signer(self) -> str | None:
        """The key that it names as its signer, if it is a signed tombstone."""
        return event.signer if (event := self.events[0]).type == "conversation.erased" else None

    @property
    def archive(self) -> ConversationArchived | None:
        """The archive that it is the marker of, if it is one."""
        return event if (event := self.events[0]).type == "conversation.archived" else None

    @property
    def is_marker(self) -> bool:
        """Whether it stands for commits before it, which the stream may lack."""
        return bool(self.restated) or self.archive is not None

    def damaged(self, cause: str) -> Damaged:
        """The error that says what is wrong with this commit."""
        return Damaged(self.subject, self.position.seq, cause)

    def check_follows(self, position: Position) -> None:
        """Refuse a gap, a repeat or a broken chain. A tombstone applies across any of them."""
        if self.is_tombstone:
            return
        if self.start_version != position.version + 1:
            raise self.damaged(
                f"starts at version {self.start_version}, where {position.version + 1} belongs"
            )
        if self.previous != position.digest:
            raise self.damaged("does not name the hash of the commit before it")

    def recorded(self, after: int = 0, turn_id: str | None = None) -> Iterator[RecordedEvent]:
        """The events after a version, or those of one turn, as interfaces show them."""
        for part in self.with_deltas(after):
            for version, event in enumerate(part.events, part.first_version):
                if version > after and turn_id in (None, event.turn_id):
                    yield RecordedEvent.of(event, part.conversation, version, part.time, part.actor)


def write_header(after: Position, stored_body: bytes, key_id: str = CLEAR, mark: str = "") -> str:
    """The header of the commit that follows `after`."""
    commit_id, version = mark + secrets.token_urlsafe(9), after.version + 1
    return f"{FORMAT} {commit_id} {version} {after.digest} {checksum(stored_body)} {key_id}"


def checksum(stored_body: bytes) -> str:
    """Shows damage to a conversation's last commit, whose hash no later commit holds yet."""
    return f"{zlib.crc32(stored_body):08x}"


def write_body(body: CommitBody) -> bytes:
    """The body as JSON."""
    return CommitBody.__pydantic_serializer__.to_json(body, exclude_none=True)


def replacement(old: Commit, body: CommitBody) -> PortableRecord:
    """A redacted commit's replacement. It keeps the hash, but not the id that a guess needs."""
    before, data = Position(old.start_version - 1, 0, old.previous), write_body(body)
    return PortableRecord(write_header(before, data), data, replaces=old.position.digest)


def read_body(record: Record, data: bytes) -> CommitBody:
    """Parse the body of `record`."""
    try:
        body = CommitBody.model_validate_json(data)
    except ValidationError as error:  # Its text quotes the input, which must not reach a log.
        raise record.damaged(f"does not parse ({error.errors()[0]['type']})") from None
    if not body.events:
        raise record.damaged("holds no event")
    return body


def assemble(
    record: Record, body: CommitBody, previous: str, first_version: int, size: int
) -> Commit:
    """The commit that `record` stores."""
    count = len(body.events) + (len(body.deltas.items) if body.deltas else 0)
    position = Position(first_version + count - 1, record.seq, record.digest)
    return Commit(
        record.subject,
        body.conversation,
        body.time,
        body.actor,
        body.events,
        previous,
        position,
        size,
        body.deltas,
        body.tail,
        body.attachments or (),
    )
