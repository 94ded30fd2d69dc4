"""Getting a conversation's state: from the cache, else from a snapshot, and then the log's tail."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from cachetools import LRUCache

from chatledger.domain.ids import ConversationId
from chatledger.fold import Snapshot, fold_through
from chatledger.log.commit import Damaged
from chatledger.log.log import Log
from chatledger.lru import weighed_cache

_CACHE_BYTES = 128 * 2**20

StoredSnapshot = Callable[[ConversationId], Awaitable[Snapshot | None]]


class Loader:
    """A snapshot is only ever a head start: without one the tail is longer, the state the same."""

    def __init__(self, log: Log, stored: StoredSnapshot) -> None:
        self._log = log
        self._stored = stored
        self._cache: LRUCache[str, Snapshot] = weighed_cache(_CACHE_BYTES)

    def cached(self, conversation: ConversationId) -> Snapshot | None:
        """What this process last knew. Other writers may have moved on."""
        return self._cache.get(conversation.key)

    def keep(self, conversation: ConversationId, snapshot: Snapshot) -> None:
        """Remember a snapshot that the log has just confirmed."""
        self._cache[conversation.key] = snapshot

    def forget_all(self) -> None:
        """Trust nothing that was learnt before now."""
        self._cache.clear()

    async def current(self, conversation: ConversationId) -> Snapshot:
        """The state at the conversation's head, as the stream's leader knows it."""
        known = self.cached(conversation)
        head = await self._log.head(self._log.address(conversation))
        empty = Snapshot.empty(str(conversation))
        if head is None:
            self._cache.pop(conversation.key, None)
            return empty
        if known is None and head.parse_header().first_version > 1:
            known = await self._stored(conversation)
            if known is not None and known.position.seq > head.seq:  # The view saw a later write.
                head = await self._log.head(self._log.address(conversation)) or head
        snapshot = None
        if known is not None and known.position.seq < head.seq:
            with suppress(Damaged):  # It may be the snapshot that is wrong. The log decides.
                snapshot = await fold_through(self._log, known, head)
        elif known is not None and known.position.digest == head.digest:
            snapshot = known
        snapshot = snapshot or await fold_through(self._log, empty, head)
        if (latest := self.cached(conversation)) is None or latest is known:
            self.keep(conversation, snapshot)
        return snapshot
