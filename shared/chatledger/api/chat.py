"""One conversation as a program uses it: `Chat`, and the `Reply` and `Turn` that it gives out."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from types import TracebackType
from typing import Any, Literal, Self, TypeVar, Unpack

from pydantic import BaseModel

from chatledger.api.history import HistoryReader
from chatledger.audit.past import Moment, PastState, version_at
from chatledger.audit.prompts import RecordedPrompt
from chatledger.audit.replay import ConversationCheck, Replay, check, read_prompts, read_replay
from chatledger.domain.attachments import Attachment, AttachmentForm, wants_links
from chatledger.domain.commands.application import Remove, SetMetadata, check_labels
from chatledger.domain.commands.branches import Fork, Pop, Switch
from chatledger.domain.commands.custody import GiveFeedback
from chatledger.domain.commands.end_turn import Close, EndTurn
from chatledger.domain.commands.import_ import Merge
from chatledger.domain.commands.pins_and_slots import Pin, SetState
from chatledger.domain.commands.preview import preview
from chatledger.domain.commands.writes import AddMessages, Clear, SetTitle, require_message
from chatledger.domain.decide import Command, require_not_removed
from chatledger.domain.deltas import CallMetadata, as_message
from chatledger.domain.events import STATUS_OF, Status
from chatledger.domain.ids import ConversationId, check_name, new_id, session_id
from chatledger.domain.memory import undeleted
from chatledger.domain.messages import (
    HistoryMessage,
    MessageLike,
    MessagesLike,
    as_answer,
    as_messages,
)
from chatledger.domain.prompt.requests import LeftOut, params_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.transcripts import MAX_TITLE, Transcript
from chatledger.domain.values import Json, clone, storable
from chatledger.errors import InvalidInput, TurnExists
from chatledger.turns.intake import Chunks
from chatledger.turns.outcomes import outcome_of
from chatledger.turns.owner import TurnOwner
from chatledger.turns.service import TurnOptions, check_variables
from chatledger.views.history.queries import Branch, MessageQuery, Order
from chatledger.views.pages import Page
from chatledger.wiring import Parts

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Window:
    """What the model would get now. `messages` can go straight to the openai SDK."""

    messages: list[Json]
    tokens: int
    version: int
    left_out: list[LeftOut]
    """The runs of remembered messages that it lacks."""
    shortened: list[int]
    """The ids of the messages that it holds only in part."""


class Chat:
    """A handle on a conversation. It holds no state, so make as many as you like."""

    def __init__(self, parts: Parts, conversation: ConversationId, actor: str) -> None:
        self._parts = parts
        self.conversation = conversation
        self.actor = actor

    def __repr__(self) -> str:
        return f"Chat({self.id!r})"

    @property
    def id(self) -> str:
        """The conversation's id, `user:project:session`."""
        return str(self.conversation)

    async def reply(
        self, question: MessagesLike = (), *, detached: bool = False, **options: Unpack[TurnOptions]
    ) -> AsyncGenerator[RecordedEvent]:
        """Have the ledger call the model, and yield the turn's events as the log takes them.

        A failure of the model is not raised: it is the last event, `turn.failed`.
        """
        reply = await self.send(question, detached=detached, **options)
        async with aclosing(reply.events()) as events:
            async for event in events:
                yield event

    async def send(
        self, question: MessagesLike = (), *, detached: bool = False, **options: Unpack[TurnOptions]
    ) -> "Reply":
        """Like `reply`, but return as soon as the question is recorded.

        Unless `detached`, a turn that nobody reads for a while is cancelled.
        """
        turn_id, version = await self._parts.turns.send(
            self.conversation, self.actor, question, options, detached=detached
        )
        return Reply(self._parts, self.conversation, turn_id, version)

    def turn(self, question: MessagesLike = (), **options: Unpack[TurnOptions]) -> "Turn":
        """A turn whose model you call yourself: `async with chat.turn("Hi") as turn`."""
        prepare = self._parts.turns.prepare
        return Turn(partial(prepare, self.conversation, self.actor, question, options))

    async def attach(self, turn_id: str) -> "Reply":
        """Find an open or recent turn, to read its events."""
        version = await self._parts.turns.find(self.conversation, turn_id)
        return Reply(self._parts, self.conversation, turn_id, version)

    async def cancel(self, turn_id: str | None = None) -> str | None:
        """Cancel the running turn, or the one named. Returns its id, or None if none was open."""
        ending = await self._execute(EndTurn(turn_id, "cancelled", "requested"))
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
        project = await self._parts.projects.get(self.conversation.project)
        version = await self._execute(
            AddMessages(checked, expected_version, idempotency_key, project)
        )
        self._parts.jobs.schedule(self.conversation, project)
        return version

    async def merge(self, transcript: Transcript) -> int:
        """Import the messages of `transcript` that are not here yet. Returns how many."""
        await self._parts.retention.require_importable(self.conversation, transcript)
        try:
            return await self._execute(Merge(transcript.checked()))
        finally:  # An import would push live conversations out of the cache, and fill it.
            self._parts.loader.forget(self.conversation.key)

    async def window(
        self,
        *,
        max_messages: int | None = None,
        max_turns: int | None = None,
        max_tokens: int | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> Window:
        """What the model would get now. A limit given here takes the place of the project's."""
        projects = self._parts.projects
        project = await projects.get(self.conversation.project)
        project = project.limited(max_messages, max_turns, max_tokens)
        prompt = projects.prompt(
            project, params=project.params, variables=check_variables(variables)
        )
        state = await self._parts.loader.state(self.conversation)
        request = preview(state, prompt, datetime.now(UTC))
        omissions = list(request.left_out), request.shortened
        messages = request.messages
        if request.has_references:
            messages = await self._parts.loader.with_attachments(self.conversation, messages)
        return Window(messages, request.tokens or 0, state.version, *omissions)

    async def clear(self) -> None:
        """Make the model forget the conversation so far. History and state slots stay."""
        await self._execute(Clear())

    async def close(self) -> None:
        """Cancel open turns, end memory, and refuse further messages. History stays."""
        await self._with_threads(Close())

    async def remove(self) -> None:
        """A user's "delete chat". It leaves lists, memory, recall and profile. The record stays."""
        await self._with_threads(Remove())

    async def metadata(self) -> Json:
        """The application's own labels."""
        return dict((await self._parts.loader.state(self.conversation)).metadata)

    async def set_metadata(self, values: Mapping[str, Any], *, replace: bool = False) -> Json:
        """Set some labels; None removes one, and `replace` all the others. Returns them all."""
        return await self._execute(SetMetadata(check_labels(values), replace))

    async def pin(self, message_id: int) -> None:
        """Keep a message in the window, however old it gets."""
        await self._execute(Pin(message_id, pinned=True))

    async def unpin(self, message_id: int) -> None:
        """Let a message age like any other."""
        await self._execute(Pin(message_id, pinned=False))

    async def state(self, *, at: int | None = None) -> Json:
        """The state slots, now or as of a version."""
        if at is None:
            state = await self._parts.loader.state(self.conversation)
        else:
            await self._parts.views.require_whole(self.conversation)
            await (past := PastState(self.conversation)).read(self._parts.log, at)
            state = past.state
        slots: Json = clone(state.slots)
        return slots

    async def set_state(
        self, values: Mapping[str, Any], *, expected_version: int | None = None
    ) -> int:
        """Set some state slots; None removes one. Returns the new version."""
        return await self._execute(SetState(storable(dict(values), "state"), expected_version))

    async def set_title(self, title: str) -> None:
        """Name the conversation."""
        if not 0 < len(title) <= MAX_TITLE:
            raise InvalidInput(f"a title has from 1 to {MAX_TITLE} characters")
        await self._execute(SetTitle(storable(title, "the title")))

    async def feedback(
        self,
        message_id: int,
        *,
        rating: float | None = None,
        comment: str | None = None,
        name: str | None = None,
    ) -> int:
        """Rate a message, as with 1 or -1, or comment on it. Returns the new version.

        With a `name` it is a score, which may be a fraction, beside those of other names.
        """
        return await self._execute(GiveFeedback(message_id, rating, comment, name))

    async def pop(self) -> Json | None:
        """Take the newest message off the active branch, and return it."""
        message = await self._execute(Pop())
        return await self._parts.loader.with_attachments(self.conversation, message)

    async def switch(self, message_id: int) -> int:
        """Make the branch through this message active. Returns the id of its last message."""
        return await self._execute(Switch(message_id))

    async def siblings(
        self, message_id: int, *, attachments: AttachmentForm = "inline"
    ) -> list[HistoryMessage]:
        """This message and its alternatives, oldest first, as history shows them."""
        return await self._history.siblings(message_id, links=wants_links(attachments))

    async def fork(self, session: str | None = None, *, at: int | None = None) -> "Chat":
        """Copy the active branch, or the one that ends at a message, into a new conversation."""
        source = self.conversation
        target = ConversationId(
            source.user, source.project, new_id() if session is None else session_id(session)
        )
        state = await self._parts.loader.whole_state(source)
        require_not_removed(state)
        path = state.path_to(require_message(state, state.head if at is None else at))
        if not (path := undeleted(state.memory, path)):
            raise InvalidInput(f"every message of {source} up to there has been deleted")
        forked = Chat(self._parts, target, self.actor)
        await forked._execute(Fork(source.key, path, state.slots))
        await self._parts.redactions.pass_on(source, target)
        return forked

    async def history(
        self,
        *,
        limit: int = 100,
        cursor: str | None = None,
        order: Order = "asc",
        since: datetime | None = None,
        until: datetime | None = None,
        branch: Branch = "active",
        attachments: AttachmentForm = "inline",
    ) -> Page[HistoryMessage]:
        """A page of what the product shows: each message with its `id`, `status` and time.

        With `attachments="links"`, no image or file is read: `attachment` fetches each.
        """
        query = MessageQuery(limit, cursor, order, since, until, branch)
        return await self._history.page(query, links=wants_links(attachments))

    async def attachment(self, message_id: int, index: int) -> Attachment:
        """The image, sound or file at this index of a message's `content`."""
        return await self._history.attachment(message_id, index)

    def events(
        self, after: int = 0, *, follow: bool = False, attachments: AttachmentForm = "inline"
    ) -> AsyncGenerator[RecordedEvent]:
        """The events after a version, from the log. With `follow`, new ones too, for ever."""
        events = self._parts.events
        return (events.follow if follow else events.read)(
            self.conversation, after, links=wants_links(attachments)
        )

    async def replay(
        self, *, at: Moment | str | None = None, attachments: AttachmentForm = "inline"
    ) -> Replay:
        """What user and model saw as of a version, a time (UTC if it has no zone), or now."""
        await self._parts.views.require_whole(self.conversation)
        return await read_replay(
            self._parts.log, self.conversation, at, links=wants_links(attachments)
        )

    async def prompts(
        self, after: int = 0, *, at: Moment | str | None = None
    ) -> AsyncGenerator[RecordedPrompt]:
        """Each request to a model after a version, exactly, checked against its recorded hash."""
        await self._parts.views.require_whole(self.conversation)
        async with aclosing(read_prompts(self._parts.log, self.conversation, after, at)) as found:
            async for prompt in found:
                yield prompt

    async def verify(self) -> ConversationCheck:
        """Check this conversation's chain and its requests, and that the log has lost none."""
        return await check(self._parts.log, self.conversation, self._parts.views.require_whole)

    async def version_at(self, at: Moment | None) -> int | None:
        """A moment as a version. For a time, it is the last one that is dated no later."""
        return await version_at(self._parts.log, self.conversation, at)

    async def _execute(self, command: Command[Answer]) -> Answer:
        """Decide a command of the domain, and commit its events."""
        return await self._parts.turns.execute(self.conversation, command, self.actor)

    async def _with_threads(self, command: Command[None]) -> None:
        threads = self._parts.turns.host.threads
        await threads.execute_with_threads(self.conversation, command, self.actor)

    @property
    def _history(self) -> HistoryReader:
        return HistoryReader(self._parts, self.conversation)


@dataclass(frozen=True, slots=True)
class Reply:
    """A turn that the log has accepted. `version` is that of its first event."""

    _parts: Parts
    conversation: ConversationId
    turn_id: str
    version: int

    def events(self, after: int = 0) -> AsyncGenerator[RecordedEvent]:
        """The turn's events that come after a version, up to its ending."""
        return self._parts.events.follow_turn(self.conversation, self.turn_id, self.version, after)

    async def ending(self) -> RecordedEvent:
        """Wait for the event that ends the turn."""
        return await self._parts.events.ending(self.conversation, self.turn_id, self.version)


class Turn:
    """A turn whose model the caller runs. Use it with `async with`.

    However the block is left, the turn ends, with its text so far. Leaving normally completes it.
    An exception fails it. A cancelled task, or a stream that was not read to its end, cancels it.
    """

    messages: list[Json]
    """What to send to the model next."""

    def __init__(self, prepare: Callable[[], Awaitable[TurnOwner]]) -> None:
        self._prepare = prepare

    async def __aenter__(self) -> Self:
        owner = self._owner = await self._prepare()
        if (await owner.admit()).outcome == "repeated":
            raise TurnExists(f"{owner.conversation} has had turn {self.id!r}: read its events")
        try:
            await owner.wait()
            self.messages = await owner.messages()
        except BaseException as error:
            await self._fail(error)
            raise
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            await self._fail(error)
            return
        try:
            await self._owner.end()
        except asyncio.CancelledError as cancellation:
            await self._fail(cancellation)
            raise

    @property
    def id(self) -> str:
        """The turn's id."""
        return self._owner.send.turn_id

    @property
    def status(self) -> Status | Literal["streaming"]:
        """`streaming` until the turn ends, which a cancel from elsewhere can do at any time."""
        ending = self._owner.ending
        return STATUS_OF[ending.type] if ending else "streaming"

    @property
    def message(self) -> Json | None:
        """The answer, as far as the log has it."""
        ending, draft = self._owner.ending, self._owner.draft
        message: Json | None = clone(ending.message if ending else draft and as_message(draft))
        return message or None

    @property
    def tool_calls(self) -> list[Json]:
        """The tools that the last stream asked for. None should run once the turn has ended."""
        calls: list[Json] = (self.message or {}).get("tool_calls", [])
        return [] if self._owner.ending else calls

    @property
    def left_out(self) -> list[LeftOut]:
        """The runs of remembered messages that `messages` lacks: `first`, `last` and `reason`."""
        return list(self._owner.request.left_out) if self._owner.request else []

    @property
    def shortened(self) -> list[int]:
        """The ids of the messages that `messages` holds only in part."""
        return self._owner.request.shortened if self._owner.request else []

    async def stream(self, source: Chunks) -> AsyncGenerator[str]:
        """Record text or OpenAI chunks, and yield the text once the log has it.

        If the turn is cancelled, the source is closed and the loop ends. If it was given up
        for dead, `TurnEnded` is raised, so that half an answer is never taken for a whole one.
        """
        async with aclosing(self._owner.record(source)) as batches:
            async for batch in batches:
                if text := batch.delta.get("text"):
                    yield text
        if self.status == "failed":
            raise self._owner.refusal()

    async def add(self, messages: MessagesLike) -> None:
        """Add tool results, or other messages, after the answer so far. Updates `messages`."""
        await self._owner.extend(as_messages(messages))
        if self._owner.request is not None:
            self.messages = await self._owner.messages()

    async def request(self, body: Mapping[str, Any]) -> None:
        """Declare the request that you really send, so that replay can show it."""
        if "messages" not in body:
            raise InvalidInput("a request needs `messages`")
        params = params_of(body)
        await self._owner.declare(params, as_messages(body["messages"]))

    async def complete(
        self,
        answer: str | MessageLike | None = None,
        *,
        model: str | None = None,
        usage: Mapping[str, Any] | BaseModel | None = None,
    ) -> None:
        """End the turn with a whole answer, or with what was streamed."""
        if isinstance(usage, BaseModel):  # Such as the openai SDK's `completion.usage`.
            usage = usage.model_dump(mode="json", exclude_unset=True)
        facts = [model, dict(usage) if usage else None]
        call = CallMetadata(*storable(facts, "usage")) if model or usage else None
        if answer is None:
            await self._owner.end(call=call)
            return
        await self._owner.complete(as_answer(answer), call)

    async def _fail(self, error: BaseException) -> None:
        # Shielded, because web frameworks cancel a request's task again at every await.
        await asyncio.shield(self._owner.end_in_background(outcome_of(error)))
