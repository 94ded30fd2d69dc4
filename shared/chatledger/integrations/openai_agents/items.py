"""The SDK's items as chat messages, and back.

A message shows what history and windows can use, and keeps its items whole in its metadata.
All that a model says in one go is one message, so that parallel calls pair with their results.
"""

from collections.abc import Sequence
from typing import Any

from chatledger.domain.messages import text_of
from chatledger.domain.values import Json, clone, encode

_KEPT = "openai_agents_items"
_ASKING_ROLES = ("user", "system", "developer")


def messages_of(items: Sequence[Json]) -> list[Json]:
    """The messages that hold these items."""
    groups: list[list[Json]] = []
    for item in items:
        if groups and _joins(groups[-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return [_message(group) for group in groups]


def items_of(message: Json) -> list[Json]:
    """Copies of the items in a message. One that came by another way is translated."""
    kept = (message.get("metadata") or {}).get(_KEPT)
    items: list[Json] = clone(kept if isinstance(kept, list) else _translated(message))
    return items


def _role(item: Json) -> str:
    if item.get("role") in _ASKING_ROLES:
        return str(item["role"])
    return "tool" if _is(item, "_output") else "assistant"


def _is(item: Json, suffix: str) -> bool:
    return isinstance(item.get("call_id"), str) and str(item.get("type")).endswith(suffix)


def _joins(group: list[Json], item: Json) -> bool:
    if _role(group[0]) != "assistant" or _role(item) != "assistant":
        return False
    return "role" not in item or "role" not in group[-1]


def _message(group: list[Json]) -> Json:
    first, role = group[0], _role(group[0])
    message: Json = {"role": role}
    if role == "tool":
        message |= {"tool_call_id": first["call_id"], "content": _content(first.get("output"))}
    elif role != "assistant":
        message["content"] = _content(first.get("content"))
    else:
        said = [_content(item.get("content")) for item in group if "role" in item]
        message["content"] = "\n".join(text_of({"content": each}) for each in said) or None
        if calls := [_call(item) for item in group if _is(item, "_call")]:
            message["tool_calls"] = calls
    return message if _translated(message) == group else message | {"metadata": {_KEPT: group}}


def _call(item: Json) -> Json:
    given = (item[name] for name in ("arguments", "input", "action", "operation") if name in item)
    function = {"name": item.get("name", item["type"]), "arguments": _text(next(given, {}))}
    return {"id": item["call_id"], "type": "function", "function": function}


def _content(content: object) -> str | list[Json]:
    if not isinstance(content, list):
        return _text(content)
    return [part for each in content if isinstance(each, dict) and (part := _chat_part(each))] or ""


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else encode(value).decode()


def _chat_part(part: Json) -> Json | None:
    if isinstance(text := part.get("text", part.get("refusal")), str):
        return {"type": "text", "text": text}
    if isinstance(url := part.get("image_url"), str):
        return {"type": "image_url", "image_url": {"url": url} | _only(part, "detail")}
    if part.get("type") == "input_file":
        return {"type": "file", "file": _only(part, "file_id", "file_data", "filename")}
    return None


def _translated(message: Json) -> list[Json]:
    role, content = message["role"], message.get("content")
    if role == "assistant":
        said = [{"role": role, "content": text}] if (text := text_of(message)) else []
        return said + [
            {"type": "function_call", "call_id": call["id"]} | call.get("function", {})
            for call in message.get("tool_calls") or ()
        ]
    given = [_input_part(part) for part in content] if isinstance(content, list) else content
    if role == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "function_call_output", "call_id": call_id, "output": given}]
    return [{"role": role, "content": given}] if role in _ASKING_ROLES else []


def _input_part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url} | _only(image, "detail")
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file"} | file
    return part


def _only(fields: Any, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}
