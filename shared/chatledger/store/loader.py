"""Loading a conversation's state: from a cache, else a snapshot, and the rest from the log."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Protocol

from cachetools import LRUCache
from msgspec.structs import replace

from chatledger.domain.idempotency import find_receipt, receipt_of
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import MAX_RECEIPTS, Conversation, TreeNeeded, WriteReceipt
from chatledger.errors import Misconfigured
from chatledger.log.attachments import Value, with_attachments
from chatledger.log.commit import Damaged, Position, Record
from chatledger.log.log import Log
from chatledger.log.tail import Tail
from chatledger.store.snapshot import Snapshot, fold_through, with_tree
from chatledger.support.caches import size_bounded_cache

if TYPE_CHECKING:
    from chatledger.store.redis_snapshots import RedisSnapshots

RETRY_PERIOD = timedelta(days=1)
"""A retry is recognised for at least this long, however many writes came between."""

_CACHE_BYTES = 96 * 2**20
_RECEIPT_CACHE_BYTES = 16 * 2**20
_FIRST_STEP = 256


StoredSnapshot = Callable[[ConversationId], Awaitable[Snapshot | None]]
"""Gives the memory view's snapshot of a conversation, if it has one."""


class LossCheck(Protocol):
    """Raises if the conversation is known to have gone further than `head`, or the log's head."""

    async def __call__(
        self, conversation: ConversationId, head: Position | None = None, /
    ) -> None: ...


class Loader:
    """Loads and caches state. A snapshot only saves reading: the log alone gives the same state."""

    def __init__(
        self,
        log: Log,
        stored: StoredSnapshot | None,
        require_whole: LossCheck,
        redis: "RedisSnapshots | None" = None,
    ) -> None:
        self._log = log
        self._stored = stored
        self.require_whole = require_whole
        self._redis = redis
        self._cache: LRUCache[str, Snapshot] = size_bounded_cache(_CACHE_BYTES)
        self._receipts = ReceiptIndex(log)

    def cached(self, conversation: ConversationId) -> Snapshot | None:
        """What this process last knew. Other writers may have moved on."""
        return self._cache.get(conversation.key)

    def keep(self, conversation: ConversationId, snapshot: Snapshot) -> None:
        """Remember a snapshot that the log has just confirmed."""
        if snapshot.tree and snapshot.tree.weight > _CACHE_BYTES:  # It would grow without end.
            snapshot = snapshot.without_tree()
        self._cache[conversation.key] = snapshot
        self._receipts.follow(conversation.key, snapshot.state)
        if self._redis:
            self._redis.offer(conversation.key, snapshot.without_tree())

    def assume_new(self, conversation: ConversationId) -> None:
        """For an id just made at random: its first write need ask neither the log nor a view."""
        self._cache[conversation.key] = Snapshot.empty(str(conversation))

    async def with_tree(self, conversation: ConversationId, snapshot: Snapshot) -> Snapshot:
        """The snapshot with every message. They stay with it for as long as it is cached."""
        whole = await with_tree(self._log, snapshot)
        if self.cached(conversation) is snapshot:  # It may have been erased or passed meanwhile.
            self._cache[conversation.key] = whole
        return whole

    async def with_attachments(self, conversation: ConversationId, value: Value) -> Value:
        """Messages from the state, with the data of their attachments, which is never cached."""
        return await with_attachments(self._log, self._log.address(conversation), value)

    async def with_receipt(
        self, conversation: ConversationId, state: Conversation, key: str
    ) -> Conversation:
        """The state, with the receipt for `key` put back if it was dropped too soon for a retry."""
        receipt = await self._receipts.older(conversation, state, key)
        return replace(state, receipts=(receipt, *state.receipts)) if receipt else state

    async def erase(self, key: str) -> None:
        """Remove this process's copy of a conversation and Redis's, or raise `Unavailable`."""
        self._drop(key)
        if self._redis:
            await self._redis.delete(key)

    def forget(self, key: str) -> None:
        """Drop this process's copy of a conversation, also one that waits to go to Redis."""
        self._drop(key)
        if self._redis:
            self._redis.withdraw(key)

    def forget_all(self) -> None:
        """Trust nothing that was learnt before now."""
        self._cache.clear()
        self._receipts.clear()

    async def state(self, conversation: ConversationId) -> Conversation:
        """The state at the conversation's head, for a caller that needs no position."""
        return (await self.current(conversation)).state

    async def whole_state(self, conversation: ConversationId) -> Conversation:
        """The current state, able to give every message of every branch."""
        snapshot = await self.current(conversation)
        try:
            snapshot.state.whole_tree()
        except TreeNeeded:
            return (await self.with_tree(conversation, snapshot)).with_full_tree()
        return snapshot.state

    async def current(self, conversation: ConversationId) -> Snapshot:
        """The state at the conversation's head, as the stream's leader knows it."""
        address = self._log.address(conversation)
        head = await self._log.head(address)
        while True:
            snapshot = await self._at(conversation, head)
            if (tail := snapshot.tail) is None:
                return snapshot
            tail = await self._log.tails.read(tail)
            head = await self._log.head(address)
            if head and head.seq == snapshot.position.seq:  # Else the tail may have been trimmed.
                latest = snapshot.with_tail(tail)
                if self.cached(conversation) is snapshot:
                    self.keep(conversation, latest)
                return latest

    async def _at(self, conversation: ConversationId, head: Record | None) -> Snapshot:
        """The state at a head, with as much of its tail as is known already."""
        cached = known = self.cached(conversation)
        empty = Snapshot.empty(str(conversation))
        if head is None:
            self._drop(conversation.key)
            await self.require_whole(conversation, empty.position)
            return empty
        if head.is_tombstone:
            self._drop(conversation.key)
            position = (await self._log.open(head)).position
            return Snapshot(Conversation(empty.state.id, position.version, erased=True), position)
        if known is None and head.parse_header().first_version > 1:
            known = await self._starting_snapshot(conversation)
        if known is not None and known.position.seq > head.seq:  # It has seen a later write.
            head = await self._log.head(self._log.address(conversation)) or head
        snapshot = None
        if known is not None and known.position.seq < head.seq:
            with suppress(Damaged):  # It may be the snapshot that is wrong. The log decides.
                snapshot = await fold_through(self._log, known, head)
        elif known is not None and known.position.digest == head.digest:
            snapshot = known
        snapshot = snapshot or await fold_through(self._log, empty, head)
        if cached is None or (
            snapshot is not cached and snapshot.position.version <= cached.position.version
        ):
            await self.require_whole(conversation, snapshot.position)
        if snapshot.state.running and not snapshot.tail:
            snapshot = snapshot._replace(tail=Tail.opened_by(await self._log.open(head)))
        latest = self.cached(conversation)
        if latest is None or (latest is known and snapshot is not known):
            self.keep(conversation, snapshot)
        return snapshot

    def _drop(self, key: str) -> None:
        self._cache.pop(key, None)
        self._receipts.forget(key)

    async def _starting_snapshot(self, conversation: ConversationId) -> Snapshot | None:
        snapshot = await self._redis.load(conversation.key) if self._redis else None
        if snapshot is None and self._stored:
            snapshot = await self._stored(conversation)
        return snapshot if snapshot and snapshot.state.id == str(conversation) else None


@asynccontextmanager
async def open_loader(
    log: Log,
    stored: StoredSnapshot | None,
    redis_url: str | None,
    redis_ttl_seconds: int,
    require_whole: LossCheck,
) -> AsyncIterator[Loader]:
    """A loader whose cold loads ask Redis and then `stored`, as far as each is given."""
    if redis_url is None:
        yield Loader(log, stored, require_whole)
        return
    try:
        from chatledger.store.redis_snapshots import RedisSnapshots
    except ModuleNotFoundError:
        raise Misconfigured("CHATLEDGER_REDIS_URL needs: pip install 'chatledger[redis]'") from None
    async with aclosing(RedisSnapshots(log, redis_url, redis_ttl_seconds)) as redis:
        yield Loader(log, stored, require_whole, redis)


@dataclass(slots=True)
class _Day:
    """One conversation's receipts up to version `through`, oldest first, with their times."""

    through: int = 0
    receipts: OrderedDict[str, tuple[WriteReceipt, datetime]] = field(default_factory=OrderedDict)

    @property
    def weight(self) -> int:
        return 500 + 400 * len(self.receipts)

    def reaches(self, state: Conversation) -> bool:
        """Whether every receipt that `state` has dropped was seen here."""
        return len(state.receipts) < MAX_RECEIPTS or state.receipts[0].version <= self.through + 1

    def advance(self, state: Conversation) -> None:
        """Take the receipts that are new in `state`, and drop those that have expired."""
        now = datetime.now(UTC)
        while self.receipts and next(iter(self.receipts.values()))[1] < now - RETRY_PERIOD:
            self.receipts.popitem(last=False)
        for receipt in state.receipts:
            if receipt.version > self.through:
                self.receipts.setdefault(receipt.key, (receipt, now))
        self.through = max(self.through, state.version)


class ReceiptIndex:
    """The last day's receipts, for conversations that wrote more than their state can hold.

    It is a cache over the log, of only those conversations whose callers bring their own keys.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._days: LRUCache[str, _Day] = size_bounded_cache(_RECEIPT_CACHE_BYTES)

    async def older(
        self, conversation: ConversationId, state: Conversation, key: str
    ) -> WriteReceipt | None:
        """The receipt for `key`, if it is too old for `state` but its write may yet be retried."""
        # Starting before the state is full spares a warm conversation from ever reading the log.
        if len(state.receipts) < MAX_RECEIPTS // 2 or find_receipt(state, key):
            return None
        day = self._days.get(conversation.key) or _Day()
        if not day.reaches(state):
            await self._read(conversation, day, state.receipts[0].version)
        day.advance(state)
        self._days[conversation.key] = day
        return day.receipts[key][0] if key in day.receipts else None

    def follow(self, key: str, state: Conversation) -> None:
        """Keep up with an indexed conversation, so that its next keyed write needs no read."""
        day = self._days.get(key)
        if day and state.receipts and state.receipts[-1].version > day.through:
            if day.reaches(state):
                day.advance(state)
            self._days[key] = day  # Weighs it again.

    def forget(self, key: str) -> None:
        """Drop what is known of one conversation."""
        self._days.pop(key, None)

    def clear(self) -> None:
        """Drop what is known of every conversation."""
        self._days.clear()

    async def _read(self, conversation: ConversationId, day: _Day, last: int) -> None:
        since = datetime.now(UTC) - RETRY_PERIOD
        first, step = last, _FIRST_STEP
        while first > day.through + 1 and await self._is_since(conversation, first, since):
            first, step = max(first - step, day.through + 1), 2 * step
        async for commit in self._log.read_versions(self._log.address(conversation), first, last):
            for version, event in enumerate(commit.events, commit.first_version):
                if commit.time >= since and (receipt := receipt_of(event, version)):
                    day.receipts.setdefault(receipt.key, (receipt, commit.time))

    async def _is_since(self, conversation: ConversationId, version: int, time: datetime) -> bool:
        commits = self._log.read_versions(self._log.address(conversation), version, version)
        async with aclosing(commits):
            commit = await anext(commits, None)
        return commit is not None and commit.time >= time
