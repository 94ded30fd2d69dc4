"""The items of the Responses API as messages, and back.

All that a model says in one go is one message, so that parallel calls pair with their results.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chatledger.domain.attachments import references
from chatledger.domain.messages import stand_in, text_of
from chatledger.domain.values import Json, encode
from chatledger.domain.wire.kept import keeping
from chatledger.domain.wire.provider_ids import stored_ids
from chatledger.errors import InvalidInput

API = "responses"
BETWEEN_PARTS = "\n\n"
"""Stands between the texts, or the thoughts, of one answer."""

_ASKING_ROLES = ("user", "system", "developer")
_CALL_INPUTS = ("arguments", "input", "action", "actions", "operation")
_PART_DEFAULTS: dict[str, Json] = {
    "output_text": {"annotations": []},
    "input_image": {"image_url": None, "detail": "auto"},
}
_ANSWERING = ("reasoning", "compaction", "item_reference", "mcp_list_tools", "mcp_approval_request")
"""With calls and its own messages, these are what a model's output is known to hold."""


def input_items(given: object, start: int = 0) -> list[Json]:
    """The items of a request's `input` from place `start` on. It may be bare text."""
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not isinstance(given, list | None):
        raise InvalidInput("`input` must be a string or a list of items")
    for number, item in enumerate(given or (), start):
        if fault := _fault(item):
            raise InvalidInput(f"input[{number}] {fault}")
    return given or []


def require_known_roles(items: Iterable[Json]) -> None:
    """For items that no provider will see as they came, and so could refuse."""
    for item in items:
        if kind_of(item) == "message" and item["role"] not in (*_ASKING_ROLES, "assistant"):
            raise InvalidInput("a message needs the `role` user, assistant, system or developer")


def messages_of(
    items: Sequence[Json], meaning: Callable[[Json], list[Json]] = lambda item: [item]
) -> list[Json]:
    """The messages that hold these items. `meaning` gives the items that one stands for."""
    groups: list[tuple[str, list[Json], list[Json]]] = []
    for item in items:
        meant = meaning(item)
        open_answer = groups[-1][2] if groups and groups[-1][0] == "assistant" else None
        role = _role(meant[0], open_answer or ()) if meant else "assistant"
        if role != "assistant" or open_answer is None:
            groups.append((role, [], []))
        groups[-1][1].append(item)
        groups[-1][2].extend(meant)
    return [keeping(_message(role, meant), API, given) for role, given, meant in groups]


def answer_of(items: Sequence[Json]) -> Json:
    """The assistant message that holds a response's output."""
    parts = [part for item in items if kind_of(item) == "message" for part in _parts(item)]
    thoughts = [
        part
        for item in items
        if kind_of(item) == "reasoning"
        for part in (*_parts(item, "summary"), *_parts(item))
    ]
    message: Json = {"role": "assistant", "content": _joined(parts, "text") or None}
    rest = {
        "refusal": _joined(parts, "refusal"),
        "reasoning": _joined(thoughts, "text"),
        "tool_calls": [call_of(item) for item in items if awaits_result(item)],
    }
    if not (message["content"] or rest["refusal"] or rest["tool_calls"]):
        # A generated image or a compaction has no words, but history and windows must show it.
        kinds = (kind for item in items if (kind := kind_of(item)) not in ("message", "reasoning"))
        message["content"] = " ".join(f"[{kind[:64]}]" for kind in kinds)
    return message | {name: value for name, value in rest.items() if value}


def call_of(item: Json) -> Json:
    """A call that awaits the client's result, in the shape of chat completions."""
    name, given = item.get("name") or item["type"], (item[f] for f in _CALL_INPUTS if f in item)
    text = _text(next(given, ""))
    if item["type"] == "custom_tool_call":
        return {"id": item["call_id"], "type": "custom", "custom": {"name": name, "input": text}}
    function = {"name": name, "arguments": text}
    return {"id": item["call_id"], "type": "function", "function": function}


def awaits_result(item: Json) -> bool:
    """Whether the item is a tool call that the client runs, and not the provider."""
    environment = item.get("environment")
    in_container = isinstance(environment, dict) and "container" in str(environment.get("type"))
    is_call = isinstance(item.get("call_id"), str) and kind_of(item).endswith("_call")
    return is_call and not in_container and item.get("execution") != "server"


def kind_of(item: Json) -> str:
    """An item's `type`, which messages and references may leave out."""
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def to_items(message: Json) -> list[Json]:
    """The items for a message that came by another way, or that says all that its items did."""
    role, content = message["role"], message.get("content")
    if role == "assistant":
        text = text_of(message) or message.get("refusal")
        said = [{"role": role, "content": text}] if text else []
        return said + [_call_item(call) for call in message.get("tool_calls") or ()]
    given = [_input_part(part) for part in content] if isinstance(content, list) else content
    if role == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "function_call_output", "call_id": call_id, "output": given}]
    return [{"role": role if role in _ASKING_ROLES else "user", "content": given or ""}]


def to_body(params: Json, items: list[Json]) -> Json:
    """A request's body. `input` among the params says if that was bare `text`, or `absent`."""
    if params.get("input") == "absent":
        return {name: value for name, value in params.items() if name != "input"}
    return params | {"input": items[0]["content"] if params.get("input") == "text" else items}


def to_messages(body: Json) -> list[Json]:
    """The messages of a request's body, after its instructions."""
    system = (
        [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    )
    given = body.get("input", [])
    return system + messages_of(input_items(given) if isinstance(given, str) else given)


def as_listed(item: Json, item_id: str) -> Json:
    """An item as a list shows it, with all that a request may leave out. `item_id` is a default."""
    kind = kind_of(item)
    listed = item | {"type": kind, "id": item.get("id") or item_id}
    if kind in ("message", "function_call", "function_call_output"):
        listed["status"] = item.get("status") or "completed"
    if kind == "message":
        content, text = item["content"], "output" if item["role"] == "assistant" else "input"
        parts = [{"type": f"{text}_text", "text": content}] if type(content) is str else content
        listed["content"] = [_PART_DEFAULTS.get(str(p.get("type")), {}) | p for p in parts]
    return {name: value for name, value in listed.items() if value is not None}


def references_in(body: Json) -> set[str]:
    """The ids by which a request would have its provider open something that it keeps."""
    prompt = body.get("prompt")
    ids = [item.get("id") for item in _items(body) if "id" in item and not _is_whole(item)]
    ids += [isinstance(prompt, dict) and prompt.get("id")]
    return {*stored_ids(body), *(each for each in ids if isinstance(each, str))}


def labels_in(body: Json) -> set[str]:
    """The ids of a request's items that bring their own content."""
    return {item["id"] for item in _items(body) if item.get("id") and _is_whole(item)}


def _items(body: Json) -> list[Json]:
    return body["input"] if isinstance(body.get("input"), list) else []


def _is_whole(item: Json) -> bool:
    """Whether the item brings its own content, so that its id is only a label."""
    match kind_of(item):
        case "item_reference":
            return False
        case "reasoning" | "compaction":
            return bool(item.get("encrypted_content") or item.get("content"))
        case "image_generation_call":
            return bool(item.get("result"))
        case "compaction_trigger":
            return True
    return any(item[name] is not None for name in item.keys() - {"type", "id", "status"})


def _fault(item: object) -> str | None:
    if not isinstance(item, dict):
        return f"must be an object, not {type(item).__name__}"
    if references(item):
        return "holds the ledger's reference to an attachment: send the attachment's own data"
    if not isinstance(item.get("id"), str | None):
        return "has an `id` that is not a string"
    match kind_of(item):
        case "message" if not isinstance(item.get("role"), str):
            return "needs a `role`: user, assistant, system or developer"
        case "message" if not isinstance(item.get("content"), str | list):
            return "needs `content`: a string, or a list of parts"
        case "message" if not are_parts(item["content"]) and type(item["content"]) is list:
            return "has a part of `content` that is not an object with a `type`"
        case "item_reference" if not item.get("id"):
            return "needs a `type`, a `role` or the `id` of an earlier item"
        case "function_call" if not isinstance(item.get("call_id"), str):
            return "needs a `call_id`"
    return None


def _role(item: Json, answer: Sequence[Json]) -> str:
    """An item of an unknown kind is the client's, unless it has a status and is amid an answer."""
    kind, call_id = kind_of(item), item.get("call_id")
    if kind.endswith("_output") and isinstance(call_id, str):
        hosted = any(each.get("call_id") == call_id and not awaits_result(each) for each in answer)
        return "assistant" if hosted else "tool"
    if item.get("role") in _ASKING_ROLES:
        return str(item["role"])
    if kind == "message":
        return "assistant" if item.get("role") == "assistant" else "user"
    is_amid = bool(answer) and "status" in item and not awaits_result(answer[-1])
    return "assistant" if kind in _ANSWERING or kind.endswith("_call") or is_amid else "user"


def _message(role: str, items: list[Json]) -> Json:
    if role == "assistant":
        return answer_of(items)
    item = items[0]
    if role == "tool":
        output = _content(item.get("output", item.get("tools")))
        return {"role": role, "tool_call_id": item["call_id"], "content": output}
    said = item.get("content", item.get("output"))
    return {"role": role, "content": _content(said)} if said is not None else stand_in(item)


def _content(given: Any) -> str | list[Json]:
    return [_chat_part(part) for part in given] if are_parts(given) else _text(given)


def are_parts(given: Any) -> bool:
    """Whether it is a list of objects that each have a type."""
    return type(given) is list and all(
        type(p) is dict and type(p.get("type")) is str for p in given
    )


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else encode(value).decode()


def _parts(item: Json, field: str = "content") -> list[Json]:
    given = item.get(field)
    if isinstance(given, list):
        return [part for part in given if isinstance(part, dict)]
    return [{"text": given}]


def _joined(parts: Iterable[Json], field: str) -> str:
    return BETWEEN_PARTS.join(t for part in parts if (t := part.get(field)) and type(t) is str)


def _chat_part(part: Json) -> Json:
    match part:
        case {"text": str(text)}:
            return {"type": "text", "text": text}
        case {"image_url": str(url)}:
            detail = {} if part.get("detail") in (None, "auto") else only(part, "detail")
            return {"type": "image_url", "image_url": {"url": url} | detail}
        case {"type": "input_file", "file_data": str()} | {"file_id": str()}:
            return {"type": "file", "file": only(part, "file_id", "file_data", "filename")}
    return part


def _input_part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return file | {"type": "input_file"}
    return part


def _call_item(call: Json) -> Json:
    match call:
        case {"custom": dict(custom)}:
            return {"type": "custom_tool_call", "call_id": call["id"]} | only(
                custom, "name", "input"
            )
        case {"function": dict(function)}:
            named = only(function, "name", "arguments")
            return {"type": "function_call", "call_id": call["id"]} | named
    return {"type": "function_call", "call_id": call["id"], "name": "unnamed", "arguments": "{}"}


def only(fields: Any, *names: str) -> Json:
    """The fields with these names, unless they are null."""
    return {name: fields[name] for name in names if fields.get(name) is not None}
