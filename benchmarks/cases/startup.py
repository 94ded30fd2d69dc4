"""How long a user waits for `--help`, and for `up` in a new data dir."""

import time
from collections.abc import AsyncIterator

from benchmarks.commands import run_command
from benchmarks.completions import http_client
from benchmarks.figures import Figure, Run
from benchmarks.timing import interleaved
from tests.rig.commands import Service


async def measure(run: Run) -> AsyncIterator[Figure]:
    times = await interleaved(run.size(5, 1), {"help": _help, "up": _up})
    yield Figure("chatledger --help", times["help"], "s", target="startup.help")
    yield Figure("chatledger up, until ready", times["up"], "s", target="startup.up")


async def _help(_: int) -> float:
    return (await run_command("--help")).seconds


async def _up(number: int) -> float:
    began = time.perf_counter()
    with Service("up", "--data-dir", f"ledger{number}") as gateway:
        async with http_client(gateway.url, {}) as client, client.get("/readyz"):
            return time.perf_counter() - began
