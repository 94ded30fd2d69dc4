"""How each API under /v1 spells what the contract needs. A new API adds one class here."""

import json

import anthropic
import openai
import pytest

from tests.gateway.client import KEY
from tests.rig import anthropic_provider, responses_provider
from tests.rig.provider import USAGE, chunk

HERE = {"x-conversation-id": "ada:shop:first"}
NOVEL = {"type": "hologram", "hologram": {"caption": "from next year", "depth": [1, 2]}}
"""A part, item or block of a type that no API has."""


def spelled(value):
    """JSON as no encoder would write it again."""
    text = json.dumps(value, separators=(" ,  ", " : "), ensure_ascii=False)
    return text.replace("é", "\\u00E9").encode()


class Api:
    """Base class of the APIs. `speaks` is the API of the provider behind the gateway."""

    history = "messages"

    def __repr__(self):
        return type(self).__name__

    def asking(self, *said, **fields):
        """A request. Strings are the user's and the assistant's in turn."""
        messages = [
            {"content": each, "role": ("user", "assistant")[at % 2]} if type(each) is str else each
            for at, each in enumerate(said or ["Hi"])
        ]
        return {self.history: messages, "model": "m"} | fields

    def post(self, http, body=None, headers=None, **options):
        """Send a request, or its bytes, in the conversation `HERE`."""
        content = body if isinstance(body, bytes) else spelled(body or self.asking())
        headers = HERE | {"Content-Type": "application/json"} | (headers or {})
        return http.post(self.path, content=content, headers=headers, **options)

    def instructed(self, body, prompt):
        """The request with a system prompt."""
        return body | {self.history: [{"role": "system", "content": prompt}, *body[self.history]]}

    def tool_step(self, call_id, result):
        """The entries of a history for a call of the tool `look`, and for its result."""
        call = {"id": call_id, "type": "function", "function": {"name": "look", "arguments": "{}"}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]

    def unknown(self, novel=NOVEL):
        """An entry of the history that holds something of an unknown type."""
        return {"role": "user", "content": [novel]}

    def frames(self, events):
        return b"".join(
            b"event: %s\ndata: %s\n\n" % (event["type"].encode(), spelled(event))
            for event in events
        )

    def sdk(self, http, **options):
        return openai.AsyncOpenAI(base_url=str(http.base_url.join("/v1")), api_key=KEY, **options)

    def error(self, message):
        return {"error": {"message": message, "type": "novel_error", "param": None, "code": "x"}}

    def is_error(self, body):
        return body.keys() == {"error"} and {"message", "type", "code"} <= body["error"].keys()


class Chat(Api):
    path, speaks = "/v1/chat/completions", "chat"

    def answer(self):
        """The events of "Café", with something unknown among them, and the same as one body."""
        events = [
            chunk({"role": "assistant", "content": "Caf"}),
            chunk(choices=[], novel=1),
            chunk({"content": "é", "projection": NOVEL}),
            chunk(finish_reason="stop"),
        ]
        message = {"role": "assistant", "content": "Café", "projection": NOVEL}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return events, chunk(object="chat.completion", choices=[choice], usage=USAGE)

    def frames(self, events):
        return b"".join(b"data: %s\n\n" % each for each in [*map(spelled, events), b"[DONE]"])

    def call(self, sdk):
        return sdk.chat.completions.create(**self.asking())

    def ask_with_ledger_history(self, http, text, headers):
        return self.post(http, self.asking(text), headers | {"X-Chatledger-History": "ledger"})


class Responses(Api):
    path, speaks, history = "/v1/responses", "responses", "input"

    def tool_step(self, call_id, result):
        return [
            {"type": "function_call", "call_id": call_id, "name": "look", "arguments": "{}"},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]

    def unknown(self, novel=NOVEL):
        return novel

    def answer(self):
        answer = responses_provider.Answer({}, 1)
        first, *rest = answer.play(["Caf", "é", NOVEL])
        events = [first, {"type": "response.novel", "depth": 1}, *rest]
        return [event | {"sequence_number": n} for n, event in enumerate(events)], answer.response

    def call(self, sdk):
        return sdk.responses.create(**self.asking())

    def ask_with_ledger_history(self, http, text, headers):
        return self.post(http, self.asking(text, conversation="ada:shop:first"), headers)


class ResponsesOverChat(Responses):
    speaks = "chat"


class Messages(Api):
    path, speaks = "/v1/messages", "anthropic"

    def asking(self, *said, **fields):
        return super().asking(*said, max_tokens=99, **fields)

    def instructed(self, body, prompt):
        return body | {"system": prompt}

    def tool_step(self, call_id, result):
        call = {"type": "tool_use", "id": call_id, "name": "look", "input": {}}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]

    def answer(self):
        answer = anthropic_provider.Answer()
        first, *rest = answer.play(["Caf", "é", NOVEL])
        return [first, {"type": "ping"}, {"type": "novel", "depth": 1}, *rest], answer.message

    def sdk(self, http, **options):
        return anthropic.AsyncAnthropic(base_url=str(http.base_url), api_key=KEY, **options)

    def call(self, sdk):
        return sdk.messages.create(**self.asking())

    def error(self, message):
        return {"type": "error", "error": {"type": "novel_error", "message": message}}

    def is_error(self, body):
        return body.get("type") == "error" and {"type", "message"} <= body["error"].keys()


RELAYED = [Chat(), Responses(), Messages()]
EVERY = [*RELAYED, ResponsesOverChat()]


def only(*apis):
    return pytest.mark.parametrize("api", apis, ids=repr)


relayed = only(*RELAYED)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
