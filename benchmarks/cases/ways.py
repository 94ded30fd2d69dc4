"""One turn by each way in, as its caller sees it, in a conversation with a full window.

Where a model is called, it answers at once with 100 tokens, and its time is included.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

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

Way = Callable[[str, Exchange], Awaitable[None]]


async def measure(run: Run) -> AsyncIterator[Figure]:
    with Provider() as provider:
        model = {"openai_base_url": provider.url, "model": MODEL}
        async with (
            up(provider_url=provider.url) as gateway,
            http_client(gateway.url, gateway.headers) as client,
            chatledger.connect(**model) as ledger,
        ):
            with chatledger.connect_sync() as blocking:
                ways: dict[str, Way] = {
                    "library, own model": partial(python.own_model, ledger),
                    "library, reply": partial(python.reply, ledger),
                    "connect_sync, own model": partial(asyncio.to_thread, python.sync, blocking),
                    "LedgerSession, own model": partial(python.agents_session, ledger),
                    "LangChain middleware": python.LangChainAgent(ledger, provider.url).turn,
                    "HTTP, JSON": partial(http.as_json, client),
                    "HTTP, SSE": partial(http.as_sse, client),
                    "HTTP, external, own model": partial(http.external, client),
                    "/v1, streamed": partial(http.proxy, client),
                    "/api/chat": partial(http.ai_sdk, client),
                }
                times = await _time(ledger, ways, run.size(40, 2))
    for name, time in times.items():
        yield Figure(f"one turn by {name}, p50", time, "ms")


async def _time(ledger: chatledger.Ledger, ways: dict[str, Way], rounds: int) -> dict[str, float]:
    await ledger.projects.put(PROJECT, {"memory": {"max_messages": WINDOW, "summary": False}})
    script, plays = exchanges("ways", rounds), {}

    def play(way: Way, conversation: str, number: int) -> Awaitable[float]:
        return milliseconds(way(conversation, script[number]))

    for number, (name, way) in enumerate(ways.items()):
        conversation = f"ada:{PROJECT}:way{number}"
        await ledger.conversation(conversation).add(messages("past", WINDOW))
        plays[name] = partial(play, way, conversation)
    return await interleaved(rounds, plays)
