"""Anthropic's messages as the common ones, and back.

One of its user messages may hold several tool results and a question, which here are a message
each. So a request is cut into items of three kinds: `{"system"}`, a `{"message"}` that opens a
message, and the content blocks that follow it. A tool result after an answer needs no opening.

`system` becomes a system message, `thinking` becomes `reasoning`, `tool_use` becomes `tool_calls`,
and each `tool_result` a tool message. `cache_control` is a part of the request and not of the
message, so moving it stores nothing again.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from chatledger.domain.messages import INSTRUCTION_ROLES, attached, text_of
from chatledger.domain.values import Json, encode
from chatledger.domain.wire.credentials import without_credentials
from chatledger.domain.wire.kept import keeping, parsed
from chatledger.errors import InvalidInput

API = "anthropic"

_ROLES = ("user", "assistant", "system")
_CACHE_MARK = "cache_control"
_CALLERS_OWN = frozenset({"input", "input_schema", "input_examples", "schema", "metadata"})
"""A name inside these fields is the caller's, and means nothing to the provider."""


def to_messages(body: Json) -> list[Json]:
    """The messages of a request's body, after its system prompt."""
    return system_of(body) + [each for some in split_messages(body["messages"]) for each in some]


def system_of(body: Json) -> list[Json]:
    """A request's system prompt as a message, if it has one."""
    if not ((system := body.get("system")) is None or _is_content(system)):
        raise InvalidInput("`system` must be a string, or a list of blocks that each have a type")
    prompt = {"role": "system", "content": _content(system)}
    return [keeping(prompt, API, [{"system": system}])] if system else []


def split_messages(given: list[Any], start: int = 0) -> Iterator[list[Json]]:
    """The messages that each of a request's stands for. The first is at place `start`."""
    role = None
    for number, each in enumerate(given, start):
        if fault := _fault(each):
            raise InvalidInput(f"messages[{number}] {fault}")
        yield list(_split(each, follows_answer=role == "assistant"))
        role = each["role"]


def to_params(body: Json) -> Json:
    """What the log keeps of the rest of a body. That is all but the tokens of MCP servers."""
    params: Json = without_credentials(body)
    return {k: v for k, v in params.items() if k != "messages" and not (k == "system" and v)}


def to_body(params: Json, items: list[Json]) -> Json:
    """A request's body, from its params and the items of all its messages."""
    body, messages = dict(params), list[Json]()
    for item in items:
        if "type" in item:
            if not messages or (_is_result(item) and messages[-1]["role"] == "assistant"):
                messages.append({"role": "user", "content": []})
            messages[-1]["content"].append(item)
        elif "system" in item:
            body["system"] = item["system"]
        else:
            messages.append({"content": [], **item["message"]})
    return body | {"messages": messages}


def to_items(message: Json) -> list[Json]:
    """The items for a message that came by another way, or that says all that its items did."""
    role, content = message["role"], message.get("content")
    given = [_block(part) for part in content] if isinstance(content, list) else content
    if role in INSTRUCTION_ROLES:
        return [{"system": given}]
    if role == "tool":
        call_id = message.get("tool_call_id")
        return [{"type": "tool_result", "tool_use_id": call_id, "content": given}]
    if role == "assistant":
        said = [{"type": "text", "text": text}] if (text := text_of(message)) else []
        return [opening(role), *said, *map(_tool_use, message.get("tool_calls") or ())]
    if isinstance(given, list):
        return [opening("user"), *given]
    return [{"message": {"role": "user", "content": given}}]


def opening(role: str) -> Json:
    """The item that the blocks of a message follow."""
    return {"message": {"role": role}}


def without_cache_marks(value: Any) -> Any:
    """Clients move `cache_control` on with each request, so it is no part of a message."""
    if isinstance(value, list):
        return [without_cache_marks(member) for member in value]
    if not isinstance(value, dict):
        return value
    return {
        name: member if name in _CALLERS_OWN else without_cache_marks(member)
        for name, member in value.items()
        if name != _CACHE_MARK
    }


def answer_of(blocks: Sequence[Json]) -> Json:
    """The assistant message that holds these blocks. Citations cut a text in mid-sentence."""
    calls = [
        call_of(block, encode(block.get("input")).decode()) for block in blocks if is_call(block)
    ]
    text, thinking = _joined(blocks, "text"), _joined(blocks, "thinking")
    message = {"role": "assistant", "content": text or (None if calls else "")}
    rest = {"reasoning": thinking, "tool_calls": calls}
    return message | {name: value for name, value in rest.items() if value}


def is_call(block: Json) -> bool:
    """Whether the block calls a tool that the client runs, and not the provider."""
    return block.get("type") == "tool_use" and isinstance(block.get("id"), str)


def call_of(block: Json, arguments: str) -> Json:
    """Such a call in the shape of chat completions."""
    function = {"name": str(block.get("name")), "arguments": arguments}
    return {"id": block["id"], "type": "function", "function": function}


def stored_ids(value: Any) -> Iterator[str]:
    """The ids of the files, containers and skills that a provider keeps, anywhere in `value`."""
    if isinstance(value, list):
        for member in value:
            yield from stored_ids(member)
    elif isinstance(value, dict):
        container = value.get("container")
        skill = value.get("type") != "anthropic" and value.get("skill_id")
        container_id = container.get("id") if isinstance(container, dict) else container
        yield from (i for i in (value.get("file_id"), container_id, skill) if i and type(i) is str)
        for name, member in value.items():
            if name not in _CALLERS_OWN and isinstance(member, list | dict):
                yield from stored_ids(member)


def _split(given: Json, *, follows_answer: bool) -> Iterator[Json]:
    role, content = given["role"] if given["role"] in _ROLES else "user", given["content"]
    if isinstance(content, str):
        yield keeping({"role": role, "content": content}, API, [{"message": given}])
        return
    head = [{"message": {name: value for name, value in given.items() if name != "content"}}]
    results = list(takewhile(_is_result, content)) if role == "user" else []
    if results and follows_answer and head == [opening("user")]:
        head = []
    for block in results:
        said = _content(block.get("content"))
        result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": said}
        yield keeping(result, API, [*head, block])
        head = []
    if (rest := content[len(results) :]) or not results:
        own = answer_of(rest) if role == "assistant" else {"role": role, "content": _content(rest)}
        yield keeping(own, API, [*head, *rest])


def _fault(message: object) -> str | None:
    if not isinstance(message, dict):
        return f"must be an object, not {type(message).__name__}"
    if not isinstance(message.get("role"), str):
        return "needs a `role`: user or assistant"
    if not _is_content(content := message.get("content")):
        return "needs `content`: a string, or a list of blocks that each have a type"
    if message["role"] == "assistant" and type(content) is list and any(map(_is_result, content)):
        return "holds a `tool_result`, which belongs in a user message"
    return None


def _is_content(given: object) -> bool:
    return isinstance(given, str) or (
        isinstance(given, list)
        and all(type(b) is dict and type(b.get("type")) is str for b in given)
    )


def _is_result(block: Json) -> bool:
    return block["type"] == "tool_result" and isinstance(block.get("tool_use_id"), str)


def _joined(blocks: Sequence[Json], kind: str) -> str:
    return "".join(b[kind] for b in blocks if b["type"] == kind and type(b.get(kind)) is str)


def _content(given: Any) -> str | list[Json]:
    if not _is_content(given):
        return "" if given is None else encode(given).decode()
    return given if isinstance(given, str) else [_part(block) for block in given]


def _part(block: Json) -> Json:
    match block:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"url": str(url)}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            return {"type": "text", "text": attached(block.get("title"), text)}
        case {"source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            url = f"data:{kind};base64,{data}"
            if block["type"] == "image":
                return {"type": "image_url", "image_url": {"url": url}}
            name = block.get("title") or "document"
            return {"type": "file", "file": {"filename": name, "file_data": url}}
    part: Json = without_cache_marks(block)
    return part


def _block(part: Json) -> Json:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
    return part


def _source(url: str) -> Json:
    header, is_inline, data = url.partition(";base64,")
    if is_inline and header.startswith("data:"):
        return {"type": "base64", "media_type": header.removeprefix("data:"), "data": data}
    return {"type": "url", "url": url}


def _tool_use(call: Json) -> Json:
    function = call["function"] if isinstance(call.get("function"), dict) else {}
    given = parsed(function.get("arguments"))
    return {"type": "tool_use", "id": call["id"], "name": function.get("name"), "input": given}
