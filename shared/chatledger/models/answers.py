"""Reading a provider's answer as it comes, in any API: its frames, and the deltas that they add."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from typing import Protocol

from msgspec import Struct

from chatledger.domain.deltas import CallMetadata, Delta, merge_deltas
from chatledger.models.errors import ProviderDisconnected, ProviderError
from chatledger.models.sse import Frame, FrameParser

MAX_HELD_FRAMES = 256
UNREAD = "unread"
"""The field of a message that holds the frames that were passed on, but could not be read."""

_DRAIN_SECONDS = 0.05
_MISREAD = (ProviderError, AttributeError, LookupError, TypeError, ValueError)


class AnswerPart(Struct):
    """The frames that came together, what they add to the answer, and the facts of the call."""

    delta: Delta
    frames: list[Frame]
    call: CallMetadata
    is_last: bool = False


class AnswerReader(ABC):
    """Reads the frames of one answer into deltas. Each API has its own."""

    announces = True
    """Whether the API starts an answer at once, and may then think before its first token."""

    def __init__(self) -> None:
        self.call = CallMetadata()
        self.failure: ProviderError | None = None
        """What the provider says has gone wrong, if it says so within the answer."""
        self.has_begun = False
        """Whether any output has come. Until then the request can be sent again unseen."""
        self.progress = 0
        """Grows with each frame that shows the model to be at work."""
        self.is_done = False
        """Whether the provider's last event has come."""

    @property
    def is_whole(self) -> bool:
        """Whether the answer would stand if the stream broke now."""
        return self.is_done

    @abstractmethod
    def read(self, frame: Frame) -> Delta:
        """What a frame adds to the answer. Raises `ProviderError` if it is malformed."""

    def finish(self) -> Delta:
        """Whatever was held back, however the answer has ended."""
        return {}


class ResponseBody(Protocol):
    """A response's bytes. Close it: unless it was read to its end, that hangs up."""

    async def read(self, deadline: float, *, at_once: bool = False) -> bytes:
        """The next bytes, or none at the end. Raises `TimeoutError` if none come by `deadline`."""

    async def aclose(self) -> None:
        """Give the connection back, or hang up."""


class Attempt:
    """One try at a request.

    While it `is_held`, it yields nothing before the first output, so that another try can take its
    place. If it `is_relayed`, a frame that cannot be read is kept whole, and fails nothing.
    """

    def __init__(
        self,
        reader: AnswerReader,
        without_key: Callable[[Frame], Frame],
        *,
        is_held: bool,
        is_relayed: bool,
    ) -> None:
        self.is_held = is_held
        self._reader = reader
        self._without_key = without_key
        self._is_relayed = is_relayed
        self._parser = FrameParser()
        self._delta: Delta = {}
        self._frames: list[Frame] = []

    async def parts(
        self, body: ResponseBody, deadline: float, silence: float
    ) -> AsyncGenerator[AnswerPart]:
        """The answer. It may begin by `deadline`, and then pause for `silence` seconds at most."""
        reader, clock = self._reader, asyncio.get_running_loop().time
        failure: Exception | None = None
        try:
            while not reader.is_done:
                progress = reader.progress
                if not await self._read(body, deadline) and not reader.is_done:
                    raise ProviderDisconnected("the provider's stream ended before the answer did")
                self.is_held &= not reader.has_begun and len(self._frames) <= MAX_HELD_FRAMES
                if self._frames and not (self.is_held or reader.is_done):
                    yield self._release()
                if reader.progress != progress:  # From now, since a slow taker is no silence.
                    deadline = clock() + silence
            deadline = clock() + _DRAIN_SECONDS
            while await self._read(body, deadline):  # Only then is the connection reused.
                pass
        except (ProviderDisconnected, TimeoutError) as error:
            failure = None if reader.is_whole else error
        except ProviderError as error:
            failure = error
        self.is_held &= not reader.has_begun
        if not (self.is_held and (reader.failure or failure)):
            self._delta = merge_deltas(self._delta, reader.finish())
            yield self._release(is_last=True)
        elif reader.call.usage:
            yield AnswerPart({}, [], reader.call)
        if reader.failure:
            reader.failure.was_relayed = self._is_relayed and not self.is_held
        if error_to_raise := reader.failure or failure:
            raise error_to_raise

    async def _read(self, body: ResponseBody, deadline: float) -> bool:
        """Take in the next bytes. False if there are no more."""
        reader = self._reader
        data = await body.read(deadline, at_once=reader.is_whole)
        frames = self._parser.feed(data) if data else self._parser.finish()
        for frame in map(self._without_key, frames):
            if reader.is_done and not frame.is_empty:
                continue  # It is no part of the answer, and nothing is shown that is not recorded.
            if delta := self._delta_of(frame):
                self._delta = merge_deltas(self._delta, delta)
            self._frames.append(frame)
            reader.is_done |= frame.is_body
        return bool(data)

    def _delta_of(self, frame: Frame) -> Delta:
        try:
            return self._reader.read(frame)
        except _MISREAD as error:
            if not self._is_relayed:
                raise
            self._reader.has_begun = True
            self._reader.progress += 1
            if frame.is_body:
                self._reader.failure = ProviderError(f"the answer could not be read: {error}")
            return {"other": {UNREAD: [frame.data.decode(errors="replace")]}}

    def _release(self, *, is_last: bool = False) -> AnswerPart:
        part = AnswerPart(self._delta, self._frames, self._reader.call, is_last)
        self._delta, self._frames = {}, []
        return part
