"""The gateway's resident memory over 200,000 calls. Its caches fill, and then it must level off.

`SOAK_CALLS` in the environment gives another number of calls.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from statistics import median

import psutil
from aiohttp import ClientSession

from benchmarks.completions import http_client, stream
from benchmarks.figures import Figure, Run
from benchmarks.isolation import resident_bytes
from benchmarks.provider import MODEL, Provider, order
from benchmarks.servers import up

_CLIENTS = 16
_STEPS = 10
_TOKENS = 20
_TURNS = 5
_MB = 10**6


async def measure(run: Run) -> AsyncIterator[Figure]:
    step = int(os.environ.get("SOAK_CALLS", run.size(200_000, 200))) // _STEPS
    levels = []
    with Provider() as provider:
        async with (
            up(provider_url=provider.url) as gateway,
            http_client(gateway.url, gateway.headers) as client,
        ):
            process = psutil.Process(gateway.pid)

            async def call_all(numbers: Iterator[int], samples: list[int]) -> None:
                for number in numbers:
                    await call(client, number)
                    samples.append(resident_bytes(process))

            for done in range(step, step * _STEPS + 1, step):
                numbers, samples = iter(range(done - step, done)), list[int]()
                await asyncio.gather(*(call_all(numbers, samples) for _ in range(_CLIENTS)))
                levels.append(median(samples[-step // 10 :]) / _MB)
                work = f"gateway's memory after {done:,} calls"
                yield Figure(work, levels[-1], "MB", target="footprint")
    growth = max(0, levels[-1] - levels[_STEPS // 2 - 1])
    yield Figure("its growth over the second half of the calls", growth, "MB", target="soak.growth")


async def call(client: ClientSession, number: int) -> None:
    """Take three ways in by turns. Conversations and users keep changing, as over months."""
    way, question = number % 3, order(_TOKENS)
    if way == 0:
        await stream(client, _TOKENS)
        return
    user = f"user-{number // 100}"
    if way == 1:
        path, body = "/v1/responses", {"model": MODEL, "input": question, "user": user}
    else:
        path = f"/api/conversations/{user}:shop:{number // (3 * _TURNS)}/turns"
        body = {"content": question}
    async with client.post(path, json=body) as response:
        answer = await response.json()
        if answer["status"] != "completed":
            raise RuntimeError(f"call {number} did not complete: {answer}")
