"""Barriers: the proof that a replicated stream still has a leader that its majority follows.

A leader that is cut off goes on answering reads after its successor has taken writes. A barrier
asks to delete sequence 0, which never exists. That changes nothing and needs no room, but it is
answered only once a majority has agreed on it. See "Partitions" in docs/architecture.md.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from chatledger.errors import LogUnavailable


class Barriers:
    """Keeps one barrier in flight for each stream. Those who come meanwhile share the next."""

    def __init__(self, send: Callable[[str], Awaitable[None]]) -> None:
        self._send = send
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sent = Counter[str]()
        self._passed = Counter[str]()

    async def wait(self, stream: str, seconds: float) -> None:
        """Return once a barrier that was sent after this call has passed."""
        earlier = self._sent[stream]
        try:
            async with asyncio.timeout(seconds), self._turns[stream]:
                if self._passed[stream] <= earlier:
                    self._sent[stream] += 1
                    await self._send(stream)
                    self._passed[stream] = self._sent[stream]
        except TimeoutError:
            raise LogUnavailable(f"no majority of the NATS nodes answers for {stream}") from None
