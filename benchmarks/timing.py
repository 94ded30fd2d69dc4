"""Clocks and medians."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from statistics import median
from typing import TypeVar

Name = TypeVar("Name")


async def milliseconds(work: Awaitable[object]) -> float:
    """How long `work` takes."""
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def interleaved(
    rounds: int, contenders: Mapping[Name, Callable[[int], Awaitable[float]]]
) -> dict[Name, float]:
    """Each contender's median. They take turns, so that a slow spell of the machine hits all."""
    results = defaultdict(list)
    for number in range(rounds):
        for name, contender in contenders.items():
            results[name].append(await contender(number))
    return {name: median(values) for name, values in results.items()}
