"""Deltas: the pieces of an answer, and the message that they add up to.

`merge_deltas` is associative, so it does not matter how deltas were grouped on their way to the
log: whoever folds them gets the same message.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, TypedDict, cast

from msgspec import Struct
from msgspec.structs import replace

from chatledger.domain.values import Json


class Delta(TypedDict, total=False):
    """What a model has added to its answer. Plain JSON; `{}` adds nothing."""

    text: str
    reasoning: str
    tool_calls: list[Json]
    """Fragments in OpenAI's shape. Those of one call share an `index`."""
    other: Json
    """The message's other fields, and `reasoning_field`: the provider's name for reasoning."""
    choices: list[Json]
    """For each choice after the first: its delta, with its `index` and `finish_reason`."""


CUT = "cut"
"""In a tool call's fragment: the model never finished the call, so it is no part of the message."""
JOURNAL = "wire_events"
"""In `other`: a codec's outline of its provider's events. It is no part of the message."""

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")

# These strings arrive whole. Every other string arrives in pieces.
_LABELS = frozenset({"id", "type", "name", "format", "finish_reason", "reasoning_field"})

_INPUT_FIELDS = frozenset(
    {"role", "content", "name", "tool_calls", "function_call", "audio", "extra_content"}
)
# Reasoning models refuse a tool result, or lose their thread, unless the call brings these back.
_TOOL_LOOP_FIELDS = _INPUT_FIELDS | {
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoning_opaque",
    "reasoning_text",
    "thinking_blocks",
}
_OBJECTS_MEET = re.compile(r"\}\s*\{")
_RANKS: dict[type, int] = {str: 1, list: 2, dict: 3}


def merge_deltas(a: Delta, b: Delta) -> Delta:
    """`a`, then `b`, as one delta. Neither is changed, though the result may share their parts."""
    if len(b) == 1 and "text" in b:
        return {**a, "text": a.get("text", "") + b["text"]}
    return cast(Delta, _merge(a, b))


def as_message(delta: Delta) -> Json:
    """The assistant message of the first choice, in OpenAI's shape."""
    other = dict(delta.get("other", {}))
    other.pop(JOURNAL, None)
    reasoning_field = other.pop("reasoning_field", "reasoning")
    calls = [call for call in _by_index(delta.get("tool_calls", [])) if not call.get(CUT)]
    wordless = calls or other.get("refusal") or other.get("function_call")
    content = delta.get("text") or (None if wordless else "")
    message: Json = {"role": "assistant", "content": content, **other}
    if reasoning := delta.get("reasoning"):
        message[reasoning_field] = reasoning
    if calls:
        message["tool_calls"] = [_as_call(call) for call in calls]
    return message


def other_choices(delta: Delta) -> list[Json] | None:
    """The choices after the first, as a completion lists them. None if there was only one."""
    return [
        {
            "index": choice["index"],
            "message": as_message(cast(Delta, choice)),
            "finish_reason": choice.get("finish_reason"),
        }
        for choice in _by_index(delta.get("choices", []))
    ] or None


def sendable(message: Json) -> Json:
    """A generated message as later requests carry it: strict servers refuse output-only fields."""
    calls = message.get("tool_calls")
    fields = _TOOL_LOOP_FIELDS if calls else _INPUT_FIELDS
    sent = {name: value for name, value in message.items() if name in fields}
    if calls:
        sent["tool_calls"] = [_with_arguments(call) for call in calls]
    elif message.get("refusal") and not message.get("content"):
        sent["content"] = message["refusal"]
    if isinstance(audio := sent.get("audio"), dict):
        sent["audio"] = {"id": audio.get("id")}
    return message if sent == message else sent


def last_version(arguments: str) -> str:
    """Some servers stream arguments as whole objects, each larger than the one before."""
    if not _OBJECTS_MEET.search(arguments):
        return arguments
    decoder, rest, last = json.JSONDecoder(), arguments.strip(), arguments
    before: object = {}
    try:
        while rest:
            value, end = decoder.raw_decode(rest)
            if not grows_into(before, value):
                return arguments
            before, last, rest = value, rest[:end], rest[end:].lstrip()
    except (ValueError, RecursionError):
        return arguments
    return arguments if last == arguments.strip() else last


def grows_into(part: object, whole: object) -> bool:
    """Whether one JSON value could be another that was not yet written to its end."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and grows_into(value, whole[key]) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) <= len(whole) and all(map(grows_into, part, whole))
    if isinstance(part, str) and isinstance(whole, str):
        return whole.startswith(part)
    return part is None or part == whole


def _with_arguments(call: Json) -> Json:
    """Models write "" for no arguments, but servers parse what comes back as JSON."""
    function = call.get("function")
    if isinstance(function, dict) and function.get("arguments") == "":
        return call | {"function": function | {"arguments": "{}"}}
    return call


def _as_call(fragment: Json) -> Json:
    call: Json = {"id": "", "type": "function"} | fragment
    del call["index"]
    if call["type"] == "function":
        call["function"] = {"name": "", "arguments": ""} | call.get("function", {})
        if isinstance(arguments := call["function"]["arguments"], str):
            call["function"]["arguments"] = last_version(arguments)
    return call


def _merge(a: Mapping[str, Any], b: Mapping[str, Any], *, in_delta: bool = True) -> Json:
    merged = dict(a)
    for key, value in b.items():
        if key not in a:
            merged[key] = value
        elif in_delta and key in ("tool_calls", "choices"):
            merged[key] = _by_index(a[key] + value, deltas=key == "choices")
        else:
            merged[key] = _combine(key, a[key], value)
    return merged


def _combine(key: str, a: Any, b: Any) -> Any:
    if type(a) is not type(b):
        # The richer value wins, not the later one, which would depend on the grouping.
        return a if _RANKS.get(type(a), 0) > _RANKS.get(type(b), 0) else b
    if isinstance(a, dict):
        return _merge(a, b, in_delta=False)
    if isinstance(a, list):
        return _blocks(a + b) if key in ("reasoning_details", "thinking_blocks") else a + b
    return a + b if isinstance(a, str) and key not in _LABELS else b


def _by_index(fragments: list[Json], *, deltas: bool = False) -> list[Json]:
    merged: dict[int, Json] = {}
    for fragment in fragments:
        index = fragment["index"]
        merged[index] = _merge(merged.get(index, {}), fragment, in_delta=deltas)
    return [merged[index] for index in sorted(merged)]


def _blocks(pieces: list[Any]) -> list[Any]:
    """Put streamed reasoning back into the blocks that its signatures were made for."""
    blocks: list[Any] = []
    for piece in pieces:
        if blocks and _continues(blocks[-1], piece):
            blocks[-1] = _merge(blocks[-1], piece, in_delta=False)
        else:
            blocks.append(piece)
    return blocks


def _continues(block: object, piece: object) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(piece, dict)
        and block.get("type") in ("reasoning.text", "reasoning.summary", "thinking")
        and (block["type"], block.get("index")) == (piece.get("type"), piece.get("index"))
        and not block.get("signature")
    )


class CallMetadata(Struct, frozen=True):
    """What a provider said about one model call, besides the answer."""

    model: str | None = None
    usage: Json | None = None
    finish_reason: str | None = None

    @property
    def fields(self) -> Json:
        """These facts as fields of an event."""
        return {"model": self.model, "usage": self.usage, "finish_reason": self.finish_reason}

    def amended(self, given: "CallMetadata") -> "CallMetadata":
        """These facts, but for those that `given` states."""
        return replace(self, **{name: fact for name, fact in given.fields.items() if fact})


def answer_fields(draft: Delta, target: str | None) -> Json:
    """The fields of the event that makes `draft`, which `target` wrote, a whole message."""
    message = as_message(draft)
    fields = {"message": message, "choices": other_choices(draft), "generated": True}
    return fields | {"origin": target} if _is_bound(message) else fields


def _is_bound(message: Json) -> bool:
    """Whether it may hold something that only its own provider and model can use."""
    calls = message.get("tool_calls") or ()
    signed = any(call.keys() - {"id", "type", "function"} for call in calls)
    return signed or bool(message.keys() - {"role", "content", "tool_calls"})
