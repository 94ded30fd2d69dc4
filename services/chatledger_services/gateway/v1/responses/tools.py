"""The tools of a Responses request as the plain functions that chat completions has, and back."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chatledger.domain.prompt.shape import NOT_IN_A_NAME
from chatledger.domain.values import Json, encode, sha256
from chatledger.domain.wire.kept import parsed
from chatledger.domain.wire.responses import only

_LONGEST_NAME = 64
_TEXT_INPUT = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
}


class Functions(NamedTuple):
    """What a chat model is offered."""

    offered: dict[str, Json]
    """Each function, by its name."""
    calls: dict[str, Json]
    """For each that stands for another kind of tool, the fields of the item that calls that."""
    left_out: list[str]
    """The types of the tools that only a Responses provider has, such as its web search."""

    def name_of(self, chosen: Json) -> str:
        """The function for a tool that a `tool_choice` names, perhaps without its namespace."""
        if (name := function_name(chosen)) in self.offered:
            return name
        return next((each for each, call in self.calls.items() if call.get("name") == name), name)


def functions_for(tools: Iterable[Json]) -> Functions:
    """A custom tool takes one string, and a namespace's name goes before those of its tools."""
    functions = Functions({}, {}, [])
    for tool in _flattened(tools):
        name, description = function_name(tool), tool.get("description")
        call, parameters = only(tool, "namespace", "name"), tool.get("parameters")
        match tool.get("type"):
            case "function":
                call = call | {"type": "function_call"} if "namespace" in call else {}
            case "custom":
                call["type"], parameters = "custom_tool_call", _TEXT_INPUT
                if isinstance(form := tool.get("format"), dict) and form.get("definition"):
                    grammar = f"`input` follows this {form.get('syntax')} grammar:"
                    description = f"{description or ''}\n\n{grammar}\n{form['definition']}".strip()
            case "tool_search" if tool.get("execution") == "client":
                call = {"type": "tool_search_call", "execution": "client"}
            case other:
                functions.left_out.append(str(other)[:64])
                continue
        parameters = parameters or {"type": "object", "properties": {}}
        function = {"name": name, "description": description, "parameters": parameters}
        function["strict"] = tool.get("strict") or None
        functions.offered[name] = only(function, *function)
        if call:
            functions.calls[name] = call
    return functions


def function_name(named: Json) -> str:
    """The name under which a chat model knows a tool, or the tool that an item calls."""
    name = str(named.get("name") or str(named.get("type")).removesuffix("_call"))
    if not named.get("namespace"):
        return name
    name = NOT_IN_A_NAME.sub("_", f"{named['namespace']}__{name}")
    return name if len(name) <= _LONGEST_NAME else f"{sha256(name.encode())[:8]}_{name[-55:]}"


def as_function_call(item: Json) -> Json:
    """A call of any kind of tool, as the chat model made it."""
    if item["type"] == "custom_tool_call":
        item = item | {"arguments": encode({"input": item.get("input")}).decode()}
    return item | {"type": "function_call", "name": function_name(item)}


def input_of(kind: str, arguments: str) -> Json:
    """The field that holds a function call's arguments in an item of this kind."""
    if kind == "custom_tool_call":  # Some models write the text with no JSON around it.
        given = parsed(arguments).get("input", arguments)
        return {"input": given if isinstance(given, str) else encode(given).decode()}
    return {"arguments": parsed(arguments) if kind == "tool_search_call" else arguments}


def tools_in(holder: Json) -> list[Json]:
    """The tools that a request, an item or a namespace declares."""
    tools = holder.get("tools")
    return [each for each in tools if isinstance(each, dict)] if isinstance(tools, list) else []


def _flattened(tools: Iterable[Json]) -> Iterator[Json]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from (each | {"namespace": tool.get("name")} for each in tools_in(tool))
        else:
            yield tool
