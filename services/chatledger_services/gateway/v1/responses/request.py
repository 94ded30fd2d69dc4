"""A Responses request, checked, with the response and the items that its ids stand for."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from chatledger.domain.ids import ConversationId
from chatledger.domain.prompt.wire import items_of
from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.kept import wire_of
from chatledger.domain.wire.responses import (
    API,
    input_items,
    kind_of,
    messages_of,
    references_in,
)
from chatledger.errors import InvalidInput, NotFound
from chatledger.turns.issued_ids import Reach
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.resent import Group, resent
from chatledger_services.gateway.v1.responses.events import own_items, response_of
from chatledger_services.gateway.v1.responses.stored import (
    StoredResponse,
    StoredResponses,
    is_stored,
)

_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("model", "instructions", "previous_response_id"), str),
    **dict.fromkeys(("stream", "store", "background"), bool),
    **dict.fromkeys(("text", "reasoning", "metadata"), dict),
    **dict.fromkeys(("tools", "include"), list),
    "conversation": (str, dict),
}


class PreviousResponseNotFound(InvalidInput):
    """`previous_response_id` names nothing that this caller can continue."""

    code = "previous_response_not_found"


@dataclass(frozen=True)
class ResponseRequest:
    """`params` and `history` are as the log keeps them."""

    params: Json
    history: list[ResentMessage]
    resolved: dict[str, list[Json]]
    """The earlier items that it gives only by id."""
    previous: StoredResponse | None
    compacted: ConversationId | None
    """The conversation whose compaction it goes on from."""

    @classmethod
    async def read(cls, asked: ClientRequest, stored: StoredResponses, reach: Reach) -> Self:
        """An id that is out of the caller's `reach` stands for nothing."""
        body = without_credentials(asked.unchecked)
        params, unchecked, previous = _params_of(body), body.get("input"), None
        if previous_id := params.get("previous_response_id"):
            with suppress(NotFound):  # The project may be allowed one that the provider holds.
                previous = await stored.find(previous_id, reach)
        if previous and previous.ending is None:
            raise InvalidInput(f"the response {previous_id!r} is still in progress")
        items = unchecked if isinstance(unchecked, list) else input_items(unchecked)
        resolved, compacted = await _resolve(items, stored, reach)
        # In the ledger's own window a setting must keep its place, and instructions go first.
        is_whole = not (previous_id or params.get("conversation"))

        def read(given: list[Any], start: int) -> Iterator[Group]:
            own = input_items(without_credentials(given, "input"), start)
            for message in messages_of(own, partial(_meaning, resolved)):
                held = wire_of(message)["items"]
                if is_whole and message["role"] == "user" and is_setting(held[0]):
                    message["role"] = "developer"
                names_any = any(map(_named_by, held)) or references_in({"input": held})
                yield Group(len(held), resent([message]), bool(names_any))

        history = asked.history(read) or resent(messages_of(items))
        return cls(params, history, resolved, previous, compacted)

    @property
    def conversation(self) -> str | None:
        """The id in its `conversation`."""
        named = self.params.get("conversation")
        return str(named["id"]) if named else None

    @property
    def continues(self) -> bool:
        """Whether it goes on from a response or a conversation that the ledger holds."""
        return bool(self.previous or self.conversation)

    @property
    def messages(self) -> list[Json]:
        """The messages that hold its items."""
        return [each.message for each in self.history]

    @cached_property
    def items(self) -> list[Json]:
        """The items of its `input`."""
        return [item for message in self.messages for item in wire_of(message)["items"]]

    def meaning(self, item: Json) -> list[Json]:
        """The earlier items that an item names, or else itself."""
        return _meaning(self.resolved, item)


def is_setting(item: Json) -> bool:
    """Whether the item says how to answer, and so is nothing that a person said."""
    return kind_of(item) in ("additional_tools", "configuration_update", "compaction_trigger")


def _meaning(resolved: dict[str, list[Json]], item: Json) -> list[Json]:
    return resolved.get(_named_by(item) or "", [item])


def _params_of(body: Json) -> Json:
    params = {name: value for name, value in body.items() if name != "input"}
    for name, kind in _TYPES.items():
        if params.get(name) is not None and not isinstance(params[name], kind):
            raise InvalidInput(f"`{name}` cannot be of type {type(params[name]).__name__}")
    if not all(isinstance(tool, dict) for tool in params.get("tools") or ()):
        raise InvalidInput("each of `tools` must be an object")
    if params.get("background") and params.get("store") is False:
        raise InvalidInput("a `background` response must be stored, or nobody could fetch it")
    if named := params.get("conversation"):
        params["conversation"] = {"id": named.get("id") if isinstance(named, dict) else named}
        if params.get("previous_response_id"):
            raise InvalidInput("give `previous_response_id` or `conversation`, not both")
    return params


async def _resolve(
    items: list[Any], stored: StoredResponses, reach: Reach
) -> tuple[dict[str, list[Json]], ConversationId | None]:
    kinds = {item_id: kind_of(item) for item in items if (item_id := _named_by(item))}
    indexed = {item_id: response_of(item_id) or item_id for item_id in kinds}
    found = await stored.ids.find({*indexed.values()}, lambda at: reach(at.conversation))
    answers = {at: await stored.answer_at(at) for at in {*found.values()}}
    resolved, compacted = {}, None
    for item_id, kind in kinds.items():
        if (at := found.get(indexed[item_id])) is None:
            continue
        wire = await stored.wire_at(at)
        if kind == "item_reference" and not is_stored(wire):
            raise NotFound(f"there is no stored item {item_id[:256]!r}")
        if (answer := answers[at]) is None:
            continue
        if not response_of(item_id):
            kept = (each for each in items_of(answer, API) if each.get("id") == item_id)
            if same := [each for each in kept if kind in ("item_reference", kind_of(each))]:
                resolved[item_id] = same
        elif kind == "item_reference" or "compacts" in wire:
            resolved[item_id] = own_items(item_id, answer)
        compacted = await stored.line_of(at.conversation) if kind == "compaction" else compacted
    return resolved, compacted


def _named_by(item: Any) -> str | None:
    """Clients may drop a compaction's id, but not its `encrypted_content`."""
    if not (isinstance(item, dict) and isinstance(item.get("id"), str | None)):
        return None  # It is refused when it is read.
    kind, content = kind_of(item), item.get("encrypted_content")
    if kind == "compaction" and isinstance(content, str) and response_of(content):
        return content
    return item.get("id") if kind in ("item_reference", "compaction") else None
