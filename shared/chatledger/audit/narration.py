"""A conversation's events as a transcript that people can read."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from chatledger.audit.pieces import Piece, is_step, pieces_of
from chatledger.audit.prompts import RecordedPrompt
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.usage import token_counts
from chatledger.domain.values import Json

Say = Callable[[str], None]

_INDENT = " " * 6
_MARGIN = _INDENT + "| "  # What was said always stands behind it, so it cannot pose as an event.
_EXCERPT = 60
_THREADS = {"agent": "sub-agent", "alternative": "another answer to the same question"}
_SOURCES = {
    "sent": "sent by the ledger",
    "declared": "declared by the caller",
    "handed_over": "handed over to the caller",
}


class EventPrinter:
    """Prints each event under a heading. Deltas are held back, since the ending repeats them.

    Given `write`, it also shows each delta as it comes. It folds boilerplate, and the steps of a
    `thread` under its parent, unless `full` is set.
    """

    def __init__(
        self, say: Say, write: Say | None = None, *, full: bool = False, thread: bool = False
    ) -> None:
        self._say = say
        self._full = full
        self._folds_steps = thread and not full
        self._steps = 0
        self._write = write
        self._unfinished: list[RecordedEvent] = []
        self._is_mid_line = False

    def tell(self, event: RecordedEvent, pieces: Sequence[Piece]) -> None:
        """Take the next event."""
        if event.type == "turn.delta":
            self._unfinished.append(event)
            self._stream(event)
            return
        if self._unfinished and _holds_answer(event, self._unfinished[0].turn_id):
            if told := self._write and self._draft():
                pieces = [p if p.kind else Piece(p.text.removeprefix(told)) for p in pieces]
            self._unfinished.clear()
        is_plumbing = event.turn_id and event.type in ("turn.started", "model.requested")
        if self._folds_steps and is_step(event, pieces):
            self._steps += bool(pieces)
        elif event.type != "side.delta" and (self._full or not is_plumbing):
            self._entry(event, heading_of(event, pieces), pieces)

    def finish(self) -> None:
        """Print the answer that was still streaming when the log ended, and what was folded."""
        if self._unfinished:
            body = "" if self._write else self._draft()
            self._entry(self._unfinished[-1], "assistant, still streaming", [Piece(body)])
        if self._steps:
            self._say(f"{_INDENT}+ other messages, which --full shows: {self._steps:,}")

    def _draft(self) -> str:
        return "".join(delta.text for delta in self._unfinished)

    def _stream(self, delta: RecordedEvent) -> None:
        if self._write and delta.text:
            if not self._is_mid_line:
                self._entry(delta, "assistant, streaming", [])
                self._write(_MARGIN)
            self._write(delta.text.replace("\r\n", "\n").replace("\n", "\n" + _MARGIN))
            self._is_mid_line = True

    def _entry(self, event: RecordedEvent, heading: str, pieces: Iterable[Piece]) -> None:
        if self._is_mid_line:
            self._say("")
            self._is_mid_line = False
        self._say(f"{_place(event)} [{event.actor}] {heading}")
        _quote(pieces, self._say, full=self._full)


class Totals(Counter[str]):
    """The tokens of a conversation and its threads, from their events. Empty if it made no call."""

    def add(self, event: RecordedEvent) -> None:
        """Take the next event."""
        if isinstance(usage := event.data.get("usage"), dict):
            self.update(token_counts(usage))
        elif event.status or event.type == "side.ended":
            self["uncounted"] += bool(event.data.get("message") or event.data.get("answer"))

    def line(self, priced: Mapping[str, Any] | str) -> str:
        """The totals in one line. `priced` is the totals of `usage`, or why there are none."""
        tokens = f"{self['prompt_tokens']:,} tokens in and {self['completion_tokens']:,} out"
        if self["uncounted"]:
            tokens += f" (answers that stated no usage: {self['uncounted']:,})"
        if isinstance(priced, str):
            return f"{tokens}, cost unknown ({priced})"
        cost, unpriced = priced["cost"], priced["unpriced_calls"]
        amount = "unknown" if cost is None else f"{cost:,.6f}".rstrip("0").rstrip(".")
        return f"{tokens}, cost {amount}" + f" (unpriced calls: {unpriced:,})" * bool(unpriced)


def print_prompt(prompt: RecordedPrompt, say: Say) -> None:
    """Print one request: its parameters, and then each message under its role."""
    say(f"{_place(prompt)} {prompt_heading(prompt)}")
    if params := prompt.params:
        say(f"{_INDENT}parameters: {_inline_json(params)}")
    for message in prompt.messages:
        say(f"{_INDENT}{message.get('role')}:")
        _quote(pieces_of(message), say, full=True)


def prompt_heading(prompt: RecordedPrompt) -> str:
    """What a request was for, who sent it, and whether it is proven, in one line."""
    use = _use(prompt.purpose) if prompt.purpose else f"turn {prompt.turn_id}"
    proof = "matches its hash" if prompt.verified else "matches, but for erased recalled text"
    proof = "redacted, so it has no hash" if prompt.redacted else proof
    return f"request for {use}, {_SOURCES[prompt.source]}: {proof}"


def _place(item: RecordedEvent | RecordedPrompt) -> str:
    return f"{item.version:>5} {item.time:%Y-%m-%d %H:%M:%SZ}"


def caption_of(piece: Piece, *, folded: bool) -> str:
    """What a piece is, in one line. That of a folded one has its size and its first words."""
    caption = f"{piece.kind} {piece.name}".strip()
    if not folded:
        return caption
    start = "" if piece.kind == "item" else f": {excerpt_of(piece.text)}"
    return f"{caption}, {len(piece.text):,} characters{start}"


def excerpt_of(text: str) -> str:
    """The first words of a text, on one line."""
    start = " ".join(text[: 4 * _EXCERPT].split())
    return start if len(start) <= _EXCERPT else f"{start[:_EXCERPT]}…"


def _quote(pieces: Iterable[Piece], say: Say, *, full: bool) -> None:
    for piece in pieces:
        folded = piece.folded and not full
        if piece.kind:
            say(f"{_INDENT}{'+' if folded else '-'} {caption_of(piece, folded=folded)}")
        if piece.text and not folded:
            for line in piece.text.replace("\r\n", "\n").split("\n"):
                say(_MARGIN + line)


def _holds_answer(event: RecordedEvent, turn_id: str | None) -> bool:
    return event.turn_id == turn_id and bool(event.status or event.data.get("generated"))


def heading_of(event: RecordedEvent, pieces: Sequence[Piece]) -> str:
    """What happened, in one line."""
    data = event.data
    if event.status:
        ending = f"turn {event.turn_id} {event.status}"
        ending += f" ({data['reason']})" if data["reason"] else ""
        return f"{_speaker(data, pieces)}, {ending}" if data["message"] else ending
    match event.type:
        case "message.added":
            return _speaker(data, pieces)
        case "thread.opened" | "thread.started":
            purpose = _THREADS.get(data["purpose"], data["purpose"])
            return f"thread, {purpose}: {data.get('thread') or 'of ' + data['parent']}"
        case "side.ended":
            return f"side call {data['status']}"
        case "turn.queued" | "turn.started":
            return f"turn {event.turn_id} {event.type.removeprefix('turn.')}"
        case "model.requested":
            purpose = f" for {_use(data['purpose'])}" if "purpose" in data else ""
            return f"asked {data.get('model', 'the model')}{purpose}"
        case "model.failed":
            return f"the {data['purpose']} failed ({data['reason']})"
        case "summary.created":
            return f"summary of #{data['first']} to #{data['through']}"
        case "message.pinned" | "message.unpinned":
            return f"#{data['id']} {event.type.removeprefix('message.')}"
        case "state.set":
            return f"state set: {_inline_json(data['values'])}"
        case "profile.updated":
            return "profile updated"
        case "head.moved":
            place = f"after #{data['to']}" if data["to"] else "from the start"
            return f"branch ({data['reason']}): goes on {place}"
        case "memory.cleared":
            return f"memory cleared ({data['reason']})"
        case "title.set":
            return f"title: {data['title']}"
    return _admin_heading(event)


def _admin_heading(event: RecordedEvent) -> str:
    """The heading of what was done to a conversation, a project or the ledger."""
    data, done = event.data, event.type.replace(".", " ").replace("_", " ")
    match event.type:
        case "conversation.forked":
            return f"forked from {data['source']} at #{data['at']}"
        case "feedback.given" | "feedback.scored":
            rating = f": rated {data['rating']}" if "rating" in data else ""
            return f"{data.get('name', 'feedback')} on #{data['id']}{rating}"
        case "conversation.redacted":
            places = ", ".join(map(str, data["versions"]))
            return f"redacted versions {places} ({data.get('reason', 'no reason')})"
        case "conversation.archived":
            return f"versions {data['first']} to {data['through']} archived as {data['sha256']}"
    if "reason" in data:
        return f"{done} ({data['reason']})"
    details = data.get("details") or data.get("settings")
    return f"{done}: {_inline_json(details)}" if details else done


def _speaker(data: Json, pieces: Sequence[Piece]) -> str:
    message = data["message"]
    role = "data" if {each.kind for each in pieces} == {"item"} else message["role"]
    name = f" {message['name']}" if message.get("name") else ""
    model = f" ({data['model']})" if "model" in data else ""
    written = f", first written {data['created_at']}" if "created_at" in data else ""
    return f"#{data['id']} {role}{name}{model}{written}"


def _inline_json(value: object) -> str:
    """A value as JSON within a line of prose."""
    return json.dumps(value, ensure_ascii=False)


def _use(purpose: str) -> str:
    return "a side call" if purpose == "side" else f"a {purpose}"
