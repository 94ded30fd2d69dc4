"""Turns that only the gateway starts, started without one."""

from types import SimpleNamespace

from fastapi import Request

from chatledger.api.internals import external_turn, parts_of
from chatledger.domain.placement import Client
from chatledger.domain.values import encode
from chatledger.models.completion_reader import CompletionReader
from chatledger.turns.external import start_external
from chatledger_services.gateway.v1.call import Call, whole_history
from chatledger_services.gateway.v1.chat.api import ChatCompletions
from chatledger_services.gateway.v1.client_request import ClientRequest
from chatledger_services.gateway.v1.headers import HeaderRules
from chatledger_services.gateway.v1.resent import resent
from chatledger_services.gateway.v1.upstream import Upstream


async def start_external_turn(chat, question, **options):
    turns = parts_of(chat).turns
    started = await start_external(turns, chat.conversation, chat.actor, question, options)
    return external_turn(chat, started.turn_id)


async def proxy(chat, body):
    """The started call for a chat completions request, with no gateway: read its `frames()`."""
    scope = {
        "type": "http",
        "raw_path": b"/v1/chat/completions",
        "query_string": b"",
        "headers": [],
    }
    scope |= {"api": ChatCompletions(), "header_rules": HeaderRules()}
    request = Request(scope | {"auth": SimpleNamespace(holder="test")})
    asked = ClientRequest(request, chat, encode(body), body)
    upstream = await Upstream.of(asked, chat.conversation.project)
    params = {name: value for name, value in body.items() if name != "messages"}
    send = whole_history(upstream, Client("test"), resent(body["messages"]), params)
    call = Call(chat, send, upstream, CompletionReader, asked.raw)
    await call.start()
    return call
