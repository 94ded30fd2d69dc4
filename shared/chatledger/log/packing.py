"""Deltas packed into the commit that settles their tail. See docs/log-format.md.

That commit nearly always holds the whole answer, so a packed delta is a length and a time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from io import StringIO
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pydantic import AwareDatetime, BaseModel

from chatledger.domain.deltas import REASONING_FIELDS
from chatledger.domain.events import Event, MessageAdded, TurnDelta, TurnEnding
from chatledger.domain.values import Json

MILLISECOND = timedelta(milliseconds=1)


class TimedDelta(NamedTuple):
    """A delta with its envelope. Its time is a whole number of milliseconds."""

    time: datetime
    actor: str
    event: TurnDelta


class PackedDeltas(BaseModel):
    """The deltas that come before a commit's own events."""

    turn_id: str
    actor: str
    time: AwareDatetime
    """That of the first."""
    gaps: list[int]
    """The milliseconds from each to the next."""
    items: list[Any]
    """Each one's fields, with lengths in place of its strings."""
    strings: dict[str, str] | None = None
    """What those lengths are cut from, where the commit's answer does not end with it."""


def pack(deltas: Sequence[TimedDelta], events: Sequence[Event]) -> PackedDeltas:
    """Pack the deltas of one turn, for the commit that holds `events`."""
    first, pieces = deltas[0], defaultdict[str, list[str]](list)

    def measure(name: str, piece: str) -> int:
        pieces[name].append(piece)
        return len(piece)

    items = []
    for _, actor, event in deltas:
        fields = {name: value for name, value in vars(event).items() if value not in (None, "")}
        del fields["type"], fields["turn_id"]
        fields |= {"actor": actor} if actor != first.actor else {}
        items.append(_abbreviated(_convert(fields, measure)))
    answer, joined = _answer_strings(events), {k: "".join(v) for k, v in pieces.items()}
    return PackedDeltas(
        turn_id=first.event.turn_id,
        actor=first.actor,
        time=first.time,
        gaps=[(later.time - earlier.time) // MILLISECOND for earlier, later in pairwise(deltas)],
        items=items,
        strings={k: v for k, v in joined.items() if not answer.get(k, "").endswith(v)} or None,
    )


def unpack(packed: PackedDeltas, events: Sequence[Event]) -> Iterator[TimedDelta]:
    """The deltas as they were. Raises `ValueError` if they do not fit the commit's `events`."""
    try:
        items, lengths = list(map(_spelled_out, packed.items)), defaultdict[str, int](int)
        for item in items:
            _convert(item, lambda name, size: lengths.update({name: lengths[name] + size}))
        strings = _answer_strings(events) | (packed.strings or {})
        if any(not 0 <= size <= len(strings.get(name, "")) for name, size in lengths.items()):
            raise ValueError("the answer is shorter than its deltas")
        readers = {
            name: StringIO(strings[name][-size:] if size else "", newline="")
            for name, size in lengths.items()
        }
        for item, offset in zip(items, accumulate(packed.gaps, initial=0), strict=True):
            fields = _convert(item, lambda name, size: readers[name].read(size))
            actor = str(fields.pop("actor", packed.actor))
            event = TurnDelta(turn_id=packed.turn_id, **fields)
            yield TimedDelta(packed.time + offset * MILLISECOND, actor, event)
    except (TypeError, KeyError, AttributeError, OverflowError):
        raise ValueError("an item is malformed") from None


def _convert(fields: Json, convert: Callable[[str, Any], Any]) -> Json:
    """The fields with `convert` applied to the text, the reasoning and each call's arguments."""
    result = fields.copy()
    for name in ("text", "reasoning"):
        if name in fields:
            result[name] = convert(name, fields[name])
    if "tool_calls" in fields:
        result["tool_calls"] = [_convert_call(call, convert) for call in fields["tool_calls"]]
    return result


def _convert_call(call: Json, convert: Callable[[str, Any], Any]) -> Json:
    match call:
        case {"index": index, "function": {"arguments": str() | int() as arguments} as function}:
            converted = convert(f"arguments.{index}", arguments)
            return call | {"function": function | {"arguments": converted}}
    return call


def _abbreviated(fields: Json) -> object:
    """The three commonest deltas have a short spelling."""
    short: object = fields
    match fields:
        case {"text": size}:
            short = size
        case {"reasoning": size}:
            short = -size
        case {"tool_calls": [{"index": index, "function": {"arguments": size}}]}:
            short = [index, size]
    return short if _spelled_out(short) == fields else fields


def _spelled_out(item: object) -> Json:
    match item:
        case int():
            return {"text": item} if item >= 0 else {"reasoning": -item}
        case [index, size]:
            return {"tool_calls": [{"index": index, "function": {"arguments": size}}]}
        case dict():
            return item
    raise TypeError


def _answer_strings(events: Sequence[Event]) -> dict[str, str]:
    """The strings of the commit's first message, less what a delta before it has added."""
    holders = (event for event in events if isinstance(event, MessageAdded | TurnEnding))
    message = next((event.message for event in holders if event.message), {})
    strings = {"text": message.get("content")}
    strings["reasoning"] = next((message[k] for k in REASONING_FIELDS if k in message), None)
    for index, call in enumerate(message.get("tool_calls") or ()):
        match call:
            case {"function": {"arguments": arguments}}:
                strings[f"arguments.{index}"] = arguments
    added: dict[str, str] = {}
    if events and isinstance(last := events[0], TurnDelta):
        _convert(last.model_dump(exclude_none=True), added.__setitem__)
    return {
        name: value.removesuffix(str(added.get(name, "")))
        for name, value in strings.items()
        if isinstance(value, str)
    }
