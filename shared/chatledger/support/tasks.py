"""Running work concurrently: groups of tasks, background tasks, and threads."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from traceback import extract_tb
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")
Work = Coroutine[Any, Any, T]
logger = logging.getLogger(__name__)


async def until_first_ends(*works: Work[object]) -> None:
    """Run all of `works` until one returns or raises, and then cancel the others."""
    await _run_concurrently(works, asyncio.FIRST_COMPLETED)


async def until_all_end(*works: Work[T]) -> list[T]:
    """The result of each of `works`. The first error cancels the others, and is raised as it is."""
    return [task.result() for task in await _run_concurrently(works, asyncio.FIRST_EXCEPTION)]


async def map_concurrently(
    work: Callable[[Item], Work[T]], items: Iterable[Item], at_once: int = 16
) -> list[T]:
    """The result of `work` for each item, in order. It fails as `until_all_end` does."""
    waiting, results = enumerate(items), {}

    async def worker() -> None:
        for place, item in waiting:
            results[place] = await work(item)

    await until_all_end(*(worker() for _ in range(at_once)))
    return [results[place] for place in range(len(results))]


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    """Wait for `event`, but no longer than `seconds`. Returns whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


class Batcher(Generic[Item, T]):
    """Looks up in one call all the items that are asked for in one pass of the event loop."""

    def __init__(self, look_up: Callable[[list[Item]], Work[Mapping[Item, T]]]) -> None:
        self._look_up = look_up
        self._items: list[Item] = []
        self._next: asyncio.Task[Mapping[Item, T]] | None = None

    async def get(self, item: Item) -> T:
        """The answer for `item`, from a call that begins after this one."""
        if self._next is None:
            self._next = asyncio.create_task(self._run())
            # If every caller has left, its error is nobody's.
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._items.append(item)
        return (await asyncio.shield(self._next))[item]

    async def _run(self) -> Mapping[Item, T]:
        items, self._items, self._next = self._items, [], None
        return await self._look_up(items)


class Tasks:
    """Keeps tasks alive, and reports the ones that crash."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` in the background."""
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._running.add(task)
        task.add_done_callback(self._done)
        return task

    async def close(self, grace: float = 0, clean_up: float = 1) -> None:
        """Give the tasks `grace` seconds to finish, then cancel them every `clean_up` seconds."""
        if grace and self._running:
            await asyncio.wait(self._running, timeout=grace)
        while self._running:
            await asyncio.sleep(0)  # A task that is cancelled before it starts cleans up nothing.
            for task in self._running:
                task.cancel()
            if self._running:
                await asyncio.wait(self._running, timeout=clean_up)

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # An error's text may quote a message, so only its kind and place are logged.
            frames = [f"{at.filename}:{at.lineno}" for at in extract_tb(error.__traceback__)]
            extra = {"task": task.get_name(), "error": type(error).__name__, "frames": frames}
            logger.error("a background task failed", extra=extra)


class ThreadPool:
    """Daemon threads. Unlike `ThreadPoolExecutor`'s, a blocked one cannot hold up the exit."""

    def __init__(self, count: int, name: str) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._threads = [Thread(target=self._serve, name=name, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Have the next free thread do `work`, unless the caller has left by then."""
        return asyncio.wrap_future(self.submit(work))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Have the next free thread do `work`, whether or not anyone waits for it."""
        future: Future[T] = Future()
        self._jobs.put((future, work))
        return future

    def stop(self) -> None:
        """Have the threads end after the work that they were given."""
        for _ in self._threads:
            self._jobs.put(None)

    def join(self) -> None:
        """Block until they have ended."""
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            _do(*job)
            del job  # An idle thread would keep its last result alive.


async def _run_concurrently(works: Iterable[Work[T]], until: str) -> list[asyncio.Task[T]]:
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
    return tasks


def _do(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
