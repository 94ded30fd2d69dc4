"""One run of an agent, as one turn. Everything here happens on the ledger's loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from chatledger.api.chat import Chat
from chatledger.api.internals import load, parts_of
from chatledger.domain.deltas import merge_deltas
from chatledger.domain.values import Json
from chatledger.errors import LedgerError
from chatledger.integrations.langchain.messages import (
    ID,
    answer_in,
    content_chunk,
    revised_call,
    usage_chunk,
)
from chatledger.models.assembly import DeltaAssembler
from chatledger.turns.intake import DeltaBatch
from chatledger.turns.outcomes import ABANDONED, COMPLETED, TurnOutcome
from chatledger.turns.owner import TurnOwner
from chatledger.turns.service import TurnOptions


class _Proposal(NamedTuple):
    answer: AIMessage
    streamed: str
    seen: frozenset[str | None]


class Run:
    """An answer is recorded only once other middleware has had its say: see `accept`.

    A caller may stop reading an agent's stream and never close it, so a turn with no model or tool
    at work for a whole lease is ended. If the agent does go on, it goes on in a new turn.
    """

    def __init__(self, chat: Chat, options: TurnOptions, forget: Callable[["Run"], None]) -> None:
        self._chat = chat
        self._turns = parts_of(chat).turns
        self._options = options
        self._forget = forget
        self._owner: TurnOwner | None = None
        self._chunks: asyncio.Queue[str | Json | None] = asyncio.Queue()
        self._batches: AsyncGenerator[DeltaBatch] | None = None
        self._proposal: _Proposal | None = None
        self._accepting = asyncio.Lock()
        self._calls = 0
        self._idle: asyncio.TimerHandle | None = None

    @property
    def has_proposal(self) -> bool:
        """Whether the model has answered, and middleware may still change that."""
        return self._proposal is not None

    def begin_call(self) -> None:
        """A model or tool call starts."""
        self._calls += 1
        if self._idle is not None:
            self._idle.cancel()

    def end_call(self) -> None:
        """A model or tool call ends. After the last one, the idle timer starts."""
        self._calls -= 1
        if not self._calls:
            self._idle = asyncio.get_running_loop().call_later(
                self._turns.host.settings.lease_seconds,
                lambda: self._turns.spawn(self.end_quietly(None)),
            )

    async def add(self, new: list[Json], held: Sequence[BaseMessage] = ()) -> list[Json]:
        """Record a question or tool results. Returns the window that follows them."""
        if (owner := self._owner) is None:
            owner = await self._start(new, held)
        else:
            await self._stop_recording()
            await owner.extend(new)
        return await owner.messages()

    async def declare(self, params: Json, messages: list[Json]) -> None:
        """A model call begins."""
        assert self._owner is not None
        await self._stop_recording()
        await self._owner.declare(params, messages)

    async def feed(self, chunk: str | Json | None) -> None:
        """Return once the log has the chunk. None ends the model call."""
        assert self._owner is not None
        self._batches = self._batches or self._owner.record(_read(self._chunks), paced=False)
        self._chunks.put_nowait(chunk)
        while await anext(self._batches, None) and chunk is None:
            pass
        if self._owner.ending is not None:
            raise self._owner.refusal()

    async def propose(self, answer: AIMessage, streamed: str, asked: Sequence[BaseMessage]) -> None:
        """The model has answered `asked`. Its usage counts whatever becomes of the answer."""
        await self.feed(usage_chunk(answer))
        self._proposal = _Proposal(answer, streamed, frozenset(each.id for each in asked))

    async def accept(self, messages: Sequence[BaseMessage]) -> None:
        """Record the answer as the agent now holds it. Unless it calls tools, the turn ends."""
        async with self._accepting:  # Parallel tools all come here.
            proposal, self._proposal = self._proposal, None
            if proposal is None:
                return
            if answer := answer_in(messages, proposal.seen):
                await self._record(answer, proposal.streamed)
            if not (answer and answer.tool_calls):
                await self.end(COMPLETED)

    async def end(self, outcome: TurnOutcome | None = None) -> None:
        """End the turn, if one is open."""
        self._forget(self)
        if self._idle is not None:
            self._idle.cancel()
        proposal, self._proposal = self._proposal, None
        if self._owner is None:
            return
        try:
            if proposal and proposal.answer.tool_calls:  # A resumed agent will bring their results.
                calls = proposal.answer.model_copy(update={"content": proposal.streamed})
                await self._record(calls, proposal.streamed)
        finally:
            await self._owner.end(outcome)

    async def end_quietly(self, outcome: TurnOutcome | None) -> None:
        """Like `end`, for a caller with another error to report."""
        with suppress(LedgerError):
            await self.end(outcome)

    async def fail(self, outcome: TurnOutcome) -> None:
        """End the turn, even if the calling task is being cancelled."""
        await asyncio.shield(self._turns.spawn(self.end_quietly(outcome)))

    async def _record(self, answer: AIMessage, streamed: str) -> None:
        assert self._owner is not None
        if answer.text.startswith(streamed):
            await self.feed(content_chunk(answer, streamed))
            await self.feed(None)
        else:
            await self.feed(None)
            assembler = DeltaAssembler()
            said = assembler.feed(content_chunk(answer))
            await self._owner.revise(merge_deltas(said, assembler.finish()))

    async def _start(self, new: list[Json], held: Sequence[BaseMessage]) -> TurnOwner:
        """What an earlier attempt has recorded must not be in memory twice."""
        chat, options = self._chat, self._options
        state = await load(chat)
        parents = {_id(entry.message): entry.parent for entry in state.memory.entries}
        parents.pop(None, None)
        head = (
            state.memory.recent[-1]
            if new and new[0]["role"] == "tool" and state.memory.recent
            else None
        )
        if head and (call := revised_call(head.message, held)):  # As after an approval.
            new, options = [*call, *new], options | {"parent_id": head.parent}
        elif unrecorded := [message for message in new if _id(message) not in parents]:
            new = unrecorded
        elif new:
            options = options | {"parent_id": parents[_id(new[0])]}
        owner = await self._turns.prepare(chat.conversation, chat.actor, new, options)
        await owner.admit()
        self._owner = owner
        await owner.wait()
        return owner

    async def _stop_recording(self) -> None:
        batches, self._batches, self._chunks = self._batches, None, asyncio.Queue()
        if batches is not None:
            await batches.aclose()


class SideRun(Run):
    """A model call of a sub-agent. The turn that called it is still open, so it is a side call."""

    def __init__(self, chat: Chat) -> None:
        super().__init__(chat, {}, lambda _: None)

    async def declare(self, params: Json, messages: list[Json]) -> None:
        """A model call begins. One before it was given up, as for a retry."""
        await self._stop_recording()
        await self.end(ABANDONED)
        chat = self._chat
        owner = self._turns.prepare_side_call(chat.conversation, chat.actor, params, messages)
        await owner.admit()
        self._owner = owner

    async def complete(self, answer: AIMessage, streamed: str) -> None:
        """Record the rest of the answer, unless middleware gave it and no model was called."""
        if self._owner is None:
            return
        await self.feed(usage_chunk(answer))
        if not answer.text.startswith(streamed):
            answer = answer.model_copy(update={"content": streamed})
        await self._record(answer, streamed)
        await self.end(COMPLETED)


async def _read(chunks: asyncio.Queue[str | Json | None]) -> AsyncGenerator[str | Json]:
    while (chunk := await chunks.get()) is not None:
        yield chunk


def _id(message: Json) -> str | None:
    found = (message.get("metadata") or {}).get(ID)
    return found if isinstance(found, str) else None
