"""In-memory caches: one bounded by bytes, and one whose items are soon read again."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Protocol, TypeVar

from cachetools import LRUCache

V = TypeVar("V")

_TRUSTED_SECONDS = 5
"""A change is announced at once. This bounds the harm of an announcement that is lost."""


class ShortLivedCache(Generic[V]):
    """Keeps what `read` returns for a few seconds, or until it is told of a change."""

    def __init__(self, read: Callable[[str], Awaitable[V]], most_items: int) -> None:
        self._read = read
        self._known = LRUCache[str, tuple[V, float]](most_items)

    async def get(self, name: str) -> V:
        """The item, which is read only if it is unknown or has expired."""
        if (entry := self._known.get(name)) is None:
            return await self.fresh(name)
        value, until = entry
        return value if time.monotonic() < until else await self._refresh(name, value)

    async def fresh(self, name: str) -> V:
        """The item as its source has it now."""
        known = self._known  # If `forget_all` is called meanwhile, this result is dropped too.
        value = await self._read(name)
        known[name] = value, time.monotonic() + _TRUSTED_SECONDS
        return value

    def forget_all(self) -> None:
        """Read each item again when it is next needed."""
        self._known = LRUCache(self._known.maxsize)

    async def _refresh(self, name: str, expired: V) -> V:
        return await self.fresh(name)

    def _extend(self, name: str, value: V) -> None:
        self._known[name] = value, time.monotonic() + _TRUSTED_SECONDS


class HasWeight(Protocol):
    """Something that knows roughly how many bytes it keeps alive."""

    @property
    def weight(self) -> int:
        """The bytes."""


W = TypeVar("W", bound=HasWeight)


def size_bounded_cache(most_bytes: int) -> LRUCache[Any, W]:
    """An item that is larger than the whole cache is held alone."""
    return LRUCache(most_bytes, getsizeof=lambda item: min(item.weight, most_bytes))
