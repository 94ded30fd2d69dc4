"""Redacting: an order in the vault, a marker that restates the conversation, then every old copy.

Each step can be repeated, and the order stays until the last. So any process can finish it.
"""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Self

import msgspec
from pydantic import TypeAdapter

from chatledger.custody.archiving import archive_locations, forget_archive_locations
from chatledger.custody.erasure import Shredder
from chatledger.custody.holds import HoldRegister, TargetResolver, checked_reason
from chatledger.custody.purging import Purger
from chatledger.custody.redaction_records import (
    REDACTIONS,
    RedactionOrder,
    RedactionReceipt,
    RunningRedaction,
    being_redacted,
)
from chatledger.custody.restore_list import add_to_list
from chatledger.domain import redaction
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.events import ConversationRedacted, Event, MessagesWithdrawn
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ANONYMOUS, RESERVED_PROJECTS, ConversationId, new_id
from chatledger.domain.prompt.quotes import quoted_keys
from chatledger.domain.redaction import SHORTEST_TEXT, Events
from chatledger.domain.values import clone, storable
from chatledger.errors import (
    Busy,
    Erased,
    Held,
    InvalidInput,
    LedgerError,
    NotFound,
    TooLarge,
    Unavailable,
)
from chatledger.log.address import VAULT_STREAM, Address, key_address
from chatledger.log.attachments import AttachmentStore, references_in
from chatledger.log.blobs import POINTER_PREFIX, shred_blob
from chatledger.log.commit import Commit, CommitBody, PortableRecord, Record
from chatledger.log.connection import RETRY_FOR_SECONDS
from chatledger.log.inventory import readable_commits
from chatledger.log.leases import Leases
from chatledger.log.log import Log
from chatledger.log.packing import TimedDelta, pack
from chatledger.log.restating import replacement, signed_marker
from chatledger.log.secure_delete import shred_paced
from chatledger.log.signing import signer_of
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.store.loader import Loader
from chatledger.store.maintenance import MaintenanceRun
from chatledger.store.writer import Writer
from chatledger.support.tasks import Tasks

_MOST_BYTES = 128 * 2**20
"""The marker holds the whole conversation, and must fit one line of a bundle."""
_CALL_WAIT_SECONDS = 20
_EVENT = TypeAdapter[Event](Event)


@dataclass(slots=True)
class _Chain:
    """A conversation's commits, and their events as JSON."""

    links: list[tuple[PortableRecord, Commit]]
    events: Events = field(default_factory=dict)
    hashes: dict[int, str] = field(default_factory=dict)
    """That of the commit which holds each version."""

    @classmethod
    async def read(cls, log: Log, address: Address) -> Self:
        chain = cls([])
        async for link in log.read_as_stored(address):
            # What a marker restates may not have been removed yet.
            chain.links = [*link[1].restated] or chain.links
            chain.links.append(link)
        for _, commit in chain.links:
            chain.add(commit.with_deltas())
        return chain

    def add(self, commits: Iterable[Commit]) -> None:
        for commit in commits:
            for version, event in enumerate(commit.events, commit.first_version):
                self.events[version] = event.model_dump(mode="json", exclude_none=True)
                self.hashes[version] = commit.position.digest

    def redacted(self, order: RedactionOrder) -> tuple[Events, list[int]]:
        """The events after the order, and the versions that held its text."""
        events: Events = clone(self.events)
        if order.quoted:
            found = redaction.quoting(events, *order.quoted)
            redaction.forget_hashes(self.events, events, found.__contains__)
            return events, sorted(found)
        if order.message and self.hashes.get(order.message[1]) == order.message[0]:
            redaction.redact_message(events, order.message[1])
        places = [place for held, place in order.places if self.hashes.get(place.version) == held]
        redaction.redact_texts(events, *redaction.read(events, places))
        if versions := [v for v, event in events.items() if event != self.events[v]]:
            # A turn's fingerprint comes before its messages, in the same commit.
            start = next(
                c.start_version for _, c in self.links if c.position.version >= versions[0]
            )
            redaction.forget_hashes(self.events, events, lambda version: version >= start)
        return events, versions

    def restated(self, events: Events) -> tuple[list[PortableRecord], list[str]]:
        """Each commit or its replacement, and the attachments that they still name."""
        changed = {self.hashes[v] for v, event in events.items() if event != self.events[v]}
        # A tail's bytes may linger, and only the commit that opened it has their key.
        settled = {c.previous for _, c in self.links if c.packed and c.position.digest in changed}
        records, named = [], dict[str, None]()
        for stored, commit in self.links:
            is_marker = commit.restated or commit.archive
            if is_marker or commit.position.digest in changed | settled:
                body = _body_with(commit, events)
                records.append(replacement(commit, body))
                named |= dict.fromkeys(body.attachments or ())
            else:
                records.append(stored)
                named |= dict.fromkeys(commit.attachments)
        return records, list(named)

    def has_open_call(self, longest: timedelta) -> bool:
        """Whether a summary, a profile or a side call may yet bring the text back."""
        until: dict[str | None, datetime] = {}
        for _, commit in self.links:
            for event in commit.events:
                if event.type == "model.requested" and event.purpose:
                    until[event.call or event.purpose] = event.until or commit.time + longest
                elif event.type == "side.ended":
                    until.pop(event.call, None)
                elif event.type == "model.failed":
                    until.pop(event.purpose, None)
                elif event.type in ("summary.created", "profile.updated"):
                    until.pop(event.type.partition(".")[0], None)
        return any(time > datetime.now(UTC) for time in until.values())


def _body_with(commit: Commit, events: Events) -> CommitBody:
    def event_at(version: int) -> Event:
        return _EVENT.validate_python(
            {
                k: v
                for k, v in events[version].items()
                if not (commit.archive and k == "attachments")
            }
        )

    own = list(map(event_at, range(commit.first_version, commit.position.version + 1)))
    deltas = [
        TimedDelta(each.time, each.actor, event)
        for each in commit.deltas()
        if (event := event_at(each.position.version)).type == "turn.delta"
    ]
    return CommitBody(
        conversation=commit.conversation,
        time=commit.time,
        actor=commit.actor,
        events=own,
        deltas=pack(deltas, own) if deltas else None,
        attachments=references_in(own) or None,
    )


@dataclass(frozen=True, slots=True)
class Redactor:
    """Finds the text, appends the marker, and has the old copies removed."""

    _log: Log
    _vault: Vault
    _leases: Leases
    _loader: Loader
    _writer: Writer
    _targets: TargetResolver
    _holds: HoldRegister
    _shredder: Shredder
    _purger: Purger
    _tasks: Tasks
    _settings: Settings

    async def redact(
        self, name: str, text: str | None, message_id: int | None, reason: str | None, actor: str
    ) -> RedactionReceipt:
        """Take a text or a message out of a conversation, for good."""
        reason = checked_reason(reason)
        _check_request(text, message_id, reason)
        _, [conversation] = await self._targets.resolve(name, None)
        if conversation.project in RESERVED_PROJECTS:
            raise InvalidInput(f"{conversation} is one of the ledger's own records")
        signer = await self._log.signers.signer()
        await self._take_over(conversation.key)
        await self._require_no_hold(conversation)
        orders = [await self._locate(conversation, text, message_id, reason, actor)]
        for other in await self._recalling(conversation) if text else ():
            with suppress(NotFound):  # Its answers have not repeated the text.
                orders.append(await self._locate(other, text, None, reason, actor))

        async def finish() -> RedactionReceipt | LedgerError | None:
            try:
                ours, *others = await self._run(orders)
                keys = {key for each in others if each for key in (each.key, *each.quoted_in)}
                return ours and replace(
                    ours, quoted_in=sorted(keys.union(ours.quoted_in) - {ours.key})
                )
            except Unavailable as error:
                error.args = (f"{error}. The redaction has begun, and a service will finish it",)
                return error
            except LedgerError as error:
                return error

        receipt = await asyncio.shield(self._tasks.spawn(finish()))  # Even if the caller leaves.
        if not isinstance(receipt, RedactionReceipt):
            raise receipt or NotFound(f"{conversation} has nothing left to redact there")
        return signer.sign_fields("receipt", receipt)

    async def resume(self, run: MaintenanceRun) -> None:
        """Finish the redactions that no living process is working on."""
        for key in await being_redacted(self._vault):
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
        address, now = self._log.address(conversation), datetime.now(UTC)
        order = RedactionOrder(new_id(), address.project, address.key, actor, now, reason)
        while True:
            snapshot = await self._loader.current(conversation)
            chain = await self._chain(address)
            chain.add(snapshot.tail.commits() if snapshot.tail else ())
            if text is None:
                if (version := redaction.version_of(chain.events, message_id or 0)) is None:
                    raise NotFound(f"{conversation} has no message {str(message_id)[:40]}")
                return msgspec.structs.replace(order, message=(chain.hashes[version], version))
            named = list({each for _, commit in chain.links for each in commit.attachments})
            data = await AttachmentStore(self._log, address).read_all(named)
            texts = redaction.spellings(text) | redaction.files_holding(chain.events, text, data)
            if not (found := redaction.find(chain.events, texts)):
                raise NotFound(f"{conversation} does not hold that text, and letter case counts")
            await self._require_no_hold(conversation)
            if not await self._end_turns(conversation, actor):
                places = tuple((chain.hashes[place.version], place) for place in found)
                return msgspec.structs.replace(order, places=places)

    async def _run(
        self, orders: list[RedactionOrder], *, restoring: bool = False
    ) -> list[RedactionReceipt | None]:
        """Store them all, and then finish each. A backup may have brought one back already."""
        with ExitStack() as stack:
            for order in orders:
                stack.enter_context(self._leases.hold(order.id))
                await self._store(RunningRedaction(order), 0)
            ids = [order.id for order in orders]
            stored = {each.order.id: each for each in await self._unfinished()}
            return [await self._finish(stored[n], restoring=restoring) for n in ids if n in stored]

    async def _take_over(self, key: str) -> None:
        """Finish those of a conversation's redactions that no process says it is at work on."""
        for running in await self._unfinished():
            order = running.order
            is_abandoned = order.key == key and not await self._leases.is_held_anywhere(order.id)
            if is_abandoned and running in await self._unfinished():
                with self._leases.hold(order.id), suppress(Held, Erased, Busy):
                    await self._finish(running)

    async def _unfinished(self) -> list[RunningRedaction]:
        """An order that is not the ledger's is none."""
        return [
            msgspec.convert(value, RunningRedaction)
            async for value, seq in self._vault.items(REDACTIONS)
            if await self._log.signers.admits(signer_of("order", value), VAULT_STREAM, seq)
        ]

    async def _store(self, running: RunningRedaction, revision: int) -> None:
        signed = (await self._log.signers.signer()).sign_json("order", msgspec.to_builtins(running))
        await self._vault.put(REDACTIONS, running.order.id, signed, revision)

    async def _finish(
        self, running: RunningRedaction, *, restoring: bool = False
    ) -> RedactionReceipt | None:
        """None if there was nothing to redact."""
        order, log, receipt = running.order, self._log, None
        address = key_address(order.project, order.key, log.layout.partitions)
        try:
            marked = await self._mark(address, running, restoring=restoring)
        except (Held, Erased, Busy, TooLarge):  # It has changed nothing.
            await self._vault.delete(REDACTIONS, order.id)
            raise
        if marked:
            marker, running = marked
            event = marker.events[0]
            assert isinstance(event, ConversationRedacted)
            if not (order.quoted or restoring):
                await add_to_list(self._settings, order)
            await self._remove_copies(address, running)
            others = [] if order.quoted else await self._redact_quotes(marker, order, restoring)
            what = order.key, order.project, marker.first_version, event.versions, event.messages
            receipt = RedactionReceipt(
                order.id, marker.time, order.actor, order.reason, *what, others
            )
        await self._vault.delete(REDACTIONS, order.id)
        return receipt

    async def _mark(
        self, address: Address, running: RunningRedaction, *, restoring: bool
    ) -> tuple[Commit, RunningRedaction] | None:
        """The order's marker. Its guard proves that no hold or message came since the reading."""
        order, clock = running.order, asyncio.get_running_loop().time
        deadline, longest = clock() + _CALL_WAIT_SECONDS, self._settings.turn_seconds
        while (chain := await self._chain(address)).links:
            for _, commit in chain.links:
                if getattr(commit.events[0], "redaction", None) == order.id:
                    return commit, running
            events, versions = await asyncio.to_thread(chain.redacted, order)
            if not versions:
                break
            conversation = ConversationId.parse(chain.links[-1][1].conversation)
            if not restoring:
                await self._require_no_hold(conversation)
            if await self._end_turns(conversation, order.actor):
                continue
            if not restoring and chain.has_open_call(timedelta(seconds=longest)):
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
        chain: _Chain,
        events: Events,
        versions: list[int],
    ) -> RunningRedaction:
        log, last = self._log, chain.links[-1][1]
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
            sorted({each for _, commit in chain.links for each in commit.attachments} - {*kept}),
        )
        item = await self._vault.get(REDACTIONS, order.id)
        await self._store(running, item.revision if item else 0)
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
        log = self._log
        records = [record async for record in log.records(address)]
        if (marker := next((r for r in reversed(records) if r.is_redaction), None)) is None:
            return  # It was finished, and has been archived since.
        await self._shredder.erase_from_views({address: marker})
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
            if archives:
                await self._purger.wait_until_clear(address.partition)
            places = await archive_locations(self._vault, address.key)
            await log.segments.delete(address.key, [*archives, *places])
            await forget_archive_locations(self._vault, address.key)
        await self._shredder.scrub_views({address: marker})
        await self._shredder.erase_from_caches({address: marker})

    async def _redact_quotes(
        self, marker: Commit, order: RedactionOrder, restoring: bool
    ) -> list[str]:
        """A request that recalled the text holds only its place, but also its hash."""
        quoted, found = (order.key, tuple(vars(marker.events[0])["versions"])), []
        for other, requests in await self._requests_beside(
            ConversationId.parse(marker.conversation)
        ):
            if redaction.quoting(requests, *quoted):
                theirs = RedactionOrder(
                    new_id(),
                    order.project,
                    other.key,
                    order.actor,
                    order.time,
                    order.reason,
                    quoted=quoted,
                )
                with suppress(Erased):
                    await self._run([theirs], restoring=restoring)
                    found.append(other.key)
        return found

    async def _recalling(self, conversation: ConversationId) -> list[ConversationId]:
        """The conversations that have recalled from this one, or from one of those."""
        others, reached = await self._requests_beside(conversation), [conversation]
        for source in reached:
            reached += [
                other
                for other, requests in others
                if other not in reached and redaction.quoting(requests, source.key, None)
            ]
        return reached[1:]

    async def _requests_beside(self, ours: ConversationId) -> list[tuple[ConversationId, Events]]:
        """The requests that quote, in each of the user's other conversations in the project."""
        if ours.user == ANONYMOUS:  # That is many strangers, who get no recall.
            return []
        found = []
        for other in (await self._targets.resolve(None, ours.user))[1]:
            if other.project == ours.project and other != ours:
                chain = _Chain([])
                async for commit in readable_commits(self._log, self._log.address(other)):
                    chain.add([commit] if any(quoted_keys(commit.events)) else [])
                found.append((other, chain.events))
        return found

    async def _chain(self, address: Address) -> _Chain:
        chain = await _Chain.read(self._log, address)
        if chain.links and chain.links[-1][1].is_tombstone:
            raise Erased(f"the conversation {address.key} has been erased")
        return chain

    async def _end_turns(self, conversation: ConversationId, actor: str) -> bool:
        """Their models have read the text, and may repeat it. False if there was none."""
        turns = (await self._loader.current(conversation)).state.open_turns
        for turn in reversed(turns):
            await self._writer.execute(
                conversation, EndTurn(turn.id, "cancelled", "redacted"), actor
            )
        return bool(turns)

    async def _require_no_hold(self, conversation: ConversationId) -> None:
        target = HoldTarget.of(conversation)
        unregistered = await self._holds.unregistered(HoldTarget(user=target.user))
        if blocker := await self._holds.erasure_blocker(target, unregistered):
            raise Held(f"{conversation} {blocker}: release that hold before redacting")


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
