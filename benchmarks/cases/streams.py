"""Many streams open on one gateway, and how soon a cancel on another one reaches the provider."""

import asyncio
import time
from collections.abc import AsyncIterator
from statistics import median

import psutil
from aiohttp import ClientError, ClientSession

from benchmarks.commands import peak_megabytes
from benchmarks.completions import http_client
from benchmarks.conversations import tokens
from benchmarks.figures import Figure, Run
from benchmarks.servers import provider_settings, up
from tests.rig.commands import Service
from tests.rig.provider import Gate, ScriptedProvider
from tests.rig.waiting import eventually

_QUESTION = {"content": "Hello", "stream": True}
_OPENING_SECONDS = 60


async def measure(run: Run) -> AsyncIterator[Figure]:
    streams = run.size(1000, 20)
    with ScriptedProvider() as provider:
        async with (
            up(provider_url=provider.url) as gateway,
            http_client(gateway.url, gateway.headers) as client,
        ):
            crowd = asyncio.create_task(_crowd(provider, client, streams))
            peak = await peak_megabytes(lambda: [psutil.Process(gateway.pid)], crowd)
            work, share = f"{streams:,} open streams", 100 * crowd.result() / streams
            yield Figure(f"{work}, completed", share, "%", target="streams.complete")
            yield Figure(f"{work}, the gateway's peak", peak, "MB")

            with Service("serve", "gateway", env=provider_settings(provider.url)) as second:
                async with http_client(second.url, second.headers) as other:
                    numbers = range(run.size(30, 3))
                    times = [await _cancel(provider, client, other, n) for n in numbers]
    work = "cancel on another gateway, to upstream close"
    yield Figure(f"{work}, p50", median(times), "ms")
    yield Figure(f"{work}, worst", max(times), "ms", target="streams.cancel")


async def _crowd(provider: ScriptedProvider, client: ClientSession, streams: int) -> int:
    """Hold every answer after its first token until all are open. Returns how many completed."""
    gate, (first, *rest) = Gate(), tokens("crowd", 20)
    provider.default = lambda _: [first, gate, *rest]
    readers = [asyncio.create_task(_completes(client, number)) for number in range(streams)]

    def all_open_or_refused() -> bool:
        return gate.arrivals + sum(reader.done() for reader in readers) >= streams

    await eventually(all_open_or_refused, _OPENING_SECONDS)
    gate.open()
    return sum(await asyncio.gather(*readers))


async def _completes(client: ClientSession, number: int) -> bool:
    path = f"/api/conversations/user{number}:bench:crowd/turns"
    try:
        async with client.post(path, json=_QUESTION) as response:
            return b"event: turn.completed" in await response.read()
    except ClientError:
        return False


async def _cancel(
    provider: ScriptedProvider, owner: ClientSession, other: ClientSession, number: int
) -> float:
    """Milliseconds from sending a cancel until the silent provider sees its connection close."""
    path = f"/api/conversations/user{number}:bench:cancel"
    provider.queue("Hel", Gate())
    async with owner.post(f"{path}/turns", json=_QUESTION) as response:
        await response.content.readuntil(b"event: turn.delta")
        upstream, began = provider.requests[-1], time.monotonic()
        async with other.post(f"{path}/cancel"):
            return float(await eventually(lambda: upstream.closed_at) - began) * 1000
