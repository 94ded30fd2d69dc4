"""Keeping a process's leases while its event loop is blocked.

A blocking model call or tool inside `async with chat.turn()` is a common mistake, and must not
cost the answer. A process that is frozen or dead has no thread to answer either.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from chatledger.errors import LedgerError
from chatledger.log.connection import Connection
from chatledger.log.leases import Leases


class Deputy:
    """A thread that connects and answers the roll call only while the loop misses its rounds."""

    def __init__(
        self, leases: Leases, connect: Callable[[], Connection], most_seconds: float
    ) -> None:
        self._leases = leases
        self._connect = connect
        self._most_seconds = most_seconds
        self._dismissed = threading.Event()
        self._thread: threading.Thread | None = None

    def stand_by(self) -> None:
        """Start watching the loop, unless that has begun."""
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._watch, name="chatledger-deputy", daemon=True
            )
            self._thread.start()

    def dismiss(self) -> None:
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
