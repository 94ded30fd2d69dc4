"""Removing the copies of what was erased or redacted: from views, log, archives and caches."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import product

from sqlalchemy import Connection

from chatledger.custody.archiving import (
    archive_locations,
    forget_archive_locations,
    require_no_interrupted_purge,
)
from chatledger.log.address import Address
from chatledger.log.commit import Record
from chatledger.log.inventory import Inventory, shred_inventory, take_inventory
from chatledger.log.log import Log
from chatledger.log.notices import announce_erasure
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.store.loader import Loader
from chatledger.support.tasks import map_concurrently, until_all_end
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.erase import clear_other_generations
from chatledger.views.runner.store import ViewStore
from chatledger.views.runner.verify import remove_stale_scratch
from chatledger.views.view import AnyView

Tombstones = dict[Address, Record]
"""Conversations, each with its tombstone or its redaction's marker."""

EraseVectors = Callable[[Connection, Collection[str]], None]
"""Deletes the embeddings of the conversations with these keys."""


@dataclass(frozen=True, slots=True)
class Shredder:
    """Removes every copy of conversations that have their tombstones."""

    _log: Log
    _vault: Vault
    _loader: Loader
    _store: ViewStore
    _catch_up: ViewCatchUp
    _erase_vectors: EraseVectors
    _settings: Settings

    async def erase_from_views(self, tombstoned: Tombstones) -> None:
        """Each view deletes its rows when it reaches a tombstone."""
        ends = {
            address.partition: tombstone.seq
            for address, tombstone in sorted(tombstoned.items(), key=lambda item: item[1].seq)
        }
        views = await self._store.in_use()
        await map_concurrently(
            lambda pair: self._catch_up.reach(pair[0], *pair[1]), product(views, ends.items())
        )
        await self._store.database.write(
            self._erase_vectors, [address.key for address in tombstoned]
        )
        for address in tombstoned:
            await announce_erasure(self._log.connection, address.key)

    async def erase_from_log(self, tombstoned: Tombstones) -> list[Inventory]:
        """Remove the archives, commits, blobs and keys. Returns what there was.

        Each delete rewrites a whole block, so the partitions run concurrently.
        """

        async def one_by_one(partition: int) -> list[Inventory]:
            return [await self._remove(each) for each in tombstoned if each.partition == partition]

        found = await until_all_end(*map(one_by_one, self._log.partitions))
        return [inventory for some in found for inventory in some]

    async def erase_archives(self, address: Address, named: Sequence[str | None]) -> None:
        """Delete a conversation's files, from the locations that markers name and all others."""
        if named:
            await require_no_interrupted_purge(self._vault, address.partition)
        noted = await archive_locations(self._vault, address.key)
        await self._log.segments.delete(address.key, [*named, *noted])
        await forget_archive_locations(self._vault, address.key)

    async def scrub_views(self, tombstoned: Tombstones) -> None:
        """Once the log has no copy left, clear the views' other generations and their files."""
        store = self._store

        def clear(sql: Connection, view: AnyView) -> None:
            for address, tombstone in tombstoned.items():
                clear_other_generations(sql, view, address.partition, tombstone)

        for view in store.views.values():
            await store.database.write(clear, view)
        await self.erase_from_views(tombstoned)
        await store.database.scrub()
        await asyncio.to_thread(remove_stale_scratch, self._settings.data_dir.expanduser())

    async def erase_from_caches(self, tombstoned: Tombstones) -> None:
        """Last, so that no process still has a snapshot on its way to Redis."""
        for address in tombstoned:
            await self._loader.erase(address.key)

    async def _remove(self, address: Address) -> Inventory:
        log = self._log
        inventory = await take_inventory(log, address)
        await self.erase_archives(address, inventory.archives)
        await shred_inventory(log, inventory)
        if log.keyring is not None:
            await log.keyring.destroy(address.key)
        return inventory
