"""Records that hold OpenAI messages already: plain JSON Lines and fine-tuning files."""

from collections import Counter
from typing import Any

from pydantic import Field

from chatledger.domain.transcripts import Node, Transcript
from chatledger.domain.values import Json
from chatledger.importing.sessions import Sessions
from chatledger.importing.shapes import Shape, filled, with_metadata
from chatledger.importing.trees import extend, transcript

_REQUEST_FIELDS = {"tools", "functions", "tool_choice", "parallel_tool_calls", "response_format"}


class Chat(Shape):
    """A record that is a list of messages."""

    id: Any = None
    title: str | None = None
    messages: list[Json] = Field(min_length=1)


class Preference(Shape):
    """A record for preference tuning: a chat, and a better and a worse answer."""

    id: Any = None
    input: Chat
    preferred_output: list[Json] = Field(min_length=1)
    non_preferred_output: list[Json] = Field(default_factory=list)


def read_chat(record: Json, sessions: Sessions, left_out: Counter[str]) -> Transcript | None:
    """The record as a transcript with one branch."""
    chat = Chat.model_validate(record)
    nodes: list[Node] = []
    head = extend(nodes, None, _messages(chat, left_out))
    return transcript(sessions.exact(chat.id, record), nodes, head, chat.title)


def read_preference(record: Json, sessions: Sessions, left_out: Counter[str]) -> Transcript | None:
    """Both answers become branches, and the preferred one is active."""
    pair = Preference.model_validate(record)
    pair.count_others(left_out)
    nodes: list[Node] = []
    prompt = extend(nodes, None, _messages(pair.input, left_out))
    extend(nodes, prompt, pair.non_preferred_output)
    head = extend(nodes, prompt, pair.preferred_output)
    return transcript(sessions.exact(pair.id, record), nodes, head, pair.input.title)


def _messages(chat: Chat, left_out: Counter[str]) -> list[Json]:
    """The messages as they are, with the request's tools in the first one's metadata."""
    first, *rest = chat.messages
    own = first.get("metadata", {})
    free = _REQUEST_FIELDS - own.keys() if isinstance(own, dict) else set()
    extra = chat.model_extra or {}
    request = filled({name: extra.pop(name) for name in sorted(free & extra.keys())})
    chat.count_others(left_out)
    return [with_metadata(first, request), *rest]
