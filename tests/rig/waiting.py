"""Waiting on a condition, so that no test depends on how fast the machine is."""

import asyncio
import inspect
import time

POLL_SECONDS = 0.01


async def eventually(condition, timeout=10):
    """Return the first truthy result of `condition()`, which may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        _check_deadline(deadline, condition, timeout)
        await asyncio.sleep(POLL_SECONDS)


def eventually_sync(condition, timeout=10):
    """Block until `condition()` is truthy, and return what it gave."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        _check_deadline(deadline, condition, timeout)
        time.sleep(POLL_SECONDS)
    return result


def _check_deadline(deadline, condition, timeout):
    if time.monotonic() > deadline:
        raise AssertionError(f"{condition} did not come true within {timeout} s")
