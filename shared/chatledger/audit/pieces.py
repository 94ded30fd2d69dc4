"""Splitting messages into the pieces that replay, the report and the console show or fold."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Any

from msgspec import Struct

from chatledger.domain.clients import TITLE, own_words, side_call_purpose
from chatledger.domain.messages import INSTRUCTION_ROLES, text_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json, encode
from chatledger.domain.wire.kept import kept_items, parsed
from chatledger.domain.wire.responses import API, answer_of, awaits_result, kind_of

_LONG = 200
"""A text of up to this many characters is never folded."""


class Piece(Struct, frozen=True):
    """A stretch of a message. It has a `kind` unless it is the speaker's own words."""

    text: str
    kind: str = ""
    name: str = ""
    """The tool of a call, the type of an item or a part, or the agent that it is from."""
    folded: bool = False


def pieces_of(message: Json) -> Iterator[Piece]:
    """A message's texts, parts and calls, or else the API's items that it only stands for."""
    items, role, text = kept_items(message, API) or [], message.get("role"), text_of(message)
    is_bare = _stands_for(items, role, text)
    for item in items:  # An answer's own calls follow below, but not those that its provider ran.
        if is_bare or (kind_of(item).endswith("_call") and not awaits_result(item)):
            yield Piece(encode(item).decode(), "item", kind_of(item), folded=True)
    if is_bare:
        return
    match message:
        case {"metadata": {"context": str(context)}}:
            yield _aside(context, "context")
    author, content = items[0].get("author") if items else None, message.get("content")
    parts = content if isinstance(content, list) else []
    if role != "user" or not parts:  # Only a question is told from its boilerplate part by part.
        parts = [{"text": text}, *(part for part in parts if "text" not in part)]
    for part in parts:
        if not isinstance(words := part.get("text"), str):
            held = part.get(part["type"])
            yield _aside(held if isinstance(held, str) else "", "part", part["type"])
        elif words:
            yield Piece(words, "from", str(author)) if author else Piece(words)
    if refusal := message.get("refusal"):
        yield Piece(str(refusal), "refuses")
    for call in message.get("tool_calls") or ():
        match call.get("function") or call.get("custom"):
            case {"name": name, "arguments": given} | {"name": name, "input": given}:
                yield Piece(str(given), "calls", str(name))
            case _:
                yield Piece(encode(call).decode(), "calls")


def split_turn(messages: Sequence[Json], chore: str | None = None) -> list[list[Piece]]:
    """The pieces of each of a turn's messages. `chore` is the purpose of a side call's thread.

    A person can type what looks like boilerplate, and an agent wraps what they type while it works
    in a reminder. So a text is folded only if all of it is boilerplate and a question follows it,
    and instructions only if they begin the turn or it has a question.
    """
    split = [list(pieces_of(message)) for message in messages]
    spoken = [
        (number, place, piece.text)
        for number, pieces in enumerate(split)
        for place, piece in enumerate(pieces)
        if piece.kind in ("", "from")
    ]
    users = (each for each in spoken if messages[each[0]]["role"] == "user")
    asked = {(number, place) for number, place, text in users if own_words({"content": text})}
    last = max(asked, default=(0, 0))
    for number, place, text in spoken:
        role = messages[number]["role"]
        if role in INSTRUCTION_ROLES and len(text) > _LONG and (asked or not number):
            split[number][place] = _aside(text, "instructions")
        elif role == "user" and (number, place) < last and (number, place) not in asked:
            split[number][place] = _aside(text, "boilerplate")
        elif role == "user" and chore not in (None, "side") and not _asks_for_a_title(text):
            split[number][place] = _aside(text, "prompt")
    return split


def pieces_by_id(history: Sequence[Any], chore: str | None) -> dict[int, list[Piece]]:
    """The pieces of those messages of a branch that hold more than their speaker's words."""
    turns = groupby(history, lambda message: message.get("turn_id") or message["id"])
    split = (pieces for _, turn in turns for pieces in split_turn(list(turn), chore))
    pairs = zip(history, split, strict=True)
    return {message["id"]: pieces for message, pieces in pairs if any(p.kind for p in pieces)}


async def with_pieces(
    events: AsyncGenerator[RecordedEvent],
) -> AsyncGenerator[tuple[RecordedEvent, list[Piece]]]:
    """Each event with what stands under its heading. A turn's input is split as a whole."""
    run: list[RecordedEvent] = []
    chore = None

    def split() -> Iterator[tuple[RecordedEvent, list[Piece]]]:
        return zip(run, split_turn([each.data["message"] for each in run], chore), strict=True)

    async with aclosing(events):
        async for event in events:
            is_message = event.type == "message.added"
            if run and not (is_message and event.turn_id and event.turn_id == run[0].turn_id):
                for entry in split():
                    yield entry
                run = []
            if event.type == "thread.started" and event.data.get("side"):
                chore = event.data["purpose"]
            if is_message:
                run.append(event)
            else:
                yield event, list(_pieces_in(event))
    for entry in split():
        yield entry


def is_step(event: RecordedEvent, pieces: Sequence[Piece]) -> bool:
    """Whether a folded thread leaves the event out. It keeps its questions and its endings."""
    message = event.data.get("message") or {}
    if message.get("role") == "user":
        return all(each.folded or each.kind in ("boilerplate", "prompt") for each in pieces)
    return not event.status or (event.status == "completed" and bool(message.get("tool_calls")))


def _pieces_in(event: RecordedEvent) -> Iterator[Piece]:
    data = event.data
    said = [data.get("message"), data.get("answer"), *data.get("input", ())]
    for pieces in split_turn(list(filter(None, said))):
        yield from pieces
    if note := data.get("text" if event.type == "summary.created" else "comment"):
        yield Piece(note)
    yield from (Piece(f"+ {fact['text']}") for fact in data.get("facts", ()))
    yield from (Piece(f"- {fact}") for fact in data.get("retracts", ()))
    if error := data.get("error"):
        yield Piece(str(error.get("message", error)), "error")


def _stands_for(items: list[Json], role: object, text: str) -> bool:
    """Whether the text is the ledger's spelling of items that have no words."""
    if not items or any(kind_of(item) == "message" for item in items):
        return False
    if role == "assistant":
        return bool(text) and text == text_of(answer_of(items))
    return "tools" in items[0] or (items == [parsed(text)] and "text" not in items[0])


def _aside(text: str, kind: str, name: str = "") -> Piece:
    return Piece(text, kind, name, len(text) > _LONG)


def _asks_for_a_title(text: str) -> bool:
    """A person may ask for one in the same words as a client, and is then taken for it."""
    return side_call_purpose("", {"role": "user", "content": text}, {}, streams=True) == TITLE
