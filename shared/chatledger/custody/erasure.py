"""Erasing conversations: an order in the vault, a permanent tombstone, then every copy.

Each step can be repeated, and the order stays until the last. So any process can finish it.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice, product
from pathlib import Path

from sqlalchemy import Connection

from chatledger.custody.archiving import archive_locations, forget_archive_locations
from chatledger.custody.erasure_records import (
    ORDERS,
    ErasedConversation,
    Erasure,
    ErasureOrder,
    ErasureReason,
    ErasureReceipt,
    ErasureTarget,
    store_order,
    unfinished,
)
from chatledger.custody.holds import HoldRegister, TargetResolver, nothing_matched
from chatledger.custody.purging import Purger
from chatledger.custody.redaction_records import RedactedConversation
from chatledger.custody.restore_list import UsageKept, add_to_list, read_receipts
from chatledger.domain.events import ConversationErased
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ConversationId, key_of, new_id, project_record, user_id
from chatledger.domain.projects import Project
from chatledger.errors import Conflict, Held, LedgerError, Unavailable, UpgradeNeeded
from chatledger.log.address import Address, key_address
from chatledger.log.commit import Damaged, Record
from chatledger.log.inventory import Inventory, readable_commits, shred_inventory, take_inventory
from chatledger.log.leases import Leases
from chatledger.log.log import Log
from chatledger.log.notices import announce_erasure
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.store.loader import Loader
from chatledger.store.maintenance import MaintenanceRun
from chatledger.support.tasks import Tasks, map_concurrently, until_all_end
from chatledger.views.history.erased_usage import usage_to_keep
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.erase import clear_other_generations, remove_stale_scratch
from chatledger.views.runner.store import ViewStore
from chatledger.views.view import AnyView

USER_STAMPS = "user_stamps"
"""A browser token carries its user's stamp, which each erasure of the user replaces."""

Tombstones = dict[Address, Record]
"""Conversations, and their tombstones."""

EraseVectors = Callable[[Connection, Collection[str]], None]
"""Deletes the embeddings of the conversations with these keys."""

_CONVERSATIONS_PER_ORDER = 2000
_JOIN_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class Shredder:
    """Removes every copy of conversations that have their tombstones."""

    _log: Log
    _vault: Vault
    _loader: Loader
    _store: ViewStore
    _catch_up: ViewCatchUp
    _purger: Purger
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
        if inventory.archives:
            await self._purger.wait_until_clear(address.partition)
        places = await archive_locations(self._vault, address.key)
        await log.segments.delete(address.key, [*inventory.archives, *places])
        await forget_archive_locations(self._vault, address.key)
        await shred_inventory(log, inventory)
        if log.keyring is not None:
            await log.keyring.destroy(address.key)
        return inventory


@dataclass(frozen=True, slots=True)
class Eraser:
    """Checks holds, stores the order, appends tombstones, and has the copies removed."""

    _log: Log
    _vault: Vault
    _leases: Leases
    _loader: Loader
    _targets: TargetResolver
    _holds: HoldRegister
    _shredder: Shredder
    _tasks: Tasks
    _settings: Settings

    async def erase_named(
        self, conversation: str | None, user: str | None, actor: str, *, dry_run: bool
    ) -> ErasureReceipt:
        """Erase one conversation, or all of a user's, whose browser tokens then end."""
        _, chosen = await self._targets.resolve(conversation, user)
        if user is not None and not dry_run:
            await self._require_erasable(chosen)
            await _revoke_user_tokens(self._vault, user_id(user))
            # Again, for what the tokens wrote meanwhile.
            _, chosen = await self._targets.resolve(None, user)
        receipt = await self.erase(chosen, actor, dry_run=dry_run, user=user)
        if user is not None and (unnamed := await self._targets.unnamed()):
            raise UpgradeNeeded(
                f"{len(chosen):,} of the user's conversations {'would be' if dry_run else 'are'} "
                f"erased, but only a newer release can tell whose {unnamed:,} more are: "
                "upgrade, and erase again"
            )
        if not (chosen or receipt.resumed):
            raise nothing_matched(user, None)
        return receipt

    async def erase(
        self,
        conversations: Sequence[ConversationId],
        actor: str,
        *,
        reason: ErasureReason = "requested",
        dry_run: bool = False,
        user: str | None = None,
    ) -> ErasureReceipt:
        """Erase them all, or none if one is held. Interrupted erasures are finished too.

        One that is under way for any of them, or for others of this `user`, is waited for.
        """
        await self._require_erasable(conversations)
        log = self._log
        if dry_run:
            inventories = await map_concurrently(
                lambda each: take_inventory(log, log.address(each)), conversations
            )
            return ErasureReceipt(datetime.now(UTC), actor, True, [*map(_erasure, inventories)])
        signer = await log.signers.signer()
        # It goes on if the caller leaves, since the conversations are soon beyond use.
        work = self._execute_order(conversations, actor, reason, user and key_of(user_id(user)))
        erased = await asyncio.shield(self._tasks.spawn(work))
        if isinstance(erased, LedgerError):
            raise erased
        found = []
        for conversation in conversations:
            if (done := erased.pop(conversation.key, None)) is None:
                raise Held(
                    f"{conversation} was put under legal hold just now. The others are erased"
                )
            found.append(done)
        receipt = ErasureReceipt(datetime.now(UTC), actor, False, found, list(erased.values()))
        return signer.sign_fields("receipt", receipt)

    async def resume(self, run: MaintenanceRun) -> None:
        """Finish the erasures that no living process is working on."""

        async def take_over(order: ErasureOrder) -> None:
            await self._leases.wait_for_expiry(order.id)
            if order in await unfinished(self._vault, self._log.signers):
                with run.attempt(f"order {order.id}"):
                    await self._finish(order)

        await map_concurrently(take_over, await unfinished(self._vault, self._log.signers))

    async def check_receipts(self, file: str | Path) -> int:
        """Require that this ledger signed each receipt in a file, and has done what it says.

        Returns how many conversations they name.
        """
        log, roster = self._log, await self._log.signers.refresh()
        erased = read_receipts(Path(file), [*roster.keys, *roster.retired])
        for each in erased:
            address = key_address(each.project, each.key, log.layout.partitions)
            if (head := await log.head(address)) and await log.is_erasure(head):
                continue
            if not isinstance(each, RedactedConversation):
                raise Conflict(f"{file} names {each.key}, which this ledger has not erased")
            firsts = [commit.events[0] async for commit in readable_commits(log, address)]
            if each.id not in (getattr(event, "redaction", None) for event in firsts):
                raise Conflict(f"{file} names {each.key}, which this ledger has not redacted")
        return len({each.key for each in erased})

    async def _require_erasable(self, conversations: Sequence[ConversationId]) -> None:
        """Raise `Held` if a hold keeps any of them."""
        log = self._log
        users = {HoldTarget(user=HoldTarget.of(each).user) for each in conversations}
        unregistered = [hold for user in users for hold in await self._holds.unregistered(user)]

        async def check(conversation: ConversationId) -> None:
            address = log.address(conversation)
            if blocker := await self._holds.erasure_blocker(
                HoldTarget.of(conversation), unregistered
            ):
                raise Held(f"{conversation} {blocker}: release that hold before erasing")
            if (head := await log.head(address)) and await self._is_marked(address, head):
                raise Held(f"{conversation} is under legal hold: release it before erasing")

        await map_concurrently(check, conversations)

    async def _finish(self, order: ErasureOrder) -> list[Erasure]:
        """Remove every copy of the order's conversations, but for one that a hold reached first."""
        with self._leases.hold(order.id):
            partitions = self._log.layout.partitions
            targets = {
                key_address(each.project, each.key, partitions): each.target
                for each in order.conversations
            }
            heads = await map_concurrently(
                lambda address: self._append_tombstone(address, targets[address], order), targets
            )
            tombstoned = {each: head for each, head in zip(targets, heads, strict=True) if head}
            listed = [ErasedConversation(address.project, address.key) for address in tombstoned]
            totals = await self._usage_kept(tombstoned)
            await add_to_list(self._settings, *listed, *totals)
            # Readers use the views, so they go first. But the log need not wait for them.
            with suppress(Unavailable):
                await self._shredder.erase_from_views(tombstoned)
            erased = [*map(_erasure, await self._shredder.erase_from_log(tombstoned))]
            await self._shredder.scrub_views(tombstoned)
            await self._shredder.erase_from_caches(tombstoned)
            await self._vault.delete(ORDERS, order.id)
            usage = {each.key: each.usage for each in totals}
            return [replace(each, usage=usage.get(each.key, [])) for each in erased]

    async def _execute_order(
        self,
        conversations: Sequence[ConversationId],
        actor: str,
        reason: ErasureReason,
        user_key: str | None,
    ) -> dict[str, Erasure] | LedgerError:
        keys = {each.key for each in conversations}

        def is_ours(each: ErasureTarget) -> bool:
            return each.key in keys or (user_key is not None and each.target.user == user_key)

        erased: dict[str, Erasure] = {}
        try:
            begun, orders = await unfinished(self._vault, self._log.signers), []
            joined = [
                order
                for order in begun
                if order.reason == "requested"  # Retention may yet spare what its order names.
                and any(map(is_ours, order.conversations))
                and not await self._is_abandoned(order)
            ]
            taken = {each.key for order in joined for each in order.conversations}
            listed = (
                ErasureTarget(each.project, each.key, HoldTarget.of(each))
                for each in conversations
                if each.key not in taken
            )
            with ExitStack() as held:  # An order that waits its turn is not abandoned.
                while some := list(islice(listed, _CONVERSATIONS_PER_ORDER)):
                    orders.append(order := ErasureOrder(new_id(), actor, reason, some))
                    held.enter_context(self._leases.hold(order.id))
                    await store_order(self._vault, self._log.signers, order)
                for order in orders:
                    erased |= {each.key: each for each in await self._finish(order)}
            for order in joined:
                erased |= {each.key: each for each in await self._join(order, is_ours)}
            # Last, so that an earlier one that cannot be finished does not hold these up.
            for order in begun:
                if await self._is_abandoned(order):
                    erased = {each.key: each for each in await self._finish(order)} | erased
        except Unavailable as error:
            error.args = (f"{error}. The erasure has begun: run it again to finish it",)
            return error
        except LedgerError as error:
            return error
        return erased

    async def _join(
        self, order: ErasureOrder, is_ours: Callable[[ErasureTarget], bool]
    ) -> list[Erasure]:
        """Wait for whoever is at work on an order, and finish it if they stop."""
        while await self._vault.get(ORDERS, order.id):
            if await self._is_abandoned(order):
                return await self._finish(order)
            await asyncio.sleep(_JOIN_SECONDS)
        log, tombstoned = self._log, {}
        for each in filter(is_ours, order.conversations):
            address = key_address(each.project, each.key, log.layout.partitions)
            if (head := await log.head(address)) and await log.is_erasure(head):
                tombstoned[address] = head
        usage = {each.key: each.usage for each in await self._usage_kept(tombstoned)}
        return [Erasure(at.key, at.project, 0, 0, 0, usage.get(at.key, [])) for at in tombstoned]

    async def _is_abandoned(self, order: ErasureOrder) -> bool:
        """Whether it is still unfinished, and no process says that it is at work on it."""
        return bool(
            await self._vault.get(ORDERS, order.id)
            and not await self._leases.is_held_anywhere(order.id)
        )

    async def _append_tombstone(
        self, address: Address, target: HoldTarget, order: ErasureOrder
    ) -> Record | None:
        """The conversation's tombstone. The guard proves that no hold or message came since."""
        log = self._log
        while (head := await log.head(address)) is None or not await log.is_erasure(head):
            if await self._holds.erasure_blocker(target) or (
                head and await self._is_marked(address, head)
            ):
                return None
            if order.reason == "retention" and not await self._is_overdue(address):
                return None
            event = ConversationErased(reason=order.reason, usage=await usage_to_keep(log, address))
            await log.append_tombstone(address, head, event, order.actor)
        return head

    async def _is_overdue(self, address: Address) -> bool:
        """Whether retention still wants it. An order may be old by the time that its turn comes."""
        settings = (await self._loader.state(project_record(address.project))).settings
        return await self._targets.is_overdue(address, Project.stored(settings))

    async def _usage_kept(self, tombstoned: Tombstones) -> list[UsageKept]:
        kept = []
        for tombstone in tombstoned.values():
            with suppress(Damaged):
                event = (await self._log.open(tombstone)).events[0]
                if usage := event.model_dump(mode="json", exclude_none=True).get("usage"):
                    kept.append(UsageKept(tombstone.key, usage))
        return kept

    async def _is_marked(self, address: Address, head: Record) -> bool:
        if await self._log.is_erasure(head):
            return False
        try:
            commit = await self._log.open(head)
            return (await self._loader.state(ConversationId.parse(commit.conversation))).held
        except Damaged:  # Damage must not shield a conversation from erasure, nor lift its hold.
            return (await take_inventory(self._log, address)).held


async def _revoke_user_tokens(vault: Vault, user: str) -> None:
    """Every token that was issued for this user so far stops working, on every gateway."""
    await vault.put(USER_STAMPS, user, {"stamp": new_id()})
    # Only a replacement is announced to the processes that have cached the item's absence.
    while item := await vault.get(USER_STAMPS, user):
        if await vault.put(USER_STAMPS, user, {"stamp": new_id()}, item.revision):
            return


def _erasure(inventory: Inventory) -> Erasure:
    address = inventory.address
    counts = len(inventory.commits), len(inventory.blob_chunks), len(inventory.archives)
    return Erasure(address.key, address.project, *counts)
