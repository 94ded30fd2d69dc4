"""The owner of a turn: it holds the lease, makes the turn's writes, and sees that it ends."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Protocol, TypeVar

from msgspec.structs import replace

from chatledger.domain.commands.continue_turn import DeclareRequest, ExtendTurn, RecordDelta
from chatledger.domain.commands.end_turn import (
    CompleteTurn,
    CompleteWithDelta,
    EndTurn,
    ReviseAnswer,
)
from chatledger.domain.commands.refusals import Learn, Lesson, RecordProbe, Refused
from chatledger.domain.commands.start_turn import Admission, DequeueTurn, Send, StartTurn
from chatledger.domain.decide import Command
from chatledger.domain.deltas import CallMetadata, Delta
from chatledger.domain.events import STATUS_OF, Ending, Event, TurnEnding
from chatledger.domain.ids import ConversationId
from chatledger.domain.prompt.requests import Request
from chatledger.domain.values import Json
from chatledger.errors import Busy, LedgerError, OverBudget, TurnEnded, Unavailable
from chatledger.log.attachments import with_attachments
from chatledger.log.commit import Position
from chatledger.log.leases import Leases
from chatledger.log.live import LiveChannels
from chatledger.log.log import Log
from chatledger.models.answers import AnswerPart
from chatledger.models.errors import ProviderError
from chatledger.settings import Settings
from chatledger.store.snapshot import Snapshot
from chatledger.store.writer import Writer
from chatledger.support.pacing import Pacer
from chatledger.support.tasks import Tasks
from chatledger.support.telemetry import Metrics
from chatledger.turns.experiment import Experiment
from chatledger.turns.intake import Chunks, DeltaBatch, StreamReader, close_source
from chatledger.turns.jobs import JobRunner
from chatledger.turns.outcomes import (
    ABANDONED,
    COMPLETED,
    INTERRUPTED,
    TurnOutcome,
    unproven_lesson,
)
from chatledger.turns.reaper import Reaper
from chatledger.turns.threads import Threads

Answer = TypeVar("Answer")

_STOPPING_SECONDS = 0.25
"""How long a stop may take to be recorded after its client has sent the next request."""


class Answering(Protocol):
    """What a turn asks: a provider, or a call that goes to one by another API."""

    def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[AnswerPart]:
        """The answer to a request that the ledger has built."""


@dataclass(frozen=True, slots=True)
class TurnHost:
    """What the owners of one process's turns share."""

    settings: Settings
    log: Log
    live: LiveChannels
    leases: Leases
    writer: Writer
    reaper: Reaper
    threads: Threads
    jobs: JobRunner
    metrics: Metrics
    running: Tasks
    """Turns, and their endings. Shutdown waits for these before it closes what they need."""
    watchers: Tasks
    """Tasks that only watch, which shutdown cancels."""
    pacer: Pacer = field(default_factory=Pacer)


class TurnOwner:
    """Call `admit`, then `wait`, then any writes, and always `end`."""

    def __init__(
        self, host: TurnHost, conversation: ConversationId, send: Send, actor: str
    ) -> None:
        self.conversation = conversation
        """Once the turn is admitted, this is its thread, if it has got one."""
        self.send = send
        self.request: Request | None = None
        """The next model call. None while the turn is queued, or a tool's result is awaited."""
        self.ending: Ending | None = None
        self.snapshot = Snapshot.empty(str(conversation))
        self.host = host
        self._actor = actor
        self._lease: str | None = None
        self._intake: StreamReader | None = None
        self._watcher: asyncio.Task[None] | None = None

    @property
    def draft(self) -> Delta:
        """The deltas that the log has acknowledged since the turn's last whole message."""
        turn = self.snapshot.state.open_turn(self.send.turn_id)
        return turn.draft if turn else {}

    async def admit(self) -> Admission:
        """Start or queue the turn, unless it was sent before."""
        host = self.host
        host.leases.acquire(lease := self.send.owner)
        self._lease = lease
        try:
            admission = await self._start()
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError):
                host.running.spawn(self._withdraw())
            elif isinstance(error, Unavailable):
                self.end_in_background(INTERRUPTED)  # The start may have landed.
            else:
                self._release()
                if isinstance(error, Busy):
                    host.reaper.watch_cached(self.conversation)
            raise
        self.request = admission.request
        if admission.outcome == "repeated":
            self._release()
            host.reaper.watch_open_turns(self.snapshot.state)
        return admission

    async def wait(self) -> Request:
        """Wait in the queue, if need be, until the turn has started."""
        host, address = self.host, self.host.log.address(self.conversation)
        if self.request is None:
            async with aclosing(host.live.follow(address, self.snapshot.position)) as commits:
                while self.request is None:
                    host.reaper.watch_open_turns(self.snapshot.state)
                    commit = await anext(commits)
                    is_new = commit.position.seq > self.snapshot.position.seq
                    if is_new and any(isinstance(event, TurnEnding) for event in commit.events):
                        self.request = await self._write(DequeueTurn(self.send))
        return self.request

    async def record(
        self, source: Chunks, *, paced: bool = True, completes: bool = False
    ) -> AsyncGenerator[DeltaBatch]:
        """Record one model call, and yield each part of it once the log has it.

        When the turn is ended from elsewhere, the source is closed and this stops. A caller that
        waits for each chunk before it gives the next is not `paced`. If a whole answer `completes`
        the turn, its last delta may share the ending's commit.
        """
        try:
            if self.ending is not None:
                raise self.refusal()
            if self.draft:  # A second call with nothing added between.
                await self.extend([])
        except BaseException:
            await close_source(source)
            raise
        intake = self._intake = StreamReader(source, self.host.pacer if paced else None)
        self._watch()
        asked_at: float | None = time.perf_counter()
        try:
            while batch := await intake.take():
                if batch.delta:
                    add = RecordDelta(self.send.turn_id, self.send.owner, batch.delta)
                    if completes and batch.completes:
                        self.ending = await self._write(CompleteWithDelta(add, intake.call))
                    else:
                        await self._write(add)
                    if asked_at is not None:
                        waited, asked_at = time.perf_counter() - asked_at, None
                        self.host.metrics.first_token_seconds.observe(waited)
                yield batch
        except TurnEnded:
            return
        finally:
            await intake.stop()

    async def ask(self, model: Answering, retries: int | None = None) -> AsyncGenerator[DeltaBatch]:
        """Call the model and `record` it. A refused request is mended, if it can be, and resent."""
        for is_first in (True, False):
            request = await self.wait()
            try:
                body = await self.whole(request, request.body)
                chunks = model.stream(body, retries)
                async with aclosing(self.record(chunks, completes=True)) as batches:
                    async for batch in batches:
                        yield batch
                return
            except ProviderError as error:
                refused = self._refused() if is_first and not error.was_relayed else None
                probe = partial(self._probe, model)
                lesson = refused and await Experiment(refused, error, probe).run()
                if not (refused and lesson and await self._learn(refused, lesson)):
                    raise

    async def whole(self, request: Request, value: Answer) -> Answer:
        """The request's body or messages, with the data of their attachments."""
        if not request.has_references:
            return value
        log = self.host.log
        return await with_attachments(log, log.address(self.conversation), value)

    async def messages(self) -> list[Json]:
        """The messages of the next model call, if one is due."""
        if (request := self.request) is None:
            return []
        return await self.whole(request, request.messages)

    async def extend(self, messages: list[Json]) -> None:
        """Add messages after the answer so far, and prepare the next model call."""
        send, call = self.send, await self._close_call()
        self.request = await self._write(
            ExtendTurn(send.turn_id, send.owner, messages, send.prompt, call)
        )

    async def declare(self, params: Json, messages: list[Json]) -> None:
        """Record the request that the caller really sent."""
        send, call = self.send, await self._close_call()
        await self._write(
            DeclareRequest(send.turn_id, send.owner, params, messages, self.request, call)
        )

    async def revise(self, answer: Delta) -> None:
        """Put `answer` in place of what was streamed. Unless it calls tools, the turn ends."""
        send, call = self.send, await self._close_call()
        self.ending = await self._write(ReviseAnswer(send.turn_id, send.owner, answer, call))

    async def complete(self, message: Json, call: CallMetadata | None = None) -> None:
        """End the turn with a whole answer. What `call` leaves out is taken from the stream."""
        send, call = self.send, await self._close_call(call)
        self.ending = await self._write(CompleteTurn(send.turn_id, send.owner, message, call))

    async def end(
        self, outcome: TurnOutcome | None = None, call: CallMetadata | None = None
    ) -> None:
        """End the turn, unless it has ended. By default, as far as its stream was read."""
        try:
            if self.ending is None:
                as_read = self._intake.outcome if self._intake else COMPLETED
                status, reason, error, cause = outcome or as_read
                if cause and self.send.prompt.source != "sent" and (refused := self._refused()):
                    with suppress(TurnEnded, OverBudget):
                        await self._learn(refused, unproven_lesson(refused, cause))
                send, call = self.send, await self._close_call(call)
                position = self.snapshot.position
                end = EndTurn(send.turn_id, status, reason, error, send.owner, call)
                if ending := await self._write(end):
                    self.ending = ending
                else:
                    await self._learn_ending(position)
            if self._lease and self.ending is not None and self.ending.type == "turn.completed":
                await self._follow_up(self.ending)
        except Unavailable as failure:
            log, turn_id = self.host.log, self.send.turn_id
            if log.connection.is_up:  # It serves reads and stores nothing, perhaps for hours.
                self.host.live.give_up(log.address(self.conversation), turn_id, failure)
            raise
        finally:
            self._release()

    async def end_quietly(self, outcome: TurnOutcome | None) -> None:
        """Like `end`, for a caller with another error to report. The reaper is the fallback."""
        with suppress(LedgerError):
            await self.end(outcome)

    def end_in_background(self, outcome: TurnOutcome) -> asyncio.Task[None]:
        """End the turn even if the calling task is being cancelled."""
        return self.host.running.spawn(self.end_quietly(outcome))

    def refusal(self) -> TurnEnded:
        """The error for a write that comes after the ending, with what ended the turn."""
        ending, text = self.ending, f"turn {self.send.turn_id!r} of {self.conversation} has ended"
        if ending is None:
            return TurnEnded(text)
        return TurnEnded(f"{text} ({ending.reason or STATUS_OF[ending.type]})")

    async def _start(self) -> Admission:
        """Start the turn where it belongs, which may be a thread."""
        host, threads, actor, may_wait = self.host, self.host.threads, self._actor, True
        self.conversation, self.send = await threads.enter(self.conversation, self.send, actor)
        while True:
            line, send = self.conversation, self.send
            admission, self.snapshot = await host.writer.execute(line, StartTurn(send), actor)
            if send.opening:
                await threads.follow_parent(line, actor)
            if admission.outcome != "elsewhere":
                return admission
            host.reaper.watch_open_turns(self.snapshot.state)
            if may_wait and admission.offshoot and admission.offshoot.follows_draft:
                may_wait = False
                with suppress(TimeoutError):
                    async with asyncio.timeout(_STOPPING_SECONDS):
                        await self._next_ending()
            else:
                self.conversation, self.send = await threads.divert(line, send, admission, actor)

    async def _next_ending(self) -> None:
        address = self.host.log.address(self.conversation)
        async with aclosing(self.host.live.follow(address, self.snapshot.position)) as commits:
            while not any(isinstance(event, TurnEnding) for event in (await anext(commits)).events):
                pass

    async def _follow_up(self, ending: Ending) -> None:
        """Start what a completed turn makes due. A thread feeds no summary or profile."""
        host, state, prompt = self.host, self.snapshot.state, self.send.prompt
        if state.thread is None:
            host.jobs.schedule(self.conversation, prompt.project, prompt)
        await host.threads.note_ending(self.conversation, state, self.send, ending, self._actor)

    def _refused(self) -> Refused | None:
        """The request that failed, unless it is a client's own or the model had begun to answer."""
        if self.request is None or self.send.history or self.send.offshoot or self.draft:
            return None
        return Refused(self.snapshot.state, self.send.prompt, self.request, datetime.now(UTC))

    async def _probe(self, model: Answering, request: Request) -> None:
        """Record a request, send it, and hang up when its answer begins or the turn is ended."""
        await self._write(RecordProbe(self.send.turn_id, self.send.owner, request))
        source = model.stream(await self.whole(request, request.body), 0)
        failed, probe = self._intake, StreamReader(source, None)
        self._intake = probe
        try:
            while not self.ending and (batch := await probe.take()) and not batch.delta:
                pass
        finally:
            self._intake = failed
            await probe.stop()

    async def _learn(self, refused: Refused, lesson: Lesson) -> Request | None:
        self.request = await self._write(Learn(self.send.turn_id, self.send.owner, refused, lesson))
        return self.request

    async def _withdraw(self) -> None:
        """A start that was cancelled may still land after any read, so see it through first."""
        try:
            with suppress(LedgerError):
                await self._write(StartTurn(replace(self.send, may_repeat=True)))
                await self.end(ABANDONED)
        finally:
            self._release()

    async def _write(self, command: Command[Answer]) -> Answer:
        host = self.host
        try:
            answer, self.snapshot = await host.writer.execute(
                self.conversation, command, self._actor, host.settings.outage_seconds
            )
        except TurnEnded:
            await self._learn_ending(self.snapshot.position)
            raise self.refusal() from None
        return answer

    async def _close_call(self, told: CallMetadata | None = None) -> CallMetadata:
        if (intake := self._intake) is None:
            return told or CallMetadata()
        self._intake = None
        await intake.stop()
        return intake.call.amended(told) if told else intake.call

    def _watch(self) -> None:
        """Follow the conversation, to stop the model as soon as someone else ends the turn."""

        async def watch(position: Position) -> None:
            address = self.host.log.address(self.conversation)
            with suppress(LedgerError):  # The next write meets the same error.
                async with aclosing(
                    self.host.live.follow(address, position, owning=True)
                ) as commits:
                    while not self._note_ending((await anext(commits)).events):
                        pass
            if self._intake is not None:
                await self._intake.stop()

        if self._watcher is None:
            self._watcher = self.host.watchers.spawn(watch(self.snapshot.position))

    async def _learn_ending(self, after: Position) -> None:
        log = self.host.log
        address = log.address(self.conversation)
        if self.ending is None and after.seq and (head := await log.head(address)):
            async with aclosing(log.read(address, after, head)) as commits:
                async for commit in commits:
                    if self._note_ending(commit.events):
                        return

    def _note_ending(self, events: Sequence[Event]) -> bool:
        for event in events:
            if event.turn_id == self.send.turn_id and isinstance(event, Ending):
                self.ending = event
                return True
        return False

    def _release(self) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
            self._watcher = None  # Its traceback leads back here, and so would keep the request.
        if self._lease is not None:
            self.host.leases.release(self._lease)
            self._lease = None
