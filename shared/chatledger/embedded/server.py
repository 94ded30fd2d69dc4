"""The embedded NATS server, as an event loop sees it."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from chatledger.embedded.data_dir import prepare_data_dir
from chatledger.embedded.membership import Membership

if TYPE_CHECKING:
    from chatledger.settings import Settings

T = TypeVar("T")


class EmbeddedServer:
    """A real nats-server on loopback, shared by everyone who uses the same data dir.

    The first user starts it, the others attach, and the last to leave stops it.
    """

    def __init__(self, settings: "Settings") -> None:
        self._settings = settings
        self._membership: Membership | None = None
        self._one_at_a_time = asyncio.Lock()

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
        return await self._in_thread(self._revive)

    async def stop(self) -> None:
        """Leave. For the last user, this returns when the server has exited."""
        await self._in_thread(self._leave)

    def _join(self) -> str:
        if self._membership is None or self._membership.is_inherited:
            data_dir = prepare_data_dir(self._settings)
            self._membership = Membership(data_dir, self._settings.nats_server_binary)
        return self._membership.ensure_server()

    def _revive(self) -> str | None:
        return None if self._membership is None else self._join()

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
