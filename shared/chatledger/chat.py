"""One conversation, as a program uses it."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, Unpack

from chatledger.domain.decide import Command
from chatledger.domain.ids import ConversationId, check_name
from chatledger.domain.merge import Merge
from chatledger.domain.messages import MessagesLike, as_messages
from chatledger.domain.receipts import find_receipt
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.requests import messages_of
from chatledger.domain.transcripts import Transcript
from chatledger.domain.turn_end import End
from chatledger.domain.values import Json
from chatledger.domain.window import Policy, window
from chatledger.domain.writes import Add, Clear
from chatledger.errors import Busy, InvalidInput, NotFound
from chatledger.events import follow_events, read_events
from chatledger.history import read_history
from chatledger.runtime import Runtime
from chatledger.turns.reply import Reply, start_reply
from chatledger.turns.sends import TurnOptions, prepare_owner, prepare_reply
from chatledger.turns.turn import Turn
from chatledger.views.message_query import Branch, MessageQuery, Order
from chatledger.views.pages import Page

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Window:
    """What the model would get now. `messages` can go straight to the openai SDK."""

    messages: list[Json]
    version: int


class Chat:
    """A handle on a conversation. It holds no state, so make as many as you like."""

    def __init__(self, runtime: Runtime, conversation: ConversationId, actor: str) -> None:
        self.runtime = runtime
        self.conversation = conversation
        self.actor = actor

    def __repr__(self) -> str:
        return f"Chat({self.id!r})"

    @property
    def id(self) -> str:
        """The conversation's id, `user:project:session`."""
        return str(self.conversation)

    async def reply(
        self,
        question: MessagesLike = (),
        *,
        params: Mapping[str, Any] | None = None,
        detached: bool = False,
        **options: Unpack[TurnOptions],
    ) -> AsyncGenerator[RecordedEvent]:
        """Have the ledger call the model, and yield the turn's events as the log takes them.

        A failure of the model is not raised: it is the last event, `turn.failed`.
        """
        reply = await self.send(question, params=params, detached=detached, **options)
        async with aclosing(reply.events()) as events:
            async for event in events:
                yield event

    async def send(
        self,
        question: MessagesLike = (),
        *,
        params: Mapping[str, Any] | None = None,
        detached: bool = False,
        **options: Unpack[TurnOptions],
    ) -> Reply:
        """Like `reply`, but return as soon as the question is recorded.

        Unless `detached`, a turn that nobody reads for a while is cancelled.
        """
        owner, model = await prepare_reply(self, question, params or {}, options)
        return await start_reply(self.runtime, owner, model, detached=detached)

    def turn(self, question: MessagesLike = (), **options: Unpack[TurnOptions]) -> Turn:
        """A turn whose model you call yourself: `async with chat.turn("Hi") as turn`."""
        return Turn(partial(prepare_owner, self, question, options))

    async def attach(self, turn_id: str) -> Reply:
        """Find an open or recent turn, to read its events."""
        state = (await self.runtime.loader.current(self.conversation)).state
        if (receipt := find_receipt(state, turn_id)) is None or not receipt.is_turn:
            raise NotFound(f"{self.id} has no recent turn {turn_id[:80]!r}")
        self.runtime.reaper.suspect(state)
        return Reply(self.runtime, self.conversation, turn_id, receipt.version)

    async def cancel(self, turn_id: str | None = None) -> str | None:
        """Cancel the running turn, or the one named. Returns its id, or None if none was open."""
        ending = await self.execute(End(turn_id, "cancelled", "requested"))
        return ending.turn_id if ending else None

    async def add(
        self,
        messages: MessagesLike,
        *,
        expected_version: int | None = None,
        idempotency_key: str | None = None,
    ) -> int:
        """Add messages as one commit, with no model call. Returns the new version."""
        if not (checked := as_messages(messages)):
            raise InvalidInput("there is no message to add")
        if idempotency_key is not None:
            check_name(idempotency_key, "the idempotency key", allow="/")
        return await self.execute(Add(checked, expected_version, idempotency_key))

    async def merge(self, transcript: Transcript) -> int:
        """Import the messages of `transcript` that are not here yet. Returns how many."""
        return await self.execute(Merge(transcript.checked()))

    async def window(self, *, max_messages: int | None = None) -> Window:
        """What the model would get now."""
        state = (await self.runtime.loader.current(self.conversation)).state
        policy = Policy() if max_messages is None else Policy(max_messages)
        return Window(messages_of(window(state, policy)), state.version)

    async def clear(self) -> None:
        """Make the model forget the conversation so far. History stays."""
        await self.execute(Clear())

    async def history(
        self,
        *,
        limit: int = 100,
        cursor: str | None = None,
        order: Order = "asc",
        since: datetime | None = None,
        until: datetime | None = None,
        branch: Branch = "active",
    ) -> Page[Json]:
        """A page of what the product shows: each message with its `id`, `status` and time."""
        query = MessageQuery(limit, cursor, order, since, until, branch)
        return await read_history(self.runtime, self.conversation, query)

    def events(self, after: int = 0, *, follow: bool = False) -> AsyncGenerator[RecordedEvent]:
        """The events after a version, from the log. With `follow`, new ones too, for ever."""
        return (follow_events if follow else read_events)(self.runtime, self.conversation, after)

    async def execute(self, command: Command[Answer]) -> Answer:
        """Decide a command of the domain, and commit its events."""
        try:
            answer, _ = await self.runtime.writer.execute(self.conversation, command, self.actor)
        except Busy:
            self.runtime.suspect(self.conversation)
            raise
        return answer
