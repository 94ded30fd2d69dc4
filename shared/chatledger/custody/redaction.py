"""Redacting: an order in the vault, a marker that restates the conversation, then every old copy.

Each step can be repeated, and the order stays until the last. So any process can finish it.
"""

import asyncio
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import msgspec

from chatledger.core import Core
from chatledger.custody import shredder
from chatledger.custody.archiving import find_archives
from chatledger.custody.holds import HoldRegister
from chatledger.custody.orders import (
    REDACTIONS,
    RedactionOrder,
    RunningRedaction,
    being_redacted,
    is_marker_of,
    read_orders,
    store_order,
)
from chatledger.custody.receipts import RedactionReceipt
from chatledger.custody.redaction_chain import Chain
from chatledger.custody.restore_list import add_to_list
from chatledger.custody.targets import conversations_of
from chatledger.domain import redaction
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.events import ConversationRedacted, Event, MessagesWithdrawn
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ANONYMOUS, ConversationId, key_of, new_id
from chatledger.domain.prompt.quotes import quoted_keys
from chatledger.domain.redaction import Events
from chatledger.errors import Busy, Erased, Held, Misconfigured, TooLarge
from chatledger.log.address import Address
from chatledger.log.attachments import AttachmentStore
from chatledger.log.blobs import POINTER_PREFIX, shred_blob
from chatledger.log.commit import Commit, CommitBody, Record
from chatledger.log.connection import RETRY_FOR_SECONDS
from chatledger.log.inventory import readable_commits
from chatledger.log.secure_delete import shred_paced
from chatledger.log.signing import signed_marker
from chatledger.store.maintenance import MaintenanceRun
from chatledger.support.tasks import map_concurrently

_MOST_BYTES = 128 * 2**20
"""The marker holds the whole conversation, and must fit one line of a bundle."""
_CALL_WAIT_SECONDS = 20
_AT_ONCE = 8
"""Redactions that run together share a rewrite of SQLite's file."""


@dataclass(frozen=True, slots=True)
class Redactor:
    """Carries out orders: appends each marker, and has the old copies removed."""

    _core: Core
    _holds: HoldRegister

    async def resume(self, run: MaintenanceRun) -> None:
        """Finish the redactions that no living process is working on."""
        for key in await being_redacted(self._core.vault):
            with run.attempt(f"redaction in {key}"):
                await self.take_over(key)

    async def repeat(self, entries: Collection[object]) -> None:
        """After a restore, redact again what the backup still holds, whatever is held by now."""
        orders = (each for each in entries if isinstance(each, RedactionOrder))
        for order in sorted(orders, key=lambda order: order.time):
            with suppress(Erased):
                await self.run([order], restoring=True)

    async def run(
        self, orders: list[RedactionOrder], *, restoring: bool = False
    ) -> list[RedactionReceipt | None]:
        """Store them all, and then finish each. A backup may have brought one back already."""
        with ExitStack() as stack:
            for order in orders:
                stack.enter_context(self._core.leases.hold(order.id))
                await store_order(self._core, REDACTIONS, order.id, RunningRedaction(order))
            stored = {each.order.id: each for each in await self._unfinished()}
            ours = [stored[order.id] for order in orders if order.id in stored]
            finish = partial(self._finish, restoring=restoring)
            return await map_concurrently(finish, ours, _AT_ONCE)

    async def take_over(self, key: str) -> None:
        """Finish those of a conversation's redactions that no process says it is at work on."""
        for running in await self._unfinished():
            order, leases = running.order, self._core.leases
            is_abandoned = order.key == key and not await leases.is_held_anywhere(order.id)
            if is_abandoned and running in await self._unfinished():
                with leases.hold(order.id), suppress(Held, Erased, Busy):
                    await self._finish(running)

    async def _unfinished(self) -> list[RunningRedaction]:
        return await read_orders(self._core, REDACTIONS, RunningRedaction)

    async def _finish(
        self, running: RunningRedaction, *, restoring: bool = False
    ) -> RedactionReceipt | None:
        """None if there was nothing to redact."""
        order, log, receipt = running.order, self._core.log, None
        address = log.address_by_key(order.project, order.key)
        try:
            marked = await self._mark(address, running, restoring=restoring)
        except (Held, Erased, Busy, TooLarge):
            # It has changed nothing, unless another process has appended the marker meanwhile.
            if not any([is_marker_of(c, order.id) async for c in readable_commits(log, address)]):
                await self._core.vault.delete(REDACTIONS, order.id)
            raise
        if marked:
            marker, running = marked
            order, receipt = running.order, RedactionReceipt.of(marker)
            if not (order.quoted or restoring):
                await add_to_list(self._core, order)
            await self._remove_copies(address, running)
            ours = ConversationId.parse(marker.conversation)
            others = await self._redact_quotes(ours, receipt.versions, order, restoring=restoring)
            receipt = replace(receipt, quoted_in=others)
        await self._core.vault.delete(REDACTIONS, order.id)
        return receipt

    async def _mark(
        self, address: Address, running: RunningRedaction, *, restoring: bool
    ) -> tuple[Commit, RunningRedaction] | None:
        """The order's marker. Its guard proves that no hold or message came since the reading."""
        order, clock = running.order, asyncio.get_running_loop().time
        deadline = clock() + _CALL_WAIT_SECONDS
        while (chain := await Chain.read(self._core.log, address)).links:
            for _, commit in chain.links:
                if is_marker_of(commit, order.id):
                    return commit, running
            conversation = ConversationId.parse(chain.links[-1][1].conversation)
            if not restoring:
                await self._holds.require_none([conversation], "redacting")
            if await self._end_turns(conversation, order):  # That also settles their deltas.
                continue
            if not (restoring or order.pads or order.quoted):
                order = await self._located(order, conversation, chain)
            events, versions = await asyncio.to_thread(chain.redacted, order)
            if not versions:
                break
            if not restoring and chain.has_open_call():
                if clock() > deadline:
                    raise Busy(f"a model is still reading {conversation}: redact it again later")
                await asyncio.sleep(0.2)
                continue
            running = await self._append_marker(address, order, chain, events, versions)
        return None

    async def _located(
        self, order: RedactionOrder, conversation: ConversationId, chain: Chain
    ) -> RedactionOrder:
        """The order, with the places of the texts that the conversation's rules find now."""
        rules, is_locked = await self._core.rules.covering(conversation)
        texts = await asyncio.to_thread(chain.found_by, rules)
        if order.message:  # A short message is too common for its like to go with it.
            texts = {text for text in texts if not text.startswith(redaction.EDGE)}
        found = redaction.find(chain.events, texts)
        if is_locked and not (found or order.message):
            raise Misconfigured("a standing redaction needs CHATLEDGER_PREVIOUS_SIGNING_KEY")
        places = tuple((chain.hashes[place.version], place) for place in found)
        return msgspec.structs.replace(order, places=places, time=datetime.now(UTC))

    async def _append_marker(
        self,
        address: Address,
        order: RedactionOrder,
        chain: Chain,
        events: Events,
        versions: list[int],
    ) -> RunningRedaction:
        log, last = self._core.log, chain.links[-1][1]
        records, kept = await asyncio.to_thread(chain.restated, events)
        if sum(len(each.blob or each.body) for each in records) > _MOST_BYTES:
            raise TooLarge(f"{last.conversation} is over {_MOST_BYTES:,} bytes: erase it instead")
        store = AttachmentStore(log, address)
        for reference in kept:  # The archives go, and may have the only copy.
            await store.put(reference, await store.read(reference))
        bodies = [record.body async for record in log.records(address)]
        running = RunningRedaction(
            order,
            [body for body in bodies if body.startswith(POINTER_PREFIX)],
            sorted(chain.attachments - {*kept}),
        )
        item = await self._core.vault.get(REDACTIONS, order.id)
        await store_order(self._core, REDACTIONS, order.id, running, item.revision if item else 0)
        redacted = ConversationRedacted(
            redaction=order.id,
            reason=order.reason,
            versions=versions,
            messages=[events[v]["id"] for v in versions if "message" in events[v]],
            source=order.quoted and order.quoted[0],
        )
        own: list[Event] = [redacted]
        if order.message and any(events[v]["type"] == "summary.created" for v in versions):
            own.append(MessagesWithdrawn(ids=[0], reason="deleted"))  # Its messages come back.
        body = CommitBody(
            conversation=last.conversation,
            time=datetime.now(UTC),
            actor=order.actor,
            events=own,
            attachments=kept or None,
        )
        body = signed_marker(await log.signers.signer(), last.position, body, records)
        deadline = asyncio.get_running_loop().time() + RETRY_FOR_SECONDS
        await log.append(address, last.position, body, deadline)
        return running

    async def _remove_copies(self, address: Address, running: RunningRedaction) -> None:
        """The conversation's key stays in use, so ciphertext is overwritten too."""
        log = self._core.log
        records = [record async for record in log.records(address)]
        if (marker := next((r for r in reversed(records) if r.is_redaction), None)) is None:
            return  # It was finished, and has been archived since.
        await shredder.erase_from_views(self._core, {address: marker})
        # Newest first, so that whatever is missing is always just before the marker.
        old = [record.seq for record in reversed(records) if record.seq < marker.seq]
        await shred_paced(log.connection, address.stream, old)
        records = [record async for record in log.records(address) if record.seq >= marker.seq]
        if marker not in records:  # It has been archived or redacted again meanwhile.
            await self._remove_copies(address, running)
            return
        opened, *later = [await log.open(record) for record in records]
        for pointer in set(running.pointers) - {record.body for record in records}:
            await shred_blob(log.connection, Record(address.subject, 0, "", pointer))
        sent_again = {reference for commit in later for reference in commit.attachments}
        for reference in set(running.attachments) - sent_again:
            await AttachmentStore(log, address).shred(reference)
        archives = [c.archive.location for _, c in opened.restated if c.archive]
        files = await find_archives(self._core, address, archives)
        if files and await self._is_still_due(address, running.order, marker):
            await log.segments.delete(address.key, files)
        await shredder.scrub_views(self._core, {address: marker})
        await shredder.erase_from_caches(self._core, {address: marker})

    async def _is_still_due(self, address: Address, order: RedactionOrder, marker: Record) -> bool:
        """Whether the files found so far are all from before the marker.

        Another process may have finished the order, and then a newer archive is the only copy.
        Nothing is archived while the order is stored, though a slow process may store it again.
        """
        log = self._core.log
        later = [await log.open(r) async for r in log.records(address) if r.seq > marker.seq]
        is_archived = any(commit.archive for commit in later)
        return not is_archived and bool(await self._core.vault.get(REDACTIONS, order.id))

    async def _redact_quotes(
        self, ours: ConversationId, versions: list[int], order: RedactionOrder, *, restoring: bool
    ) -> list[str]:
        """Take the hash out of each request that recalled the text. Returns their conversations."""
        quoted, found = (order.key, tuple(versions)), []
        for other, requests in [] if order.quoted else await self._quoting_requests(ours):
            if redaction.quoting(requests, *quoted):
                theirs = msgspec.structs.replace(
                    order, id=new_id(), key=other.key, places=(), message=None, quoted=quoted
                )
                with suppress(Erased):
                    await self.run([theirs], restoring=restoring)
                    found.append(other.key)
        return found

    async def recalling(self, conversation: ConversationId) -> list[ConversationId]:
        """The conversations that have recalled from this one, or from one of those."""
        others, reached = await self._quoting_requests(conversation), [conversation]
        for source in reached:
            reached += [
                other
                for other, requests in others
                if other not in reached and redaction.quoting(requests, source.key, None)
            ]
        return reached[1:]

    async def _quoting_requests(self, ours: ConversationId) -> list[tuple[ConversationId, Events]]:
        """The requests that quote or borrow, in its threads and its user's other conversations."""

        async def read(other: ConversationId) -> tuple[ConversationId, Events]:
            chain, log = Chain([]), self._core.log
            commits = readable_commits(log, log.address(other))
            chain.add([commit async for commit in commits if _quotes_or_borrows(commit)])
            return other, chain.events

        # `anonymous` is many strangers, who get no recall.
        near = HoldTarget.of(ours) if ours.user == ANONYMOUS else HoldTarget(user=key_of(ours.user))
        owned = await conversations_of(self._core, near)
        others = (each for each in owned if each.project == ours.project and each != ours)
        return await map_concurrently(read, others)

    async def _end_turns(self, conversation: ConversationId, order: RedactionOrder) -> bool:
        """Cancel the open turns, whose models may repeat the text. False if there was none."""
        turns = (await self._core.loader.current(conversation)).state.open_turns
        if turns and order.is_repeat:
            raise Busy(f"{conversation} has an open turn")
        for turn in reversed(turns):
            await self._core.writer.execute(
                conversation, EndTurn(turn.id, "cancelled", "redacted"), order.actor
            )
        return bool(turns)


def _quotes_or_borrows(commit: Commit) -> bool:
    borrows = any(event.type == "model.requested" and event.borrows for event in commit.events)
    return borrows or any(quoted_keys(commit.events))
