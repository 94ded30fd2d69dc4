"""A recorded turn as a response and its events. The same deltas always give the same numbers."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from chatledger.domain.deltas import JOURNAL, Delta, last_version, merge_deltas
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.usage import token_counts
from chatledger.domain.values import Json, clone
from chatledger.domain.wire.kept import filled, pointer
from chatledger_services.gateway.v1.responses.reader import FINISH_REASONS, LAST_EVENTS, texts_of
from chatledger_services.gateway.v1.responses.tools import input_of

_OWN_ITEM = re.compile(r"(msg|rs|fc|cmp)_([0-9a-f]{32})_(\d{1,6})")
_SPEAKING = (("msg", "0"), ("cmp", "0"))
_INCOMPLETE = {finish: cause for cause, finish in FINISH_REASONS.items()}
_DEFAULTS: Json = {
    "model": "",
    "previous_response_id": None,
    "instructions": None,
    "tools": [],
    "tool_choice": "auto",
    "truncation": "disabled",
    "parallel_tool_calls": True,
    "top_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "top_logprobs": 0,
    "temperature": 1.0,
    "reasoning": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "store": True,
    "background": False,
    "service_tier": "default",
    "metadata": {},
    "safety_identifier": None,
    "prompt_cache_key": None,
}
_PARTS: dict[str, tuple[str, str, Json]] = {
    "text": ("output_text", "text", {"annotations": [], "logprobs": []}),
    "refusal": ("refusal", "refusal", {}),
    "reasoning": ("summary_text", "text", {}),
}
"""For each text of an answer: the type of its part, the part's field for it, and the others."""


class ResponseEvents(ABC):
    """Give it a turn's deltas and its ending. `response` is the response so far."""

    def __init__(self, response_id: str, created_at: int, params: Json) -> None:
        self.response = new_response(response_id, created_at, params)
        self._number = -1
        self.has_ended = False

    @abstractmethod
    def feed(self, delta: Delta) -> Iterator[Json]:
        """The events for a delta."""

    def start(self) -> Iterator[Json]:
        """The events that come before any delta."""
        return iter(())

    def end(self, ending: RecordedEvent) -> Iterator[Json]:
        """The last events, unless the provider's own have been told."""
        if self.has_ended:
            return
        self.has_ended = True
        yield from self._opening()
        data, status = ending.data, str(ending.status)
        cause = _INCOMPLETE.get(data.get("finish_reason", ""))
        if status == "completed":
            status = "incomplete" if cause else status
            yield from self._close_items(status)
        changes: Json = {"status": status, "usage": data["usage"] and usage_of(data["usage"])}
        changes["model"] = data.get("model") or self.response["model"]
        if status == "completed":
            changes["completed_at"] = int(ending.time.timestamp())
        elif status == "failed":
            message = (data.get("error") or {}).get("message") or data["reason"]
            changes["error"] = {"code": "server_error", "message": message}
            error = {"type": "server_error", "code": data["reason"], "message": message}
            yield self._event("error", error=error | {"param": None})
        else:
            changes["incomplete_details"] = {"reason": cause or "cancelled"}
        for item in self.response["output"]:
            if item.get("status") == "in_progress":
                item["status"] = "incomplete"
        self.response |= changes
        kind = "incomplete" if status == "cancelled" else status  # There is no event for a cancel.
        yield self._event(f"response.{kind}", response=clone(self.response))

    def add_whole(self, item: Json) -> Iterator[Json]:
        """The events for an item that is not streamed."""
        yield from self._opening()
        yield self._add(item)
        yield self._done(len(self.response["output"]) - 1, "completed")

    def _close_items(self, status: str) -> Iterator[Json]:
        return iter(())

    def _add(self, item: Json) -> Json:
        self.response["output"].append(item)
        at = len(self.response["output"]) - 1
        return self._event("response.output_item.added", output_index=at, item=clone(item))

    def _done(self, at: int, status: str) -> Json:
        item = self.response["output"][at]
        if "status" in item:
            item["status"] = status
        return self._event("response.output_item.done", output_index=at, item=item)

    def _opening(self) -> Iterator[Json]:
        if self._number < 0:
            for kind in ("response.created", "response.in_progress"):
                yield self._event(kind, response=clone(self.response))

    def _event(self, kind: str, **fields: Any) -> Json:
        self._number += 1
        return {"type": kind, "sequence_number": self._number, **fields}


class PassedEvents(ResponseEvents):
    """The events that a Responses provider sent, from the journal in the deltas."""

    def __init__(self, response_id: str, created_at: int, params: Json) -> None:
        super().__init__(response_id, created_at, params)
        self._last_response = params
        self._last_entry: Json = {}
        self._draft: Delta = {}

    def feed(self, delta: Delta) -> Iterator[Json]:
        other = dict(delta.get("other", {}))
        journal = other.pop(JOURNAL, ())
        self._draft = merge_deltas(self._draft, delta | {"other": other})
        texts = texts_of(self._draft)
        for entry in journal:
            event = filled(self._entry(entry), texts)
            if changes := event.get("response"):
                kept = {k: v for k, v in self._last_response.items() if k not in changes["unset"]}
                self._last_response = event["response"] = kept | changes["set"]
            if self._number < 0 and event.get("type") in LAST_EVENTS:  # It was not streamed.
                self.response["id"] = self._last_response.get("id", self.response["id"])
                yield from self._opening()
            number = event.get("sequence_number")
            self._number = number if type(number) is int else self._number + 1
            with suppress(LookupError, TypeError, AttributeError):  # Events out of their order.
                self._follow(event)
            yield event | {"sequence_number": self._number}

    def _entry(self, entry: Json | int) -> Json:
        if isinstance(entry, int):
            last = self._last_entry["delta"]
            piece = pointer(last["$"], last["span"][1], last["span"][1] + entry)
            entry = self._last_entry | {"delta": piece, "sequence_number": None}
        self._last_entry = entry
        return entry

    def _follow(self, event: Json) -> None:
        """Keep `response` up to date, as a client would."""
        kind, output = event["type"], self.response["output"]
        if event.get("response"):
            self.response = clone(event["response"])
            self.response["output"] = self.response.get("output") or output
            self.has_ended = kind in LAST_EVENTS
            return
        at = event["output_index"]
        if "item" in event:
            output[at : at + 1] = [clone(event["item"])]
        elif kind == "response.function_call_arguments.delta":
            output[at]["arguments"] += event["delta"]
        elif "part" in event or "delta" in event:
            field = "summary" if "summary_index" in event else "content"
            parts, number = output[at].setdefault(field, []), event[f"{field}_index"]
            if "part" in event:
                parts[number : number + 1] = [clone(event["part"])]
            else:
                parts[number]["refusal" if "refusal" in kind else "text"] += event["delta"]


class TranslatedEvents(ResponseEvents):
    """The events for the deltas of a chat completion.

    Reasoning is told as a summary, the one form that the specification and OpenAI spell alike.
    """

    def __init__(self, response_id: str, created_at: int, params: Json, functions: Json) -> None:
        super().__init__(response_id, created_at, params)
        self._functions = functions
        """The fields of a call's item, for each function that stands for another kind of tool."""
        self._arguments: defaultdict[int, str] = defaultdict(str)
        self._writing: tuple[str, int] | None = None
        """Which text is being written, and to which item."""
        self._calls: dict[int, int] = {}
        """The item of each call. They stay open, since their fragments may come in any order."""

    def start(self) -> Iterator[Json]:
        return self._opening()

    def feed(self, delta: Delta) -> Iterator[Json]:
        yield from self._opening()
        refusal = delta.get("other", {}).get("refusal")
        pieces = {"reasoning": delta.get("reasoning"), "text": delta.get("text")}
        for name, piece in (pieces | {"refusal": refusal}).items():
            if piece:
                yield from self._write(name, piece)
        for fragment in delta.get("tool_calls", ()):
            yield from self._call(fragment)

    def _write(self, name: str, piece: str) -> Iterator[Json]:
        kind, field, others = _PARTS[name]
        if self._writing is None or self._writing[0] != name:
            yield from self._close_text("completed")
            item = _new_text_item(name)
            item["id"] = self._item_id("rs" if name == "reasoning" else "msg")
            self._writing = name, len(self.response["output"])
            yield self._add(item)
            part = {"type": kind, field: "", **others}
            _parts_of(item).append(part)
            yield self._part_event("added", part=clone(part))
        _parts_of(self.response["output"][self._writing[1]])[0][field] += piece
        yield self._text_event("delta", delta=piece)

    def _close_text(self, status: str) -> Iterator[Json]:
        if self._writing is not None:
            name, at = self._writing
            part, field = _parts_of(self.response["output"][at])[0], _PARTS[name][1]
            yield self._text_event("done", **{field: part[field]})
            yield self._part_event("done", part=part)
            yield self._done(at, status)
            self._writing = None

    def _call(self, fragment: Json) -> Iterator[Json]:
        function = fragment.get("function") or {}
        if fragment["index"] not in self._calls:
            yield from self._close_text("completed")
            self._calls[fragment["index"]] = len(self.response["output"])
            yield self._add(self._opened(_call_item(self._item_id("fc"), fragment, "in_progress")))
        item = self.response["output"][at := self._calls[fragment["index"]]]
        item["call_id"] = fragment.get("id") or item["call_id"]
        if function.get("name") and item.get("name") == "":
            item = self.response["output"][at] = self._opened(item | {"name": function["name"]})
        if piece := function.get("arguments"):
            self._arguments[at] += piece
            if item["type"] == "function_call":  # The others are known only once they are whole.
                item["arguments"] = self._arguments[at]
                yield self._item_event("response.function_call_arguments.delta", at, delta=piece)

    def _opened(self, call: Json) -> Json:
        """A function's call with no arguments yet, as the kind of item that its tool has."""
        if (other := self._functions.get(call["name"])) is not None:
            call = {name: call[name] for name in ("id", "call_id", "status")} | other
        return call | input_of(call["type"], "")

    def _close_items(self, status: str) -> Iterator[Json]:
        if not self.response["output"]:  # Clients look for a message, even one with no words.
            yield from self._write("text", "")
        for at in self._calls.values():
            item = self.response["output"][at]
            item |= input_of(item["type"], last_version(self._arguments[at]) or "{}")
            if item["type"] == "function_call":
                whole = {name: item[name] for name in ("name", "arguments")}
                yield self._item_event("response.function_call_arguments.done", at, **whole)
            elif item["type"] == "custom_tool_call":
                kind, text = "response.custom_tool_call_input", item["input"]
                yield self._item_event(f"{kind}.delta", at, delta=text)
                yield self._item_event(f"{kind}.done", at, input=text)
            yield self._done(at, status)
        yield from self._close_text(status)

    def _item_id(self, prefix: str) -> str:
        number = sum(item["id"].startswith(prefix) for item in self.response["output"])
        return own_item_id(prefix, self.response["id"], number)

    def _item_event(self, kind: str, at: int, **fields: Any) -> Json:
        item_id = self.response["output"][at]["id"]
        return self._event(kind, item_id=item_id, output_index=at, **fields)

    def _part_event(self, step: str, **fields: Any) -> Json:
        name, at = cast(tuple[str, int], self._writing)
        if name == "reasoning":
            kind = f"response.reasoning_summary_part.{step}"
            return self._item_event(kind, at, summary_index=0, **fields)
        return self._item_event(f"response.content_part.{step}", at, content_index=0, **fields)

    def _text_event(self, step: str, **fields: Any) -> Json:
        name, at = cast(tuple[str, int], self._writing)
        if name == "reasoning":
            kind = f"response.reasoning_summary_text.{step}"
            return self._item_event(kind, at, summary_index=0, **fields)
        fields |= {"logprobs": []} if name == "text" else {}
        return self._item_event(f"response.{_PARTS[name][0]}.{step}", at, content_index=0, **fields)


def own_item_id(prefix: str, response_id: str, number: int = 0) -> str:
    """The id of an item that the ledger made. It names its response, and so needs no index."""
    return f"{prefix}_{response_id.removeprefix('resp_')}_{number}"


def response_of(item_id: str) -> str | None:
    """The response that holds an item, if the ledger made that item."""
    found = _OWN_ITEM.fullmatch(item_id)
    return found and f"resp_{found[2]}"


def own_items(item_id: str, answer: Json) -> list[Json]:
    """What such an item holds of an answer. The first of its kind stands for all of that text."""
    prefix, _, number = item_id.split("_")
    if prefix == "fc":
        calls = (answer.get("tool_calls") or [])[int(number) : int(number) + 1]
        return [_call_item(item_id, call, "completed") for call in calls]
    said = answer.get("content") or answer.get("refusal")
    return (
        [{"role": "assistant", "content": said}] if said and (prefix, number) in _SPEAKING else []
    )


def usage_of(usage: Json) -> Json:
    """Any provider's usage, as a response states it."""
    counts = token_counts(usage)
    asked, answered = counts.get("prompt_tokens", 0), counts.get("completion_tokens", 0)
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    thought = details.get("reasoning_tokens") if isinstance(details, dict) else None
    cached = {name: counts.get(name, 0) for name in ("cached_tokens", "cache_write_tokens")}
    return {
        "input_tokens": asked,
        "input_tokens_details": cached,
        "output_tokens": answered,
        "output_tokens_details": {"reasoning_tokens": thought if type(thought) is int else 0},
        "total_tokens": asked + answered,
    }


def new_response(response_id: str, created_at: int, params: Json) -> Json:
    """A response with no output yet. It repeats its request, with every default spelled out."""
    given = {name: params[name] for name in _DEFAULTS if params.get(name) is not None}
    echo: Json = clone(_DEFAULTS | given)
    unset = dict.fromkeys(("description", "parameters", "strict"))
    echo["tools"] = [unset | t if t.get("type") == "function" else t for t in echo["tools"]]
    if isinstance(choice := echo["tool_choice"], dict) and choice.get("type") == "allowed_tools":
        choice.setdefault("mode", "auto")
    if echo["reasoning"] is not None:
        echo["reasoning"] = {"effort": None, "summary": None} | echo["reasoning"]
    text = {"format": {"type": "text"}} | {k: v for k, v in (params.get("text") or {}).items() if v}
    if isinstance(form := text["format"], dict) and "schema" in form:
        # The specification has no room for the schema itself in a response.
        named = {"type": "json_schema", "name": "response", "description": None}
        text["format"] = named | form | {"schema": None, "strict": bool(form.get("strict"))}
    if params.get("conversation"):
        echo["conversation"] = params["conversation"]
    head = {"id": response_id, "object": "response", "created_at": created_at}
    unknown = dict.fromkeys(("completed_at", "incomplete_details", "error", "usage"))
    return head | {"status": "in_progress", "output": [], "text": text} | unknown | echo


def _new_text_item(name: str) -> Json:
    if name == "reasoning":
        return {"type": "reasoning", "summary": []}
    return {"type": "message", "role": "assistant", "status": "in_progress", "content": []}


def _parts_of(item: Json) -> list[Json]:
    parts: list[Json] = item["summary" if item["type"] == "reasoning" else "content"]
    return parts


def _call_item(item_id: str, call: Json, status: str) -> Json:
    function = call.get("function") or {}
    return {
        "type": "function_call",
        "id": item_id,
        "call_id": call.get("id") or "",
        "name": function.get("name") or "",
        "arguments": function.get("arguments") or "",
        "status": status,
    }
