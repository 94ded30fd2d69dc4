"""A conversation's active branch, as the items of OpenAI's Conversations API."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from chatledger.api.chat import Chat
from chatledger.api.internals import parts_of
from chatledger.domain.commands.application import SetMetadata, check_labels
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.writes import (
    AddMessages,
    Clear,
    append_message,
    require_idle,
    require_open,
)
from chatledger.domain.decide import Decision
from chatledger.domain.events import MessagesWithdrawn
from chatledger.domain.memory import undeleted
from chatledger.domain.messages import as_messages
from chatledger.domain.projects import Project
from chatledger.domain.prompt.wire import for_log, items_of
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.kept import wire_of, with_wire
from chatledger.domain.wire.responses import (
    API,
    as_listed,
    input_items,
    kind_of,
    messages_of,
    require_known_roles,
)
from chatledger.errors import InvalidInput, NotFound
from chatledger.views.history.queries import answering_turns
from chatledger_services.gateway.v1.responses.events import own_item_id
from chatledger_services.gateway.v1.responses.ids import default_item_id, item_page, items_after

ITEM_IDS = "item_ids"
"""In the `wire` of a message that was copied to a new branch: the ids that its items had."""


class _Listed(NamedTuple):
    item: Json
    message_id: int
    place: int


class ConversationItems:
    """Items go in and come out as the Responses API spells them, and are stored as messages."""

    def __init__(self, chat: Chat) -> None:
        self._parts = parts_of(chat)
        self._conversation = chat.conversation
        self._actor = chat.actor

    async def add(
        self, items: Sequence[Json], *, metadata: Mapping[str, Any] | None = None
    ) -> list[Json]:
        """Add items at the end, and set metadata in the same commit. Returns them with ids."""
        parts, conversation, messages = self._parts, self._conversation, _stored_form(list(items))
        labels = None if metadata is None else check_labels(metadata)
        project = await parts.projects.get(conversation.project)
        command = _AddItems(messages, project, labels)
        ids = await parts.turns.execute(conversation, command, self._actor)
        entries = (Entry(number, 0, each) for number, each in zip(ids, messages, strict=True))
        return [each.item for entry in entries for each in self._listed(entry, {})]

    async def page(
        self, *, after: str | None = None, limit: int = 20, descending: bool = False
    ) -> Json:
        """The items that follow the one with this id, as a list object."""
        listed = await self._all(descending=descending)
        if (rest := items_after((each.item for each in listed), after, limit)) is None:
            raise self._not_found(str(after))
        return item_page(await self._whole(rest[:limit]), len(rest))

    async def get(self, item_id: str) -> Json:
        """The item with this id."""
        return (await self._whole([(await self._find(item_id)).item]))[0]

    async def delete(self, item_id: str) -> None:
        """Take an item out of the list, and out of all the model's memory. The record keeps it."""
        _, message_id, place = await self._find(item_id)
        turns = await self._answering_turns()
        command = _DeleteItem(message_id, place, lambda entry: self._ids(entry, turns))
        await self._parts.turns.execute(self._conversation, command, self._actor)

    async def _all(self, *, descending: bool) -> Iterator[_Listed]:
        """Each message becomes items only once it is reached."""
        entries = _listed_entries(await self._parts.loader.whole_state(self._conversation))
        turns, step = await self._answering_turns(), -1 if descending else 1
        return (each for entry in entries[::step] for each in self._listed(entry, turns)[::step])

    async def _answering_turns(self) -> Mapping[int, str]:
        return await self._parts.views.read_fresh(
            "history", answering_turns, self._conversation.key
        )

    def _listed(self, entry: Entry, turns: Mapping[int, str]) -> list[_Listed]:
        items = zip(items_of(entry.message, API), self._ids(entry, turns), strict=True)
        return [_Listed(as_listed(*each), entry.id, place) for place, each in enumerate(items)]

    def _ids(self, entry: Entry, turns: Mapping[int, str]) -> list[str]:
        """An answer that the ledger translated has the ids that its response gave out."""
        items, kept = items_of(entry.message, API), wire_of(entry.message).get(ITEM_IDS)
        if isinstance(kept, list) and len(kept) == len(items):
            return [*map(str, kept)]
        turn_id, counts, ids = turns.get(entry.id, ""), Counter[str](), []
        for place, item in enumerate(items):
            prefix = "msg" if kind_of(item) == "message" else "fc"
            ids.append(
                own_item_id(prefix, turn_id, counts[prefix])
                if turn_id.startswith("resp_")
                else default_item_id(self._conversation, entry.id, place)
            )
            counts[prefix] += 1
        return ids

    async def _find(self, item_id: str) -> _Listed:
        for each in await self._all(descending=True):
            if each.item["id"] == item_id:
                return each
        raise self._not_found(item_id)

    def _not_found(self, item_id: str) -> NotFound:
        return NotFound(f"{self._conversation} has no item {item_id[:256]!r}")

    async def _whole(self, items: list[Json]) -> list[Json]:
        return await self._parts.loader.with_attachments(self._conversation, items)


def _stored_form(items: Sequence[Json]) -> list[Json]:
    """The checked messages that hold a caller's items."""
    if any(kind_of(item) == "item_reference" for item in input_items(items)):
        raise InvalidInput("an `item_reference` cannot be added: send the item itself")
    require_known_roles(items)
    return as_messages([for_log(message) for message in messages_of(without_credentials(items))])


def _listed_entries(state: Conversation) -> list[Entry]:
    """The active branch, without the messages whose item was deleted."""
    return undeleted(state.memory, state.path_to(state.head))


@dataclass(frozen=True, slots=True)
class _AddItems:
    """Add messages and set labels, as one commit. Returns the ids of the messages."""

    messages: Sequence[Json]
    project: Project
    metadata: Json | None = None

    def decide(self, decision: Decision) -> range:
        if self.metadata is not None:
            SetMetadata(self.metadata).decide(decision)
        if self.messages:
            AddMessages(self.messages, project=self.project).decide(decision)
        end = decision.state.last_id + 1
        return range(end - len(self.messages), end)


@dataclass(frozen=True, slots=True)
class _DeleteItem:
    """Take the item at this place of a message out of the list and the window."""

    message_id: int
    place: int
    ids_of: Callable[[Entry], list[str]]

    def decide(self, decision: Decision) -> None:
        state = decision.state
        require_open(state)
        require_idle(state)
        branch = [entry for entry in _listed_entries(state) if entry.id >= self.message_id]
        if not branch or branch[0].id != self.message_id:
            raise NotFound(f"{state.id} no longer has that item")
        entry, *later = branch
        rest = [item for at, item in enumerate(items_of(entry.message, API)) if at != self.place]
        decision.emit(MessagesWithdrawn(ids=[entry.id], reason="deleted"))
        if later and not rest:
            return
        # A message never changes, so what is left of it begins a branch. Recall keeps only that.
        move_head(decision, entry.parent, "pop")
        ids = (each for at, each in enumerate(self.ids_of(entry)) if at != self.place)
        for message in messages_of(rest):
            own = [next(ids) for _ in wire_of(message)["items"]]
            append_message(decision, _with_ids(for_log(message), own))
        cleared = [each for each in branch if each.id <= state.memory.cleared_through]
        for each in branch if rest else ():
            if each is not entry:
                copy = _with_ids(each.message, self.ids_of(each))
                append_message(decision, copy, generated=each.generated or None)
            if cleared and each is cleared[-1]:  # A copy must not bring back what was cleared.
                Clear().decide(decision)


def _with_ids(message: Json, ids: list[str]) -> Json:
    return with_wire(message, wire_of(message) | {ITEM_IDS: ids})
