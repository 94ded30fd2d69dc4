"""Turning a model's chunks into deltas, one for each tick: load makes deltas larger."""

import asyncio
import contextvars
import inspect
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

from pydantic import BaseModel

from chatledger.domain.deltas import CallMetadata, Delta, merge_deltas
from chatledger.domain.values import MAX_BYTES, encode
from chatledger.errors import InvalidInput, TooLarge
from chatledger.models.answers import AnswerPart
from chatledger.models.assembly import DeltaAssembler
from chatledger.models.sse import Frame
from chatledger.support.pacing import CURRENT_PACE, Pace, Pacer
from chatledger.support.tasks import ThreadPool
from chatledger.turns.outcomes import ABANDONED, COMPLETED, TurnOutcome, outcome_of

Chunks = AsyncIterable[Any] | Iterable[Any] | Awaitable[Any]
"""Text or OpenAI chunks, from an iterable of either kind. A whole completion will do as well."""

_END = object()
_YIELD_EVERY_SECONDS = 0.005
MAX_WAITING_CHUNKS = 1024
"""With this many chunks that nobody has taken, the source is left to wait."""


class DeltaBatch(NamedTuple):
    """What has come since the last delta was taken, with the provider's frames if it has any."""

    delta: Delta
    frames: list[Frame]
    is_last: bool = False
    """The source has ended, whether or not the answer is whole."""
    completes: bool = False
    """The answer is whole with it, and small enough for its ending to carry it."""


class StreamReader:
    """One model call. It reads in a task of its own, which `stop` ends at once."""

    def __init__(self, source: Chunks, pacer: Pacer | None) -> None:
        self._assembler = DeltaAssembler()
        self._pace = Pace(pacer) if pacer else None
        self._delta: Delta = {}
        self._frames: list[Frame] = []
        self._waiting = 0
        self._size = 0
        self._is_closing = False
        self._news = asyncio.Event()
        self._taken = asyncio.Event()
        self._busy_since: float | None = None
        self._error: BaseException | None = None
        self._task = asyncio.create_task(self._read(source))
        self._task.add_done_callback(self._ended)
        self.outcome: TurnOutcome = ABANDONED
        """How the turn would end now, going by what has been taken."""

    @property
    def call(self) -> CallMetadata:
        """What the provider has said about the call so far."""
        return self._assembler.call

    async def take(self) -> DeltaBatch | None:
        """Wait for more. None at the end. The stream's error comes after all that preceded it."""
        while not (self._waiting or self._delta or self._task.done()):
            self._news.clear()
            await self._news.wait()
        if self._pace and self._pace.should_hold() and not self._is_full_or_done:
            await self._hold(self._pace)
        if self._is_closing and not self._task.done():  # So that the last batch is known for it.
            await asyncio.wait([self._task])
        if self._task.cancelled():
            return None
        if self._waiting or self._delta:
            return self._batch()
        if self._error is not None:
            self._fail(self._error)
        self.outcome = COMPLETED
        return None

    async def stop(self) -> None:
        """Stop reading, and close the source."""
        if not self._task.done():
            await asyncio.sleep(0)  # A task that is cancelled before it starts closes nothing.
            if not self._task.cancelling():  # A second cancel would break off the closing.
                self._task.cancel()
            await asyncio.wait([self._task])

    @property
    def _is_full_or_done(self) -> bool:
        return self._waiting >= MAX_WAITING_CHUNKS or self._task.done()

    async def _hold(self, pace: Pace) -> None:
        """Let chunks gather until the tick ends, or the stream does."""
        waiting = self._waiting
        self._news.clear()
        pace.call_at_tick(self._news.set)
        await self._news.wait()
        pace.held(gained=self._waiting > waiting)

    def _batch(self) -> DeltaBatch:
        delta, frames = self._delta, self._frames
        self._delta, self._frames, self._waiting = {}, [], 0
        self._taken.set()
        self._size += len(encode(delta))
        if self._size > MAX_BYTES:
            self._fail(TooLarge(f"the answer has passed the limit of {MAX_BYTES:,} bytes"))
        if delta and self._pace and not self._pace.source_pauses:
            self._pace.served()
        is_whole = self._task.done() and self._error is None
        return DeltaBatch(
            delta, frames, self._task.done(), is_whole and self._size < MAX_BYTES // 4
        )

    def _ended(self, _: object) -> None:
        self._news.set()
        if self._pace:
            self._pace.close()

    def _fail(self, error: BaseException) -> NoReturn:
        self.outcome = outcome_of(error)
        raise error

    async def _read(self, source: Chunks) -> None:
        CURRENT_PACE.set(self._pace)
        try:
            chunks = _iterable(await source if inspect.isawaitable(source) else source)
            try:
                await self._drain(chunks)
            finally:
                await close_source(chunks)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._error = error
        self._delta = merge_deltas(self._delta, self._assembler.finish())

    async def _drain(self, chunks: AsyncIterable[Any]) -> None:
        """Chunks that come together stay together, unless the source never lets the loop run."""
        self._note_busy()
        async for chunk in chunks:
            if delta := self._assembler.feed(chunk):
                self._delta = merge_deltas(self._delta, delta)
            is_first, frames = not self._waiting, []
            if type(chunk) is AnswerPart:
                frames, self._is_closing = chunk.frames, chunk.is_last
            self._frames += frames
            self._waiting += len(frames) or 1
            if is_first or self._waiting >= MAX_WAITING_CHUNKS:
                self._news.set()
            if self._waiting >= MAX_WAITING_CHUNKS and not self._is_closing:
                self._taken.clear()
                await self._taken.wait()
            elif self._busy_since and time.monotonic() - self._busy_since > _YIELD_EVERY_SECONDS:
                await asyncio.sleep(0)
            self._note_busy()

    def _note_busy(self) -> None:
        if self._busy_since is None:
            self._busy_since = time.monotonic()
            asyncio.get_running_loop().call_soon(setattr, self, "_busy_since", None)


class BlockingSource:
    """A blocking iterable as an async one, read in a daemon thread of its own.

    A model can be silent for minutes. In a shared pool, a few such would stall all the others,
    and keep the program from exiting.
    """

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source
        self._next = partial(next, iter(source), _END)
        self._reading = False
        self._context = contextvars.copy_context()
        self._thread = ThreadPool(1, "chatledger-stream")

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        self._reading = True
        chunk, error = await self._thread.run(partial(self._call, self._next))
        self._reading = False
        if error is not None:
            raise error
        if chunk is _END:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        """Close the source. A generator that is blocked closes when its next chunk comes."""
        close = getattr(self._source, "close", lambda: None)
        closed = self._thread.submit(partial(self._call, close))
        self._thread.stop()
        if not self._reading:
            await asyncio.shield(asyncio.wrap_future(closed))
        elif not inspect.isgenerator(self._source):
            close()

    def _call(self, job: Callable[[], Any]) -> tuple[Any, BaseException | None]:
        """An error is returned, since a future cannot carry every kind."""
        try:
            return self._context.run(job), None
        except BaseException as error:
            return None, error


def _iterable(source: object) -> AsyncIterable[Any]:
    if isinstance(source, AsyncIterable):
        return source
    if isinstance(source, str | BaseModel | Mapping):  # An answer that came whole.
        return BlockingSource([source])
    if isinstance(source, Iterable):
        return BlockingSource(source)
    raise InvalidInput(f"expected text or chunks to iterate, got {type(source).__name__}")


async def close_source(source: object) -> None:
    """Let go of a stream of any kind. A call that was not yet awaited is never made."""
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    if close is not None and inspect.isawaitable(closing := close()):
        await closing
