"""Every place that keeps a copy of a conversation, and how one that is buried leaves it."""

import asyncio

from chatledger.custody.places import forget_places, places_of
from chatledger.custody.side_by_side import side_by_side
from chatledger.log.address import Address
from chatledger.log.changes import announce_erasure
from chatledger.log.commit import Record
from chatledger.log.holdings import Holdings, holdings_of, shred_holdings
from chatledger.recall.vectors import erase_vectors
from chatledger.runtime import Runtime
from chatledger.views.burial import clear_other_generations, remove_dead_scratch

Buried = dict[Address, Record]
"""Conversations, and their tombstones."""


async def leave_views(runtime: Runtime, buried: Buried) -> None:
    """Each view deletes its rows when it reaches a tombstone."""
    for view in runtime.store.views.values():
        for address, tombstone in reversed(buried.items()):  # One wait then serves a partition.
            await runtime.freshness.reach(view, address.partition, tombstone.seq)
    await runtime.store.database.write(erase_vectors, [address.key for address in buried])
    for address in buried:
        await announce_erasure(runtime.log.connection, address.key)


async def leave_log(runtime: Runtime, buried: Buried) -> list[Holdings]:
    """Remove the archives, commits, blobs and keys. Returns what there was.

    Each delete rewrites a whole block, so the partitions go side by side, each at its own pace.
    """

    async def one_by_one(partition: int) -> list[Holdings]:
        return [await _remove(runtime, each) for each in buried if each.partition == partition]

    found = await side_by_side(one_by_one, runtime.log.partitions)
    return [holdings for some in found for holdings in some]


async def scrub_views(runtime: Runtime, buried: Buried) -> None:
    """Once the log has nothing more to give them, clear the views' corners and files."""
    store = runtime.store
    for view in store.views.values():
        for address, tombstone in buried.items():
            await store.database.write(clear_other_generations, view, address.partition, tombstone)
    await leave_views(runtime, buried)
    await store.database.scrub()
    await asyncio.to_thread(remove_dead_scratch, runtime.settings.data_dir.expanduser())


async def leave_caches(runtime: Runtime, buried: Buried) -> None:
    """Last, so that no process still has a snapshot on its way to Redis."""
    for address in buried:
        await runtime.loader.erase(address.key)


async def _remove(runtime: Runtime, address: Address) -> Holdings:
    log = runtime.log
    holdings = await holdings_of(log, address)
    places = await places_of(runtime.vault, address.key)
    await log.segments.delete(address.key, [*holdings.archives, *places])
    await forget_places(runtime.vault, address.key)
    await shred_holdings(log, holdings)
    if log.keyring is not None:
        await log.keyring.destroy(address.key)
    return holdings
