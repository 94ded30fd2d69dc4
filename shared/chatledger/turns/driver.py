"""The driver of every turn whose model the ledger calls, whatever API its client speaks."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from chatledger.domain.commands.start_turn import Admission
from chatledger.errors import TurnEnded, Unavailable
from chatledger.models.errors import ProviderTimeout
from chatledger.models.sse import Frame
from chatledger.turns.intake import MAX_WAITING_CHUNKS, DeltaBatch
from chatledger.turns.outcomes import DISCONNECTED, INTERRUPTED, TurnOutcome, outcome_of
from chatledger.turns.owner import TurnOwner


class FrameSink:
    """The provider's own frames on their way to a client, each group once the log has it.

    The turn runs ahead of a slow client by a bounded number of frames. Then the provider waits.
    """

    def __init__(self) -> None:
        self._queue: asyncio.Queue[list[Frame] | Exception | None] = asyncio.Queue()
        self._unread = 0
        self._was_read = asyncio.Event()

    async def put(self, frames: list[Frame]) -> None:
        """Add a group, and wait while too many frames are unread."""
        self._queue.put_nowait(frames)
        self._unread += len(frames)
        while self._unread > MAX_WAITING_CHUNKS:
            self._was_read.clear()
            await self._was_read.wait()

    def close(self, last: list[Frame], failure: Exception | None) -> None:
        """The turn has ended. The reader gets the `last` frames, and then any `failure`."""
        if last:
            self._queue.put_nowait(last)
        self._queue.put_nowait(failure)

    async def get(self) -> list[Frame] | None:
        """The next group, or None after a completed turn's last."""
        if isinstance(item := await self._queue.get(), Exception):
            raise item
        self._unread -= len(item or ())
        self._was_read.set()
        return item


class TurnDriver:
    """Admits a turn, waits for its place, asks the model under the time limit, and ends it.

    `answer` makes and records the model calls: `owner.ask(model)`, or an API's own way.
    Readers follow the log, or take the provider's own frames from `sink`.
    """

    def __init__(
        self, owner: TurnOwner, answer: AsyncGenerator[DeltaBatch], sink: FrameSink | None = None
    ) -> None:
        self._owner = owner
        self._answer = answer
        self._sink = sink
        self._asking: asyncio.Task[None] | None = None
        self._if_cancelled = INTERRUPTED
        self._last: list[Frame] = []
        """These wait for the ending, since a client may leave or go on as soon as it has them."""

    async def start(self, *, needs_reader: bool = False) -> Admission:
        """Record the question, and answer it in the background unless it is a repeat.

        With `needs_reader`, the turn is cancelled once no process has had a reader for a lease.
        """
        host = self._owner.host
        with host.live.starting(host.log.address(self._owner.conversation)):
            admission = await self._owner.admit()
        if admission.outcome != "repeated":
            self._asking = host.running.spawn(self._run(needs_reader))
        return admission

    def disconnect(self) -> None:
        """The client has gone: cancel the turn, unless it is ending already."""
        asking, self._asking = self._asking, None
        if asking is not None:
            self._if_cancelled = DISCONNECTED
            asking.cancel()

    async def _run(self, needs_reader: bool) -> None:
        owner, failure = self._owner, None
        watch = owner.host.watchers.spawn(self._watch_readers()) if needs_reader else None
        outcome: TurnOutcome | None = None
        try:
            await self._ask()
        except asyncio.CancelledError:
            outcome = self._if_cancelled
            raise
        except Exception as error:
            outcome, failure = outcome_of(error), error
        finally:
            self._asking = None
            if watch is not None:
                watch.cancel()
            await owner.end_quietly(outcome)
            if self._sink is not None:
                unended = self._unless_completed()
                self._sink.close([] if unended and not failure else self._last, failure or unended)

    async def _ask(self) -> None:
        seconds = self._owner.host.settings.turn_seconds
        async with aclosing(self._answer) as batches:
            await self._owner.wait()
            try:
                async with asyncio.timeout(seconds):
                    async for batch in batches:
                        if batch.is_last:
                            self._last = batch.frames
                        elif self._sink is not None and batch.frames:
                            await self._sink.put(batch.frames)
            except TimeoutError:
                raise ProviderTimeout(f"the turn took longer than {seconds:g} s") from None

    async def _watch_readers(self) -> None:
        try:
            await self._owner.host.leases.wait_for_expiry(self._owner.conversation.key)
        finally:
            self.disconnect()

    def _unless_completed(self) -> Exception | None:
        """A client takes a stream that merely stops for a whole answer, so it must be told."""
        ending, turn_id = self._owner.ending, self._owner.send.turn_id
        if ending is None or ending.reason == INTERRUPTED.reason:
            return Unavailable(f"turn {turn_id!r} was interrupted: try again")
        if ending.type != "turn.completed":
            return TurnEnded(f"turn {turn_id!r} was stopped: {ending.reason}")
        return None
