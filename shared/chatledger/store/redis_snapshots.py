"""Snapshots in Redis. They are written behind the turn, and losing them costs only time.

A conversation is written at most twice a second, and not at all past about 4 MiB. A cold load waits
0.1 s for Redis at most, and after a failure goes without it for 5 s. Entries are trusted.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from redis import RedisError
from redis.asyncio import Redis

from chatledger.domain.state import Conversation
from chatledger.domain.values import encode
from chatledger.errors import Misconfigured, Unavailable
from chatledger.log.commit import Position
from chatledger.log.log import Log
from chatledger.store.snapshot import Snapshot
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.support.tasks import Tasks

_LAYOUT = 3
"""Raise it when `Conversation` or `evolve` changes, so that older entries are never read."""
_MOST_WEIGHT = 4 * 2**20
"""Encoding a larger snapshot would hold up other turns."""
_MOST_UNWRITTEN = 10_000
_GATHER_SECONDS = 0.5
_READ_SECONDS = 0.1
_WRITE_SECONDS = 1
_PAUSE_SECONDS = 5
_Entry = tuple[Conversation, Position]


class RedisSnapshots:
    """One entry for each conversation, which expires `ttl_seconds` after it was last written."""

    def __init__(self, log: Log, url: str, ttl_seconds: int) -> None:
        try:
            self._redis = Redis.from_url(url)
        except ValueError:  # Its text may quote the password.
            raise Misconfigured("CHATLEDGER_REDIS_URL is not like redis://host:6379/0") from None
        self._log = log
        self._ttl_seconds = ttl_seconds
        self._unwritten: dict[str, Snapshot] = {}
        self._offered, self._writing = asyncio.Event(), asyncio.Lock()
        self._breaker = CircuitBreaker("Redis is left out for a while", _PAUSE_SECONDS)
        self._tasks = Tasks()
        self._tasks.spawn(self._write_behind())

    async def load(self, key: str) -> Snapshot | None:
        """The entry of the conversation with this key, if Redis has it and answers at once."""
        if not self._breaker.is_open:
            with suppress(Unavailable, msgspec.DecodeError, UnicodeDecodeError):
                async with self._answering(_READ_SECONDS):
                    data: Any = await self._redis.get(self._name(key))
                if data and (keyring := self._log.keyring):
                    data = keyring.views.open(data, self._name(key))
                return Snapshot(*msgspec.json.decode(data, type=_Entry)) if data else None
        return None

    def offer(self, key: str, snapshot: Snapshot) -> None:
        """Write this soon, unless a later snapshot of the conversation comes first."""
        if snapshot.state.running or snapshot.weight > _MOST_WEIGHT or self._breaker.is_open:
            return
        if len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten[self._name(key)] = snapshot
            self._offered.set()

    def withdraw(self, key: str) -> None:
        """Do not write what was offered of this conversation."""
        self._unwritten.pop(self._name(key), None)

    async def delete(self, key: str) -> None:
        """Remove a conversation's entry, or raise `Unavailable`."""
        self.withdraw(key)
        async with self._writing, self._answering(_WRITE_SECONDS):
            await self._redis.delete(self._name(key))

    async def flush(self) -> None:
        """Write what was offered. If Redis does not take it, it is dropped."""
        try:
            while self._unwritten:
                async with self._writing, self._answering(_WRITE_SECONDS):
                    await self._write_some()
        except Unavailable:
            self._unwritten.clear()

    async def aclose(self) -> None:
        """Write what is left, and disconnect."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WRITE_SECONDS):
                await self.flush()
        await self._tasks.close()
        await self._redis.aclose()

    async def _write_behind(self) -> None:
        while await self._offered.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            self._offered.clear()
            await self.flush()

    async def _write_some(self) -> None:
        """One round trip's worth, so that turns get the event loop in between."""
        pipeline, weight = self._redis.pipeline(transaction=False), 0
        while self._unwritten and weight < _MOST_WEIGHT // 8:
            name, snapshot = self._unwritten.popitem()
            data, keyring = encode((snapshot.state, snapshot.position)), self._log.keyring
            pipeline.set(
                name, keyring.views.seal(data, name) if keyring else data, ex=self._ttl_seconds
            )
            weight += snapshot.weight
        await pipeline.execute()

    @asynccontextmanager
    async def _answering(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (RedisError, OSError) as error:
            self._breaker.trip(Unavailable(type(error).__name__))  # Its text may quote the URL.
            raise Unavailable("Redis does not answer: check CHATLEDGER_REDIS_URL") from None

    def _name(self, key: str) -> str:
        return f"chatledger:snapshot:{_LAYOUT}:{self._log.layout.epoch}:{key}"
