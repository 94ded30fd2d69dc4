"""A named reader of the whole log, whose position is kept in NATS."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from inspect import isawaitable
from typing import Any, Self

from chatledger.analytics.cursor import Cursor
from chatledger.analytics.reader import DAMAGED, EventFilter, EventReader
from chatledger.core import Core
from chatledger.domain.ids import key_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.errors import LogUnavailable, Quarantined
from chatledger.log.connection import Connection
from chatledger.log.latest import LatestValues

OnErased = Callable[[str], object]
"""A function or coroutine function that deletes a copy of the conversation with this key."""

_SAVE_SECONDS = 1


def saved_cursors(connection: Connection) -> LatestValues:
    """Each named feed's position, under the key of its name."""
    return LatestValues(connection, "CHAT_FEEDS", "chatfeed")


class Feed(AsyncGenerator[RecordedEvent]):
    """An event is done once the next is asked for, or an `async with` around the feed ends well.

    The position is saved within a second of that, and when the feed ends. So an event whose
    handler raised comes again, and so do those of the last second before a process is killed.
    """

    def __init__(
        self,
        core: Core,
        name: str,
        selection: EventFilter,
        on_erased: OnErased | None,
        *,
        follow: bool,
        restart: bool,
    ) -> None:
        self._core, self._on_erased = core, on_erased
        self._cursors = saved_cursors(core.log.connection)
        self._key = key_of(name)
        self._closing = f"closing feed {name}"
        self._events = self._read(replace(selection, restates=bool(on_erased)), follow, restart)
        self._given: Cursor | None = None
        self._done: Cursor | None = None
        self._saver: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._done = self._given
        await self.aclose()

    def __aiter__(self) -> Any:
        return _FeedIterator(self, self._leave)

    async def asend(self, value: None, /) -> RecordedEvent:
        return await self._events.asend(value)

    async def athrow(self, *error: Any) -> RecordedEvent:
        return await self._events.athrow(*error)

    async def aclose(self) -> None:
        await self._wait_for_closing()
        await self._events.aclose()

    async def _read(
        self, selection: EventFilter, follow: bool, restart: bool
    ) -> AsyncGenerator[RecordedEvent]:
        await self._wait_for_closing()
        (record,) = await self._cursors.get(self._key)
        saved = record.body.decode(errors="replace") if record else None
        reader = EventReader(self._core.log, selection, None if restart else saved)
        try:
            async with aclosing(reader.follow() if follow else reader.read()) as steps:
                async for event, self._given in steps:
                    if event is not None and await self._is_for_the_loop(event, selection):
                        yield event
                    self._done = self._given
                    if self._saver is None or self._saver.done():
                        self._saver = self._core.tasks.spawn(self._save_soon())
        finally:
            if self._saver is not None:
                self._saver.cancel()
            await self._save()

    async def _is_for_the_loop(self, event: RecordedEvent, selection: EventFilter) -> bool:
        """With `on_erased`, act on a notice here, so that the loop gets only what it asked for."""
        if self._on_erased is None:
            return True
        if event.type == "conversation.erased" and isawaitable(work := self._on_erased(event.key)):
            await work
        is_asked_for = selection.types is None or event.type in selection.types
        if event.type == DAMAGED and not is_asked_for:
            damage = f"a commit of {event.data['subject']} {event.data['cause']}"
            raise Quarantined(f"{damage}: run `chatledger verify`, or add {DAMAGED} to the types")
        return is_asked_for

    async def _save_soon(self) -> None:
        saved = None
        while saved is not self._done:
            await asyncio.sleep(_SAVE_SECONDS)
            saved = await self._save()

    async def _save(self) -> Cursor | None:
        """Returns what was saved. An outage costs no more than repeats."""
        if (cursor := self._done) is not None:
            with suppress(LogUnavailable):
                await self._cursors.put(self._key, str(cursor).encode())
                return cursor
        return None

    def _leave(self) -> None:
        """Nothing can be awaited here, so close among the tasks that the ledger waits for."""
        self._core.running.spawn(self._events.aclose()).set_name(self._closing)

    async def _wait_for_closing(self) -> None:
        if closing := [task for task in asyncio.all_tasks() if task.get_name() == self._closing]:
            await asyncio.wait(closing)


class _FeedIterator:
    """One `async for` over a feed. Leaving it closes the feed before another can read its place."""

    def __init__(self, feed: Feed, leave: Callable[[], None]) -> None:
        self._feed = feed
        self._leave = leave

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Any:
        return self._feed.asend(None)

    def __del__(self) -> None:
        with suppress(RuntimeError):  # The event loop has ended.
            asyncio.get_running_loop()
            self._leave()
