"""One turn by each way in, as its caller sees it, in a conversation with a full window.

Where a model is called, it answers at once with 100 tokens. Its own time is that of the same client
asking it directly, in the same rounds, and is taken off.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import NamedTuple

import chatledger
from benchmarks.completions import http_client
from benchmarks.conversations import Exchange, exchanges, messages
from benchmarks.figures import Figure, Run
from benchmarks.provider import MODEL, Provider
from benchmarks.servers import up
from benchmarks.stores.ledger import PROJECT
from benchmarks.stores.store import WINDOW
from benchmarks.timing import interleaved, milliseconds
from benchmarks.ways_in import http, python

_STREAMED, _WHOLE = "the model alone, streamed", "the model alone, unstreamed"


class Way(NamedTuple):
    turn: Callable[[str, Exchange], Awaitable[None]]
    model: str | None = None
    """The way that calls the model as this one does, and does nothing else."""
    target: str | None = None


async def measure(run: Run) -> AsyncIterator[Figure]:
    with Provider() as provider:
        model = {"openai_base_url": provider.url, "model": MODEL}
        async with (
            up(provider_url=provider.url) as gateway,
            http_client(gateway.url, gateway.headers) as client,
            http_client(provider.url, {}) as direct,
            chatledger.connect(**model) as ledger,
        ):
            with chatledger.connect_sync() as blocking:
                agent, past = python.LangChainAgent(ledger, provider.url), messages("past", WINDOW)
                in_thread = partial(asyncio.to_thread, python.sync, blocking)
                ways = {
                    _STREAMED: Way(partial(http.model_alone, direct, past, True)),
                    _WHOLE: Way(partial(http.model_alone, direct, past, False)),
                    "library, own model": Way(partial(python.own_model, ledger)),
                    "library, reply": Way(partial(python.reply, ledger), _STREAMED),
                    "connect_sync, own model": Way(in_thread),
                    "LedgerSession, own model": Way(partial(python.agents_session, ledger)),
                    "LangChain middleware": Way(agent.turn, _WHOLE),
                    "HTTP, JSON": Way(partial(http.as_json, client), _STREAMED, "ways.http"),
                    "HTTP, SSE": Way(partial(http.as_sse, client), _STREAMED, "ways.http"),
                    "HTTP, external": Way(partial(http.external, client), None, "ways.http"),
                    "/v1, streamed": Way(partial(http.proxy, client), _STREAMED, "ways.http"),
                    "/api/chat": Way(partial(http.ai_sdk, client), _STREAMED, "ways.http"),
                }
                times = await _time(ledger, ways, run.size(100, 2))
    for name, way in ways.items():
        work = f"one turn by {name}{', less the model' if way.model else ''}, p50"
        own = times[name] - (times[way.model] if way.model else 0)
        yield Figure(work, own, "ms", target=way.target)


async def _time(ledger: chatledger.Ledger, ways: dict[str, Way], rounds: int) -> dict[str, float]:
    await ledger.projects.put(PROJECT, {"memory": {"max_messages": WINDOW, "summary": False}})
    script, plays = exchanges("ways", rounds), {}

    def play(way: Way, conversation: str, number: int) -> Awaitable[float]:
        return milliseconds(way.turn(conversation, script[number]))

    for number, (name, way) in enumerate(ways.items()):
        conversation = f"ada:{PROJECT}:way{number}"
        await ledger.conversation(conversation).add(messages("past", WINDOW))
        plays[name] = partial(play, way, conversation)
    return await interleaved(rounds, plays)
