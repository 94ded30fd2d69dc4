"""Clocks and medians."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from statistics import median
from typing import TypeVar

Name = TypeVar("Name")

_FEWEST_ROUNDS = 3
_ENOUGH_SECONDS = 8


async def milliseconds(work: Awaitable[object]) -> float:
    """How long `work` takes."""
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def interleaved(
    rounds: int, contenders: Mapping[Name, Callable[[int], Awaitable[float]]]
) -> dict[Name, float]:
    """Each contender's median. They take turns, so that a slow spell of the machine hits all.

    One whose rounds are long sits out those after the third, since its median is steady by then.
    """
    results, spent = defaultdict[Name, list[float]](list), defaultdict[Name, float](float)
    for number in range(rounds):
        for name, contender in contenders.items():
            if number < _FEWEST_ROUNDS or spent[name] < _ENOUGH_SECONDS:
                began = time.monotonic()
                results[name].append(await contender(number))
                spent[name] += time.monotonic() - began
    return {name: median(values) for name, values in results.items()}
