"""A model's provider: sending it a request, and reading the answer within the time limits."""

import asyncio
import math
import random
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from itertools import count

from msgspec import Struct

from chatledger.domain.values import Json
from chatledger.models.answers import AnswerPart, AnswerReader, Attempt, ResponseBody
from chatledger.models.chunks import expect
from chatledger.models.completion_reader import CompletionReader
from chatledger.models.errors import ProviderDisconnected, ProviderError, ProviderTimeout
from chatledger.models.sse import Frame, parse
from chatledger.settings import Settings

COMPLETIONS = "/chat/completions"
FIRST_DELAY_SECONDS = 0.5
MAX_DOUBLINGS = 4
_LISTING_SECONDS = 10
_REPORTS_ERROR = re.compile(rb'(?<!\\)"(error|detail)"(?!\s*:\s*null)|"message"\s*:\s*"')


class ProviderRequest(Struct, frozen=True):
    """A call to one of a provider's paths. `body` is a client's own bytes, or the ledger's JSON."""

    path: str
    body: Json | bytes | None = None
    streams: bool = False
    query: str = ""
    headers: Mapping[str, str] = {}
    key_header: str = "authorization"
    is_relayed: bool = False
    """Whether a client gets the answer as it comes, and so judges it."""
    on_response: Callable[[Mapping[str, str]], None] | None = None
    """Is given the headers of each response."""


class Provider(ABC):
    """What answers a project's requests. `name` is the model to ask for when a turn names none."""

    def __init__(self, settings: Settings, name: str | None, key: str = "") -> None:
        self.name = name
        self._settings = settings
        self._key = _spellings_of(key) if key else None

    @abstractmethod
    async def send(self, request: ProviderRequest) -> ResponseBody:
        """Make one request. Raises `ProviderError` unless its status is one of success."""

    @abstractmethod
    async def aclose(self) -> None:
        """Release the connections."""

    def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[AnswerPart]:
        """The `answer` to a chat completions request that the ledger has built."""
        request = ProviderRequest(COMPLETIONS, body, bool(body.get("stream")))
        return self.answer(request, CompletionReader, retries)

    async def answer(
        self, request: ProviderRequest, reader: Callable[[], AnswerReader], retries: int | None
    ) -> AsyncGenerator[AnswerPart]:
        """Ask a model, and yield its answer as it comes. `retries` overrides the setting.

        Ends normally only when the answer is whole, and else raises `ProviderError`. Closing or
        cancelling it hangs up.
        """
        settings, clock = self._settings, asyncio.get_running_loop().time
        retries = settings.provider_retries if retries is None else retries
        deadline = retry_until = clock() + settings.first_token_seconds
        if not request.streams:  # Its first token comes with its last.
            deadline = clock() + settings.turn_seconds
        for retries_taken in count():
            reading, is_ours = reader(), not isinstance(request.body, bytes)
            thinking = settings.first_token_seconds if reading.announces else 0
            silence = max(settings.silence_seconds, thinking)
            attempt = Attempt(
                reading, self._frame_without_key, is_held=is_ours, is_relayed=request.is_relayed
            )
            try:
                async with asyncio.timeout_at(deadline):
                    body = await self.send(request)
                parts = attempt.parts(body, deadline, silence)
                async with aclosing(body), aclosing(parts):
                    async for part in parts:
                        yield part
                return
            except TimeoutError:
                raise ProviderTimeout(_lateness(request, reading, silence)) from None
            except ProviderError as error:
                delay = retry_delay(error, retries_taken)
                if not attempt.is_held or retries_taken == retries or clock() + delay > retry_until:
                    raise
            await asyncio.sleep(delay)

    async def fetch(self, request: ProviderRequest, seconds: float | None = None) -> bytes:
        """The whole answer to a request that asks no model to speak, as for embeddings."""
        deadline = asyncio.get_running_loop().time() + (seconds or self._settings.turn_seconds)
        try:
            async with asyncio.timeout_at(deadline), aclosing(await self.send(request)) as body:
                pieces = []
                while more := await body.read(deadline, at_once=True):
                    pieces.append(more)
        except TimeoutError:
            raise ProviderTimeout(f"the provider did not answer {request.path} in time") from None
        return b"".join(pieces)

    async def catalogue(self) -> list[Json]:
        """The models on offer. A server that lists none has at least the default one."""
        try:
            listing = parse(await self.fetch(ProviderRequest("/models"), _LISTING_SECONDS))
        except ProviderError as error:
            if error.status != 404 or self.name is None:
                raise
            return [{"id": self.name, "object": "model", "created": 0, "owned_by": "unknown"}]
        if not isinstance(listing, dict):
            raise ProviderError("the provider's list of models is not a JSON object")
        return [each for each in expect(listing.get("data"), list, "data") if type(each) is dict]

    def without_key(self, error: bytes) -> bytes:
        """An error's text without the key, which providers quote when they refuse it."""
        return self._key.sub(b"[key]", error) if self._key else error

    def _frame_without_key(self, frame: Frame) -> Frame:
        data = frame.data  # Searching for a word is many times quicker than for a pattern.
        is_suspect = b'"error"' in data or b'"message"' in data or b'"detail"' in data
        if frame.event == b"error" or (is_suspect and _REPORTS_ERROR.search(data)):
            frame.raw, frame.data = self.without_key(frame.raw), self.without_key(frame.data)
        return frame


def _spellings_of(key: str) -> re.Pattern[bytes]:
    """Match a key, also where JSON has escaped its punctuation."""
    pattern = re.sub(r"\W", lambda c: rf"(?:\\?{re.escape(c[0])}|\\u(?i:{ord(c[0]):04x}))", key)
    # Local servers are given keys like "x", which must not be cut out of other words.
    return re.compile((pattern if len(key) >= 8 else rf"(?<!\w){pattern}(?!\w)").encode())


def _lateness(request: ProviderRequest, reader: AnswerReader, silence: float) -> str:
    if reader.progress:
        return f"the model was silent for {silence:g} s (CHATLEDGER_SILENCE_SECONDS)"
    if request.streams:
        return "the model did not start in time (CHATLEDGER_FIRST_TOKEN_SECONDS)"
    return "the model did not answer in time (CHATLEDGER_TURN_SECONDS)"


def retry_delay(error: ProviderError, retries_taken: int) -> float:
    """Seconds to wait before the next try; infinite if trying again cannot help."""
    status = error.status or 0
    if not (isinstance(error, ProviderDisconnected) or status in (408, 429) or status >= 500):
        return math.inf
    if error.retry_after is not None:
        return error.retry_after
    return FIRST_DELAY_SECONDS * 2.0 ** min(retries_taken, MAX_DOUBLINGS) * random.uniform(0.5, 1)
