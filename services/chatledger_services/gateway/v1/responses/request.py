"""A Responses request, checked, with the response and the items that its ids stand for."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import MAX_MESSAGES
from chatledger.domain.prompt.wire import items_of
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.responses import (
    API,
    input_items,
    kind_of,
    messages_of,
)
from chatledger.errors import InvalidInput, NotFound, TooLarge
from chatledger.turns.issued_ids import Reach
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
    """`params` and `items` are as the log keeps them."""

    params: Json
    items: list[Json]
    resolved: dict[str, list[Json]]
    """The earlier items that it gives only by id."""
    previous: StoredResponse | None
    compacted: ConversationId | None
    """The conversation whose compaction it goes on from."""

    @classmethod
    async def read(cls, body: Json, stored: StoredResponses, reach: Reach) -> Self:
        """An id that is out of the caller's `reach` stands for nothing."""
        body = without_credentials(body)
        params, items, previous = _params_of(body), input_items(body.get("input")), None
        if len(items) > MAX_MESSAGES:
            raise TooLarge(f"`input` has {len(items):,} items; the limit is {MAX_MESSAGES:,}")
        if previous_id := params.get("previous_response_id"):
            with suppress(NotFound):  # The project may be allowed one that the provider holds.
                previous = await stored.find(previous_id, reach)
        if previous and previous.ending is None:
            raise InvalidInput(f"the response {previous_id!r} is still in progress")
        resolved, compacted = await _resolve(items, stored, reach)
        return cls(params, items, resolved, previous, compacted)

    @property
    def conversation(self) -> str | None:
        """The id in its `conversation`."""
        named = self.params.get("conversation")
        return str(named["id"]) if named else None

    @property
    def continues(self) -> bool:
        """Whether it goes on from a response or a conversation that the ledger holds."""
        return bool(self.previous or self.conversation)

    @cached_property
    def messages(self) -> list[Json]:
        """The messages that hold its items."""
        return messages_of(self.items, self.meaning)

    def meaning(self, item: Json) -> list[Json]:
        """The earlier items that an item names, or else itself."""
        return self.resolved.get(_named_by(item) or "", [item])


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
    items: list[Json], stored: StoredResponses, reach: Reach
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
        compacted = at.conversation if kind == "compaction" else compacted
    return resolved, compacted


def _named_by(item: Json) -> str | None:
    """Clients may drop a compaction's id, but not its `encrypted_content`."""
    kind, content = kind_of(item), item.get("encrypted_content")
    if kind == "compaction" and isinstance(content, str) and response_of(content):
        return content
    return item.get("id") if kind in ("item_reference", "compaction") else None
