"""The gateway's CPU on the routes of Responses and Anthropic Messages.

A streamed answer is set beside one through chat completions on the same gateway. The late steps
of an agent that resends its history are set beside early ones, for each megabyte of their bodies.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import partial

import psutil
from aiohttp import ClientSession

from benchmarks.completions import http_client
from benchmarks.figures import Figure, Run
from benchmarks.timing import interleaved
from chatledger.domain.values import Json
from tests.rig.anthropic_provider import AnthropicProvider
from tests.rig.commands import Service
from tests.rig.provider import Pause, ToolCall

_CHAT, _RESPONSES, _MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
_ROUTES = {
    "chat": ("Responses, translated", _RESPONSES),
    "responses": ("Responses, passed through", _RESPONSES),
    "anthropic": ("Anthropic Messages", _MESSAGES),
}
_STREAMS = 20
_RESULT = "text " * 40


async def measure(run: Run) -> AsyncIterator[Figure]:
    for api, (name, route) in _ROUTES.items():
        with AnthropicProvider() as provider:
            env = {"OPENAI_BASE_URL": provider.url, "CHATLEDGER_PROVIDER_API": api}
            with Service("serve", "gateway", "--data-dir", api, env=env) as service:
                async with http_client(service.url, service.headers) as client:
                    gateway = _Gateway(client, provider, psutil.Process(service.pid))
                    yield await gateway.answers(run, name, route)
                    if api != "chat":
                        yield await gateway.agent_run(run, name, route)


class _Gateway:
    def __init__(
        self, client: ClientSession, provider: AnthropicProvider, process: psutil.Process
    ) -> None:
        self._client, self._provider, self._process = client, provider, process

    async def answers(self, run: Run, name: str, route: str) -> Figure:
        for path in (_CHAT, route):
            await self._stream(path, 10, 0)
        plays = {path: partial(self._stream, path, run.size(500, 100)) for path in (_CHAT, route)}
        chat, ours = (await interleaved(run.size(3, 1), plays)).values()
        work = f"CPU for a streamed answer, {name}"
        return Figure(work, ours, "ms", "chat completions", chat, "responses.answer")

    async def agent_run(self, run: Run, name: str, route: str) -> Figure:
        """The last fifth of the steps, beside the second fifth."""
        fifth, history = run.size(100, 10), [{"role": "user", "content": "Go"}]
        costs = []
        for first in range(0, 5 * fifth, fifth):
            began = self._cpu_ms()
            sent = sum([await self._step(route, history, n) for n in range(first, first + fifth)])
            costs.append((self._cpu_ms() - began) / (sent / 1e6))
        work = f"CPU for steps {4 * fifth + 1} to {5 * fifth} of an agent, {name}"
        beside = f"steps {fifth + 1} to {2 * fifth}"
        return Figure(work, costs[-1], "ms/MB", beside, costs[1], "responses.step")

    async def _stream(self, path: str, count: int, _: int) -> float:
        body = _body(path, [{"role": "user", "content": "Hi"}]) | {"stream": True}

        async def read() -> None:
            self._provider.queue(*["word ", Pause(0.005)] * count)
            async with self._client.post(path, json=body) as response:
                assert (await response.read()).count(b"word ") >= count

        began = self._cpu_ms()
        await asyncio.gather(*(read() for _ in range(_STREAMS)))
        return (self._cpu_ms() - began) / _STREAMS

    async def _step(self, route: str, history: list[Json], number: int) -> int:
        """Send the history, and add a tool's call and result to it. Returns the bytes sent."""
        call = f"call_{number}"
        self._provider.queue(ToolCall("look", json.dumps({"page": number}), call))
        body = json.dumps(_body(route, history))
        headers = {"X-Conversation-Id": "ada:default:agent", "Content-Type": "application/json"}
        async with self._client.post(route, data=body, headers=headers) as response:
            answer = await response.json()
        self._provider.requests.clear()
        if route == _MESSAGES:
            _add_marked_result(history, answer)
        else:
            result = {"type": "function_call_output", "call_id": call, "output": _RESULT}
            history += [*answer["output"], result]
        return len(body)

    def _cpu_ms(self) -> float:
        return float(sum(self._process.cpu_times()[:2]) * 1000)


def _body(path: str, history: list[Json]) -> Json:
    return {"model": "m", "input" if path == _RESPONSES else "messages": history}


def _add_marked_result(history: list[Json], answer: Json) -> None:
    """Anthropic's clients move their history's cache mark to its newest block."""
    if len(history) > 1:
        del history[-1]["content"][0]["cache_control"]
    result = {"type": "tool_result", "tool_use_id": answer["content"][0]["id"], "content": _RESULT}
    history.append({"role": "assistant", "content": answer["content"]})
    history.append({"role": "user", "content": [result | {"cache_control": {"type": "ephemeral"}}]})
