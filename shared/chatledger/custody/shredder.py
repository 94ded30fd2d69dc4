"""Removing the copies of what was erased or redacted: from views, log, archives and caches."""

import asyncio
from itertools import product

from sqlalchemy import Connection

from chatledger.core import Core
from chatledger.custody.archiving import ARCHIVE_LOCATIONS, find_archives
from chatledger.log.address import Address
from chatledger.log.commit import Record
from chatledger.log.inventory import Inventory, shred_inventory, take_inventory
from chatledger.log.notices import announce_erasure
from chatledger.support.tasks import map_concurrently, until_all_end
from chatledger.views.runner.erase import clear_other_generations
from chatledger.views.runner.verify import remove_stale_scratch
from chatledger.views.view import AnyView

Tombstones = dict[Address, Record]
"""Conversations, each with its tombstone or its redaction's marker."""


async def erase_from_views(core: Core, tombstoned: Tombstones) -> None:
    """Each view deletes its rows when it reaches a tombstone."""
    ends = {
        address.partition: tombstone.seq
        for address, tombstone in sorted(tombstoned.items(), key=lambda item: item[1].seq)
    }
    views = await core.store.in_use()
    await map_concurrently(
        lambda pair: core.catch_up.reach(pair[0], *pair[1]), product(views, ends.items())
    )
    await core.store.database.write(core.erase_vectors, [address.key for address in tombstoned])
    for address in tombstoned:
        await announce_erasure(core.log.connection, address.key)


async def erase_from_log(core: Core, tombstoned: Tombstones) -> list[Inventory]:
    """Remove the archives, commits, blobs and keys. Returns what there was.

    Each delete rewrites a whole block, so the partitions run concurrently.
    """

    async def one_by_one(partition: int) -> list[Inventory]:
        return [await _remove(core, each) for each in tombstoned if each.partition == partition]

    found = await until_all_end(*map(one_by_one, core.log.partitions))
    return [inventory for some in found for inventory in some]


async def scrub_views(core: Core, tombstoned: Tombstones) -> None:
    """Once the log has no copy left, clear the views' other generations and their files."""
    store = core.store

    def clear(sql: Connection, view: AnyView) -> None:
        for address, tombstone in tombstoned.items():
            clear_other_generations(sql, view, address.partition, tombstone)

    for view in store.views.values():
        await store.database.write(clear, view)
    await erase_from_views(core, tombstoned)
    await store.database.scrub()
    await asyncio.to_thread(remove_stale_scratch, core.settings.data_dir.expanduser())


async def erase_from_caches(core: Core, tombstoned: Tombstones) -> None:
    """Last, so that no process still has a snapshot on its way to Redis."""
    for address in tombstoned:
        await core.loader.erase(address.key)


async def _remove(core: Core, address: Address) -> Inventory:
    log = core.log
    inventory = await take_inventory(log, address)
    await log.segments.delete(address.key, await find_archives(core, address, inventory.archives))
    await core.vault.delete(ARCHIVE_LOCATIONS, address.key)
    await shred_inventory(log, inventory)
    if log.keyring is not None:
        await log.keyring.destroy(address.key)
    return inventory
