"""Turns through the gateway. Each checks that its turn completed."""

import json
from collections.abc import Mapping, Sequence
from uuid import uuid4

from aiohttp import ClientSession

from benchmarks.completions import request_body
from benchmarks.conversations import Exchange


async def as_json(client: ClientSession, conversation: str, exchange: Exchange) -> None:
    answer = await _post(client, _turns(conversation), {"content": exchange.question})
    assert json.loads(answer)["status"] == "completed"


async def as_sse(client: ClientSession, conversation: str, exchange: Exchange) -> None:
    body = {"content": exchange.question, "stream": True}
    assert b"event: turn.completed" in await _post(client, _turns(conversation), body)


async def external(client: ClientSession, conversation: str, exchange: Exchange) -> None:
    body = {"content": exchange.question, "external": True}
    started = json.loads(await _post(client, _turns(conversation), body))
    turn = f"{_turns(conversation)}/{started['turn_id']}"
    await _post(client, f"{turn}/deltas", {"seq": 0, "text": exchange.answer})
    assert b"completed" in await _post(client, f"{turn}/end", {})


async def proxy(client: ClientSession, conversation: str, exchange: Exchange) -> None:
    headers = {"X-Conversation-Id": conversation, "X-Chatledger-History": "ledger"}
    body = request_body(exchange.question)
    assert b"[DONE]" in await _post(client, "/v1/chat/completions", body, headers)


async def ai_sdk(client: ClientSession, conversation: str, exchange: Exchange) -> None:
    parts = [{"type": "text", "text": exchange.question}]
    body = {"id": conversation, "messages": [{"id": uuid4().hex, "role": "user", "parts": parts}]}
    assert b'"finish"' in await _post(client, "/api/chat", body)


async def model_alone(
    client: ClientSession, past: Sequence[object], stream: bool, _: str, exchange: Exchange
) -> None:
    """No gateway: `client` is the provider's."""
    asked = [*past, {"role": "user", "content": exchange.question}]
    body = request_body(exchange.question) | {"messages": asked, "stream": stream}
    assert b'"stop"' in await _post(client, "/v1/chat/completions", body)


def _turns(conversation: str) -> str:
    return f"/api/conversations/{conversation}/turns"


async def _post(
    client: ClientSession, path: str, body: object, headers: Mapping[str, str] | None = None
) -> bytes:
    async with client.post(path, json=body, headers=headers) as response:
        return await response.read()
