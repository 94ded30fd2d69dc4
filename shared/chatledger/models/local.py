"""Models that run in this process: a program's own, and `echo`, to try the ledger with."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Protocol
from uuid import uuid4

from chatledger.domain.deltas import Delta, as_message, merge_deltas
from chatledger.domain.values import Json, decode
from chatledger.errors import Misconfigured
from chatledger.models.answers import ResponseBody
from chatledger.models.assembly import DeltaAssembler
from chatledger.models.provider import COMPLETIONS, Provider, ProviderRequest
from chatledger.models.sse import DONE, Frame
from chatledger.settings import Settings

NOTICE = "(I am echo. For a real model, set OPENAI_API_KEY and CHATLEDGER_MODEL.) You said: "
PAUSE_SECONDS = 0.015
MAX_WORDS = 50
"""Words after these come in one chunk, so that a long message does not take long."""


class Model(Protocol):
    """What `connect(provider=…)` takes."""

    @property
    def name(self) -> str | None:
        """The model to ask for when a turn names none."""

    def stream(self, body: Json) -> AsyncGenerator[Json]:
        """Answer a chat completions request, in OpenAI's chunks."""

    async def aclose(self) -> None:
        """Release what it holds."""


class LocalProvider(Provider):
    """A `Model`, answering as a server would."""

    def __init__(self, settings: Settings, model: Model) -> None:
        super().__init__(settings, model.name)
        self.model = model

    async def send(self, request: ProviderRequest) -> ResponseBody:
        body = decode(request.body) if isinstance(request.body, bytes) else request.body
        if request.path != COMPLETIONS or body is None:
            raise Misconfigured(
                f"{self.name} has only chat completions: set OPENAI_API_KEY or OPENAI_BASE_URL"
            )
        return _LocalBody((_streamed if request.streams else _whole)(self.model.stream(body)))

    async def catalogue(self) -> list[Json]:
        return [{"id": self.name, "object": "model", "created": 0, "owned_by": "chatledger"}]

    async def aclose(self) -> None:
        await self.model.aclose()


class _LocalBody:
    def __init__(self, frames: AsyncGenerator[Frame]) -> None:
        self._frames = frames
        self.aclose = frames.aclose

    async def read(self, deadline: float, *, at_once: bool = False) -> bytes:
        async with asyncio.timeout_at(deadline):
            return (await anext(self._frames, Frame(b""))).raw


async def _streamed(chunks: AsyncGenerator[Json]) -> AsyncGenerator[Frame]:
    async with aclosing(chunks):
        async for chunk in chunks:
            yield Frame.of(chunk)
    yield DONE


async def _whole(chunks: AsyncGenerator[Json]) -> AsyncGenerator[Frame]:
    assembler, draft, last = DeltaAssembler(), Delta(), {}
    async with aclosing(chunks):
        async for last in chunks:
            draft = merge_deltas(draft, assembler.feed(last))
    message = as_message(merge_deltas(draft, assembler.finish()))
    choice = {"index": 0, "message": message, "finish_reason": assembler.finish_reason}
    facts = {"object": "chat.completion", "choices": [choice], "usage": assembler.usage}
    yield Frame.body(last | facts)


class EchoModel:
    """Streams the last user message back, word by word."""

    name: str | None = "echo"

    async def stream(self, body: Json) -> AsyncGenerator[Json, None]:
        """A notice, and then the last user message, word by word."""
        head = {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": self.name,
        }
        yield head | _choices({"role": "assistant", "content": NOTICE})
        for word in _words(_last_user_text(body)):
            await asyncio.sleep(PAUSE_SECONDS)
            yield head | _choices({"content": word})
        yield head | _choices({}, "stop")

    async def aclose(self) -> None:
        """There is nothing to release."""


def _choices(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _last_user_text(body: Json) -> str:
    asked = (m.get("content") for m in reversed(body["messages"]) if m.get("role") == "user")
    content = next(asked, None) or ""
    if isinstance(content, str):
        return content
    return " ".join(str(part["text"]) for part in content if "text" in part)


def _words(text: str) -> Iterator[str]:
    return filter(None, re.split(r"(?<=\s)(?=\S)", text, maxsplit=MAX_WORDS))
