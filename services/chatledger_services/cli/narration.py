"""A conversation's events as a transcript that people can read."""

import json
from collections.abc import Callable, Iterator

from chatledger import RecordedEvent
from chatledger.domain.messages import text_of
from chatledger.domain.values import Json

_MARGIN = "      | "  # What was said always stands behind it, so it cannot pose as an event.


class Narrator:
    """Tells each event under a heading. A turn's ending repeats its deltas, so they are held."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._unfinished: list[RecordedEvent] = []

    def tell(self, event: RecordedEvent) -> None:
        """Take the next event."""
        if event.type == "turn.delta":
            self._unfinished.append(event)
            return
        if self._unfinished and _holds_answer(event, self._unfinished[0].turn_id):
            self._unfinished.clear()
        self._entry(event, _heading(event), "\n".join(_body(event)))

    def finish(self) -> None:
        """Tell the answer that was still streaming when the log ended, if one was."""
        if deltas := self._unfinished:
            self._entry(deltas[-1], "assistant, still streaming", "".join(d.text for d in deltas))

    def _entry(self, event: RecordedEvent, heading: str, body: str) -> None:
        self._say(f"{event.version:>5} {event.time:%Y-%m-%d %H:%M:%SZ} [{event.actor}] {heading}")
        for line in body.replace("\r\n", "\n").split("\n") if body else ():
            self._say(_MARGIN + line)


def _holds_answer(event: RecordedEvent, turn_id: str | None) -> bool:
    return event.turn_id == turn_id and bool(event.status or event.data.get("generated"))


def _heading(event: RecordedEvent) -> str:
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
            purpose = f" for a {data['purpose']}" if "purpose" in data else ""
            return f"asked {data.get('model', 'the model')}{purpose}"
        case "model.failed":
            return f"the {data['purpose']} failed ({data['reason']})"
        case "summary.created":
            return f"summary of #{data['first']} to #{data['through']}"
        case "message.pinned" | "message.unpinned":
            return f"#{data['id']} {event.type.removeprefix('message.')}"
        case "state.set":
            return f"state set: {json.dumps(data['values'], ensure_ascii=False)}"
        case "profile.updated":
            return "profile updated"
        case "conversation.forked":
            return f"forked from {data['source']} at #{data['at']}"
        case "conversation.closed":
            return "conversation closed"
        case "head.moved":
            place = f"after #{data['to']}" if data["to"] else "from the start"
            return f"branch ({data['reason']}): goes on {place}"
        case "memory.cleared":
            return f"memory cleared ({data['reason']})"
        case "title.set":
            return f"title: {data['title']}"
    return f"{event.type} {json.dumps(data, ensure_ascii=False)}"


def _speaker(data: Json) -> str:
    message = data["message"]
    name = f" {message['name']}" if message.get("name") else ""
    written = f", first written {data['created_at']}" if "created_at" in data else ""
    return f"#{data['id']} {message['role']}{name}{written}"


def _body(event: RecordedEvent) -> Iterator[str]:
    data = event.data
    for message in filter(None, [data.get("message"), *data.get("input", ())]):
        yield from filter(None, _said(message))
    if event.type == "summary.created":
        yield data["text"]
    yield from (f"+ {fact['text']}" for fact in data.get("facts", ()))
    yield from (f"- {fact}" for fact in data.get("retracts", ()))
    if error := data.get("error"):
        yield f"(error: {error.get('message', error)})"


def _said(message: Json) -> Iterator[str]:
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
                yield f"(calls {json.dumps(call, ensure_ascii=False)})"
