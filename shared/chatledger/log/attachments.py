"""The data of attachments: a blob for each, or a file once its conversation is archived."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from chatledger.domain.attachments import attached_again, hash_of, references, size_of
from chatledger.domain.events import Event
from chatledger.domain.values import sha256
from chatledger.errors import Erased
from chatledger.log.address import BLOB_STREAM, Address, subject_address
from chatledger.log.blobs import POINTER_PREFIX, chunk_addresses, put_chunks
from chatledger.log.commit import Commit, Damaged, PortableRecord, Record
from chatledger.log.encryption import Cipher
from chatledger.log.log import Log
from chatledger.log.read import only_record
from chatledger.log.secure_delete import shred_paced

Value = TypeVar("Value")

_SEAL_BYTES = 28
"""A nonce and a tag."""
_FIELD_WITH_MESSAGES = {
    "message.added": "message",
    "turn.queued": "input",
    "model.requested": "messages",
}


def references_in(events: Iterable[Event]) -> list[str]:
    """The attachments that these events name."""
    found: dict[str, None] = {}
    for event in events:
        if name := _FIELD_WITH_MESSAGES.get(event.type):
            held = getattr(event, name)
            for message in held if type(held) is list else (held,):
                if type(message) is dict:
                    found |= dict.fromkeys(references(message))
    return list(found)


def may_name_attachments(record: Record) -> bool:
    """Whether a record is worth opening, to find attachments or their archive."""
    if record.header.startswith("1 "):
        return False
    body = record.body
    return record.is_sealed or body.startswith(POINTER_PREFIX) or b'"attachments":' in body


async def with_attachments(log: Log, address: Address, value: Value) -> Value:
    """A JSON value with the data of each of its references put back."""
    if not (wanted := references(value)):
        return value
    store = AttachmentStore(log, address)
    try:
        return attached_again(value, await store.read_all(wanted))
    except Damaged:
        if await log.tombstone(address):
            raise Erased("the conversation has been erased") from None
        raise


async def commit_with_attachments(log: Log, commit: Commit) -> Commit:
    """The commit with its messages as they came."""
    if not commit.attachments:
        return commit
    data = await AttachmentStore.of(log, commit).read_all(commit.attachments)

    def whole(event: Event) -> Event:
        if name := _FIELD_WITH_MESSAGES.get(event.type):
            return event.model_copy(update={name: attached_again(getattr(event, name), data)})
        return event

    return replace(commit, events=list(map(whole, commit.events)))


async def check_attachments(log: Log, commit: Commit) -> None:
    """Raise `Damaged` unless each attachment of the commit can be read, or is being erased."""
    for reference in commit.attachments:
        store = AttachmentStore.of(log, commit)
        try:
            await store.read(reference)
        except Damaged:
            if not await log.tombstone(store.address):
                raise


class AttachmentStore:
    """One conversation's attachments. `seq` is the commit that damage is reported for."""

    def __init__(self, log: Log, address: Address, seq: int = 0) -> None:
        self._log = log
        self.address = address
        self._seq = seq

    @classmethod
    def of(cls, log: Log, commit: Commit) -> "AttachmentStore":
        """Those of a commit's conversation."""
        address = subject_address(commit.subject)
        assert address is not None
        return cls(log, address, commit.position.seq)

    async def put(self, reference: str, data: bytes) -> None:
        """Store one, before the commit that names it. Storing it again changes nothing."""
        log, key, cipher = self._log, self.address.key, None
        if log.keyring is not None:
            cipher = await log.keyring.find_or_make(key)
            # Two writers may each store some of the chunks, so both must get the same bytes.
            data = cipher.seal(data, key, nonce_from=hash_of(reference))
        await put_chunks(log.connection, key, _blob_name(reference, cipher), data)

    async def read(self, reference: str) -> bytes:
        """The data, checked against its reference."""
        return await self._opened(reference, await self._stored(reference))

    async def read_all(self, wanted: Sequence[str]) -> dict[str, str]:
        """The data of each, as it stands in a message."""
        return {reference: (await self.read(reference)).decode() for reference in wanted}

    async def chunks(self, reference: str) -> list[Record]:
        """The messages that hold it. There are none once it is archived."""
        for found in await self._lookups(reference):
            if all(found):
                return [chunk for chunk in found if chunk]
        await self._archived(reference)
        return []

    async def archive(self, reference: str, version: int, location: str | None) -> str:
        """Copy it to a file, and return that file's hash.

        `version` gives the file a name of its own, which no earlier redaction can be deleting.
        """
        await self._opened(reference, stored := await self._stored(reference))
        line = PortableRecord(f"attachment {version}", stored)
        return await self._log.segments.write(self.address.key, [line], location)

    async def shred_archived(self, reference: str) -> None:
        """Take it out of the log, if it is still there, once its file has proved sound."""
        if seqs := await self._sequences(reference):
            await self._opened(reference, await self._archived(reference))
            await shred_paced(self._log.connection, BLOB_STREAM, seqs)

    async def shred_if_erased(self, stored: Sequence[str]) -> None:
        """Undo `put` for a write that an erasure has overtaken, since nothing else would."""
        if await self._log.tombstone(self.address):
            for reference in stored:
                await self.shred(reference)

    async def shred(self, reference: str) -> None:
        """Take it out of the log."""
        await shred_paced(self._log.connection, BLOB_STREAM, await self._sequences(reference))

    async def _stored(self, reference: str) -> bytes:
        for found in await self._lookups(reference):
            if all(found):
                return b"".join(chunk.body for chunk in found if chunk)
        return await self._archived(reference)

    async def _sequences(self, reference: str) -> list[int]:
        return [chunk.seq for found in await self._lookups(reference) for chunk in found if chunk]

    async def _lookups(self, reference: str) -> list[list[Record | None]]:
        """The chunks of its encrypted copy, and of any from before encryption was turned on."""
        connection, lookups = self._log.connection, []
        for cipher in dict.fromkeys([await self._cipher(), None]):
            size = size_of(reference) + (_SEAL_BYTES if cipher else 0)
            places = chunk_addresses(self.address.key, _blob_name(reference, cipher), size)
            lookups.append([await only_record(connection, place) for place in places])
        return lookups

    async def _archived(self, reference: str) -> bytes:
        async for record in self._log.records(self.address):
            marker = None
            with suppress(Damaged):
                if may_name_attachments(record):
                    marker = (await self._log.open(record)).archive
            if marker and (file := (marker.attachments or {}).get(hash_of(reference))):
                [line] = await self._log.segments.read(record, marker.for_file(file))
                return line.body
        raise self._damaged("is missing")

    async def _opened(self, reference: str, data: bytes) -> bytes:
        if len(data) != size_of(reference) and (cipher := await self._cipher()):
            data = cipher.open(data, self.address.key) or b""
        if await asyncio.to_thread(sha256, data) != hash_of(reference):
            raise self._damaged("does not match its hash")
        return data

    async def _cipher(self) -> Cipher | None:
        keyring = self._log.keyring
        return await keyring.find(self.address.key) if keyring else None

    def _damaged(self, fault: str) -> Damaged:
        return Damaged(self.address.subject, self._seq, f"names an attachment that {fault}")


def _blob_name(reference: str, cipher: Cipher | None) -> str:
    """Subjects are in the clear, and a plain hash would confirm a guess at an encrypted file."""
    name = hash_of(reference)
    return sha256(cipher.secret + name.encode()) if cipher else name
