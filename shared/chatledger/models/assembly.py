"""Turning the chunks of one model call into deltas that the log can hold.

- Text is stored in `content`, `<think>` tags included. Parts that are neither text nor thinking go
  to `content_parts`.
- Reasoning is stored once, under the provider's name for it. `reasoning_details` keep their
  signatures, and their text is also `reasoning` if that was not sent.
- Tool-call fragments become whole calls in order, whatever their indexes and ids. A call with no id
  is given one, and unknown fields such as a thought signature stay.
- `refusal`, `annotations`, `citations`, `search_results` and unknown fields become fields of the
  message. `metadata` becomes `provider_metadata`, since a message's own steers memory.
- Of several choices the first is the message, and the others stand beside it.
- Usage is the last that was reported, and never a sum.
- Half an emoji that stays alone becomes U+FFFD, and NaN or an infinity becomes null. A field that
  is nested more than 32 levels deep fails the call.
- Log probabilities and content filter results are dropped.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from chatledger.domain.deltas import REASONING_FIELDS, CallMetadata, Delta, as_message, merge_deltas
from chatledger.domain.values import Json
from chatledger.models.answers import AnswerPart
from chatledger.models.chunks import (
    FRAMING,
    Chunk,
    SurrogateBuffer,
    UnknownFields,
    choices_of,
    clean,
    clean_text,
    expect,
    failure_in,
    has_tokens,
    index_of,
    usage_in,
    without_failure,
)
from chatledger.models.errors import ProviderError
from chatledger.models.tool_calls import ToolCallAssembler

_STREAMED_OBJECTS = ("audio", "function_call")
_KNOWN = FRAMING | {
    "content",
    "tool_calls",
    "refusal",
    "reasoning_details",
    "reasoning_field",
    *REASONING_FIELDS,
    *_STREAMED_OBJECTS,
}

# Perplexity puts these beside the choices, and repeats them in every chunk.
SOURCES = ("citations", "search_results")
_CALL_ATTRIBUTES = ("model", "usage", "finish_reason")


class ChoiceAssembler:
    """Turns the chunks of one choice into deltas, holding back what is not yet whole."""

    def __init__(self) -> None:
        self._buffers: defaultdict[str, SurrogateBuffer] = defaultdict(SurrogateBuffer)
        self._calls = ToolCallAssembler()
        self._extras = UnknownFields()
        self._reasoning_source: str | None = None
        self._has_output = False

    def feed(self, choice: Json, completion_id: object) -> Delta:
        """The delta that this choice of a chunk adds."""
        fields = self._fields_of(choice)
        text, thinking, parts = _split_content(fields.get("content"))
        other = self._other_in(fields)
        if parts:
            other["content_parts"] = clean(parts)
        source, reasoning = self._reasoning_in(fields, thinking, other)
        if reasoning and not self._reasoning_source:
            self._reasoning_source = source
            other["reasoning_field"] = source if source in REASONING_FIELDS else "reasoning"
        calls = self._calls.feed(fields.get("tool_calls"), completion_id)
        delta = _delta(
            self._buffers["text"].repair_surrogates(text),
            self._buffers["reasoning"].repair_surrogates(reasoning),
            calls,
            other,
        )
        is_last = choice.get("finish_reason") or (calls and not choice.get("delta"))
        return merge_deltas(delta, _delta("", "", self._calls.finish(), {})) if is_last else delta

    def feed_text(self, text: str) -> Delta:
        """`feed`, for a delta that is known to hold only text."""
        self._has_output = True
        return _delta(self._buffers["text"].repair_surrogates(text), "", [], {})

    def finish(self) -> Delta:
        """The last delta: whatever was still held back."""
        refusal = self._buffers["refusal"].finish()
        return _delta(
            self._buffers["text"].finish(),
            self._buffers["reasoning"].finish(),
            self._calls.finish(),
            {"refusal": refusal} if refusal else {},
        )

    def resume_state(self) -> Json:
        """What `resume` needs that the deltas do not hold."""
        halves = {name: ord(buffer.held) for name, buffer in self._buffers.items() if buffer.held}
        return {"halves": halves, **self._calls.resume_state()}

    def resume(self, calls: list[Json], resume_state: Json) -> None:
        """Go on from where another reader, which had made these tool calls, left off."""
        for name, half in resume_state.get("halves", {}).items():
            self._buffers[name].held = chr(half)
        self._calls.resume(calls, resume_state)

    def _fields_of(self, choice: Json) -> Json:
        """Beside deltas, `message` is only the answer so far (Perplexity), and adds nothing."""
        if has_tokens(choice.get("delta")):
            self._has_output = True
            return dict(choice["delta"])
        if has_tokens(choice.get("message")) and not self._has_output:
            self._has_output = True
            return as_fragments(choice["message"])
        return {"content": choice.get("text")}

    def _other_in(self, fields: Json) -> Json:
        other = self._extras.new_in(fields, _KNOWN)
        if "metadata" in other:  # Under that name it would steer memory, and must be an object.
            other["provider_metadata"] = other.pop("metadata")
        if refusal := expect(fields.get("refusal"), str, "refusal"):
            other["refusal"] = self._buffers["refusal"].repair_surrogates(refusal)
        if details := expect(fields.get("reasoning_details"), list, "reasoning_details"):
            other["reasoning_details"] = [self._repair(detail, "details") for detail in details]
        for name in _STREAMED_OBJECTS:
            if fields.get(name) and (piece := self._repair(fields[name], name)):
                other[name] = piece
        return other

    def _repair(self, piece: object, name: str) -> Any:
        """A piece of an object whose strings are streamed."""
        repaired = {
            key: self._buffers[f"{name}.{key}"].repair_surrogates(value)
            if isinstance(value, str)
            else value
            for key, value in expect(piece, dict, name).items()
            if value not in (None, "")
        }
        return clean(repaired)

    def _reasoning_in(self, fields: Json, thinking: str, other: Json) -> tuple[str, str]:
        """The reasoning and its source. Servers send it under two names at once, so take one."""
        for name in REASONING_FIELDS:
            if fields.get(name):
                return name, _text_of(fields[name])
        if thinking:
            return "thinking", thinking
        if self._reasoning_source in (None, "details"):
            details = other.get("reasoning_details", ())
            return "details", _text_of([d.get("text") or d.get("summary") for d in details])
        return "", ""


class DeltaAssembler:
    """Reads one model call. Call `finish` however the call ends, also after an error."""

    def __init__(self) -> None:
        self.usage: Json | None = None
        self.finish_reason: str | None = None
        self.model: str | None = None
        self._choices: defaultdict[int, ChoiceAssembler] = defaultdict(ChoiceAssembler)
        self._sources: Counter[str] = Counter()
        self._held: Delta = {}

    @property
    def call(self) -> CallMetadata:
        """What the provider has said about the call so far."""
        return CallMetadata(self.model, self.usage, self.finish_reason)

    def feed(self, chunk: str | Chunk | BaseModel | AnswerPart | None) -> Delta:
        """What a piece of text, a chunk or a whole completion adds to the answer."""
        if isinstance(chunk, AnswerPart):
            call = chunk.call
            self.model, self.usage, self.finish_reason = call.model, call.usage, call.finish_reason
            return chunk.delta
        if chunk is None:  # The SDK's `delta.content`, in a stream's first or last chunk.
            return {}
        if isinstance(chunk, str):
            return self._choices[0].feed({"text": chunk}, None)
        if isinstance(chunk, BaseModel):
            chunk = chunk.model_dump(exclude_unset=True, by_alias=True, warnings=False)
        if not isinstance(chunk, Mapping):
            raise ProviderError(f"a chunk should be text or an object, not {type(chunk).__name__}")
        if failure := failure_in(chunk):
            self._held = merge_deltas(self._held, self._read(without_failure(chunk)))
            raise failure
        return self._read(chunk)

    def finish(self) -> Delta:
        """Whatever was held back: the content of an error chunk, or half an emoji, as U+FFFD."""
        delta, self._held = self._held, {}
        for index, choice in self._choices.items():
            delta = merge_deltas(delta, _of_choice(index, choice.finish()))
        return delta

    def choice(self, index: int) -> ChoiceAssembler:
        """The reader of one choice."""
        return self._choices[index]

    def _read(self, chunk: Chunk) -> Delta:
        if model := expect(chunk.get("model"), str, "model"):
            self.model = clean_text(model)
        if usage := usage_in(chunk):  # Some servers repeat a running total, so never add them up.
            self.usage = clean(expect(usage, dict, "usage"))
        delta = self._new_sources(chunk)
        for choice in choices_of(chunk):
            delta = merge_deltas(delta, self._read_choice(choice, chunk.get("id")))
        return delta

    def _read_choice(self, choice: Json, completion_id: object) -> Delta:
        index = index_of(choice)
        reason = clean_text(expect(choice.get("finish_reason"), str, "finish_reason"))
        if reason and index == 0:
            self.finish_reason = reason
        return _of_choice(index, self._choices[index].feed(choice, completion_id), reason)

    def _new_sources(self, chunk: Chunk) -> Delta:
        other = {}
        for name in SOURCES:
            sources, seen = chunk.get(name), self._sources[name]
            if isinstance(sources, list) and len(sources) > seen:
                # The text cites them by position, so the list only ever grows.
                other[name] = clean(sources[seen:])
                self._sources[name] = len(sources)
        return {"other": other} if other else {}


def resume_assembly(chunks: list[Any], draft: Delta, carry: Json) -> tuple[Delta, Json]:
    """The delta that `chunks` add to `draft`, and the `carry` to pass with the next chunks."""
    assembler = DeltaAssembler()
    first = assembler.choice(0)
    said = as_message({**draft, "text": "", "reasoning": draft.get("reasoning", "")[:1]})
    said.pop("tool_calls", None)
    sources = {name: said.pop(name) for name in SOURCES if name in said}
    assembler.feed({"choices": [{"delta": said}], **sources})
    first.resume(draft.get("tool_calls", []), carry)
    for name in _CALL_ATTRIBUTES:
        setattr(assembler, name, carry.get(name))

    delta: Delta = {}
    for chunk in chunks:
        delta = merge_deltas(delta, assembler.feed(chunk))
    facts = {name: getattr(assembler, name) for name in _CALL_ATTRIBUTES}
    return delta, {name: value for name, value in (facts | first.resume_state()).items() if value}


def as_fragments(message: Json) -> Json:
    """A whole message as a delta, in which every tool call needs an index of its own."""
    calls = expect(message.get("tool_calls"), list, "tool_calls")
    indexed = [expect(call, dict, "a tool call") | {"index": i} for i, call in enumerate(calls)]
    return message | {"tool_calls": indexed} if indexed else message


def _split_content(content: object) -> tuple[str, str, list[Json]]:
    """Text, thinking and the parts that are neither: `content` may be a list (Mistral)."""
    if isinstance(content, str):
        return content, "", []
    text, thinking, rest = "", "", []
    for item in [content] if isinstance(content, dict) else expect(content, list, "content"):
        part = {"text": item} if isinstance(item, str) else expect(item, dict, "a content part")
        match part.get("type"):
            case None | "text" | "output_text":
                text += _text_of(part)
            case "thinking":
                thinking += _text_of(part.get("thinking"))
            case "reasoning":  # Databricks
                thinking += _text_of(part.get("summary") or part)
            case _:
                rest.append(part)
    return text, thinking, rest


def _text_of(value: object) -> str:
    """The text of a string, a part, or a list of those."""
    pieces = value if isinstance(value, list) else [value]
    texts = (piece.get("text") if isinstance(piece, dict) else piece for piece in pieces)
    return "".join(expect(text, str, "text") for text in texts)


def _delta(text: str, reasoning: str, tool_calls: list[Json], other: Json) -> Delta:
    delta: Delta = {}
    if text:
        delta["text"] = text
    if reasoning:
        delta["reasoning"] = reasoning
    if tool_calls:
        delta["tool_calls"] = tool_calls
    if other:
        delta["other"] = other
    return delta


def _of_choice(index: int, delta: Delta, finish_reason: str = "") -> Delta:
    if index == 0:
        return delta
    choice = {**delta, "finish_reason": finish_reason} if finish_reason else delta
    return {"choices": [{"index": index, **choice}]} if choice else {}
