"""Executing a command: decide, append under the guard, and on a conflict decide again."""

import asyncio
import logging
import time
from datetime import UTC, datetime
from typing import TypeVar
from weakref import WeakValueDictionary

from chatledger.domain.attachments import size_of
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.commands.start_turn import StartTurn
from chatledger.domain.commands.writes import AddMessages
from chatledger.domain.decide import Command, Decision, decide, is_ahead
from chatledger.domain.events import STATUS_OF, Event, TurnDelta
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import Conversation, TreeNeeded
from chatledger.errors import LedgerError, LogFull, LogUnavailable
from chatledger.log.address import BLOB_STREAM, Address
from chatledger.log.attachments import AttachmentStore, references_in
from chatledger.log.commit import CommitBody
from chatledger.log.connection import RETRY_FOR_SECONDS, RETRY_SECONDS
from chatledger.log.live import LiveChannels
from chatledger.log.log import Log
from chatledger.log.packing import TimedDelta, pack
from chatledger.log.read import server_time
from chatledger.log.tail import Tail, new_tail_key, whole_millisecond
from chatledger.store.loader import Loader
from chatledger.store.rules import StandingRules
from chatledger.store.snapshot import Snapshot
from chatledger.support.telemetry import Metrics

logger = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_FAIL_FOR_LOSS = EndTurn(None, "failed", "error", {"message": "the log lost part of this answer"})


class Writer:
    """The only code that appends to a conversation."""

    def __init__(
        self, log: Log, loader: Loader, live: LiveChannels, metrics: Metrics, rules: StandingRules
    ) -> None:
        self._rules = rules
        self._log = log
        self._loader = loader
        self._live = live
        self._metrics = metrics
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def execute(
        self,
        conversation: ConversationId,
        command: Command[Answer],
        actor: str,
        retry_for: float | None = None,
    ) -> tuple[Answer, Snapshot]:
        """Returns the command's answer and the snapshot after it.

        With `retry_for`, an outage is waited out for that many seconds, else refused at once.
        """
        loop = asyncio.get_running_loop()
        if retry_for is None:
            self._log.connection.require_up()
        deadline = loop.time() + (retry_for or RETRY_FOR_SECONDS)
        # The guard alone would be enough. The lock saves this process from racing itself.
        if (lock := self._locks.get(conversation.key)) is None:
            lock = self._locks[conversation.key] = asyncio.Lock()
        async with lock:
            while True:
                try:
                    return await self._execute(conversation, command, actor, deadline)
                except LogUnavailable:
                    # An append in doubt is given up only past the deadline, so none is repeated.
                    if retry_for is None or loop.time() > deadline:
                        raise
                await asyncio.sleep(RETRY_SECONDS)

    async def _execute(
        self, conversation: ConversationId, command: Command[Answer], actor: str, deadline: float
    ) -> tuple[Answer, Snapshot]:
        cached, refused = self._loader.cached(conversation), None
        while True:
            snapshot = cached or await self._loader.current(conversation)
            # The guard proves a cached state current. A refusal or a no-op has no guard.
            unproven, cached = cached is not None, None
            if snapshot.has_lost_deltas:  # Whatever came next would pass the answer off as whole.
                logger.error("a tail has lost deltas", extra={"conversation_key": conversation.key})
                _, failure, _ = await self._decide(conversation, snapshot, _FAIL_FOR_LOSS)
                await self._commit(conversation, snapshot, failure, "ledger", deadline)
                continue
            try:
                snapshot, decision, answer = await self._decide(conversation, snapshot, command)
            except LedgerError:
                if unproven:
                    continue
                raise
            if not decision.events:
                if unproven:
                    continue
                return answer, snapshot
            if (tail := snapshot.tail) and tail is refused:
                # What the guard met cannot be read. A fence gets past it.
                await self._log.tails.fence(tail)
            rules, version = self._rules, decision.state.version
            try:
                repeat = decision.has_repeat and await rules.note_repeat(conversation, version)
                after = await self._commit(conversation, snapshot, decision, actor, deadline)
            except LogFull:
                if unproven:  # It may be a retry, which needs no room.
                    continue
                raise
            if after:
                if repeat:
                    rules.on_repeat(repeat)
                return answer, after
            refused = tail
            self._metrics.conflicts.inc()

    async def _decide(
        self, conversation: ConversationId, snapshot: Snapshot, command: Command[Answer]
    ) -> tuple[Snapshot, Decision, Answer]:
        """The snapshot comes back with its tree, if the command needed that."""
        state = snapshot.state
        if isinstance(command, AddMessages | StartTurn) and command.key is not None:
            # A write that finds its receipt emits nothing, so an added one is never cached.
            state = await self._loader.with_receipt(conversation, state, command.key)
        if is_ahead(state, now := datetime.now(UTC)):  # It may be this clock that is behind.
            now = max(now, await server_time(self._log.connection, self._log.address(conversation)))
        rules, lets_pass = await self._rules.covering(conversation)
        while True:
            try:
                decision, answer = decide(state, command, now, rules)
            except TreeNeeded:
                snapshot = await self._loader.with_tree(conversation, snapshot)
                state = snapshot.with_full_tree()
                continue
            if not (decision.is_masked and await self._rules.is_held(HoldTarget.of(conversation))):
                break
            rules, lets_pass = (), True
        # What a hold or a missing key has let pass is redacted later, by a service.
        if lets_pass and any(event.type != "turn.delta" for event in decision.events):
            decision.has_repeat = True
        return snapshot, decision, answer

    async def _commit(
        self,
        conversation: ConversationId,
        before: Snapshot,
        decision: Decision,
        actor: str,
        deadline: float,
    ) -> Snapshot | None:
        """One more delta goes to the open tail. Anything else fences the tail, and settles it."""
        tail, events = before.tail, decision.events
        if tail and tail.takes_more and len(events) == 1 and isinstance(events[0], TurnDelta):
            delta = TimedDelta(whole_millisecond(decision.now), actor, events[0])
            if record := tail.record_of(delta):
                if (tail := await self._log.append_delta(tail, delta, record, deadline)) is None:
                    return None
                self._loader.keep(conversation, after := before.with_tail(tail, decision.state))
                self._live.offer_tail(tail)
                return after
        if tail and not await self._log.tails.close(tail, deadline):
            return None
        body = CommitBody(
            conversation=before.state.id,
            time=decision.now,
            actor=actor,
            events=events,
            deltas=pack(tail.deltas, events) if tail and tail.deltas else None,
            tail=new_tail_key() if isinstance(events[-1], TurnDelta) else None,
            attachments=references_in(events) or None,
        )
        address = self._log.address(conversation)
        new_work = any(_is_new_work(event, before.state) for event in decision.events)
        if body.attachments:
            await self._store_attachments(address, decision, body.attachments, new_work=new_work)
        began = time.perf_counter()
        try:
            commit = await self._log.append(
                address, before.position, body, deadline, new_work=new_work
            )
        finally:
            self._metrics.append_seconds.observe(time.perf_counter() - began)
        if commit is None:
            if body.attachments:
                await AttachmentStore(self._log, address).shred_if_erased(body.attachments)
            return None
        after = before.after(commit, decision.state)
        if commit.tail_key:
            after = after._replace(tail=Tail.opened_by(commit))
        self._loader.keep(conversation, after)
        self._live.offer(commit)
        for event in decision.events:
            self._report(conversation, event)
        return after

    async def _store_attachments(
        self, address: Address, decision: Decision, named: list[str], *, new_work: bool
    ) -> None:
        """Store those that are new. A fork or a thread gets copies of those of its source."""
        log, first, source = self._log, decision.events[0], None
        if first.type == "conversation.forked":
            source = AttachmentStore(log, log.address_by_key(address.project, first.source))
        elif first.type == "thread.started" and first.source:
            source = AttachmentStore(log, log.address(ConversationId.parse(first.source)))
        new = [each for each in named if source or each in decision.attachments]
        size = sum(map(size_of, new))
        if new_work:
            await log.capacity.require((address.stream, BLOB_STREAM), size)
        log.capacity.spend(size)
        store = AttachmentStore(log, address)
        for reference in new:
            if source and reference not in decision.attachments:
                await store.put(reference, await source.read(reference))
            else:
                await store.put(reference, decision.attachments[reference].encode())

    def _report(self, conversation: ConversationId, event: Event) -> None:
        ids = {"conversation_key": conversation.key, "turn_id": event.turn_id}
        if outcome := STATUS_OF.get(event.type):
            reason = getattr(event, "reason", None) or ""
            self._metrics.turns.labels(outcome, reason).inc()
            logger.info("turn ended", extra=ids | {"outcome": outcome, "reason": reason})
        elif event.type == "turn.started":
            logger.info("turn started", extra=ids)


def _is_new_work(event: Event, state: Conversation) -> bool:
    """A queued turn was accepted when it joined the queue, so its start is not new."""
    match event.type:
        case "turn.queued" | "turn.started":
            return state.open_turn(event.turn_id) is None
        case "message.added":
            return event.turn_id is None
        case "thread.opened":
            return True
    return False
