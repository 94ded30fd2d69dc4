"""How a client asks through each API under /v1, and reads the events of the answer."""

from collections.abc import Callable
from typing import NamedTuple

from tests.rig.provider import MODEL


class Api(NamedTuple):
    name: str
    path: str
    history: str
    """The field of a request that holds its messages."""
    text_in: Callable[[dict], str]
    last: str
    """The type of the event that says that the answer is whole."""

    def asking(self, messages):
        limit = {"max_tokens": 999} if self.history == "messages" else {}
        return {"model": MODEL, "stream": True, self.history: messages} | limit


def _chat_text(event):
    return "".join(choice["delta"].get("content") or "" for choice in event.get("choices", []))


def _responses_text(event):
    return event["delta"] if event["type"] == "response.output_text.delta" else ""


def _messages_text(event):
    return event["delta"]["text"] if event["type"] == "content_block_delta" else ""


APIS = (
    Api("chat", "/v1/chat/completions", "messages", _chat_text, "[DONE]"),
    Api("responses", "/v1/responses", "input", _responses_text, "response.completed"),
    Api("anthropic", "/v1/messages", "messages", _messages_text, "message_stop"),
)


def messages_in(request):
    """The messages of a request that the provider got through any of the APIs."""
    return request.body.get("messages") or request.body["input"]
