"""An answer in Anthropic's events, as deltas.

Text, thinking and the client's tool calls go into the message. Each finished block joins the
message's outline. Any other piece of an open block, such as a citation, is in the journal until
then, so that the log holds whatever a client has been sent.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from chatledger.domain.deltas import CUT, JOURNAL, CallMetadata, Delta, merge_deltas
from chatledger.domain.values import Json, encode
from chatledger.domain.wire.anthropic import API, call_of, is_call, opening, stored_ids
from chatledger.domain.wire.kept import outline, parsed
from chatledger.models.answers import AnswerReader
from chatledger.models.chunks import SurrogateBuffer, clean, expect, provider_error
from chatledger.models.errors import ProviderError
from chatledger.models.sse import Frame

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_USUAL_REASONS = ("end_turn", "max_tokens", "tool_use", "refusal")
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")
_STREAMED = ("text", "thinking", "compaction")
"""With those that have an `input`, these blocks come in pieces. All others come whole."""
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


@dataclass(slots=True)
class _OpenBlock:
    block: Json
    call: int | None
    """Its place among the message's tool calls."""
    pieces: list[str] = field(default_factory=list)
    buffer: SurrogateBuffer = field(default_factory=SurrogateBuffer)


class MessageReader(AnswerReader):
    """Reads a stream of events, or a whole message."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[int, _OpenBlock] = {}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._calls = 0
        self._arguments: dict[int, list[str]] = {}
        """Those of each call that has not been cut."""

    def read(self, frame: Frame) -> Delta:
        event = {"type": "ping"} if frame.is_empty else frame.json()
        if (kind := event.get("type")) == "ping":
            return {}
        self.has_begun = True
        self.progress += 1
        if kind == "error" or (kind is None and event.get("error")):
            self.failure, self.is_done = provider_error(event), True
            return {}
        return self._whole(event) if frame.is_body else self._event(event)

    def _whole(self, body: Json) -> Delta:
        if not isinstance(body.get("content"), list):
            raise ProviderError("the provider's answer has no `content`: it is not a message")
        self._note_call(body, body.get("usage"))
        return merge_deltas(self._begin(body), _wire(stop=_unusual_stop(body)))

    def _event(self, event: Json) -> Delta:
        match event.get("type"):
            case "content_block_delta":
                return self._extend(_index(event), _object(event, "delta"))
            case "content_block_start":
                return self._start(_index(event), _object(event, "content_block"))
            case "content_block_stop" if event.get("incomplete"):
                return self._cut(_index(event))
            case "content_block_stop":
                return self._stop(_index(event))
            case "message_start":
                message = _object(event, "message")
                self._note_call(message, message.get("usage"))
                return self._begin(message)
            case "message_delta":
                facts = _object(event, "delta")
                self._note_call(facts, event.get("usage"))
                return _wire(ids=list(stored_ids(clean(facts))), stop=_unusual_stop(facts))
            case "message_stop":
                self.is_done = True
                return {}
        return _journal(event)

    def _begin(self, message: Json) -> Delta:
        ids = clean([message.get("id"), *stored_ids({"container": message.get("container")})])
        ids = [each for each in ids if isinstance(each, str)]
        delta = _wire(api=API, outline=[opening("assistant")], ids=ids)
        for index, block in enumerate(expect(message.get("content"), list, "content")):
            delta = merge_deltas(delta, self._start(index, expect(block, dict, "a block")))
            delta = merge_deltas(delta, self._stop(index))
        return delta

    def _start(self, index: int, given: Json) -> Delta:
        block = clean(given)
        kind = expect(block.get("type"), str, "a block's type")
        if kind not in _STREAMED and "input" not in block:
            return self._finished(block)
        call = self._calls if is_call(block) else None
        opened = self._open[index] = _OpenBlock(block, call)
        if call is not None:
            self._arguments[call], self._calls = opened.pieces, call + 1
            return {"tool_calls": [call_of(block, "") | {"index": call}]}
        if kind in ("text", "thinking"):
            return self._add(opened, expect(block.get(kind), str, kind))
        return {}

    def _extend(self, index: int, piece: Json) -> Delta:
        if (opened := self._open.get(index)) is None:
            return _journal(piece)
        if name := _PIECES.get(str(piece.get("type"))):
            text = opened.buffer.repair_surrogates(expect(piece.get(name), str, name))
            return self._add(opened, text)
        block, piece = opened.block, clean(piece)
        if piece.get("type") == "citations_delta":
            cited = expect(block.get("citations"), list, "citations")
            block["citations"] = [*cited, piece.get("citation")]
        else:  # A signature or a compaction's summary, which comes in one piece.
            block |= {k: v for k, v in piece.items() if k != "type" and v is not None}
        return _journal(piece)

    def _add(self, opened: _OpenBlock, text: str) -> Delta:
        if not text:
            return {}
        opened.pieces.append(text)
        if opened.call is not None:
            return {"tool_calls": [{"index": opened.call, "function": {"arguments": text}}]}
        if (kind := opened.block["type"]) not in ("text", "thinking"):
            return _journal({"type": "input_json_delta", "partial_json": text})
        self._texts[kind].append(text)
        return {"text": text} if kind == "text" else {"reasoning": text}

    def _stop(self, index: int) -> Delta:
        if (opened := self._open.pop(index, None)) is None:
            return {}
        block, rest = opened.block, opened.buffer.finish()
        if opened.call is not None and not opened.pieces:
            rest = encode(block.get("input")).decode()
        delta, text = self._add(opened, rest), "".join(opened.pieces)
        if block["type"] in ("text", "thinking"):
            block[block["type"]] = text
        elif text:
            block["input"] = clean(parsed(text))
        return merge_deltas(delta, self._finished(block))

    def _cut(self, index: int) -> Delta:
        """A block that was never finished is no part of the message, but the client has seen it."""
        if (opened := self._open.pop(index, None)) is None:
            return {}
        cut = _wire(cut=[opened.block | {"received": "".join(opened.pieces)}])
        if opened.call is None:
            return cut
        del self._arguments[opened.call]
        return cut | {"tool_calls": [{"index": opened.call, CUT: True}]}

    def _finished(self, block: Json) -> Delta:
        calls = [
            {"function": {"arguments": "".join(pieces)}} for pieces in self._arguments.values()
        ]
        text, thinking = ("".join(self._texts[kind]) for kind in ("text", "thinking"))
        so_far = {"content": text, "reasoning": thinking, "tool_calls": calls}
        return _wire(outline=[outline(block, so_far)], ids=list(stored_ids(block)))

    def _note_call(self, facts: Json, usage: object) -> None:
        """The counts at the end are totals, but leave out some of those at the start."""
        counts = clean(expect(usage, dict, "usage"))
        counts = (self.call.usage or {}) | {k: v for k, v in counts.items() if v is not None}
        model, reason = (clean(expect(facts.get(k), str, k)) for k in ("model", "stop_reason"))
        said = CallMetadata(model or None, counts, _FINISH_REASONS.get(reason, reason or None))
        self.call = self.call.amended(said)


def _unusual_stop(facts: Json) -> list[Json]:
    """How an answer ended, if its `finish_reason` does not say all of that."""
    stop = clean({name: facts[name] for name in _STOP_FIELDS if facts.get(name)})
    reason = str(stop.get("stop_reason"))
    is_usual = reason in _USUAL_REASONS or reason not in _FINISH_REASONS
    return [] if is_usual and stop.keys() <= {"stop_reason"} else [stop]


def _wire(**fields: object) -> Delta:
    given = {name: value for name, value in fields.items() if value}
    return {"other": {"metadata": {"wire": given}}} if given else {}


def _journal(entry: Json) -> Delta:
    return {"other": {JOURNAL: [clean(entry)]}}


def _index(event: Json) -> int:
    return expect(event.get("index"), int, "a block's index")


def _object(event: Json, name: str) -> Json:
    return expect(event.get(name), dict, name)
