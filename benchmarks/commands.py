"""What a command costs, from its start to its exit."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from benchmarks.isolation import resident_bytes
from tests.rig.commands import PROGRAM

_SAMPLE_SECONDS = 0.1


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


async def run_command(*arguments: object) -> Cost:
    """Run `chatledger`. Its memory includes that of any process that it starts."""
    began = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        PROGRAM, *map(str, arguments), stdout=asyncio.subprocess.DEVNULL
    )
    exited, watched = asyncio.ensure_future(process.wait()), psutil.Process(process.pid)
    peak = await peak_megabytes(lambda: [watched, *watched.children(recursive=True)], exited)
    if code := exited.result():
        raise RuntimeError(f"`chatledger {arguments[0]}` exited with code {code}")
    return Cost(time.perf_counter() - began, peak)


async def peak_megabytes(
    processes: Callable[[], list[psutil.Process]], until: asyncio.Future[object]
) -> float:
    """The most resident memory that the processes hold together, sampled ten times a second."""
    peak = 0
    while not until.done():
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(map(resident_bytes, processes())))
        await asyncio.wait([until], timeout=_SAMPLE_SECONDS)
    return peak / 1e6
