"""A Responses request for a provider that speaks chat completions alone."""

from collections.abc import Iterable
from typing import Any

from chatledger.domain.values import Json
from chatledger.domain.wire.responses import kind_of
from chatledger.errors import InvalidInput

_TRANSLATED = frozenset(
    {"input", "instructions", "previous_response_id", "conversation", "store", "background"}
    | {"metadata", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"}
    | {"max_output_tokens", "stream_options"}
)
_HINTS = frozenset(
    {"include", "truncation", "service_tier", "safety_identifier", "client_metadata"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
)
"""These do not change the answer, and strict servers refuse them."""
_UNTRANSLATABLE = ("prompt", "max_tool_calls", "top_logprobs", "context_management")
_ITEMS = ("message", "reasoning", "function_call", "function_call_output")
_PARTS = {
    "input_text": "text",
    "output_text": "text",
    "text": "text",
    "refusal": "refusal",
    "input_image": "image_url",
    "input_file": "file_data",
    "input_audio": "input_audio",
}
"""The field that each must have."""


class Untranslatable(InvalidInput):
    """The request needs something that chat completions cannot express."""

    code = "untranslatable"

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} cannot be translated for this project's provider, which speaks chat "
            "completions alone: leave it out, or use a provider whose API is `responses`"
        )


def chat_params(params: Json) -> Json:
    """The params of the chat completions call. Those that Responses does not know pass through."""
    for name in _UNTRANSLATABLE:
        if params.get(name):
            raise Untranslatable(f"`{name}`")
    if "message.output_text.logprobs" in (params.get("include") or ()):
        raise Untranslatable("`include: message.output_text.logprobs`")
    known = _TRANSLATED | _HINTS | {*_UNTRANSLATABLE}
    text = params.get("text") or {}
    chat = {name: value for name, value in params.items() if name not in known} | {
        "max_tokens": params.get("max_output_tokens"),
        "response_format": _response_format(text.get("format") or {"type": "text"}),
        "verbosity": None if text.get("verbosity") == "medium" else text.get("verbosity"),
        "reasoning_effort": (params.get("reasoning") or {}).get("effort"),
        **_tools(params),
    }
    return {name: value for name, value in chat.items() if value is not None}


def require_translatable(items: Iterable[Json]) -> None:
    """Refuse, by its name, an item or a part that no chat message can hold."""
    for item in items:
        if (kind := kind_of(item)) not in _ITEMS:
            raise Untranslatable(f"an input item of type `{kind[:64]}`")
        parts = None if kind == "reasoning" else item.get("content", item.get("output"))
        for part in parts if isinstance(parts, list) else ():
            name = str(part.get("type"))[:64] if isinstance(part, dict) else type(part).__name__
            if name not in _PARTS:
                raise Untranslatable(f"a content part of type `{name}`")
            if part.get(_PARTS[name]) is None:
                given = [f"`{field}`" for field in ("file_id", "file_url") if part.get(field)]
                how = f"with {given[0]}" if given else f"without `{_PARTS[name]}`"
                raise Untranslatable(f"`{name}` {how}")


def _tools(params: Json) -> Json:
    tools, choice = params.get("tools") or [], params.get("tool_choice")
    for tool in tools:
        if tool.get("type") != "function":
            raise Untranslatable(f"a tool of type `{str(tool.get('type'))[:64]}`")
    match choice:
        case {"type": "function", "name": name}:
            choice = {"type": "function", "function": {"name": name}}
        case {"type": "allowed_tools", "tools": list(allowed), **rest}:
            names = [each.get("name") for each in allowed if isinstance(each, dict)]
            tools = [tool for tool in tools if tool.get("name") in names]
            choice = rest.get("mode", "auto")
        case {**rest}:
            raise Untranslatable(f"a `tool_choice` of type `{str(rest.get('type'))[:64]}`")
    if not tools:  # Strict servers refuse a choice among none.
        return {}
    fields = ("name", "description", "parameters", "strict")
    return {
        "tools": [{"type": "function", "function": _only(tool, *fields)} for tool in tools],
        "tool_choice": choice,
        "parallel_tool_calls": params.get("parallel_tool_calls"),
    }


def _response_format(given: Any) -> Json | None:
    match given:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "json_object"}
        case {"type": "json_schema"} | {"schema": _}:
            schema = {"name": "response"} | _only(given, "name", "description", "schema", "strict")
            return {"type": "json_schema", "json_schema": schema}
    raise Untranslatable("this `text.format`")


def _only(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
