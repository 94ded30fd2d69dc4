"""Working on every partition at once, since each stream has its own lock and its own flushes."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def side_by_side(work: Callable[[int], Coroutine[Any, Any, T]], partitions: range) -> list[T]:
    """Each partition's result. The first error stops the others, and is raised as it is."""
    tasks = [asyncio.create_task(work(partition)) for partition in partitions]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
