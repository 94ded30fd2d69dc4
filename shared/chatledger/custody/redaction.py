"""Redacting: an order in the vault, a marker that restates the conversation, then every old copy.

Each step can be repeated, and the order stays until the last. So any process can finish it.
"""

import asyncio
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import msgspec

from chatledger.core import Core
from chatledger.custody import shredder
from chatledger.custody.archiving import erase_archives
from chatledger.custody.holds import HoldRegister, checked_reason
from chatledger.custody.orders import (
    REDACTIONS,
    RedactionOrder,
    RunningRedaction,
    being_redacted,
    is_marker_of,
    read_orders,
    run_shielded,
    store_order,
)
from chatledger.custody.receipts import RedactionReceipt
from chatledger.custody.redaction_chain import Chain
from chatledger.custody.restore_list import add_to_list
from chatledger.custody.targets import resolve
from chatledger.domain import redaction
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.events import ConversationRedacted, Event, MessagesWithdrawn
from chatledger.domain.ids import (
    ANONYMOUS,
    RESERVED_PROJECTS,
    ConversationId,
    new_id,
    parse_conversation,
)
from chatledger.domain.prompt.quotes import quoted_keys
from chatledger.domain.redaction import SHORTEST_TEXT, Events
from chatledger.domain.values import storable
from chatledger.errors import (
    Busy,
    Erased,
    Held,
    InvalidInput,
    NotFound,
    TooLarge,
)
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


@dataclass(frozen=True, slots=True)
class Redactor:
    """Finds the text, appends the marker, and has the old copies removed."""

    _core: Core
    _holds: HoldRegister

    async def redact(
        self, name: str, text: str | None, message_id: int | None, reason: str | None, actor: str
    ) -> RedactionReceipt:
        """Take a text or a message out of a conversation, for good."""
        reason = checked_reason(reason)
        _check_request(text, message_id, reason)
        _, family = await resolve(self._core, name, None)
        conversation = parse_conversation(name)
        if conversation.project in RESERVED_PROJECTS:
            raise InvalidInput(f"{conversation} is one of the ledger's own records")
        signer = await self._core.log.signers.signer()
        await self._take_over(conversation.key)
        await self._holds.require_none([conversation], "redacting")
        others = [*family, *await self._recalling(conversation)] if text else []
        orders, missing = [], []
        for each in dict.fromkeys([conversation, *others]):
            try:
                orders.append(await self._locate(each, text, message_id, reason, actor))
            except NotFound as error:
                missing.append(error)
        if not orders:
            raise missing[0]
        advice = "The redaction has begun, and a service will finish it"
        ours, *rest = await run_shielded(self._core.tasks, self._run(orders), advice)
        if ours is None:
            raise NotFound(f"{conversation} has nothing left to redact there")
        keys = {
            key for each in (ours, *rest) if each for key in (each.key, *(each.quoted_in or ()))
        }
        return signer.sign_fields("receipt", replace(ours, quoted_in=sorted(keys - {ours.key})))

    async def resume(self, run: MaintenanceRun) -> None:
        """Finish the redactions that no living process is working on."""
        for key in await being_redacted(self._core.vault):
            with run.attempt(f"redaction in {key}"):
                await self._take_over(key)

    async def repeat(self, entries: Collection[object]) -> None:
        """After a restore, redact again what the backup still holds, whatever is held by now."""
        orders = (each for each in entries if isinstance(each, RedactionOrder))
        for order in sorted(orders, key=lambda order: order.time):
            with suppress(Erased):
                await self._run([order], restoring=True)

    async def _locate(
        self,
        conversation: ConversationId,
        text: str | None,
        message_id: int | None,
        reason: str | None,
        actor: str,
    ) -> RedactionOrder:
        """The order for what the caller names. Its turns end first, so that deltas are settled."""
        address, now = self._core.log.address(conversation), datetime.now(UTC)
        order = RedactionOrder(new_id(), address.project, address.key, actor, now, reason)
        while True:
            snapshot = await self._core.loader.current(conversation)
            chain = await self._chain(address)
            chain.add(snapshot.tail.commits() if snapshot.tail else ())
            if text is None:
                if (version := redaction.version_of(chain.events, message_id or 0)) is None:
                    raise NotFound(f"{conversation} has no message {str(message_id)[:40]}")
                return msgspec.structs.replace(order, message=(chain.hashes[version], version))
            data = await AttachmentStore(self._core.log, address).read_all([*chain.attachments])
            texts = redaction.spellings(text) | redaction.files_holding(chain.events, text, data)
            if not (found := redaction.find(chain.events, texts)):
                raise NotFound(f"{conversation} does not hold that text, and letter case counts")
            await self._holds.require_none([conversation], "redacting")
            if not await self._end_turns(conversation, actor):
                places = tuple((chain.hashes[place.version], place) for place in found)
                return msgspec.structs.replace(order, places=places)

    async def _run(
        self, orders: list[RedactionOrder], *, restoring: bool = False
    ) -> list[RedactionReceipt | None]:
        """Store them all, and then finish each. A backup may have brought one back already."""
        with ExitStack() as stack:
            for order in orders:
                stack.enter_context(self._core.leases.hold(order.id))
                await store_order(self._core, REDACTIONS, order.id, RunningRedaction(order))
            ids = [order.id for order in orders]
            stored = {each.order.id: each for each in await self._unfinished()}
            return [await self._finish(stored[n], restoring=restoring) for n in ids if n in stored]

    async def _take_over(self, key: str) -> None:
        """Finish those of a conversation's redactions that no process says it is at work on."""
        for running in await self._unfinished():
            order = running.order
            is_abandoned = order.key == key and not await self._core.leases.is_held_anywhere(
                order.id
            )
            if is_abandoned and running in await self._unfinished():
                with self._core.leases.hold(order.id), suppress(Held, Erased, Busy):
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
        except (Held, Erased, Busy, TooLarge):  # It has changed nothing.
            await self._core.vault.delete(REDACTIONS, order.id)
            raise
        if marked:
            marker, running = marked
            event = marker.events[0]
            assert isinstance(event, ConversationRedacted)
            if not (order.quoted or restoring):
                await add_to_list(self._core, order)
            await self._remove_copies(address, running)
            ours = ConversationId.parse(marker.conversation)
            others = await self._redact_quotes(ours, event.versions, order, restoring=restoring)
            receipt = RedactionReceipt.of(marker, others)
        await self._core.vault.delete(REDACTIONS, order.id)
        return receipt

    async def _mark(
        self, address: Address, running: RunningRedaction, *, restoring: bool
    ) -> tuple[Commit, RunningRedaction] | None:
        """The order's marker. Its guard proves that no hold or message came since the reading."""
        order, clock = running.order, asyncio.get_running_loop().time
        deadline = clock() + _CALL_WAIT_SECONDS
        while (chain := await self._chain(address)).links:
            for _, commit in chain.links:
                if is_marker_of(commit, order.id):
                    return commit, running
            events, versions = await asyncio.to_thread(chain.redacted, order)
            if not versions:
                break
            conversation = ConversationId.parse(chain.links[-1][1].conversation)
            if not restoring:
                await self._holds.require_none([conversation], "redacting")
            if await self._end_turns(conversation, order.actor):
                continue
            if not restoring and chain.has_open_call():
                if clock() > deadline:
                    raise Busy(f"a model is still reading {conversation}: redact it again later")
                await asyncio.sleep(0.2)
                continue
            running = await self._append_marker(address, order, chain, events, versions)
        return None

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
        in_use = {record.body for record in records if record.seq >= marker.seq}
        for pointer in set(running.pointers) - in_use:
            await shred_blob(log.connection, Record(address.subject, 0, "", pointer))
        opened, *later = [await log.open(r) for r in records if r.seq >= marker.seq]
        sent_again = {reference for commit in later for reference in commit.attachments}
        for reference in set(running.attachments) - sent_again:
            await AttachmentStore(log, address).shred(reference)
        archives = [c.archive.location for _, c in opened.restated if c.archive]
        if not any(commit.archive for commit in later):  # Else this order was finished before.
            await erase_archives(self._core, address, archives)
        await shredder.scrub_views(self._core, {address: marker})
        await shredder.erase_from_caches(self._core, {address: marker})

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
                    await self._run([theirs], restoring=restoring)
                    found.append(other.key)
        return found

    async def _recalling(self, conversation: ConversationId) -> list[ConversationId]:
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
        """The requests that quote, in each of the user's other conversations in the project."""
        if ours.user == ANONYMOUS:  # That is many strangers, who get no recall.
            return []

        async def read(other: ConversationId) -> tuple[ConversationId, Events]:
            chain, commits = (
                Chain([]),
                readable_commits(self._core.log, self._core.log.address(other)),
            )
            chain.add([commit async for commit in commits if any(quoted_keys(commit.events))])
            return other, chain.events

        _, owned = await resolve(self._core, None, ours.user)
        others = (each for each in owned if each.project == ours.project and each != ours)
        return await map_concurrently(read, others)

    async def _chain(self, address: Address) -> Chain:
        chain = await Chain.read(self._core.log, address)
        if chain.links and chain.links[-1][1].is_tombstone:
            raise Erased(f"the conversation {address.key} has been erased")
        return chain

    async def _end_turns(self, conversation: ConversationId, actor: str) -> bool:
        """Their models have read the text, and may repeat it. False if there was none."""
        turns = (await self._core.loader.current(conversation)).state.open_turns
        for turn in reversed(turns):
            await self._core.writer.execute(
                conversation, EndTurn(turn.id, "cancelled", "redacted"), actor
            )
        return bool(turns)


def _check_request(text: object, message_id: object, reason: str | None) -> None:
    if (text is None) == (message_id is None):
        raise InvalidInput("name either a text or a message_id to redact")
    if text is None:
        if type(message_id) is not int:
            raise InvalidInput("message_id must be a whole number")
    elif not isinstance(text, str) or len(storable(text, "the text").strip()) < SHORTEST_TEXT:
        raise InvalidInput(
            f"a text to redact needs at least {SHORTEST_TEXT} characters: "
            "give more of it, or its message_id"
        )
    elif reason and text in reason:
        raise InvalidInput("the reason is kept for good, so it must not hold the text")
