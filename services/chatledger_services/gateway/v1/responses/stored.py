"""Reading, following, cancelling and deleting a response that the log holds."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import cast

from cachetools import LRUCache

from chatledger.audit.replay import read_prompts
from chatledger.domain.commands.end_turn import DeleteResponse, EndTurn
from chatledger.domain.deltas import Delta
from chatledger.domain.ids import ConversationId
from chatledger.domain.prompt.wire import items_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.side_calls import as_turn_event
from chatledger.domain.state import Entry
from chatledger.domain.values import Json
from chatledger.domain.wire.responses import API, as_listed
from chatledger.errors import InvalidInput, NotFound
from chatledger.store.events import ConversationEvents
from chatledger.turns.issued_ids import IssuedIds, Reach
from chatledger.turns.service import Turns
from chatledger.views.history.issued_ids import IssuedAt
from chatledger_services.gateway.v1.responses.events import (
    PassedEvents,
    ResponseEvents,
    TranslatedEvents,
)
from chatledger_services.gateway.v1.responses.ids import default_item_id, item_page, items_after

FUNCTIONS = "functions"
"""In a turn's options: what the functions of a translated request stand for."""
_CACHED = 10_000


@dataclass(slots=True)
class StoredResponse:
    """A response's turn, as far as the log had it when it was read."""

    conversation: ConversationId
    events: list[RecordedEvent] = field(default_factory=list)

    @property
    def turn_id(self) -> str:
        """The ledger's own id for the response."""
        return str(self.events[0].turn_id)

    @property
    def wire(self) -> Json:
        """How the response was asked for."""
        wire: Json = self.events[0].data.get("wire") or {}
        return wire

    @property
    def ending(self) -> RecordedEvent | None:
        """The event that ended it, if any has."""
        return self.events[-1] if self.events[-1].status else None

    @property
    def is_side(self) -> bool:
        """Whether it was a side call of format 2, which added no message."""
        return "call" in self.events[0].data

    @property
    def is_off_branch(self) -> bool:
        """Whether its input is in no message: it was a side call, or never left the queue."""
        return self.is_side or all(event.type != "turn.started" for event in self.events)

    @property
    def answer(self) -> Json | None:
        """The message that it ended with."""
        return self.ending.data["message"] if self.ending else None

    @property
    def last_message(self) -> int | None:
        """The message that a continuation goes under."""
        said = (event.data["id"] for event in reversed(self.events) if "id" in event.data)
        return next(said, self.wire.get("parent"))


class StoredResponses:
    """Finds responses by id, for callers who reach their conversations."""

    def __init__(self, turns: Turns, events: ConversationEvents, ids: IssuedIds) -> None:
        self._turns = turns
        self._events = events
        self.ids = ids
        self._openings: LRUCache[IssuedAt, tuple[str, Json]] = LRUCache(_CACHED)

    async def find(self, response_id: str, reach: Reach) -> StoredResponse:
        """One that is out of reach, deleted, or asked for with `store: false` is not found."""
        found = await self.ids.find([response_id], lambda at: reach(at.conversation))
        if at := found.get(response_id):
            stored = await self.at(at)
            if stored is not None and _is_response(stored, response_id):
                return stored
        raise NotFound(f"there is no stored response {response_id[:256]!r}")

    async def at(self, at: IssuedAt) -> StoredResponse | None:
        """The turn or side call that began there, unless it or its conversation was deleted."""
        stored = StoredResponse(at.conversation)
        logged = self._events.read(at.conversation, at.version - 1, links=True, few=True)
        async with aclosing(logged):
            async for read in logged:
                event = as_turn_event(read)
                goes_on = stored.events and event.turn_id == stored.events[0].turn_id
                if goes_on or event.version == at.version:
                    stored.events.append(event)
                if not stored.events or stored.ending:
                    break
        return stored if stored.events and not await self._is_deleted(at, stored.turn_id) else None

    async def answer_at(self, at: IssuedAt) -> Json | None:
        """A side call's answer is no message, and the index may not yet know a turn's."""
        state = await self._turns.loader.whole_state(at.conversation)
        if at.message_id and at.message_id <= state.last_id and not state.removed:
            return state.whole_tree()[at.message_id - 1].message
        stored = await self.at(at)
        return stored.answer if stored else None

    async def wire_at(self, at: IssuedAt) -> Json:
        """How the response that began there was asked for. It is empty if that was deleted."""
        if at not in self._openings:  # Clients name every earlier answer at each step.
            stored = await self.at(at)
            self._openings[at] = (stored.turn_id, stored.wire) if stored else ("", {})
        turn_id, wire = self._openings[at]
        return {} if await self._is_deleted(at, turn_id) else wire

    async def _is_deleted(self, at: IssuedAt, turn_id: str) -> bool:
        state = await self._turns.loader.state(at.conversation)
        may_be_deleted = state.deletion_version > at.version
        return bool(state.removed) or (
            may_be_deleted and await self.ids.is_deleted(at.conversation, turn_id)
        )

    async def read(self, stored: StoredResponse) -> Json:
        """The response object, with its output so far."""
        builder = await self._builder(stored.conversation, stored.events)
        for event in stored.events:
            for _ in _feed(builder, event):
                pass
        if stored.ending is not None:
            return builder.response
        self._turns.host.reaper.watch_open_turns(
            await self._turns.loader.state(stored.conversation)
        )
        is_queued = stored.events[-1].type == "turn.queued"
        return builder.response | {"status": "queued"} if is_queued else builder.response

    async def follow(
        self, conversation: ConversationId, turn_id: str, version: int, after: int = -1
    ) -> AsyncGenerator[list[Json]]:
        """A response's events with a sequence number above `after`, up to its last."""
        self._turns.host.reaper.watch_open_turns(await self._turns.loader.state(conversation))
        logged = self._events.follow_turn(conversation, turn_id, version)
        async with aclosing(self._translate(conversation, logged, after)) as groups:
            async for events in groups:
                yield events

    def replay(self, stored: StoredResponse, after: int) -> AsyncGenerator[list[Json]]:
        """As `follow`, for a side call of format 2 too."""

        async def read() -> AsyncGenerator[RecordedEvent]:
            for event in stored.events:
                yield event

        if stored.is_side:
            return self._translate(stored.conversation, read(), after)
        return self.follow(stored.conversation, stored.turn_id, stored.events[0].version, after)

    async def _translate(
        self, conversation: ConversationId, logged: AsyncGenerator[RecordedEvent], after: int
    ) -> AsyncGenerator[list[Json]]:
        builder, opening = None, []
        async with aclosing(logged):
            async for event in logged:
                if builder is None:
                    opening.append(event)
                    if event.type == "turn.queued":
                        continue
                    builder = await self._builder(conversation, opening)
                if events := [e for e in _feed(builder, event) if e["sequence_number"] > after]:
                    yield events

    async def sent_by(self, stored: StoredResponse) -> list[Json]:
        """The messages that a response's request held, less its `instructions`."""
        log, instructions = self._turns.host.log, (await self.read(stored)).get("instructions")
        prompts = read_prompts(log, stored.conversation, stored.events[0].version, None)
        async with aclosing(prompts):
            messages = (await anext(prompts)).messages
        return [each for each in messages if each != {"role": "system", "content": instructions}]

    async def line_of(self, conversation: ConversationId) -> ConversationId:
        """Where a response in this conversation is continued. One call's thread has a source."""
        thread = (await self._turns.loader.state(conversation)).thread
        return ConversationId.parse(thread.source) if thread and thread.source else conversation

    async def cancel(self, stored: StoredResponse, actor: str) -> None:
        """Stop it. Cancelling one that has ended is no error."""
        cancel = EndTurn(stored.turn_id, "cancelled", "requested")
        await self._turns.execute(stored.conversation, cancel, actor)

    async def delete(self, stored: StoredResponse, actor: str) -> None:
        """Its id opens nothing from now on. Its messages stay in the record."""
        await self._turns.execute(stored.conversation, DeleteResponse(stored.turn_id), actor)

    async def input_items(
        self, stored: StoredResponse, *, after: str | None, limit: int, descending: bool
    ) -> Json:
        """A page of the items that led up to the response, earlier responses included."""
        state = await self._turns.loader.whole_state(stored.conversation)
        last = stored.ending.data.get("parent") if stored.ending else None
        last = (stored.last_message or state.head) if last is None else last
        entries = state.path_to(last)
        if state.thread and state.thread.source:
            source = await self._turns.loader.whole_state(ConversationId.parse(state.thread.source))
            own = (Entry(-entry.id, 0, entry.message) for entry in entries)
            entries = [*source.path_to(state.thread.at), *own]
        if stored.is_off_branch:
            entries = [Entry(-n, 0, m) for n, m in enumerate(stored.events[0].data["input"], 1)]
        elif stored.wire.get("partial"):
            entries = [Entry(-n, 0, m) for n, m in enumerate(await self.sent_by(stored), 1)]
        items = [
            as_listed(item, default_item_id(stored.conversation, entry.id, number))
            for entry in entries
            for number, item in enumerate(items_of(entry.message, API))
        ]
        if (rest := items_after(iter(items[::-1] if descending else items), after, limit)) is None:
            raise InvalidInput(f"`after` names no item of this response: {str(after)[:256]!r}")
        page = await self._turns.loader.with_attachments(stored.conversation, rest[:limit])
        return item_page(page, len(rest))

    async def _builder(
        self, conversation: ConversationId, events: list[RecordedEvent]
    ) -> ResponseEvents:
        started = next((event for event in events if event.type == "turn.started"), None)
        options = await self._options_at(conversation, started) if started else {}
        return event_builder(str(events[0].turn_id), events[0].data["wire"], options)

    async def _options_at(self, conversation: ConversationId, started: RecordedEvent) -> Json:
        """A turn records its options only if they differ from those of the turn before."""
        if (options := started.data.get("options")) is not None:
            return cast(Json, options)
        state = await self._turns.loader.state(conversation)
        if state.options_version < started.version <= state.version:
            return state.options
        options = {}
        async with aclosing(self._events.read(conversation, 0, links=True)) as events:
            while (event := await anext(events, started)).version < started.version:
                if event.type == "turn.started":
                    options = event.data.get("options", options)
        return cast(Json, options)


def event_builder(turn_id: str, wire: Json, options: Json) -> ResponseEvents:
    """What builds the events of the response that a turn with this `wire` and `options` makes."""
    begun = turn_id, wire["created_at"], options.get(API, {}) | wire["params"]
    if wire.get("translated"):
        return TranslatedEvents(*begun, options.get(FUNCTIONS, {}))
    return PassedEvents(*begun)


def is_stored(wire: Json) -> bool:
    """Whether a turn with this `wire` is a response that can be fetched."""
    return wire.get("api") == API and wire["params"].get("store") is not False


def _is_response(stored: StoredResponse, response_id: str) -> bool:
    """The index holds the ids of a turn's items and files as well."""
    said = (event.data.get("other", {}).get("metadata", {}) for event in stored.events)
    first_ids = next((each["wire"].get("ids") for each in said if "wire" in each), None) or ()
    return is_stored(stored.wire) and response_id in (stored.turn_id, *first_ids[:1])


def _feed(builder: ResponseEvents, event: RecordedEvent) -> Iterator[Json]:
    if event.type == "turn.delta":
        fields = {name: event.data[name] for name in Delta.__annotations__ if name in event.data}
        return builder.feed(cast(Delta, fields))
    if event.status:
        return builder.end(event)
    return builder.start() if event.type == "turn.started" else iter(())
