"""A Responses request for a provider that speaks chat completions alone."""

import re
from typing import Any

from chatledger import Project
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import with_wire
from chatledger.domain.wire.responses import (
    are_parts,
    awaits_result,
    kind_of,
    messages_of,
    only,
    require_known_roles,
)
from chatledger.errors import InvalidInput, NotFound
from chatledger_services.gateway.v1.responses.request import ResponseRequest, is_setting
from chatledger_services.gateway.v1.responses.tools import (
    Functions,
    as_function_call,
    functions_for,
    tools_in,
)

COMPACT = (
    "Summarise this conversation, so that it can go on from your summary alone. Keep every fact, "
    'decision, result and open task. Begin with "Summary of the conversation so far:".'
)

_TRANSLATED = frozenset(
    {"input", "instructions", "previous_response_id", "conversation", "store", "background"}
    | {"metadata", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"}
    | {"max_output_tokens", "stream_options"}
)
_HINTS = frozenset(
    {"include", "truncation", "service_tier", "safety_identifier", "client_metadata"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "user"}
)
"""These do not change the answer, and strict servers refuse them."""
_UNTRANSLATABLE = ("prompt", "max_tool_calls", "top_logprobs", "context_management")
_REASONING_MODEL = re.compile(r"(.*/)?(o\d|gpt-([5-9]|\d\d))(?!\d*-turbo)")
"""OpenAI's, which refuse `max_tokens`."""
_TAKES_VERBOSITY = re.compile(r"(.*/)?gpt-[5-9]")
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


def translate(
    request: ResponseRequest, declared: list[Json], project: Project, *, compacts: bool
) -> tuple[list[Json], Json, Functions]:
    """The messages and the params for chat completions, and the functions among those.

    `declared` are the tools that came in items, of this request or of those that it continues.
    """
    params = request.params
    functions = functions_for([*tools_in(params), *declared])
    require_known_roles(request.items)
    said = [item for item in request.items if not is_setting(item)]
    messages = messages_of(said, lambda item: [*map(_for_chat, request.meaning(item))])
    # The ids of the ledger's own items would mean nothing to a provider.
    messages = [with_wire(m, None) if m["role"] == "assistant" else m for m in messages]
    sent = _chat_params(params, functions)
    if compacts:
        messages.append({"role": "user", "content": COMPACT})
        return messages, {"model": sent.get("model")}, Functions({}, {}, [])
    if params.get("stream") or params.get("background"):
        options = project.params.get("stream_options", {"include_usage": True})
        sent |= {"stream": True} | ({"stream_options": options} if options else {})
    return messages, sent, functions


def _chat_params(params: Json, functions: Functions) -> Json:
    """The params of the chat completions call. Those that Responses does not know pass through."""
    for name in _UNTRANSLATABLE:
        if params.get(name):
            raise Untranslatable(f"`{name}`")
    if "message.output_text.logprobs" in (params.get("include") or ()):
        raise Untranslatable("`include: message.output_text.logprobs`")
    known = _TRANSLATED | _HINTS | {*_UNTRANSLATABLE}
    text, model = params.get("text") or {}, str(params.get("model"))
    limit = "max_completion_tokens" if _REASONING_MODEL.match(model) else "max_tokens"
    is_verbose = text.get("verbosity") != "medium" and _TAKES_VERBOSITY.match(model)
    chat = {name: value for name, value in params.items() if name not in known} | {
        limit: params.get("max_output_tokens"),
        "response_format": _response_format(text.get("format") or {"type": "text"}),
        "verbosity": text.get("verbosity") if is_verbose else None,
        "reasoning_effort": (params.get("reasoning") or {}).get("effort"),
        **_tools(params, functions),
    }
    return {name: value for name, value in chat.items() if value is not None}


def _for_chat(item: Json) -> Json:
    """The item as a chat message can hold it. One of an unknown kind goes as its JSON."""
    match kind := kind_of(item):
        case "item_reference":
            raise NotFound(f"there is no stored item {item['id'][:256]!r}")
        case "compaction":
            raise Untranslatable("another provider's `compaction`")
        case "reasoning":
            return item
        case "tool_search_output":
            return item | {"output": ", ".join(functions_for(tools_in(item)).offered) or "None"}
    if awaits_result(item):
        return as_function_call(item)
    name = "content" if "content" in item else "output"
    if not are_parts(item.get(name)) or not (kind.endswith(("message", "_output"))):
        return item
    parts = [_part(part, is_plain=kind == "agent_message") for part in item[name]]
    if name == "output" and all(_PARTS[part["type"]] == "text" for part in parts):
        return item | {name: "\n".join(part["text"] for part in parts)}  # Some servers need this.
    return item | {name: parts}


def _part(part: Json, *, is_plain: bool) -> Json:
    """Refuse, by its name, a part that no chat message can hold."""
    name = part["type"][:64]
    if is_plain and name == "encrypted_content":  # A chat model wrote it, and cannot encrypt.
        return {"type": "input_text", "text": str(part.get(name))}
    if name not in _PARTS:
        raise Untranslatable(f"a content part of type `{name}`")
    if not isinstance(part.get(_PARTS[name]), dict if name == "input_audio" else str):
        given = [f"`{field}`" for field in ("file_id", "file_url") if part.get(field)]
        how = f"with {given[0]}" if given else f"without `{_PARTS[name]}`"
        raise Untranslatable(f"`{name}` {how}")
    return part


def _tools(params: Json, functions: Functions) -> Json:
    offered = functions.offered
    choice: Any = params.get("tool_choice")
    match choice:
        case {"type": "function" | "custom"}:
            choice = {"type": "function", "function": {"name": functions.name_of(choice)}}
        case {"type": "allowed_tools", **rest}:
            allowed = {functions.name_of(each) for each in tools_in(choice)}
            offered = {name: each for name, each in offered.items() if name in allowed}
            choice = rest.get("mode", "auto")
        case {**rest}:
            raise Untranslatable(f"a `tool_choice` of type `{str(rest.get('type'))[:64]}`")
    if not offered:  # Strict servers refuse a choice among none.
        if choice == "required":
            raise Untranslatable("a `tool_choice` that requires a hosted tool")
        return {}
    return {
        "tools": [{"type": "function", "function": each} for each in offered.values()],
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
            schema = {"name": "response"} | only(given, "name", "description", "schema", "strict")
            return {"type": "json_schema", "json_schema": schema}
    raise Untranslatable("this `text.format`")
