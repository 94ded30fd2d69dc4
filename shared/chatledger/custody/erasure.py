"""Erasing conversations: an order in the vault, a permanent tombstone, then every copy.

Each step can be repeated, and the order stays until the last. So any process can finish it.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import starmap

from chatledger.core import Core
from chatledger.custody import shredder
from chatledger.custody.holds import HoldRegister
from chatledger.custody.orders import (
    ERASURES,
    ErasedConversation,
    ErasureOrder,
    ErasureReason,
    ErasureTarget,
    run_shielded,
    store_order,
    unfinished,
)
from chatledger.custody.receipts import Erasure, ErasureReceipt, usage_on
from chatledger.custody.restore_list import (
    KeyRevoked,
    UsageKept,
    add_to_list,
    erase_rules,
    revoking,
)
from chatledger.custody.shredder import Tombstones
from chatledger.custody.targets import nothing_matched, resolve
from chatledger.domain.events import ConversationErased
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ConversationId, key_of, new_id, parent_of, project_record, user_id
from chatledger.domain.projects import Project
from chatledger.domain.values import Json
from chatledger.errors import Held, InvalidInput, Unavailable
from chatledger.log.address import Address
from chatledger.log.commit import Damaged, Record
from chatledger.log.erased_owners import note_owners
from chatledger.log.inventory import Inventory, take_inventory
from chatledger.log.vault import Vault
from chatledger.store.maintenance import MaintenanceRun
from chatledger.support.tasks import map_concurrently
from chatledger.turns.threads import opened_in
from chatledger.views.history.erased_usage import usage_to_keep
from chatledger.views.history.monitoring import Cutoffs, is_overdue, threads_of

USER_STAMPS = "user_stamps"
"""A browser token carries its user's stamp, which each erasure of the user replaces."""

_CONVERSATIONS_PER_ORDER = 2000
_JOIN_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class Eraser:
    """Checks holds, stores the order, appends tombstones, and has the copies removed."""

    _core: Core
    _holds: HoldRegister

    async def erase_named(
        self, conversation: str | None, user: str | None, actor: str, *, dry_run: bool
    ) -> ErasureReceipt:
        """Erase one conversation, or all of a user's, whose browser tokens then end."""
        if conversation is not None and (parent := parent_of(conversation)):
            raise InvalidInput(f"a thread is erased only with its conversation: erase {parent}")
        _, chosen = await resolve(self._core, conversation, user)
        if dry_run or user is not None:
            await self._holds.require_none(chosen, "erasing")
        if user is not None and not dry_run:
            await _revoke_user_tokens(self._core.vault, user_id(user))
            await _revoke_user_keys(self._core, user_id(user), actor)
            _, chosen = await resolve(self._core, None, user)  # The tokens may have begun more.
        if dry_run:
            log = self._core.log
            found = await map_concurrently(partial(take_inventory, log), map(log.address, chosen))
            named = [*map(_erasure, found, map(str, chosen))]
            receipt = ErasureReceipt(datetime.now(UTC), actor, True, named)
        else:
            scope = HoldTarget(user=user and key_of(user_id(user)))
            receipt = await self.erase(chosen, actor, "requested", scope.user)
            await erase_rules(self._core, lambda rules: rules.scope == scope)
        if not (chosen or receipt.resumed):
            raise nothing_matched(user, None)
        return receipt

    async def erase(
        self,
        conversations: Sequence[ConversationId],
        actor: str,
        reason: ErasureReason,
        user_key: str | None = None,
    ) -> ErasureReceipt:
        """Erase them all, or none if one is held. Interrupted erasures are finished too."""
        await self._holds.require_none(conversations, "erasing")
        signer = await self._core.log.signers.signer()
        work = self._execute(conversations, actor, reason, user_key)
        advice = "The erasure has begun: run it again to finish it"
        erased = await run_shielded(self._core.tasks, work, advice)
        if held := [each for each in conversations if each.root.key not in erased]:
            raise Held(f"{held[0]} was put under legal hold just now. The others are erased")
        keys = (key for each in conversations for key in (each.root.key, each.key))
        ours = [erased.pop(key) for key in keys if key in erased]
        receipt = ErasureReceipt(datetime.now(UTC), actor, False, ours, list(erased.values()))
        return signer.sign_fields("receipt", receipt)

    async def resume(self, run: MaintenanceRun) -> None:
        """Finish the erasures that no living process is working on."""

        async def take_over(order: ErasureOrder) -> None:
            await self._core.leases.wait_for_expiry(order.id)
            if order in await unfinished(self._core):
                with run.attempt(f"order {order.id}"):
                    await self._finish(order)

        await map_concurrently(take_over, await unfinished(self._core))

    async def _execute(
        self,
        conversations: Sequence[ConversationId],
        actor: str,
        reason: ErasureReason,
        user_key: str | None,
    ) -> dict[str, Erasure]:
        """Store orders and finish them. One under way for these, or for this user, is joined."""
        keys = {each.root.key for each in conversations}

        def is_ours(each: ErasureTarget) -> bool:
            return each.key in keys or (user_key is not None and each.target.user == user_key)

        begun = await unfinished(self._core)
        joined = [
            order
            for order in begun
            if order.reason == "requested"  # Retention may yet spare what its order names.
            and any(map(is_ours, order.conversations))
            and not await self._is_abandoned(order)
        ]
        taken = {each.key for order in joined for each in order.conversations}
        targets = [
            ErasureTarget(each.project, each.key, HoldTarget.of(each))
            for each in dict.fromkeys(each.root for each in conversations)
            if each.key not in taken
        ]
        orders = [
            ErasureOrder(new_id(), actor, reason, targets[start : start + _CONVERSATIONS_PER_ORDER])
            for start in range(0, len(targets), _CONVERSATIONS_PER_ORDER)
        ]
        erased: list[Erasure] = []
        await note_owners(self._core.vault, conversations, user_key)
        with ExitStack() as leases:  # An order that waits its turn is not abandoned.
            for order in orders:
                leases.enter_context(self._core.leases.hold(order.id))
                await store_order(self._core, ERASURES, order.id, order)
            for order in orders:
                erased += await self._finish(order)
        for order in joined:
            erased += await self._join(order, is_ours)
        # Last, so that an earlier one that cannot be finished does not hold these up.
        for order in begun:
            if await self._is_abandoned(order):
                erased = await self._finish(order) + erased
        return {each.key: each for each in erased}

    async def _finish(self, order: ErasureOrder) -> list[Erasure]:
        """Remove every copy of the order's conversations, but for one that a hold reached first.

        Their threads follow them, and are removed first, since only the parents' events name them.
        """
        with self._core.leases.hold(order.id):
            targets = {
                self._core.log.address_by_key(each.project, each.key): each.target
                for each in order.conversations
            }
            heads = await map_concurrently(
                lambda address: self._append_tombstone(address, targets[address], order), targets
            )
            parents = {each: head for each, head in zip(targets, heads, strict=True) if head}
            threads = await self._tombstone_threads(parents, order)
            tombstoned = parents | threads
            listed = [ErasedConversation(address.project, address.key) for address in tombstoned]
            usage = await self._usage_kept(tombstoned)
            await add_to_list(self._core, *listed, *starmap(UsageKept, usage.items()))
            # Readers use the views, so they go first. But the log need not wait for them.
            with suppress(Unavailable):
                await shredder.erase_from_views(self._core, tombstoned)
            removed = await shredder.erase_from_log(self._core, threads) if threads else []
            await shredder.erase_from_caches(self._core, threads)
            erased = [*map(_erasure, await shredder.erase_from_log(self._core, parents) + removed)]
            await shredder.scrub_views(self._core, tombstoned)
            await shredder.erase_from_caches(self._core, tombstoned)
            keys = {address.key for address in parents}
            await erase_rules(self._core, lambda rules: rules.scope.conversation in keys)
            await self._core.vault.delete(ERASURES, order.id)
            return [replace(each, usage=usage.get(each.key, [])) for each in erased]

    async def _tombstone_threads(self, parents: Tombstones, order: ErasureOrder) -> Tombstones:
        """A thread that has not begun gets one too, so that its first commit fails its guard."""
        log = self._core.log
        named = await map_concurrently(partial(opened_in, log), parents)
        threads = {log.address(each) for some in named for each in some}
        with suppress(Unavailable):  # A restored or damaged parent may not name them all.
            keys = [address.key for address in parents]
            threads.update(
                map(log.address, await self._core.views.read_stale("history", threads_of, keys))
            )
        heads = await map_concurrently(lambda at: self._append_tombstone(at, None, order), threads)
        return {each: head for each, head in zip(threads, heads, strict=True) if head}

    async def _join(
        self, order: ErasureOrder, is_ours: Callable[[ErasureTarget], bool]
    ) -> list[Erasure]:
        """Wait for whoever is at work on an order, and finish it if they stop."""
        while await self._core.vault.get(ERASURES, order.id):
            if await self._is_abandoned(order):
                return await self._finish(order)
            await asyncio.sleep(_JOIN_SECONDS)
        tombstoned = {}
        for each in filter(is_ours, order.conversations):
            address = self._core.log.address_by_key(each.project, each.key)
            if tombstone := await self._core.log.tombstone(address):
                tombstoned[address] = tombstone
        usage = await self._usage_kept(tombstoned)
        return [Erasure(at.key, at.project, 0, 0, 0, usage.get(at.key, [])) for at in tombstoned]

    async def _is_abandoned(self, order: ErasureOrder) -> bool:
        """Whether it is still unfinished, and no process says that it is at work on it."""
        return bool(
            await self._core.vault.get(ERASURES, order.id)
            and not await self._core.leases.is_held_anywhere(order.id)
        )

    async def _append_tombstone(
        self, address: Address, target: HoldTarget | None, order: ErasureOrder
    ) -> Record | None:
        """The conversation's tombstone. The guard proves that no hold or message came since.

        A thread has no `target`, since its parent's tombstone has decided.
        """
        log = self._core.log
        while (head := await log.head(address)) is None or not await log.is_erasure(head):
            if target and await self._holds.keeps(target):
                return None
            if target and order.reason == "retention" and not await self._is_overdue(address):
                return None
            event = ConversationErased(reason=order.reason, usage=await usage_to_keep(log, address))
            await log.append_tombstone(address, head, event, order.actor)
        return head

    async def _is_overdue(self, address: Address) -> bool:
        """Whether retention still wants it. An order may be old by the time that its turn comes."""
        settings = (await self._core.loader.state(project_record(address.project))).settings
        cutoffs = Cutoffs.of(Project.stored(settings), datetime.now(UTC))
        return await self._core.views.read_fresh("history", is_overdue, address.key, cutoffs)

    async def _usage_kept(self, tombstoned: Tombstones) -> dict[str, list[Json]]:
        kept = {}
        for tombstone in tombstoned.values():
            with suppress(Damaged):
                if usage := usage_on(await self._core.log.open(tombstone)):
                    kept[tombstone.key] = usage
        return kept


async def _revoke_user_tokens(vault: Vault, user: str) -> None:
    """Every token that was issued for this user so far stops working, on every gateway."""
    await vault.put(USER_STAMPS, user, {"stamp": new_id()})
    # Only a replacement is announced to the processes that have cached the item's absence.
    while item := await vault.get(USER_STAMPS, user):
        if await vault.put(USER_STAMPS, user, {"stamp": new_id()}, item.revision):
            return


async def _revoke_user_keys(core: Core, user: str, actor: str) -> None:
    """Shred the person's own API keys, which hold their id."""
    for key in [key async for key, _ in core.vault.items("apikey") if key.get("user") == user]:
        async with revoking(core, KeyRevoked(key["id"])):
            await core.vault.delete("apikey", key["id"])
            await core.record_act(actor, "key.revoked", {"id": key["id"], "personal": True})


def _erasure(inventory: Inventory, name: str | None = None) -> Erasure:
    address = inventory.address
    counts = len(inventory.commits), len(inventory.blob_chunks), len(inventory.archives)
    return Erasure(address.key, address.project, *counts, id=name)
