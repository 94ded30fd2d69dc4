"""Streams through `/v1`, beside LiteLLM. Each request is a new conversation."""

import time
from collections.abc import AsyncIterator
from functools import partial

from aiohttp import ClientSession

import chatledger
from benchmarks.completions import http_client, stream, stream_many
from benchmarks.contenders import OURS
from benchmarks.figures import Figure, Run
from benchmarks.peers.litellm_proxy import LiteLLM
from benchmarks.provider import Provider
from benchmarks.servers import up
from benchmarks.stores.ledger import PROMPT_VIEWS
from benchmarks.timing import interleaved

_LITELLM = "LiteLLM proxy"
_DIRECT = "no proxy"

Clients = dict[str, ClientSession]


async def measure(run: Run) -> AsyncIterator[Figure]:
    with Provider() as provider, LiteLLM(provider.url) as litellm:
        async with (
            up(provider_url=provider.url) as gateway,
            chatledger.connect() as ledger,
            http_client(gateway.url, gateway.headers) as ours,
            http_client(litellm.url, litellm.headers) as theirs,
            http_client(provider.url, {}) as direct,
        ):
            clients = {OURS: ours, _LITELLM: theirs, _DIRECT: direct}
            yield await _throughput(run, clients, ledger)
            yield await _first_token(run, clients)


async def _throughput(run: Run, clients: Clients, ledger: chatledger.Ledger) -> Figure:
    streams, count = run.size(64, 4), run.size(200, 20)

    async def play(name: str, _: int) -> float:
        began = time.perf_counter()
        await stream_many(clients[name], streams, count)
        if name == OURS:
            await ledger.catch_up(PROMPT_VIEWS)
        rate = streams * count / (time.perf_counter() - began)
        await ledger.catch_up()
        return rate

    await stream_many(clients[_DIRECT], streams, count)  # The provider renders each answer once.
    for client in clients.values():
        await stream_many(client, streams, 5)
    plays = {name: partial(play, name) for name in (OURS, _LITELLM)}
    rates, work = await interleaved(run.size(3, 1), plays), f"/v1, {streams} streams, unpaced"
    return Figure(work, rates[OURS], "chunks/s", _LITELLM, rates[_LITELLM], "proxy.chunks")


async def _first_token(run: Run, clients: Clients) -> Figure:
    async def play(client: ClientSession, _: int) -> float:
        return (await stream(client, 2, per_second=50)).first_token_seconds * 1000

    plays = {name: partial(play, client) for name, client in clients.items()}
    times = await interleaved(run.size(60, 3), plays)
    ours, theirs = (times[name] - times[_DIRECT] for name in (OURS, _LITELLM))
    return Figure(
        "added time to first token, p50", ours, "ms", _LITELLM, theirs, "proxy.first_token"
    )
