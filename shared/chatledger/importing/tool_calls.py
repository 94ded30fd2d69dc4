"""Other tools' calls and results, in the OpenAI shape."""

import re

from chatledger.domain.values import Json, canonical, digest


def call_id(*place: object) -> str:
    """An id made from the call's place in its source, so that every run gives the same one."""
    return f"call_{digest(place)[:24]}"


def tool_call(identifier: str, name: str, arguments: object) -> Json:
    """One item of an assistant message's `tool_calls`."""
    # Providers refuse a history whose function names hold other characters, as "web.run" does.
    function = {"name": re.sub(r"[^\w-]", "_", name), "arguments": as_text(arguments)}
    return {"id": identifier, "type": "function", "function": function}


def tool_result(identifier: str, content: object) -> Json:
    """The message that answers a call."""
    return {"role": "tool", "tool_call_id": identifier, "content": as_text(content)}


def as_text(value: object) -> str:
    """Text as it is, and any other value as canonical JSON."""
    return value if isinstance(value, str) else canonical(value).decode()
