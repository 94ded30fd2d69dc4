"""Blobs: bodies too large for a commit, stored in chunks before the commit that names them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

import msgspec

from chatledger.domain.values import encode, sha256
from chatledger.log.address import BLOB_STREAM, Address, blobs_address
from chatledger.log.append import append
from chatledger.log.commit import Damaged, Record
from chatledger.log.connection import RETRY_FOR_SECONDS, Connection
from chatledger.log.read import only_record
from chatledger.log.secure_delete import shred_paced

MAX_INLINE_BYTES = 128 * 1024
POINTER_PREFIX = b'{"blob":'
_CHUNK_BYTES = 512 * 1024


class BlobPointer(msgspec.Struct, frozen=True):
    """The body of a commit whose real body is a blob."""

    blob: str
    chunks: int


async def put_blob(connection: Connection, key: str, data: bytes) -> bytes:
    """Store `data` for the conversation with this key, and return the body that points to it."""
    name = await asyncio.to_thread(sha256, data)
    return encode(BlobPointer(name, await put_chunks(connection, key, name, data)))


async def put_chunks(connection: Connection, key: str, name: str, data: bytes) -> int:
    """Store `data` under a name that no other data has. Returns the number of chunks."""
    addresses = chunk_addresses(key, name, len(data))
    for number, address in enumerate(addresses):
        deadline = asyncio.get_running_loop().time() + RETRY_FOR_SECONDS
        chunk = data[number * _CHUNK_BYTES : (number + 1) * _CHUNK_BYTES]
        # A conflict means that this chunk is there already: its subject names its content.
        await append(connection, address, 0, "blob", chunk, deadline)
    return len(addresses)


def chunk_addresses(key: str, name: str, size: int) -> list[Address]:
    """Where the chunks of a blob of this size live."""
    return [blobs_address(key, name, number) for number in range(-(-size // _CHUNK_BYTES))]


async def get_blob(connection: Connection, record: Record) -> bytes | None:
    """The blob that `record` points to, if it points to one."""
    if not record.body.startswith(POINTER_PREFIX):
        return None
    return b"".join(chunk.body for chunk in await blob_chunks(connection, record))


async def blob_chunks(connection: Connection, record: Record) -> list[Record]:
    """The messages that hold the blob that `record` points to."""
    pointer, chunks = _pointer(record), []
    for number in range(pointer.chunks):
        chunk = await only_record(connection, blobs_address(record.key, pointer.blob, number))
        if chunk is None:
            raise record.damaged(f"names a blob whose chunk {number} is missing")
        chunks.append(chunk)
    return chunks


def check_blob(record: Record, blob: bytes) -> bytes:
    """Refuse a blob that is not the one that `record` names."""
    if sha256(blob) != _pointer(record).blob:
        raise record.damaged("names a blob that does not match its hash")
    return blob


async def shred_blob(connection: Connection, record: Record) -> None:
    """Securely delete the blob that `record` points to, if it points to one."""
    if record.body.startswith(POINTER_PREFIX):
        pointer = _pointer(record)
        for number in range(pointer.chunks):
            address = blobs_address(record.key, pointer.blob, number)
            if chunk := await only_record(connection, address):
                await shred_paced(connection, BLOB_STREAM, [chunk.seq])


async def shred_with_blobs(connection: Connection, stream: str, records: Iterable[Record]) -> None:
    """Securely delete commits in this order. A blob goes right after the commit that names it."""
    for _, group in groupby(records, lambda r: r.body.startswith(POINTER_PREFIX) and r.seq):
        run = list(group)  # One commit with a blob, or any number without.
        sealed = {record.seq for record in run if record.is_sealed}
        await shred_paced(connection, stream, [record.seq for record in run], sealed=sealed)
        with suppress(Damaged):
            await shred_blob(connection, run[0])


def _pointer(record: Record) -> BlobPointer:
    try:
        pointer = msgspec.json.decode(record.body, type=BlobPointer)
    except msgspec.DecodeError:
        raise record.damaged("has a blob pointer that does not parse") from None
    if not pointer.blob.replace("-", "").replace("_", "").isalnum():
        raise record.damaged("names a blob by something that is not a hash")
    return pointer
