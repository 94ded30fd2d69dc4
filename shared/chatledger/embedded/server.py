"""The embedded NATS server, as an event loop sees it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from chatledger.embedded.process import ServerProcess
from chatledger.errors import LedgerError
from chatledger.settings import Settings
from chatledger.support.files import make_data_dir

logger = logging.getLogger(__name__)
T = TypeVar("T")
_RETRY_SECONDS = 0.5


class EmbeddedServer:
    """A real nats-server on loopback, shared by everyone who uses the same data dir.

    The first user starts it, the others attach, and the last to leave stops it.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: ServerProcess | None = None
        self._one_at_a_time = asyncio.Lock()
        self._check_requested = asyncio.Event()

    async def start(self) -> str:
        """Start the server or attach to it. The URL that is returned holds the token."""
        try:
            return await self._in_thread(self._join)
        except BaseException:
            await self.stop()
            raise

    async def revive(self) -> str | None:
        """Start the server again if it has died, and return its URL, or None after `stop`.

        The URL stays the same unless something else has taken the port.
        """
        return await self._in_thread(lambda: self._join() if self._process else None)

    async def request_check(self) -> None:
        """Have `supervise` look at the server."""
        self._check_requested.set()

    async def supervise(self, needs_restart: Callable[[], Awaitable[bool]]) -> None:
        """On each request, start a dead server or restart a stuck one, until it works."""
        last_failure = None
        while await self._check_requested.wait():
            self._check_requested.clear()
            try:
                await self._repair(needs_restart)
                last_failure = None
            except LedgerError as error:
                if str(error) != last_failure:
                    logger.error("cannot restart nats-server yet", extra={"cause": str(error)})
                last_failure = str(error)
                await asyncio.sleep(_RETRY_SECONDS)
                self._check_requested.set()

    async def stop(self) -> None:
        """Leave. For the last user, this returns when the server has exited."""
        await self._in_thread(self._leave)

    async def _repair(self, needs_restart: Callable[[], Awaitable[bool]]) -> None:
        await self.revive()
        if (process := self._process) is not None:
            pid = process.pid  # Read first, so that the answer is not about an older run.
            if await needs_restart():
                await self._in_thread(partial(process.ensure_running, pid))
                logger.warning("restarted nats-server, which had stopped after a failed write")

    def _join(self) -> str:
        if self._process is None or self._process.is_inherited:
            data_dir = make_data_dir(self._settings.data_dir)
            self._process = ServerProcess(data_dir, self._settings.nats_server_binary)
        return self._process.ensure_running()

    def _leave(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.leave()

    async def _in_thread(self, step: Callable[[], T]) -> T:
        async with self._one_at_a_time:
            running = asyncio.get_running_loop().run_in_executor(None, step)
            try:
                return await asyncio.shield(running)
            finally:
                # A thread cannot be cancelled, and the next step must not overtake it.
                await asyncio.wait([running])
