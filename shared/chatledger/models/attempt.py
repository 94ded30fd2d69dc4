"""One response from a provider, read against the clock."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress

from chatledger.domain.values import Json
from chatledger.models.chunks import (
    choices_of,
    failure_in,
    index_of,
    says_something,
    without_failure,
)
from chatledger.models.errors import ProviderDisconnected, ProviderError, ProviderTimeout
from chatledger.models.sse import ChunkReader

MAX_HELD_CHUNKS = 256
DRAIN_SECONDS = 0.05

Read = Callable[[], Awaitable[bytes]]
"""The next bytes of a response, or none at its end."""


class Attempt:
    """Until it has `spoken`, an attempt yields nothing, so another can take its place unseen."""

    def __init__(self, first_token_deadline: float, silence_seconds: float) -> None:
        self.spoken = False
        self.held: deque[Json] = deque(maxlen=MAX_HELD_CHUNKS)
        self._deadline = first_token_deadline
        self._silence_seconds = silence_seconds
        self._reader = ChunkReader()
        self._finished: dict[int, bool] = {}
        self._progressed = False

    async def chunks(self, read: Read) -> AsyncGenerator[Json, None]:
        """The chunks of the bytes that `read` gives, until the answer is whole."""
        try:
            while not self._reader.done:
                data = await self._next(read)
                for chunk in self._release(self._reader.feed(data) if data else self._end()):
                    yield chunk
                if not data:
                    return
        except (ProviderDisconnected, ProviderTimeout):
            # After the finish reason only usage can be missing, and the answer stands without it.
            if not (self._finished and all(self._finished.values())):
                raise
        else:
            await _drain(read)

    async def _next(self, read: Read) -> bytes:
        if self._progressed:  # Counted from here, so that a slow reader is not taken for silence.
            self._deadline = asyncio.get_running_loop().time() + self._silence_seconds
            self._progressed = False
        try:
            async with asyncio.timeout_at(self._deadline):
                return await read()
        except TimeoutError:
            if not self.spoken:
                raise no_first_token() from None
            raise ProviderTimeout(
                f"the model was silent for {self._silence_seconds:g} s (CHATLEDGER_SILENCE_SECONDS)"
            ) from None

    def _end(self) -> Iterator[Json]:
        yield from self._reader.finish()
        if not self._reader.done:
            raise ProviderDisconnected("the provider's stream ended before the answer did")

    def _release(self, chunks: Iterator[Json]) -> Iterator[Json]:
        for chunk in chunks:
            failure = failure_in(chunk)
            self._hold(without_failure(chunk) if failure else chunk, failed=bool(failure))
            while self.spoken and self.held:
                yield self.held.popleft()
            if failure:
                raise failure

    def _hold(self, chunk: Json, *, failed: bool) -> None:
        for choice in choices_of(chunk):
            index = index_of(choice)
            self._finished[index] = self._finished.get(index) or bool(choice.get("finish_reason"))
        if says := says_something(chunk):
            self.spoken = self._progressed = True
        if says or not failed or chunk["usage"]:
            self.held.append(chunk)


def no_first_token() -> ProviderTimeout:
    """The error for a model that did not start in time."""
    return ProviderTimeout("the model did not start in time (CHATLEDGER_FIRST_TOKEN_SECONDS)")


async def _drain(read: Read) -> None:
    """A connection is used again only if its response was read to the end."""
    with suppress(TimeoutError, ProviderError):
        async with asyncio.timeout(DRAIN_SECONDS):
            await read()
