"""A provider's Responses events as deltas, with a journal from which they can be told again.

An entry of the journal is the outline of an event, whose texts are pointers into the answer. A
number stands for one more event like the one before it, with that many further characters.
"""

from collections import defaultdict
from typing import Any, TypeGuard

from chatledger.domain.deltas import JOURNAL, CallMetadata, Delta, last_version, merge_deltas
from chatledger.domain.values import Json
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.kept import outline, pointer
from chatledger.domain.wire.provider_ids import stored_ids
from chatledger.domain.wire.responses import (
    API,
    BETWEEN_PARTS,
    answer_of,
    awaits_result,
    call_of,
)
from chatledger.models.answers import AnswerReader
from chatledger.models.chunks import SurrogateBuffer, clean, expect, provider_error
from chatledger.models.errors import ProviderError
from chatledger.models.sse import Frame

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
"""By the reason why a response is incomplete."""

_WITHOUT_OUTPUT = (
    *("response.created", "response.queued", "response.in_progress"),
    *("keepalive", "error", "response.failed"),
)
_STREAMS = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
    "response.custom_tool_call_input.delta": "call",
}
_MAX_DEPTH = 56
"""A response repeats the schemas of its tools, and must still fit in an event."""
_STREAMED_CALLS = ("function_call", "custom_tool_call")


def texts_of(draft: Delta) -> Json:
    """The texts of an answer so far, by the names that the journal's pointers give them."""
    texts = {"text": draft.get("text"), "reasoning": draft.get("reasoning")}
    calls = {f"call {call['index']}": _call_input(call) for call in draft.get("tool_calls", ())}
    return texts | calls | {"refusal": draft.get("other", {}).get("refusal")}


class ResponseReader(AnswerReader):
    """`params` are the client's, and `overrides` replace fields of the provider's response."""

    def __init__(self, params: Json, overrides: Json) -> None:
        super().__init__()
        self._overrides = overrides
        self._response = params
        """The latest response object. The journal holds only how the next differs."""
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._buffers: defaultdict[str, SurrogateBuffer] = defaultdict(SurrogateBuffer)
        self._places: dict[str, tuple[Any, ...]] = {}
        """The part that each text has last come from."""
        self._run: tuple[Any, ...] | None = None
        self._next_number: object = None
        self._calls: list[Json] = []
        self._call_at: dict[str, int] = {}
        self._items: list[Json] = []
        self._ids: set[str] = set()

    def read(self, frame: Frame) -> Delta:
        if frame.is_empty:
            return {}
        event = _as_event(frame.json()) if frame.is_body else frame.json()
        kind, piece = (
            str(event.get("type", "error" if "error" in event else "")),
            event.get("delta"),
        )
        self.has_begun |= kind not in _WITHOUT_OUTPUT
        self.progress += kind != "keepalive"
        name = _STREAMS.get(kind)
        if name == "call":
            index = self._call_at.get(str(event.get("output_index")))
            name = None if index is None else f"call {index}"
        if name and type(piece) is str:
            return self._piece(event, name, piece)
        self._run = None
        if kind in LAST_EVENTS and not isinstance(event.get("response"), dict):
            raise ProviderError(f"the provider sent `{kind}` without its response")
        if self._overrides and isinstance(response := event.get("response"), dict):
            response |= self._overrides
            frame.raw = (Frame.body(response) if frame.is_body else Frame.of(event, kind)).raw
        if kind in ("error", "response.failed"):
            self.failure = self.failure or _failure(event.get("response") or event)
        self.is_done |= kind in LAST_EVENTS
        return self._other(without_credentials(clean(event, _MAX_DEPTH)))

    def _piece(self, event: Json, name: str, piece: str) -> Delta:
        get, number = event.get, event.get("sequence_number")
        place = (event["type"], get("output_index"), get("content_index"), get("summary_index"))
        text = piece if piece.isascii() else self._buffers[name].repair_surrogates(piece)
        gap, entry = "", None
        if place != self._run or number != self._next_number or get("logprobs"):
            length = sum(map(len, self._pieces[name]))
            if length and text and self._places.get(name) != place and "call" not in name:
                gap = BETWEEN_PARTS
            start = length + len(gap)
            fields = clean({k: v for k, v in event.items() if k not in ("delta", "obfuscation")})
            entry = outline(fields, {}) | {"delta": pointer([name], start, start + len(text))}
            self._run = place if text and not get("logprobs") else None
            if text:
                self._places[name] = place
        self._next_number = number + 1 if type(number) is int else None
        delta = self._add(name, gap + text)
        delta.setdefault("other", {})[JOURNAL] = [entry or len(text)]
        return delta

    def _add(self, name: str, text: str) -> Delta:
        self._pieces[name].append(text)
        if name == "text":
            return {"text": text}
        if name == "reasoning":
            return {"reasoning": text}
        if name == "refusal":
            return {"other": {"refusal": text}}
        index = int(name.removeprefix("call "))
        kind = self._calls[index]["type"]
        field = "input" if kind == "custom" else "arguments"
        return {"tool_calls": [{"index": index, kind: {field: text}}]}

    def _other(self, entry: Json) -> Delta:
        kind, item = entry.get("type"), expect(entry.get("item"), dict, "item")
        delta: Delta = {}
        wire: Json = {}
        ids = [*_given_out(item), *stored_ids(entry.get("annotation"))]
        if kind == "response.output_item.done":
            self._items.append(item)
        elif item.get("type") in _STREAMED_CALLS and awaits_result(item):
            self._call_at[str(entry.get("output_index"))] = len(self._calls)
            delta = self._open_call(call_of(item))
        if response := expect(entry.get("response"), dict, "response"):
            ids.append(response.get("id"))  # The first id of an answer is its response's.
            if kind in LAST_EVENTS:
                output = expect(response.get("output"), list, "output") or self._items
                said = [each for each in output if _is_the_models(expect(each, dict, "an item"))]
                ids += [given for each in said for given in _given_out(each)]
                delta = self._catch_up(answer_of(said))
                if kind != "response.failed":
                    wire = {"api": API, "outline": outline(said, self._answer())}
            call = _call_in(response, called=bool(self._calls), ended=kind in LAST_EVENTS)
            self.call = self.call.amended(call)
            entry["response"] = _changes(self._response, response)
            self._response = response
        given = dict.fromkeys(each for each in ids if _is_id(each))
        if new := [each for each in given if each not in self._ids]:
            self._ids.update(new)
            wire["ids"] = new
        texts = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        other: Json = {JOURNAL: [outline(entry, texts)]}
        if wire:
            other["metadata"] = {"wire": wire}
        return merge_deltas(delta, {"other": other})

    def _open_call(self, call: Json) -> Delta:
        index = len(self._calls)
        self._calls.append(call)
        self._pieces[f"call {index}"].append(_call_input(call))
        return {"tool_calls": [call | {"index": index}]}

    def _catch_up(self, answer: Json) -> Delta:
        """What the whole answer holds that was not streamed."""
        delta: Delta = {}
        whole = {name: answer.get(name) for name in ("reasoning", "refusal")}
        whole["text"] = answer["content"]
        streamed = {f"call {index}": call["id"] for index, call in enumerate(self._calls)}
        for call in answer.get("tool_calls", ()):
            if name := next((name for name in streamed if streamed[name] == call["id"]), None):
                del streamed[name]
                whole[name] = _call_input(call)
            else:
                delta = merge_deltas(delta, self._open_call(call))
        for name, text in whole.items():
            if text and text != (so_far := "".join(self._pieces[name])) and text.startswith(so_far):
                delta = merge_deltas(delta, self._add(name, text[len(so_far) :]))
        return delta

    def _answer(self) -> Json:
        """The texts of the message that the deltas add up to, in their places."""
        text = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        calls = [
            # A message keeps only the last of several objects, and so would not hold this text.
            {call["type"]: {"input" if call["type"] == "custom" else "arguments": given}}
            if last_version(given := text[f"call {index}"]) == given
            else {}
            for index, call in enumerate(self._calls)
        ]
        said = {name: text.get(name) for name in ("reasoning", "refusal")}
        return {"content": text.get("text"), "tool_calls": calls, **said}


def _is_the_models(item: Json) -> bool:
    """A compaction repeats the questions, which the conversation holds already."""
    return item.get("role") in (None, "assistant")


def _given_out(item: Json) -> list[object]:
    """An item's ids. What a caller or a tool's server has written into it gives out nothing."""
    return [item.get("id"), *stored_ids(None if awaits_result(item) else item | {"tools": None})]


def _is_id(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and bool(value)


def _call_input(call: Json) -> str:
    return str(call["custom"]["input"] if "custom" in call else call["function"]["arguments"])


def _changes(before: Json, response: Json) -> Json:
    """A response repeats its request's tools and instructions in each of three events."""
    changed = {k: v for k, v in response.items() if k not in before or before[k] != v}
    return {"set": changed, "unset": [name for name in before if name not in response]}


def _call_in(response: Json, *, called: bool, ended: bool) -> CallMetadata:
    model, usage, reason = response.get("model"), response.get("usage"), None
    if ended and response.get("status") != "failed":
        cause = expect(response.get("incomplete_details"), dict, "incomplete_details").get("reason")
        reason = FINISH_REASONS.get(str(cause)) or ("tool_calls" if called else "stop")
    return CallMetadata(
        model if isinstance(model, str) else None, expect(usage, dict, "usage") or None, reason
    )


def _as_event(body: Json) -> Json:
    """An answer that was not streamed, as the event that would have ended its stream."""
    if not isinstance(body.get("output"), list):
        if not body.get("error"):
            raise ProviderError("the provider's answer has no `output`")
        return {"type": "error", "error": body["error"]}
    kind = f"response.{body.get('status')}"
    return {"type": kind if kind in LAST_EVENTS else LAST_EVENTS[0], "response": dict(body)}


def _failure(report: Json) -> ProviderError:
    error = report.get("error") or {k: report.get(k) for k in ("message", "code", "param")}
    is_refusal = isinstance(error, dict) and (
        error.get("type") == "invalid_request_error"
        or error.get("code") in ("context_length_exceeded", "invalid_prompt")
    )
    return provider_error({"error": error}, 400 if is_refusal else None)
