"""A request's messages in the shape of another API than chat completions.

There, a part of a request is `{"role", "items"}`, and is recorded by reference like any other.
Replay runs `as_items` and each format's functions again, so a change to them needs a new
`ASSEMBLER`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from chatledger.domain.alignment import normalise_entry
from chatledger.domain.attachments import detached
from chatledger.domain.prompt.shape import AdaptedMessage, JoinedMessage, ModelTarget
from chatledger.domain.state import Conversation, Entry, ResentMessage, SyntheticMessage
from chatledger.domain.values import Json
from chatledger.domain.wire import anthropic, responses
from chatledger.domain.wire.kept import filled, kept_items, outline, wire_of, with_wire


class WireFormat(NamedTuple):
    """How an API spells a request."""

    to_items: Callable[[Json], list[Json]]
    """The items for a message that has not kept any."""
    to_body: Callable[[Json, list[Json]], Json]
    """The body with these params and the items of all its messages."""
    to_messages: Callable[[Json], list[Json]]
    """What a body says, with its system prompt, for people to read."""
    to_stored: Callable[[list[Json]], list[Json]] = list
    """A message's items, less what is said only of the request that they came in."""


FORMATS = {
    responses.API: WireFormat(responses.to_items, responses.to_body, responses.to_messages),
    anthropic.API: WireFormat(
        anthropic.to_items, anthropic.to_body, anthropic.to_messages, anthropic.without_cache_marks
    ),
}


def items_of(message: Json, api: str) -> list[Json]:
    """A message's items: as they came if they came by this API, and else translated."""
    kept = kept_items(message, api)
    return FORMATS[api].to_items(message) if kept is None else kept


def for_log(message: Json) -> Json:
    """The message with an outline of its items, or with nothing if it says all that they do."""
    wire = wire_of(message)
    if "items" not in wire or (api := str(wire.get("api"))) not in FORMATS:
        return message
    items = FORMATS[api].to_stored(wire["items"])
    if FORMATS[api].to_items(message) == items:
        return with_wire(message, None)
    return with_wire(message, {"api": api, "outline": outline(items, message)})


def body_of(api: str | None, params: Json, parts: list[Json]) -> Json:
    """The body of a request. Quotations and the like are still chat messages among its parts."""
    if api is None:
        return {**params, "messages": parts}
    to_items, to_body, *_ = FORMATS[api]
    each = (part["items"] if "items" in part else to_items(part) for part in parts)
    return to_body(params, [item for items in each for item in items])


def as_items(entry: Entry, api: str, target: ModelTarget) -> Entry:
    """A stored message as a part of a request. Another provider's own items are of no use."""
    if (api, target) not in entry.memo:
        provider = (entry.origin or target.name).partition("/")[0]
        is_ours = provider == target.name.partition("/")[0]
        items = items_of(entry.message if is_ours else with_wire(entry.message, None), api)
        part = {"role": entry.role, "items": items}
        entry.memo[api, target] = AdaptedMessage(entry.id, entry.parent, part)
    adapted: Entry = entry.memo[api, target]
    return adapted


def as_given(message: ResentMessage, api: str | None) -> Json:
    """A message of a client's history as a part of its request."""
    if api is None:
        return message.original or message.message
    return {"role": message.role, "items": items_of(message.message, api)}


def as_part(message: ResentMessage, api: str | None) -> Entry:
    """`as_given`, with references in place of large data. It is worked out and hashed once."""
    if as_part not in message.memo:
        message.memo[as_part] = SyntheticMessage(0, 0, detached(as_given(message, api)))
    part: Entry = message.memo[as_part]
    return part


def window_as_items(
    state: Conversation, parts: Iterable[Entry], api: str, target: ModelTarget
) -> Iterator[Entry]:
    """A window that was shaped for chat completions, with each stored message as it came."""
    stored = {entry.id: entry for entry in state.memory.entries}
    for part in parts:
        for member in part.members if isinstance(part, JoinedMessage) else (part,):
            is_stored = type(member) in (Entry, AdaptedMessage)
            yield as_items(stored[member.id], api, target) if is_stored else member


def with_respellings(
    state: Conversation, parts: Sequence[Entry], history: Sequence[Entry]
) -> Iterator[Entry]:
    """Record a stored message that its client has respelled as an outline, and not as a copy."""
    stored, recorded = None, set(state.literals)
    for part, message in zip(parts, history, strict=True):
        if type(part) is SyntheticMessage and part.digest not in recorded:
            stored = stored or {normalise_entry(entry): entry for entry in state.memory.entries}
            if entry := stored.get(normalise_entry(message)):
                items = outline(part.message["items"], entry.message)
                reference = {"like": entry.id, "outline": items, "sha256": part.digest}
                yield SyntheticMessage(0, 0, part.message, reference=reference)
                continue
        yield part


def respelled(entry: Entry, items: object) -> Entry:
    """The part that such an outline stands for."""
    return SyntheticMessage(0, 0, {"role": entry.role, "items": filled(items, entry.message)})
