"""Following conversations as they grow.

All followers of a conversation in this process share one core subscription and one short ring
of commits. Each keeps only its own position, and reads from the log what the ring cannot give
it. So a slow follower costs no memory and delays nobody, and a lost message leaves no gap.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, nullcontext, suppress

from nats.aio.msg import Msg

from chatledger.errors import Erased, LedgerError, LogUnavailable
from chatledger.log.address import LIVE_PREFIX, Address, tail_address
from chatledger.log.commit import HEADER, Commit, Position, Record
from chatledger.log.log import Log
from chatledger.log.tail import Tail
from chatledger.support.tasks import Tasks, is_set_within

_RING_COMMITS = 32
_RING_BYTES = 256 * 1024
_RECHECK_SECONDS = 3
_RETRY_SECONDS = 0.25
_LINGER_SECONDS = 0.1
_ACKNOWLEDGED_SECONDS = 0.002
"""The server repeats a commit just before it acknowledges it to the writer."""


class Channel:
    """The latest commits of one conversation, and the deltas of its open tail."""

    def __init__(self, log: Log, address: Address, tasks: Tasks) -> None:
        self._log = log
        self._tasks = tasks
        self._receiving: asyncio.Task[None] | None = None
        self._address = address
        self._ring: deque[Commit] = deque()
        self._ring_bytes = 0
        self._latest = 0
        self._news = asyncio.Event()
        self._news_or_delta = asyncio.Event()
        self._given_up: dict[str | None, LedgerError] = {}
        self._tail: Tail | None = None
        self._heard = 0
        self._stale = asyncio.Event()
        self._needs_tails = False
        self._owners = 0
        self.listeners = 0

    def offer(self, commit: Commit) -> None:
        """Hand the followers a commit that the log has acknowledged."""
        if commit.position.seq <= self._latest:
            return
        if commit.restated or (self._ring and commit.previous != self._ring[-1].position.digest):
            # The commits in the ring may hold what has been redacted.
            self._ring.clear()
            self._ring_bytes = 0
        self._ring.append(commit)
        self._ring_bytes += commit.size
        while len(self._ring) > _RING_COMMITS or self._ring_bytes - commit.size > _RING_BYTES:
            self._ring_bytes -= self._ring.popleft().size
        self._tail = Tail.opened_by(commit)
        self._announce(commit.position.seq)

    def offer_tail(self, tail: Tail) -> None:
        """Hand the followers the deltas of a tail that was open when the last of them landed."""
        self.offer(tail.opener)
        if self._tail and tail.opener.position.seq == self._latest and tail.seq > self._tail.seq:
            self._tail, self._heard = tail, self._heard + 1
            _pulse(self._news_or_delta)

    def give_up(self, turn_id: str, error: LedgerError) -> None:
        """Have those who follow this turn raise `error`, in place of waiting for its ending."""
        self._given_up[turn_id] = error
        self._announce(self._latest)

    @contextmanager
    def owned(self) -> Iterator[None]:
        """While the running turn is this process's, all of its deltas come through `offer_tail`."""
        self._owners += 1
        try:
            yield
        finally:
            self._owners -= 1
            self._announce(self._latest)  # A follower may be at the next turn's tail already.

    def position_before(self, version: int) -> Position | None:
        """Where to follow from to get `version` first, if the ring holds it."""
        for commit in self._ring:
            if commit.start_version <= version <= commit.position.version:
                return Position(commit.start_version - 1, commit.position.seq - 1, commit.previous)
        return None

    async def follow(
        self, position: Position, turn_id: str | None = None, *, deltas: bool = False
    ) -> AsyncGenerator[Commit]:
        """Every commit after `position`. An outage is waited out. Erasure or `give_up` ends it.

        With `deltas`, those of the open tail come too, and again in the commit that settles them.
        """
        self._receiving = self._receiving or self._tasks.spawn(self._run())
        async with aclosing(self._commits(position, turn_id, deltas)) as commits:
            async for commit in commits:
                if commit.first_version <= position.version and not commit.is_tombstone:
                    raise commit.damaged("lacks deltas that were shown, and then lost")
                position = commit.position
                yield commit
                if commit.is_tombstone:
                    raise Erased(f"the conversation {self._address.key} has been erased")

    async def _commits(
        self, position: Position, turn_id: str | None, deltas: bool
    ) -> AsyncGenerator[Commit]:
        shown = 0
        while True:
            if commit := self._after(position):
                commit.check_follows(position)
                position = commit.position
                yield commit
            elif self._latest <= position.seq:
                if deltas and (delta := self._delta_after(position, max(shown, position.version))):
                    shown = delta.position.version
                    yield delta
                elif error := self._given_up.get(turn_id):
                    raise error
                else:
                    await (self._news_or_delta if deltas else self._news).wait()
            else:
                before = position
                with suppress(LogUnavailable):
                    if head := await self._log.head(self._address):
                        async for commit in self._log.read(self._address, position, head):
                            position = commit.position
                            yield commit
                if position is before:
                    await asyncio.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        """Stop receiving. That began with the first follower."""
        if self._receiving is not None:
            self._receiving.cancel()

    async def _run(self) -> None:
        """Receive what the server repeats. That is at most once, so also ask when it is quiet."""
        connection, subject = self._log.connection, self._address.subject
        tails, has_tails = LIVE_PREFIX + tail_address(subject, "*").subject, False
        async with AsyncExitStack() as stack:
            listen = stack.enter_async_context
            await listen(connection.subscribed(LIVE_PREFIX + subject, self._repeated))
            while True:
                self._stale.clear()
                if self._needs_tails and not has_tails:
                    await listen(connection.subscribed(tails, self._repeated_delta))
                    has_tails = True
                with suppress(LogUnavailable):
                    await self._refresh()
                heard = None
                while heard != self._heard and not self._stale.is_set():
                    heard = self._heard
                    await is_set_within(self._stale, _RECHECK_SECONDS)

    async def _refresh(self) -> None:
        """What was read of a tail counts if its opener is the head both before and after."""
        read = None
        while head := await self._log.head(self._address):
            await self._receive(head)
            if read and read.opener.position.seq == head.seq:
                self.offer_tail(read)
                return
            if not (
                self._needs_tails and self._tail and self._tail.opener.position.seq == head.seq
            ):
                return
            read = await self._log.tails.read(self._tail)

    def _delta_after(self, position: Position, version: int) -> Commit | None:
        if (tail := self._tail) is None or tail.opener.position.version != position.version:
            return None
        if not (self._owners or self._needs_tails):
            self._needs_tails = True
            self._stale.set()
        return tail.commit_of(version + 1) if version < tail.version else None

    async def _repeated_delta(self, message: Msg) -> None:
        """A record that follows one we have is in an open tail. Any other must be confirmed."""
        headers, tail = message.headers or {}, self._tail
        seq, before = int(headers["Nats-Sequence"]), int(headers["Nats-Last-Sequence"])
        if tail is None or message.subject != LIVE_PREFIX + tail.address.subject:
            self._stale.set()
        elif tail.seq and tail.seq == before:
            record = Record(tail.address.subject, seq, headers.get(HEADER, ""), message.data)
            self.offer_tail(tail.after(record))
        elif seq > tail.seq:
            self._stale.set()

    def _after(self, position: Position) -> Commit | None:
        for commit in reversed(self._ring):
            if commit.position.seq <= position.seq:
                break
            if commit.start_version == position.version + 1:
                return commit
        return None

    async def _repeated(self, message: Msg) -> None:
        headers = message.headers or {}
        seq, header = int(headers["Nats-Sequence"]), headers.get(HEADER, "")
        if self._owners and seq > self._latest:  # Most likely its own, and about to be offered.
            await asyncio.sleep(_ACKNOWLEDGED_SECONDS)
        await self._receive(Record(self._address.subject, seq, header, message.data))

    async def _receive(self, record: Record) -> None:
        if record.seq > self._latest:
            try:
                self.offer(await self._log.open(record))
            except LedgerError:  # Each follower reads it for itself, and meets the error.
                self._announce(record.seq)

    def _announce(self, seq: int) -> None:
        self._latest, self._heard = max(self._latest, seq), self._heard + 1
        _pulse(self._news)
        _pulse(self._news_or_delta)


def _pulse(event: asyncio.Event) -> None:
    event.set()
    event.clear()


class LiveChannels:
    """The channels that this process has open."""

    def __init__(self, log: Log, tasks: Tasks) -> None:
        self._log = log
        self._tasks = tasks
        self._channels: dict[str, Channel] = {}

    @contextmanager
    def listen(self, address: Address) -> Iterator[Channel]:
        """Keep a conversation's channel open."""
        try:
            yield self._join(address)
        finally:
            self._leave(address)

    @contextmanager
    def starting(self, address: Address) -> Iterator[None]:
        """Start a turn in this block. Its owner and readers, who soon follow, then read nothing."""
        try:
            with self._join(address).owned():
                yield
        finally:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._leave, address)

    def offer(self, commit: Commit) -> None:
        """Show local followers a commit of this process, without waiting for the server's copy."""
        if found := self._channels.get(commit.subject):
            found.offer(commit)

    def offer_tail(self, tail: Tail) -> None:
        """Likewise for a delta."""
        if found := self._channels.get(tail.opener.subject):
            found.offer_tail(tail)

    def give_up(self, address: Address, turn_id: str, error: LedgerError) -> None:
        """Tell local followers of a turn that its ending could not be stored."""
        if found := self._channels.get(address.subject):
            found.give_up(turn_id, error)

    async def follow(
        self, address: Address, position: Position, *, owning: bool = False
    ) -> AsyncGenerator[Commit]:
        """Every commit after `position`, for ever. `owning` is for the running turn's owner."""
        with self.listen(address) as channel, channel.owned() if owning else nullcontext():
            async for commit in channel.follow(position):
                yield commit

    def _join(self, address: Address) -> Channel:
        if (channel := self._channels.get(address.subject)) is None:
            channel = self._channels[address.subject] = Channel(self._log, address, self._tasks)
        channel.listeners += 1
        return channel

    def _leave(self, address: Address) -> None:
        channel = self._channels[address.subject]
        channel.listeners -= 1
        if not channel.listeners:
            del self._channels[address.subject]
            channel.close()
