"""Taking a text or a message out of a conversation's events, with each hash that could betray it.

A text gives way to a mask, and the offsets that point past it move along. Events are given here as
JSON by version, and are changed in place.

A text is also found where it is split across deltas or escaped as JSON. If an answer was cut off
after the text's first four or more characters, those go too. A message keeps its role and its tool
call ids, and if its text has eight characters or more, each exact copy of that goes as well.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from chatledger.domain.attachments import all_data, attachment_of
from chatledger.domain.deltas import REASONING_FIELDS
from chatledger.domain.events import REDACTED
from chatledger.domain.ids import key_of, new_id
from chatledger.domain.messages import MASK, text_of
from chatledger.domain.values import Json, clone, digest
from chatledger.domain.wire.kept import filled, pointers_in, wire_of, with_wire
from chatledger.errors import InvalidInput

Events = dict[int, Json]
_Path = tuple[str | int, ...]

SHORTEST_TEXT = 4
EDGE = "\0"
"""Stands around each string in `whole_text`, so that a rule can ask for a whole string."""
_LONG_NUMBER = 10**7
_SHORTEST_COPY = 8
"""A shorter message is too common to be looked for in other messages."""
_LONGEST_BY_CHANCE = 11
_is_encoded = re.compile(
    "data:[^,]{0,256};base64,|(data:[^,]{0,256},)?chatledger-attachment:"
).match
_FIELDS_WITH_TEXT = frozenset(
    {"message", "input", "choices", "error", "variables", "options", "wire", "stored", "params"}
    | {"messages", "text", "reasoning", "tool_calls", "other", "carry", "delta", "answer"}
    | {"title", "facts", "values", "comment"}
)
_WORD = re.compile(r"\d[\d .-]{6,}\d|\w[^\s\"'(),;:<>]*\w")
_USUAL_IN_A_REASON = re.compile(
    "pass(word|phrase)s?|credentials?|customers?|personal|accident(ally)?|redact.*|requested"
)
_is_name = re.compile("[a-z_.]{1,64}").fullmatch


class Place(NamedTuple):
    """Where a text begins: in which of an event's strings, and at which character.

    A text that must be the whole string begins at -1, with its `EDGE`.
    """

    version: int
    string: int
    start: int
    length: int


class _Piece(NamedTuple):
    """One string of an event. Those of a stream's deltas make up one text together."""

    version: int
    number: int
    holder: Any
    path: _Path

    @property
    def text(self) -> str:
        return str(self.holder[self.path[-1]])

    def may_spell(self, text: str) -> bool:
        """Whether it is an id or a file's encoding, of which so short a text is part by chance."""
        *above, key = self.path
        if len(text) > _LONGEST_BY_CHANCE or self.text.rpartition(",")[2] == text:
            return False
        is_id = key in ("tool_call_id", "call_id") or (key == "id" and "tool_calls" in above[-2:])
        return is_id or (key not in ("content", "text") and bool(_is_encoded(self.text)))


def spellings(text: str) -> set[str]:
    """The text, and how it reads inside JSON, such as a tool call's arguments."""
    found = {text}
    for _ in range(2):
        found |= {json.dumps(s, ensure_ascii=only)[1:-1] for s in found for only in (True, False)}
    return found


def whole_text(events: Events) -> str:
    """All that people and models wrote in the events, with each stream's deltas joined."""
    return EDGE.join(["", *map(_joined, _texts(events)), ""])


def texts_to_keep_out(message: Json) -> set[str]:
    """What a redacted message must not bring back. A short text counts only as a whole string."""
    said = {text for text in _words(message) if len(text) >= SHORTEST_TEXT and text not in MASK}
    short = {text for text in said if len(text) < _SHORTEST_COPY}
    return (said - short) | {f"{EDGE}{text}{EDGE}" for text in short} | {*all_data(message)}


def telling_parts(message: Json) -> set[str]:
    """The words and numbers of a message that may be its secret, and that others may repeat."""
    words = {word for text in _words(message) for word in _WORD.findall(text)}
    odd = (w for w in words if len(w) >= (_SHORTEST_COPY if w.isalpha() else _SHORTEST_COPY - 2))
    likely = (word for word in odd if not _USUAL_IN_A_REASON.fullmatch(word.lower()))
    return set(sorted(likely, key=lambda word: (word.isalpha(), -len(word), word))[:200])


def find(events: Events, texts: Collection[str]) -> list[Place]:
    """The first place of each of these texts that occurs."""
    first: dict[str, Place] = {}
    for pieces in _texts(events):
        whole = f"{EDGE}{_joined(pieces)}{EDGE}"
        for text in texts:
            start = whole.find(text) - 1
            if start >= -1 and text not in first and not pieces[0].may_spell(text):
                for piece in pieces:
                    if start < len(piece.text):
                        first[text] = Place(piece.version, piece.number, start, len(text))
                        break
                    start -= len(piece.text)
    return sorted(first.values())


def read(events: Events, places: Collection[Place]) -> tuple[set[str], set[str]]:
    """The texts at these places, and the beginnings of those that a backup caught midway."""
    whole, begun = set[str](), set[str]()
    for pieces in _texts(events):
        for at, piece in enumerate(pieces):
            for place in places:
                if place[:2] == piece[:2]:
                    rest = _joined(pieces[at:])
                    rest = rest[place.start :] if place.start >= 0 else f"{EDGE}{rest}{EDGE}"
                    (whole if len(rest) >= place.length else begun).add(rest[: place.length])
    return whole, begun


def files_holding(events: Events, text: str, detached: dict[str, str]) -> set[str]:
    """The data, or its reference, of each attachment whose bytes hold the text."""
    found = set()
    for parts, at in _parts(events):
        data = all_data(parts[at])[0]
        whole = json.loads(json.dumps(parts[at]).replace(data, detached.get(data, data)))
        with suppress(InvalidInput):
            if text.encode() in attachment_of(whole).data:
                found.add(data)
    return found


def redact_texts(
    events: Events, texts: Collection[str], begun: Collection[str] = (), *, pads: bool = False
) -> None:
    """Mask each wherever it stands. An attachment whose data is one of them goes altogether.

    An answer that was cut in the middle of one, or of one in `begun`, loses that end too. A mask is
    as long as its text only with `pads`, or in an answer whose stream is recorded by offsets.
    """
    for parts, at in _parts(events):
        if all_data(parts[at])[0] in texts:
            is_item = parts[at]["type"] in ("input_image", "input_file")
            parts[at] = {"type": "input_text" if is_item else "text", "text": MASK}
    pattern = re.compile("|".join(map(_pattern, sorted(texts, key=len, reverse=True))) or "(?!)")
    cut, padded = _cut_answers(events), set(events) if pads else _streamed_by_offsets(events)
    for version, pointer, text in _pointers(events):
        if version not in padded:
            spans = [found.span() for found in pattern.finditer(text)]
            pointer["span"] = [_moved(at, spans) for at in pointer["span"]]
    for pieces in _texts(events):
        whole, version = _joined(pieces), pieces[0].version
        spans = [at.span() for at in pattern.finditer(whole) if not pieces[0].may_spell(at[0])]
        if version in cut:
            start = min((_cut_at(whole, text) for text in (*texts, *begun)), default=len(whole))
            start = max(start, spans[-1][1] if spans else 0)
            spans += [(start, len(whole))] if start < len(whole) else []
        if spans:
            _mask_pieces(pieces, whole, spans, pads=version in padded)
    for event in events.values():
        if "values" in event:
            event["values"] = {pattern.sub(MASK, k): v for k, v in event["values"].items()}


def version_of(events: Events, message_id: int) -> int | None:
    """That of the event which adds this message."""
    return next((v for v, e in events.items() if "message" in e and e["id"] == message_id), None)


def copy_of(events: Events, message: Json) -> int | None:
    """The version that adds a copy of the message, unless it is a short one that several add."""
    copies = [version for version, event in events.items() if event.get("message") == message]
    is_short = any(text.startswith(EDGE) for text in texts_to_keep_out(message))
    return copies[0] if len(copies) == 1 or (copies and not is_short) else None


def redact_message(events: Events, version: int, *, pads: bool = False) -> None:
    """Empty the message that this event adds, with its deltas, its copies and what drew on it."""
    added = events[version]
    message, blank = added["message"], _blank(added["message"])
    added["message"] = blank
    added.pop("choices", None)
    for earlier in range(version - 1, 0, -1):
        event = events[earlier]
        if event["type"] == "turn.delta" and added.get("generated"):
            events[earlier] = {k: event[k] for k in ("type", "turn_id", "seq") if k in event}
        elif "message" in event:
            break
    for at, event in events.items():
        if event["type"] == "turn.queued" and event["turn_id"] == added.get("turn_id"):
            event["input"] = [clone(blank) if each == message else each for each in event["input"]]
        elif at > version:
            _redact_derived(event, added["id"], message)
    said = {text for text in _words(message) if len(text) >= _SHORTEST_COPY} - {MASK}
    texts = {each for text in said for each in spellings(text)} | {*all_data(message)}
    redact_texts(events, texts, pads=pads)


def quoting(events: Events, key: str, versions: Collection[int] | None) -> set[int]:
    """The requests that quote another conversation, or else these versions of it with a hash.

    A thread's request that borrows the conversation's history counts as quoting all of it.
    """
    return {
        version
        for version, event in events.items()
        if "borrows" in event and key_of(event["borrows"]) == key and event["sha256"] != REDACTED
    } | {
        version
        for version, event in events.items()
        if event["type"] == "model.requested"
        for holder, at in _references(event)
        if isinstance(part := holder[at], dict) and "role" not in part
        for _, source, quoted, *_ in part.get("quotes", ())
        if source == key
        if versions is None or (quoted in versions and event["sha256"] != REDACTED)
    }


def forget_hashes(before: Events, after: Events, is_affected: Callable[[int], bool]) -> None:
    """Drop the hashes in the affected events. A value that is given by hash gets its new one."""
    renamed: dict[str, str] = {}
    for version, event in after.items():
        if event["type"] == "model.requested":
            _rename_values(before[version], event, renamed, is_affected=is_affected(version))
        elif is_affected(version):
            event.update({"fingerprint": REDACTED} if "fingerprint" in event else {})
            for name in ("history", "instructions"):
                event.pop(name, None)
            if "origin" in event and _bound(event) != _bound(before[version]):
                event["origin"] = REDACTED  # Its provider would refuse reasoning that has changed.


def _rename_values(old: Json, new: Json, renamed: dict[str, str], *, is_affected: bool) -> None:
    def values(event: Json) -> list[tuple[Any, Any]]:
        return [*([(event, "params")] if "params" in event else []), *_references(event)]

    for (old_holder, _), (holder, at) in zip(values(old), values(new), strict=True):
        value = holder[at]
        if isinstance(value, str):
            holder[at] = renamed.get(value, value)
        elif isinstance(value, dict) and (at == "params" or "role" in value):
            was = old_holder[at]
            is_whole = at == "params" or "role" in was
            renamed[digest(was) if is_whole else was["sha256"]] = digest(value)
        elif isinstance(value, dict) and is_affected:
            value["sha256"] = renamed.setdefault(value["sha256"], new_id())
    if is_affected or new != old:
        new["sha256"] = REDACTED
        new.pop("prefix", None)


def _redact_derived(event: Json, number: int, message: Json) -> None:
    """A model may have put the message into other words, so what it wrote from it goes whole."""
    match event["type"]:
        case "summary.created" if max(event["through"], event.get("reading", [0])[0]) >= number:
            event["text"] = MASK
        case "profile.updated":
            for fact in event["facts"]:
                fact["text"] = MASK if number in fact["sources"] else fact["text"]
        case "title.set" if (title := event["title"].rstrip(".… ")) and title in text_of(message):
            event["title"] = MASK
        case "model.requested":
            is_job = event.get("purpose") in ("summary", "profile")
            is_inside = is_job or number in event.get("shortened", ())
            for holder, at in _references(event):
                if not isinstance(part := holder[at], dict):
                    continue
                if part.get("like") == number or ("items" in part and is_inside):
                    holder[at] = {"role": part.get("role", message["role"]), "items": []}
                elif "content" in part and (is_inside or part["content"] == message.get("content")):
                    holder[at] = _blank(part)


def _blank(message: Json) -> Json:
    """What a message needs to keep its place: its role, and the ids that pair calls and results."""
    blank: Json = {name: message[name] for name in ("role", "tool_call_id") if name in message}
    blank["content"] = MASK
    if message["role"] == "function":
        blank["name"] = message.get("name")
    if calls := message.get("tool_calls"):
        blank["tool_calls"] = list(map(_blank_call, calls))
    return with_wire(blank, {k: v for k, v in wire_of(message).items() if k in ("api", "ids")})


def _blank_call(call: Json) -> Json:
    named = call.get("function") or call.get("custom")
    name = named.get("name") if isinstance(named, dict) else REDACTED
    return {"id": call.get("id"), "type": "function", "function": {"name": name, "arguments": "{}"}}


def _words(message: Json) -> Iterator[str]:
    for holder, path in _strings(message, "", ()):
        if path[-1] in ("content", "text", "refusal", "arguments", *REASONING_FIELDS):
            yield str(holder[path[-1]])


def _bound(event: Json) -> Json:
    return {k: v for k, v in event["message"].items() if k not in ("content", "tool_calls")}


def _cut_answers(events: Events) -> set[int]:
    """The versions of the deltas and endings of the answers that the model did not finish."""
    answers: defaultdict[object, list[int]] = defaultdict(list)
    for version, event in events.items():
        kind, owner = event["type"], (event.get("turn_id"), event.get("call"))
        if kind == "turn.completed" or event.get("status") == "completed":
            if event.get("finish_reason") not in ("length", "content_filter"):
                answers.pop(owner, None)
                continue
        elif not kind.endswith((".delta", "turn.cancelled", "turn.failed", "side.ended")):
            continue
        answers[owner].append(version)
    return {version for versions in answers.values() for version in versions}


def _cut_at(answer: str, text: str) -> int:
    """Where the answer ends in a beginning of the text, or else the answer's length."""
    starts = range(max(len(answer) - len(text), 0), len(answer) - SHORTEST_TEXT + 1)
    likely = (at for at in starts if answer.startswith(text[:SHORTEST_TEXT], at))
    return next((at for at in likely if text.startswith(answer[at:])), len(answer))


def _pattern(text: str) -> str:
    return rf"\A{re.escape(text[1:-1])}\Z" if text.startswith(EDGE) else re.escape(text)


def _joined(pieces: Iterable[_Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _mask_pieces(
    pieces: list[_Piece], whole: str, spans: list[tuple[int, int]], *, pads: bool
) -> None:
    masked, at = "", 0
    for start, end in spans:
        padded = (MASK if end - start >= len(MASK) else "").ljust(end - start, "*")
        masked, at = masked + whole[at:start] + (padded if pads else MASK), end
    masked += whole[at:]
    ends = [0, *accumulate(len(piece.text) for piece in pieces)]
    ends = ends if pads else [_moved(at, spans) for at in ends]
    for piece, (start, end) in zip(pieces, pairwise(ends), strict=True):
        piece.holder[piece.path[-1]] = masked[start:end]


def _moved(at: int, spans: list[tuple[int, int]]) -> int:
    """Where an offset lies once each of these spans is a mask."""
    return at + sum(len(MASK) - (min(end, at) - start) for start, end in spans if start < at)


def _streamed_by_offsets(events: Events) -> set[int]:
    """The versions of the answers whose deltas keep their provider's events as offsets."""
    turns = {
        (event.get("turn_id"), event.get("call"))
        for event in events.values()
        if event["type"].endswith(".delta") and any(pointers_in(event))
    }
    return {
        version
        for version, event in events.items()
        if (event.get("turn_id"), event.get("call")) in turns
        if event["type"].endswith((".delta", ".ended")) or event.get("generated")
    }


def _pointers(events: Events) -> Iterator[tuple[int, Json, str]]:
    """Each pointer into a message's text, with that message's version and that text."""
    added = {event["id"]: version for version, event in events.items() if event.get("message")}
    for version, event in events.items():
        own = [
            event.get("message"),
            *event.get("input", ()),
            *event.get("stored", {}).get("input", ()),
        ]
        sources = [(version, wire_of(message), message) for message in own if message]
        for holder, at in _references(event) if event["type"] == "model.requested" else ():
            if isinstance(part := holder[at], dict) and (like := added.get(part.get("like"))):
                sources.append((like, part, events[like]["message"]))
        for source, outline, message in sources:
            for pointer in pointers_in(outline):
                yield source, pointer, filled(pointer | {"span": [0, None]}, message)


def _references(request: Json) -> Iterator[tuple[list[Any], int]]:
    """Each of a request's references to messages, as a list and an index."""
    for at, reference in enumerate(request["messages"]):
        yield request["messages"], at
        if isinstance(reference, dict) and "role" not in reference:
            yield from ((reference["join"], n) for n in range(len(reference.get("join", ()))))


def _parts(value: Any) -> list[tuple[list[Any], int]]:
    """The innermost content parts that hold an attachment, each as a list and an index."""
    if isinstance(value, dict):
        return [found for each in value.values() for found in _parts(each)]
    found: list[tuple[list[Any], int]] = []
    for at, item in enumerate(value if isinstance(value, list) else ()):
        is_part = isinstance(item, dict) and "type" in item and "role" not in item
        found += _parts(item) or ([(value, at)] if is_part and all_data(item) else [])
    return found


def _texts(events: Events) -> Iterable[list[_Piece]]:
    texts: defaultdict[object, list[_Piece]] = defaultdict(list)
    for version, event in events.items():
        is_delta = event["type"].endswith(".delta")
        owner = (event.get("turn_id"), event.get("call")) if is_delta else version
        # Numbers come last, so that the places in the orders of release 0.2.0 still hold.
        slots = sorted(
            _strings(event, event["type"], ()), key=lambda s: type(s[0][s[1][-1]]) is int
        )
        for number, (holder, path) in enumerate(slots):
            texts[owner, path].append(_Piece(version, number, holder, path))
    return texts.values()


def _strings(value: Any, kind: str, path: _Path) -> Iterator[tuple[Any, _Path]]:
    """The holder and path of each string that was written, and is no part of the event's shape."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if _is_structure(kind, path, key, item):
            continue
        if isinstance(item, str) or (type(item) is int and item >= _LONG_NUMBER):
            yield value, (*path, key)
        elif isinstance(item, dict | list):
            is_fragment = kind.endswith(".delta") and isinstance(item, dict)
            step = str(dict(item).get("index", key)) if is_fragment else key
            yield from _strings(item, kind, (*path, step))


def _is_structure(kind: str, path: _Path, key: str | int, item: object) -> bool:
    if kind and not path and key not in _FIELDS_WITH_TEXT:
        return True
    if kind == "model.requested":
        is_reference = path == ("messages",) or path[-1:] == ("join",) or not path
        if (is_reference and isinstance(item, str)) or key in ("sha256", "quotes"):
            return True
    is_label = key in ("role", "type", "api") and isinstance(item, str) and bool(_is_name(item))
    return (is_label or key == "$") and path[:1] not in (("values",), ("variables",))
