"""Reading the views. No answer is older than the log was when the question was asked."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ConversationId, key_of
from chatledger.errors import Conflict, LedgerError, UpgradeNeeded, ViewUnavailable
from chatledger.log.commit import START, Position, Record
from chatledger.store.snapshot import Snapshot
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.support.tasks import Tasks
from chatledger.views.history.monitoring import (
    conversations_under,
    quarantined,
    require_not_quarantined,
)
from chatledger.views.history.queries import MessageQuery, conversation_row, message_rows
from chatledger.views.memory import read_snapshot
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.generations import CheckpointMoved

P = ParamSpec("P")
T = TypeVar("T")

_MOST_WAITS = 5
"""A rebuild can undo one wait for the view. After this many, the row itself is wrong."""
_SNAPSHOT_SECONDS = 0.5
_PAUSE_SECONDS = 5
_LOOK_UP_SECONDS = 1


class ViewReader:
    """Reads the views. `seconds` bounds how long a read waits for its view, unless it is None."""

    def __init__(
        self, store: ViewStore, catch_up: ViewCatchUp, tasks: Tasks, seconds: float | None
    ) -> None:
        self._store = store
        self._catch_up = catch_up
        self._tasks = tasks
        self._seconds = seconds
        self._overdue: asyncio.Task[Snapshot | None] | None = None
        self._snapshots = CircuitBreaker(
            "the memory view does not answer, so conversations load from the log", _PAUSE_SECONDS
        )
        self._look_ups = CircuitBreaker(
            "the views do not answer, so the log is not checked against them", _PAUSE_SECONDS
        )

    async def read_stale(
        self,
        name: str | tuple[str, ...],
        query: Callable[Concatenate[Connection, int, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a query on the served generation of a view, however far behind that is.

        A query that joins several views is given the generation of the first.
        """
        store, names = self._store, (name,) if isinstance(name, str) else name

        def run(sql: Connection) -> T:
            return query(sql, store.served(sql, names[0]), *args, **kwargs)

        try:
            return await store.database.read(run)
        except ViewUnavailable:  # A view may only be new, rebuilt or deleted.
            for each in names:
                await store.progress(store.views[each])
            return await store.database.read(run)

    async def read_fresh(
        self,
        name: str | tuple[str, ...],
        query: Callable[Concatenate[Connection, int, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a query across conversations, once the view holds all that the log holds now."""
        store, names = self._store, (name,) if isinstance(name, str) else name

        def run(sql: Connection, first: int) -> tuple[list[int], T]:
            served = [first, *(store.served(sql, other) for other in names[1:])]
            return served, query(sql, first, *args, **kwargs)

        async with self._time_limit(names[-1]) as limit:
            while True:
                awaited = [(await store.progress(store.views[n]))[0].generation for n in names]
                await self._reach_end(names, limit)
                served, answer = await self.read_stale(names, run)
                if served == awaited:  # Else a rebuild may have set one back.
                    return answer

    async def messages(
        self, conversation: ConversationId, query: MessageQuery
    ) -> tuple[Row, list[Row]] | None:
        """A conversation's row and a page of its messages. None if it has no event."""
        log, history = self._store.log, self._store.views["history"]
        address = log.address(conversation)
        async with self._time_limit(history.name):
            head, waits = await log.head(address), 0
            while head is not None and not await log.is_erasure(head):
                found = await self.read_stale(history.name, _read_messages, head, query)
                if found is None:
                    if (waits := waits + 1) > _MOST_WAITS:
                        raise _mismatch(conversation)
                    await self._catch_up.reach(history, address.partition, head.seq)
                    head = await log.head(address) if waits > 1 else head  # It may be erased.
                elif found[0]["digest"] == head.digest:
                    return found
                else:  # The view has seen a later commit, which the log must then have as well.
                    head, waits = await log.head(address), 0
                    if head is not None and head.seq > found[0]["seq"]:
                        return found
                    if head is not None and head.digest != found[0]["digest"]:
                        await self.require_whole(conversation)
                        raise _mismatch(conversation)
            if head is None:
                await self.require_whole(conversation, START)
        return None

    async def conversations_of(self, user: str) -> list[ConversationId] | None:
        """All of a user's, in order of id. None if some damage hides whose conversation it is."""

        def query(sql: Connection, generation: int) -> list[ConversationId] | None:
            if not all(row["conversation"] for row in quarantined(sql, generation)):
                return None
            found = conversations_under(sql, generation, HoldTarget(user=key_of(user)))
            return sorted(set(found), key=str)

        return await self.read_fresh("history", query)

    async def snapshot(self, conversation: ConversationId) -> Snapshot | None:
        """The memory view's snapshot. Turns never wait long for it, and never fail without it."""
        is_overdue = self._overdue is not None and not self._overdue.done()
        if is_overdue or self._snapshots.is_open or self._look_ups.is_open:
            return None
        reading = self._tasks.spawn(self._read_snapshot(conversation))
        await asyncio.wait([reading], timeout=_SNAPSHOT_SECONDS)
        if reading.done():
            return reading.result()
        self._overdue = reading
        return None

    async def _read_snapshot(self, conversation: ConversationId) -> Snapshot | None:
        """A late answer is no outage: a new database is being migrated, or the process is busy."""
        try:
            with suppress(CheckpointMoved):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    return await self.read_stale("memory", read_snapshot, conversation.key)
        except (LedgerError, TimeoutError) as error:
            self._snapshots.trip(error)
        return None

    async def require_whole(
        self, conversation: ConversationId, head: Position | None = None
    ) -> None:
        """Raise `Damaged` if the views have commits of the conversation that the log has lost.

        `head` is where the log has just said that it ends. Views that are down prove nothing.
        """
        if self._look_ups.is_open:
            return
        losses = self._store.losses
        try:
            async with asyncio.timeout(None if self._seconds is None else _LOOK_UP_SECONDS):
                await self._store.require_own()
                copies, marks = await losses.look_up(conversation)
        except (ViewUnavailable, UpgradeNeeded, TimeoutError) as error:
            self._look_ups.trip(error)
            return
        await losses.require_whole(conversation, copies, marks, head)

    async def wait_for(self, name: str) -> None:
        """Return once the view holds all that the log holds now."""
        async with self._time_limit(name) as limit:
            await self._reach_end([name], limit)

    async def _reach_end(self, names: Sequence[str], limit: asyncio.Timeout) -> None:
        """A view on demand may have the whole log to take in, so each step renews the limit."""

        def renew() -> None:
            if self._seconds is not None and not limit.expired():
                limit.reschedule(asyncio.get_running_loop().time() + self._seconds)

        on_demand = any(self._store.views[name].on_demand for name in names)
        await self._catch_up.reach_end(names, renew if on_demand else None)

    @asynccontextmanager
    async def _time_limit(self, name: str) -> AsyncIterator[asyncio.Timeout]:
        try:
            async with asyncio.timeout(self._seconds) as limit:
                yield limit
        except TimeoutError:
            raise ViewUnavailable(
                f"the {name} view has not reached the log's head in {self._seconds} s: try again"
            ) from None


def _mismatch(conversation: ConversationId) -> Conflict:
    return Conflict(
        f"the history of {conversation} does not match the log: run `chatledger verify`"
    )


def _read_messages(
    sql: Connection, generation: int, head: Record, query: MessageQuery
) -> tuple[Row, list[Row]] | None:
    row = conversation_row(sql, generation, head.key)
    if row is None or row["seq"] < head.seq:
        require_not_quarantined(sql, generation, head.subject)
        return None
    return row, message_rows(sql, row, query)
