"""An answer in Anthropic's events, as deltas.

Text, thinking and the client's tool calls go into the message. Each finished block joins the
message's outline. Any other piece of an open block, such as a citation, is in the journal until
then, so that the log holds whatever a client has been sent.
"""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field

from chatledger.domain.deltas import JOURNAL, CallMetadata, Delta, merge_deltas
from chatledger.domain.values import Json, encode
from chatledger.domain.wire.anthropic import API, call_of, is_call, opening, upstream_ids
from chatledger.domain.wire.kept import kept_items, outline, parsed, wire_of
from chatledger.models.chunks import JoinedEvents, SurrogateBuffer, clean, expect, provider_error
from chatledger.models.codec import DecodedChunk, decoded, finish
from chatledger.models.errors import ProviderDisconnected, ProviderError
from chatledger.models.sse import WholeBody

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_USUAL_REASONS = {finish: stop for stop, finish in reversed(_FINISH_REASONS.items())}
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")
_STREAMED = ("text", "thinking", "compaction")
"""With those that have an `input`, these blocks come in pieces. All others come whole."""
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class MessagesCodec:
    """Reads the answers of `POST /v1/messages`."""

    async def decode(self, events: AsyncGenerator[Json]) -> AsyncGenerator[DecodedChunk]:
        """An answer that was not streamed is one chunk, which is its body."""
        recorder = _Recorder()
        async for event in events:
            kind = event.get("type")
            if kind == "error" or (kind is None and event.get("error")):
                raise provider_error(event)
            is_whole = type(event) is WholeBody
            yield recorder.whole(event) if is_whole else recorder.feed(event)
            if is_whole or kind == "message_stop":
                await finish(events)
                return
        raise ProviderDisconnected("the provider's stream ended before the answer did")


def message_of(ending: Json) -> Json:
    """The provider's message again, from the data of the event that completed its turn."""
    answer, reason = ending["message"], ending.get("finish_reason")
    wire = wire_of(answer)
    return {
        "id": next(iter(wire.get("ids", ())), None),
        "type": "message",
        "role": "assistant",
        "model": ending.get("model"),
        "content": [item for item in kept_items(answer, API) or () if "type" in item],
        "stop_reason": _USUAL_REASONS.get(str(reason), reason),
        "stop_sequence": None,
        "usage": ending.get("usage"),
        **wire.get("stop", [{}])[-1],
    }


def events_of(message: Json) -> Iterator[Json]:
    """A whole message as a stream. Clients read text and arguments only from deltas."""
    stop = {name: message[name] for name in _STOP_FIELDS if name in message}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        names = {"text": ["text"], "thinking": ["thinking", "signature"]}.get(kind, [])
        pieces = [{"type": f"{name}_delta", name: block[name]} for name in names if name in block]
        empty: Json = dict.fromkeys(names, "")
        if cited := block.get("citations") if kind == "text" else None:
            pieces += [{"type": "citations_delta", "citation": each} for each in cited]
            empty["citations"] = []
        if "input" in block:
            pieces = [{"type": "input_json_delta", "partial_json": encode(block["input"]).decode()}]
            empty = {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for piece in pieces:
            yield {"type": "content_block_delta", "index": index, "delta": piece}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}


@dataclass(slots=True)
class _OpenBlock:
    block: Json
    call: int | None
    """Its place among the message's tool calls."""
    pieces: list[str] = field(default_factory=list)
    buffer: SurrogateBuffer = field(default_factory=SurrogateBuffer)


class _Recorder:
    """Reads one answer."""

    def __init__(self) -> None:
        self._open: dict[int, _OpenBlock] = {}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._arguments: list[list[str]] = []
        self._usage: Json = {}

    def whole(self, body: Json) -> DecodedChunk:
        if not isinstance(body.get("content"), list):
            raise ProviderError("the provider's answer has no `content`: it is not a message")
        delta = merge_deltas(self._begin(body), _wire(stop=_unusual_stop(body)))
        return decoded(body, delta, self._call(body, body.get("usage")))

    def feed(self, event: Json) -> DecodedChunk:
        match event.get("type"):
            case "content_block_delta":
                piece = _object(event, "delta")
                if type(event) is JoinedEvents:
                    piece = piece | {_PIECES[piece["type"]]: "".join(event.pieces)}
                return decoded(event, self._extend(_index(event), piece))
            case "content_block_start":
                return decoded(event, self._start(_index(event), _object(event, "content_block")))
            case "content_block_stop":
                return decoded(event, self._stop(_index(event)))
            case "message_start":
                message = _object(event, "message")
                return decoded(
                    event, self._begin(message), self._call(message, message.get("usage"))
                )
            case "message_delta":
                facts = _object(event, "delta")
                delta = _wire(ids=list(upstream_ids(clean(facts))), stop=_unusual_stop(facts))
                return decoded(event, delta, self._call(facts, event.get("usage")))
            case "ping" | "message_stop":
                return decoded(event, {})
        return decoded(event, _journal(event))

    def _begin(self, message: Json) -> Delta:
        ids = clean([message.get("id"), *upstream_ids({"container": message.get("container")})])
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
        call = len(self._arguments) if is_call(block) else None
        opened = self._open[index] = _OpenBlock(block, call)
        if call is not None:
            self._arguments.append(opened.pieces)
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

    def _finished(self, block: Json) -> Delta:
        calls = [{"function": {"arguments": "".join(pieces)}} for pieces in self._arguments]
        text, thinking = ("".join(self._texts[kind]) for kind in ("text", "thinking"))
        so_far = {"content": text, "reasoning": thinking, "tool_calls": calls}
        return _wire(outline=[outline(block, so_far)], ids=list(upstream_ids(block)))

    def _call(self, facts: Json, usage: object) -> CallMetadata:
        """The counts at the end are totals, but leave out some of those at the start."""
        counts = clean(expect(usage, dict, "usage"))
        self._usage = self._usage | {k: v for k, v in counts.items() if v is not None}
        model, reason = (clean(expect(facts.get(k), str, k)) for k in ("model", "stop_reason"))
        return CallMetadata(model or None, self._usage, _FINISH_REASONS.get(reason, reason or None))


def _unusual_stop(facts: Json) -> list[Json]:
    """How an answer ended, if its `finish_reason` does not say all of that."""
    stop = clean({name: facts[name] for name in _STOP_FIELDS if facts.get(name)})
    reason = str(stop.get("stop_reason"))
    is_usual = reason in _USUAL_REASONS.values() or reason not in _FINISH_REASONS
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
