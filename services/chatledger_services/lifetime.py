"""How a process's work begins and ends."""

import asyncio
import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import uvloop

from chatledger.support.tasks import Work
from chatledger.support.telemetry import configure_tracing

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_to_end(work: Work[T]) -> T:
    """Run `work`. Ctrl-C or SIGTERM lets it clean up, and then raises `CancelledError`."""

    async def stoppable() -> T:
        task = asyncio.ensure_future(work)
        with on_signals(task.cancel, *STOP_SIGNALS):
            return await task

    gc.freeze()  # What has been loaded stays for good, and need not be walked.
    # Batches allocate many objects and no cycles, which by default sets off a collection each 700.
    gc.set_threshold(20_000, 20, 20)
    return uvloop.run(stoppable())


def run_until_stopped(work: Work[None]) -> None:
    """Run a service, for which Ctrl-C or SIGTERM is the usual end."""
    configure_tracing()
    with suppress(asyncio.CancelledError):
        run_to_end(work)


@contextmanager
def on_signals(act: Callable[[], object], *numbers: signal.Signals) -> Iterator[None]:
    """Call `act` on the event loop at each of these signals.

    Unlike `loop.add_signal_handler`, this nests: only the innermost handler is called.
    """
    loop = asyncio.get_running_loop()
    before = {n: signal.signal(n, lambda *_: loop.call_soon_threadsafe(act)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
