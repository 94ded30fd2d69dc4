"""The embedded NATS server, as an event loop sees it."""

import asyncio
import atexit
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from chatledger.embedded.process import ServerProcess
from chatledger.errors import LedgerError
from chatledger.settings import Settings
from chatledger.support.files import LockFile, data_dir_errors, make_data_dir

logger = logging.getLogger(__name__)
T = TypeVar("T")
_RETRY_SECONDS = 0.5


class EmbeddedServer:
    """A real nats-server on loopback, shared by everyone who uses the same data dir.

    The first user starts it, the others attach, and the last to leave stops it.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._membership: Membership | None = None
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
        return await self._in_thread(lambda: self._join() if self._membership else None)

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
        if (membership := self._membership) is not None:
            pid = membership.server_pid  # Read first, so that the answer is not about an older run.
            if await needs_restart():
                await self._in_thread(partial(membership.restart_server, pid))
                logger.warning("restarted nats-server, which had stopped after a failed write")

    def _join(self) -> str:
        if self._membership is None or self._membership.is_inherited:
            data_dir = make_data_dir(self._settings.data_dir)
            self._membership = Membership(data_dir, self._settings.nats_server_binary)
        return self._membership.ensure_server()

    def _leave(self) -> None:
        membership, self._membership = self._membership, None
        if membership is not None:
            membership.leave()

    async def _in_thread(self, step: Callable[[], T]) -> T:
        async with self._one_at_a_time:
            running = asyncio.get_running_loop().run_in_executor(None, step)
            try:
                return await asyncio.shield(running)
            finally:
                # A thread cannot be cancelled, and the next step must not overtake it.
                await asyncio.wait([running])


class Membership:
    """Counts as a user of a data dir's server from its creation until `leave`. Every method blocks.

    Every user holds a shared lock on `users.lock`, so the kernel keeps the count, also through a
    crash. Users come and go one at a time, through `gate.lock`, so nobody attaches to a server
    that the last user is stopping.
    """

    def __init__(self, data_dir: Path, binary: Path | None) -> None:
        self._data_dir = data_dir
        self._owner = os.getpid()
        folder = data_dir / "nats"
        with data_dir_errors(data_dir), ExitStack() as files:
            folder.mkdir(mode=0o700, exist_ok=True)
            # Kept open, so that the server can be stopped even if the folder is deleted.
            self._gate = files.enter_context(LockFile(folder / "gate.lock"))
            self._users = files.enter_context(LockFile(folder / "users.lock"))
            self._server = ServerProcess(
                files.enter_context(LockFile(folder / "server.pid")), binary
            )
            with self._gate.exclusive():
                self._users.acquire(shared=True)
            self._files = files.pop_all()
        atexit.register(self.leave)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, whose locks are really the parent's."""
        return os.getpid() != self._owner

    def ensure_server(self) -> str:
        """Start the server unless it runs, and return its URL."""
        with data_dir_errors(self._data_dir), self._gate.exclusive():
            return self._server.ensure_running().url

    @property
    def server_pid(self) -> str:
        """Tells one run of the server from the next."""
        return self._server.pid

    def restart_server(self, pid: str) -> None:
        """Restart that run of the server, unless another user has. On a full disk it stays up."""
        with data_dir_errors(self._data_dir), self._gate.exclusive():
            if self._server.pid == pid:
                self._server.require_room()
                self._server.stop()
            self._server.ensure_running()

    def leave(self) -> None:
        """Stop counting as a user, and stop the server if no other is left."""
        atexit.unregister(self.leave)
        with self._files:
            if self.is_inherited:
                return
            with self._gate.exclusive():
                self._users.release()
                if not self._users.is_held_elsewhere():
                    self._server.stop()
