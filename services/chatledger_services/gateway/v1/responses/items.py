"""A conversation's active branch, as the items of OpenAI's Conversations API."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from chatledger.api.chat import Chat
from chatledger.api.internals import parts_of
from chatledger.domain.commands.application import check_labels
from chatledger.domain.prompt.wire import items_of
from chatledger.domain.state import Entry
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import wire_of
from chatledger.domain.wire.responses import API, as_listed, kind_of
from chatledger.errors import NotFound
from chatledger.views.history.queries import answering_turns
from chatledger_services.gateway.v1.responses.events import own_item_id
from chatledger_services.gateway.v1.responses.ids import default_item_id, item_page, items_after
from chatledger_services.gateway.v1.responses.item_commands import (
    ITEM_IDS,
    AddItems,
    DeleteItem,
    listed_entries,
    stored_form,
)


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
        parts, conversation, messages = self._parts, self._conversation, stored_form(list(items))
        labels = None if metadata is None else check_labels(metadata)
        project = await parts.projects.get(conversation.project)
        command = AddItems(messages, project, labels)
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
        """Take an item out of the list, and out of what the model gets. The record keeps it."""
        _, message_id, place = await self._find(item_id)
        turns = await self._answering_turns()
        command = DeleteItem(message_id, place, lambda entry: self._ids(entry, turns))
        await self._parts.turns.execute(self._conversation, command, self._actor)

    async def _all(self, *, descending: bool) -> Iterator[_Listed]:
        """Each message becomes items only once it is reached."""
        entries = listed_entries(await self._parts.loader.whole_state(self._conversation))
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
