"""A conversation's events as a transcript that people can read."""

import json
from collections.abc import Callable, Iterator

from chatledger.audit.prompts import RecordedPrompt
from chatledger.domain.messages import text_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json

Say = Callable[[str], None]

_INDENT = " " * 6
_MARGIN = _INDENT + "| "  # What was said always stands behind it, so it cannot pose as an event.
_SOURCES = {
    "sent": "sent by the ledger",
    "declared": "declared by the caller",
    "handed_over": "handed over to the caller",
}


class EventPrinter:
    """Prints each event under a heading. Deltas are held back, since the ending repeats them.

    Given `write`, it also shows each delta as it comes.
    """

    def __init__(self, say: Say, write: Say | None = None) -> None:
        self._say = say
        self._write = write
        self._unfinished: list[RecordedEvent] = []
        self._is_mid_line = False

    def tell(self, event: RecordedEvent) -> None:
        """Take the next event."""
        if event.type == "turn.delta":
            self._unfinished.append(event)
            self._stream(event)
            return
        body = "\n".join(texts_of(event))
        if self._unfinished and _holds_answer(event, self._unfinished[0].turn_id):
            if self._write:
                body = body.removeprefix(self._draft()).removeprefix("\n")
            self._unfinished.clear()
        self._entry(event, heading_of(event), body)

    def finish(self) -> None:
        """Print the answer that was still streaming when the log ended, if one was."""
        if self._unfinished:
            body = "" if self._write else self._draft()
            self._entry(self._unfinished[-1], "assistant, still streaming", body)

    def _draft(self) -> str:
        return "".join(delta.text for delta in self._unfinished)

    def _stream(self, delta: RecordedEvent) -> None:
        if self._write and delta.text:
            if not self._is_mid_line:
                self._entry(delta, "assistant, streaming", "")
                self._write(_MARGIN)
            self._write(delta.text.replace("\r\n", "\n").replace("\n", "\n" + _MARGIN))
            self._is_mid_line = True

    def _entry(self, event: RecordedEvent, heading: str, body: str) -> None:
        if self._is_mid_line:
            self._say("")
            self._is_mid_line = False
        self._say(f"{_place(event)} [{event.actor}] {heading}")
        _quote(body, self._say)


def print_prompt(prompt: RecordedPrompt, say: Say) -> None:
    """Print one request: its parameters, and then each message under its role."""
    say(f"{_place(prompt)} {prompt_heading(prompt)}")
    if params := prompt.params:
        say(f"{_INDENT}parameters: {_inline_json(params)}")
    for message in prompt.messages:
        say(f"{_INDENT}{message.get('role')}:")
        _quote("\n".join(filter(None, texts_of_message(message))), say)


def prompt_heading(prompt: RecordedPrompt) -> str:
    """What a request was for, who sent it, and whether it is proven, in one line."""
    use = _use(prompt.purpose) if prompt.purpose else f"turn {prompt.turn_id}"
    proof = "matches its hash" if prompt.verified else "matches, but for erased recalled text"
    proof = "redacted, so it has no hash" if prompt.redacted else proof
    return f"request for {use}, {_SOURCES[prompt.source]}: {proof}"


def _place(item: RecordedEvent | RecordedPrompt) -> str:
    return f"{item.version:>5} {item.time:%Y-%m-%d %H:%M:%SZ}"


def _quote(text: str, say: Say) -> None:
    for line in text.replace("\r\n", "\n").split("\n") if text else ():
        say(_MARGIN + line)


def _holds_answer(event: RecordedEvent, turn_id: str | None) -> bool:
    return event.turn_id == turn_id and bool(event.status or event.data.get("generated"))


def heading_of(event: RecordedEvent) -> str:
    """What happened, in one line."""
    data = event.data
    if event.status:
        ending = f"turn {event.turn_id} {event.status}"
        ending += f" ({data['reason']})" if data["reason"] else ""
        return f"{_speaker(data)}, {ending}" if data["message"] else ending
    match event.type:
        case "message.added":
            return _speaker(data)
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


def _speaker(data: Json) -> str:
    message = data["message"]
    name = f" {message['name']}" if message.get("name") else ""
    written = f", first written {data['created_at']}" if "created_at" in data else ""
    return f"#{data['id']} {message['role']}{name}{written}"


def texts_of(event: RecordedEvent) -> Iterator[str]:
    """The texts that stand under the heading."""
    data = event.data
    for message in filter(None, [data.get("message"), *data.get("input", ())]):
        yield from filter(None, texts_of_message(message))
    if event.type == "summary.created":
        yield data["text"]
    if comment := data.get("comment"):
        yield comment
    yield from (f"+ {fact['text']}" for fact in data.get("facts", ()))
    yield from (f"- {fact}" for fact in data.get("retracts", ()))
    if error := data.get("error"):
        yield f"(error: {error.get('message', error)})"


def texts_of_message(message: Json) -> Iterator[str]:
    """A message's text, which may be empty, then a note for each other thing it holds."""
    yield text_of(message)
    if isinstance(parts := message.get("content"), list):
        yield from (f"({part['type']})" for part in parts if "text" not in part)
    if refusal := message.get("refusal"):
        yield f"(refuses: {refusal})"
    for call in message.get("tool_calls") or ():
        match call:
            case {"function": {"name": name, "arguments": arguments}}:
                yield f"(calls {name} with {arguments})"
            case _:
                yield f"(calls {_inline_json(call)})"


def _inline_json(value: object) -> str:
    """A value as JSON within a line of prose."""
    return json.dumps(value, ensure_ascii=False)


def _use(purpose: str) -> str:
    return "a side call" if purpose == "side" else f"a {purpose}"
