"""Reading a model's stream as fast as it comes, so that load makes deltas larger, not later."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Awaitable, Iterable
from typing import Any, NamedTuple

from chatledger.domain.answers import Call
from chatledger.domain.deltas import Delta, join
from chatledger.domain.values import MAX_BYTES, encode
from chatledger.errors import InvalidInput, TooLarge
from chatledger.models.assembly import Assembler

Chunks = AsyncIterable[Any] | Iterable[Any] | Awaitable[AsyncIterable[Any]]
"""Text or OpenAI chunks, from an iterable of either kind."""

_END = object()


class Arrival(NamedTuple):
    """The chunks that came since the last delta was taken, and what they add to the answer."""

    delta: Delta
    chunks: list[Any]


class Intake:
    """One model call. It reads in a task of its own, which `stop` ends at once."""

    def __init__(self, source: Chunks) -> None:
        self._assembler = Assembler()
        self._delta: Delta = {}
        self._chunks: list[Any] = []
        self._size = 0
        self._news = asyncio.Event()
        self._error: Exception | None = None
        self._task = asyncio.create_task(self._read(source))
        self._task.add_done_callback(lambda _: self._news.set())
        self.exhausted = False
        """Whether the whole stream has been taken."""

    @property
    def call(self) -> Call:
        """What the provider has said about the call so far."""
        assembler = self._assembler
        return Call(assembler.model, assembler.usage, assembler.finish_reason)

    async def take(self) -> Arrival | None:
        """Wait for more. None at the end. The stream's error comes after all that preceded it."""
        while not (self._chunks or self._delta or self._task.done()):
            self._news.clear()
            await self._news.wait()
        if self._task.cancelled():
            return None
        if self._chunks or self._delta:
            arrival, self._delta, self._chunks = Arrival(self._delta, self._chunks), {}, []
            self._size += len(encode(arrival.delta))
            if self._size > MAX_BYTES:
                raise TooLarge(f"the answer has passed the limit of {MAX_BYTES:,} bytes")
            return arrival
        if self._error is not None:
            raise self._error
        self.exhausted = True
        return None

    async def stop(self) -> None:
        """Stop reading, and close the source."""
        if not self._task.done():
            await asyncio.sleep(0)  # A task that is cancelled before it starts closes nothing.
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _read(self, source: Chunks) -> None:
        try:
            if inspect.isawaitable(source):
                source = await source
            try:
                await self._drain(source)
            finally:
                await _close(source)
        except Exception as error:
            self._error = error
        self._delta = join(self._delta, self._assembler.finish())

    async def _drain(self, source: Chunks) -> None:
        if isinstance(source, AsyncIterable):
            async for chunk in source:
                self._add(chunk)
        elif isinstance(source, Iterable):
            chunks = iter(source)  # It may block, and a blocked loop would let the lease lapse.
            while (chunk := await asyncio.to_thread(next, chunks, _END)) is not _END:
                self._add(chunk)
        else:
            raise InvalidInput(f"expected text or chunks to iterate, got {type(source).__name__}")

    def _add(self, chunk: Any) -> None:
        if delta := self._assembler.feed(chunk):
            self._delta = join(self._delta, delta)
        self._chunks.append(chunk)
        self._news.set()


async def _close(source: object) -> None:
    if inspect.isgenerator(source) and source.gi_running:
        return  # Its thread is still inside it. It closes when that lets go.
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    if close is not None and inspect.isawaitable(closing := close()):
        await closing
