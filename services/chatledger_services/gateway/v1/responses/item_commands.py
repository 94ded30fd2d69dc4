"""Rules for the items of OpenAI's Conversations API, which are those of the active branch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chatledger.domain.commands.application import SetMetadata
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.writes import (
    AddMessages,
    append_message,
    require_idle,
    require_open,
)
from chatledger.domain.decide import Decision
from chatledger.domain.events import MessagesWithdrawn
from chatledger.domain.messages import as_messages
from chatledger.domain.projects import Project
from chatledger.domain.prompt.wire import for_log, items_of
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.kept import wire_of, with_wire
from chatledger.domain.wire.responses import (
    API,
    input_items,
    kind_of,
    messages_of,
    require_known_roles,
)
from chatledger.errors import InvalidInput, NotFound

ITEM_IDS = "item_ids"
"""In the `wire` of a message that was copied to a new branch: the ids that its items had."""


def stored_form(items: Sequence[Json]) -> list[Json]:
    """The checked messages that hold a caller's items."""
    if any(kind_of(item) == "item_reference" for item in input_items(items)):
        raise InvalidInput("an `item_reference` cannot be added: send the item itself")
    require_known_roles(items)
    return as_messages([for_log(message) for message in messages_of(without_credentials(items))])


def listed_entries(state: Conversation) -> list[Entry]:
    """The active branch, without the messages whose item was deleted."""
    withdrawn = state.memory.withdrawn
    return [entry for entry in state.path_to(state.head) if withdrawn.get(entry.id) != "deleted"]


@dataclass(frozen=True, slots=True)
class AddItems:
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
class DeleteItem:
    """Take the item at this place of a message out of the list and the window."""

    message_id: int
    place: int
    ids_of: Callable[[Entry], list[str]]

    def decide(self, decision: Decision) -> None:
        state = decision.state
        require_open(state)
        require_idle(state)
        branch = [entry for entry in listed_entries(state) if entry.id >= self.message_id]
        if not branch or branch[0].id != self.message_id:
            raise NotFound(f"{state.id} no longer has that item")
        entry, *later = branch
        rest = [item for at, item in enumerate(items_of(entry.message, API)) if at != self.place]
        if later and not rest:
            decision.emit(MessagesWithdrawn(ids=[entry.id], reason="deleted"))
            return
        # A message never changes, so what is left of it begins a branch.
        move_head(decision, entry.parent, "edit" if rest else "pop")
        ids = (each for at, each in enumerate(self.ids_of(entry)) if at != self.place)
        for message in messages_of(rest):
            own = [next(ids) for _ in wire_of(message)["items"]]
            append_message(decision, _with_ids(for_log(message), own))
        for each in later:
            copy = _with_ids(each.message, self.ids_of(each))
            append_message(decision, copy, generated=each.generated or None)


def _with_ids(message: Json, ids: list[str]) -> Json:
    return with_wire(message, wire_of(message) | {ITEM_IDS: ids})
