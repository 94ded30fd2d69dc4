"""Reading an iterable that blocks, such as the openai SDK's sync stream, from an event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, Self

_END = object()


class BlockingSource:
    """Each has a daemon thread of its own, since a model can be silent for minutes.

    In a shared pool, a few silent models would stall all others, and keep the program from exiting.
    """

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source
        self._next = partial(next, iter(source), _END)
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._reading = False
        context = contextvars.copy_context()
        threading.Thread(
            target=context.run, args=[self._work], name="chatledger-stream", daemon=True
        ).start()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        self._reading = True
        chunk, error = await asyncio.wrap_future(self._submit(self._next))
        self._reading = False
        if error is not None:
            raise error
        if chunk is _END:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        """Close the source. A generator that is blocked closes when its next chunk comes."""
        close = getattr(self._source, "close", lambda: None)
        closed = self._submit(close)
        self._jobs.put(None)
        if not self._reading:
            await asyncio.wrap_future(closed)
        elif not inspect.isgenerator(self._source):
            close()

    def _submit(self, job: Callable[[], Any]) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_running_or_notify_cancel()
        self._jobs.put((job, done))
        return done

    def _work(self) -> None:
        for job, done in iter(self._jobs.get, None):
            try:
                done.set_result((job(), None))
            except BaseException as error:
                done.set_result((None, error))
