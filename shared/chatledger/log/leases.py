"""Leases: which owners and readers are still alive. They cost nothing until someone asks.

A process holds a name by keeping it in memory, outside the log. One that cares about a name calls
the roll every tenth of a lease, and holders answer. The lease lapses after ten rounds in a row with
no answer. A round in which the caller did not hear itself starts the count again, so an outage or
a pause on the caller's side never lapses anyone. An isolated node still echoes the call, so a
silent round also needs a barrier of its own.

A blocking model call or tool inside `async with chat.turn()` is a common mistake, and must not
cost the answer. A process that is frozen or dead has no thread to answer either.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from nats.aio.msg import Msg

from chatledger.domain.values import decode, encode
from chatledger.errors import LedgerError, LogUnavailable
from chatledger.log.connection import Connection, NoResponders
from chatledger.support.tasks import Tasks

_PING_SUBJECT = "chatledger.leases"
_ROUNDS = 10
_LISTENING_SECONDS = 0.5
_NAMES_PER_PING = 5000


async def is_anyone_connected(connection: Connection) -> bool:
    """Whether some process listens for the roll call, as every open ledger does."""
    try:
        await connection.request(_PING_SUBJECT, b"[]", seconds=_LISTENING_SECONDS)
    except NoResponders:
        return False
    except LogUnavailable:  # It was delivered, and nobody answers a call for no names.
        connection.require_up()
    return True


class _Watch:
    def __init__(self, name: str) -> None:
        self.name = name
        self.silent_rounds = 0
        self.lapsed = asyncio.Event()


class Leases:
    """The names that this process holds, and those it waits to see lapse."""

    def __init__(self, connection: Connection, seconds: float) -> None:
        self._connection = connection
        self.round_seconds = seconds / _ROUNDS
        self._inbox = connection.client.new_inbox()
        self._held: Counter[str] = Counter()
        self._watches: set[_Watch] = set()
        self._answered: set[str] = set()
        self._heard_self = False
        self.last_round_at = time.monotonic()

    async def start(self, tasks: Tasks) -> None:
        """Begin to answer, and to ask."""
        await self.answer_on(self._connection)
        await self._connection.subscribe(self._inbox, self._hear)
        tasks.spawn(self._ping_holders())

    async def answer_on(self, connection: Connection) -> None:
        """Answer the calls that reach this connection."""
        await connection.subscribe(_PING_SUBJECT, partial(self._answer, connection))

    def acquire(self, name: str) -> None:
        """Answer for `name` until it is released."""
        self._held[name] += 1

    def release(self, name: str) -> None:
        """Undo one `acquire`."""
        self._held[name] -= 1
        if not self._held[name]:
            del self._held[name]

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Answer for `name` inside the block."""
        self.acquire(name)
        try:
            yield
        finally:
            self.release(name)

    def holds(self, name: str) -> bool:
        """Whether this process answers for `name`."""
        return name in self._held

    async def is_held_anywhere(self, name: str) -> bool:
        """Whether any process answers one call for `name`. Silence is no proof of its death."""
        if self.holds(name):
            return True
        try:
            await self._connection.request(
                _PING_SUBJECT, encode([name]), seconds=_LISTENING_SECONDS
            )
        except LogUnavailable:
            return False
        return True

    def holds_any(self) -> bool:
        """Whether this process answers for anything."""
        return bool(self._held)

    async def wait_for_expiry(self, name: str) -> None:
        """Return once no process has answered for `name` for a whole lease."""
        self._watches.add(watch := _Watch(name))
        try:
            await watch.lapsed.wait()
        finally:
            self._watches.discard(watch)

    async def _ping_holders(self) -> None:
        while True:
            self.last_round_at = time.monotonic()
            asked = [watch for watch in self._watches if not self.holds(watch.name)]
            for watch in self._watches.difference(asked):
                watch.silent_rounds = 0
            self._answered, self._heard_self = set(), False
            names = list({watch.name for watch in asked})
            for start in range(0, len(names), _NAMES_PER_PING):
                call = encode(names[start : start + _NAMES_PER_PING])
                await self._connection.publish(_PING_SUBJECT, call, self._inbox)
            await asyncio.sleep(self.round_seconds)
            is_in_touch = self._heard_self and (
                self._answered.issuperset(names) or await self._connection.has_quorum()
            )
            for watch in asked:
                silent = is_in_touch and watch.name not in self._answered
                watch.silent_rounds = watch.silent_rounds + 1 if silent else 0
                if watch.silent_rounds >= _ROUNDS and not self.holds(watch.name):
                    watch.lapsed.set()

    async def _answer(self, connection: Connection, call: Msg) -> None:
        if call.reply == self._inbox:
            self._heard_self = True
        elif held := [name for name in decode(call.data) if self.holds(name)]:
            await connection.publish(call.reply, encode(held))

    async def _hear(self, answer: Msg) -> None:
        self._answered.update(decode(answer.data))


class LeaseKeepalive:
    """A thread that connects and answers the roll call only while the loop misses its rounds."""

    def __init__(
        self, leases: Leases, connect: Callable[[], Connection], most_seconds: float
    ) -> None:
        self._leases = leases
        self._connect = connect
        self._most_seconds = most_seconds
        self._dismissed = threading.Event()
        self._thread: threading.Thread | None = None

    def start_watching(self) -> None:
        """Start watching the loop, unless that has begun."""
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._watch, name="chatledger-deputy", daemon=True
            )
            self._thread.start()

    def stop_watching(self) -> None:
        """Let the thread end."""
        self._dismissed.set()

    def _watch(self) -> None:
        while not self._dismissed.wait(self._leases.round_seconds):
            if self._is_needed():
                with suppress(LedgerError):
                    asyncio.run(self._answer())

    async def _answer(self) -> None:
        connection = self._connect()
        try:
            await connection.open()
            await self._leases.answer_on(connection)
            while self._is_needed():  # noqa: ASYNC110 (a blocked loop cannot signal anything)
                await asyncio.sleep(self._leases.round_seconds)
        finally:
            await connection.close()

    def _is_needed(self) -> bool:
        """A loop that stays blocked for longer than any turn may take is given up on."""
        blocked = time.monotonic() - self._leases.last_round_at
        overdue = 2 * self._leases.round_seconds < blocked < self._most_seconds
        return overdue and self._leases.holds_any() and not self._dismissed.is_set()
