"""Everything that NATS holds of one conversation, whether or not its chain is sound."""

from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from chatledger.log.address import BLOB_STREAM, Address, blobs_address
from chatledger.log.commit import Commit, Damaged
from chatledger.log.log import Log
from chatledger.log.secure_delete import purge, shred_paced


@dataclass(slots=True)
class Inventory:
    """Sequences in the streams, and the location that each archive marker names."""

    address: Address
    commits: list[int] = field(default_factory=list)
    sealed: set[int] = field(default_factory=set)
    """Those of the commits that are proven to be ciphertext."""
    tombstones: list[int] = field(default_factory=list)
    blob_chunks: list[int] = field(default_factory=list)
    archives: list[str | None] = field(default_factory=list)


async def take_inventory(log: Log, address: Address) -> Inventory:
    """List what NATS holds of a conversation, apart from its tombstone."""
    inventory = Inventory(address)
    async for record in log.records(address):
        if await log.is_erasure(record):
            inventory.tombstones.append(record.seq)
            continue
        inventory.commits.append(record.seq)
        with suppress(Damaged):
            commit = await log.open(record)
            if record.is_sealed:
                inventory.sealed.add(record.seq)
            if commit.archive is not None:
                inventory.archives.append(commit.archive.location)
    inventory.blob_chunks = [chunk.seq async for chunk in log.records(blobs_address(address.key))]
    return inventory


async def readable_commits(log: Log, address: Address) -> AsyncGenerator[Commit]:
    """Every commit that can still be read, archived ones too, whether or not they chain."""
    async for record in log.records(address):
        with suppress(Damaged):
            commit = await log.open(record)
            async for earlier in log.archived(commit):
                yield earlier
            yield commit


async def shred_inventory(log: Log, inventory: Inventory) -> None:
    """Overwrite it all, slowly enough that others go on. Ciphertext is only purged."""
    address, commits, sealed = inventory.address, inventory.commits, inventory.sealed
    if commits and sealed.issuperset(commits) and commits[-1] < min(inventory.tombstones or [0]):
        await purge(log.connection, address, commits[-1])
    else:
        await shred_paced(log.connection, address.stream, commits, sealed=sealed)
    await shred_paced(log.connection, BLOB_STREAM, inventory.blob_chunks)
