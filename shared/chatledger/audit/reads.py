"""Who read what: recording reads of other people's text, and listing them."""

import asyncio
import time
from collections.abc import AsyncGenerator, Hashable, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

import msgspec
from cachetools import LRUCache

from chatledger.audit.past import in_zone
from chatledger.core import Core
from chatledger.domain.events import AdminEvent
from chatledger.domain.ids import ConversationId, admin_record, key_of, user_id
from chatledger.domain.values import Json
from chatledger.errors import LedgerError, Unavailable
from chatledger.log.commit import Commit
from chatledger.log.erased_owners import erased_of
from chatledger.views.history.read_index import ANYONE, by_reader, indexed_through, latest_reads
from chatledger.views.pages import Page, check_limit, number_in
from chatledger.views.runner.verify import known_ids

Action = Literal["listed", "searched", "opened", "exported", "followed", "read"]
"""What a reader did. Release 0.2.0 did not tell, and its records are shown as `read`."""

QUIET_SECONDS = 60
"""For how long one record stands for the same action on the same thing, except for an export."""

_RECORD_SECONDS = 10
_REMEMBERED = 100_000
_SCAN_VERSIONS = 500
_LOOKED_UP = 64


class ReadNotRecorded(Unavailable):
    """A read is refused, because it would leave no trace."""

    code = "read_not_recorded"


class ReadRange(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a feed or an export was opened on. With no field, it is the whole ledger."""

    project: str | None = None
    user_key: str | None = None
    conversation_key: str | None = None
    types: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    cursor: str | None = None
    """Where it began."""

    @classmethod
    def of(
        cls,
        project: str | None = None,
        user: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        types: Iterable[str] | None = None,
        cursor: str | None = None,
    ) -> Self:
        """People are named only by key, since the record outlives their erasure."""
        keys = user and key_of(user_id(user)), conversation and key_of(conversation)
        return cls(project, *keys, tuple(types or ()), since, until, cursor)

    def covers(self, project: str | None, user: str, key: str | None) -> bool:
        """Whether it may hold text of this user, or of this one conversation of theirs."""
        return (
            (self.project is None or project in (None, self.project))
            and self.user_key in (None, key_of(user))
            and self.conversation_key in (None, key)
        )


class ReadConversation(msgspec.Struct, frozen=True):
    """A conversation that was read. It has no `id` once it is erased, or while views are down."""

    key: str
    id: str | None


class Read(msgspec.Struct, frozen=True):
    """One recorded read, of some `conversations` or of a `range`."""

    time: datetime
    actor: str
    credential: str | None
    """The key or account, by its id. Names need not be unique."""
    action: Action
    via: str
    conversations: list[ReadConversation]
    range: ReadRange | None


@dataclass(frozen=True, slots=True)
class Reader:
    """Who reads, by which route or command, and what they do there."""

    actor: str
    via: str
    credential: str | None = None
    action: Action = "opened"


@dataclass(frozen=True, slots=True)
class ReadQuery:
    """A read must meet every condition that is given."""

    conversation: ConversationId | None
    user: str | None
    actor: str | None
    since: datetime | None
    until: datetime | None


class ReadLog:
    """The `ledger.read` events. Each process remembers for itself what it has just recorded."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._recorded_at: LRUCache[Hashable, float] = LRUCache(_REMEMBERED)
        self._lock = asyncio.Lock()

    async def record(self, reader: Reader, what: Iterable[str] | ReadRange) -> None:
        """Record a read of a range, or of the conversations with these keys, before it is served.

        Raises some `Unavailable` if the log does not take it.
        """
        wanted = [what] if isinstance(what, ReadRange) else list(dict.fromkeys(what))
        if not self._unrecorded(reader, wanted):
            return
        try:
            # A page asks for many things at once, and the first of them records for all.
            async with asyncio.timeout(_RECORD_SECONDS), self._lock:
                if new := self._unrecorded(reader, wanted):
                    await self._append(reader, new)
        except Unavailable:
            raise
        except (LedgerError, TimeoutError) as error:
            cause = str(error) or "the log does not answer"
            raise ReadNotRecorded(f"this read cannot be recorded: {cause}") from error

    def extend(self, reader: Reader, recorded: ReadRange, cursor: str | None) -> None:
        """Let the record of a feed's page stand for the page that follows it at `cursor`."""
        following = msgspec.structs.replace(recorded, cursor=cursor)
        if (at := self._recorded_at.get(_cache_key(reader, recorded))) is not None:
            self._recorded_at[_cache_key(reader, following)] = at

    async def page(self, query: ReadQuery, limit: int, cursor: str | None) -> Page[Read]:
        """The reads that meet a query, newest first."""
        check_limit(limit)
        keys = await self._keys_of(query)
        found: list[tuple[str, Read]] = []
        async with aclosing(self._newest_first(cursor, _targets(query, keys))) as reads:
            async for place, read in reads:
                if len(found) > limit or (query.since and read.time < in_zone(query.since)):
                    break
                if _meets(read, query, keys):
                    found.append((place, read))
        items = await self._with_ids([read for _, read in found[:limit]])
        return Page(items, found[limit][0] if len(found) > limit else None)

    def _unrecorded(self, reader: Reader, wanted: Iterable[str | ReadRange]) -> list[object]:
        oldest = time.monotonic() - (0 if reader.action == "exported" else QUIET_SECONDS)
        return [e for e in wanted if self._recorded_at.get(_cache_key(reader, e), oldest) <= oldest]

    async def _append(self, reader: Reader, new: list[object]) -> None:
        what = {"range": new[0]} if isinstance(new[0], ReadRange) else {"conversations": new}
        details = {"action": reader.action, "via": reader.via, "credential": reader.credential}
        stored = msgspec.json.decode(msgspec.json.encode(details | what))
        await self._core.record_act(reader.actor, "ledger.read", stored, done=False)
        self._recorded_at.update((_cache_key(reader, each), time.monotonic()) for each in new)

    async def _keys_of(self, query: ReadQuery) -> set[str] | None:
        keys = None if query.conversation is None else {query.conversation.key}
        if query.user is None:
            return keys
        if (listed := await self._core.views.conversations_of(query.user)) is None:
            raise Unavailable("the history view cannot say now which conversations a user has")
        theirs = {each.key for each in listed} | {*await erased_of(self._core.vault, query.user)}
        return theirs if keys is None else keys & theirs

    async def _newest_first(
        self, cursor: str | None, targets: set[str] | None
    ) -> AsyncGenerator[tuple[str, Read]]:
        """Each read, with the cursor that begins at it, which is its version."""
        if (head := await self._core.log.head(self._core.log.address(admin_record()))) is None:
            return
        end = (await self._core.log.open(head)).position.version
        end = end if cursor is None else min(end, number_in(cursor))
        async with aclosing(self._commits(admin_record(), end, targets)) as commits:
            async for commit in commits:
                event = commit.events[0]  # Each act is a commit of its own.
                if event.type == "ledger.read":
                    yield str(commit.first_version), _read_of(commit, event)

    async def _commits(
        self, record: ConversationId, end: int, targets: set[str] | None
    ) -> AsyncGenerator[Commit]:
        """Commits from version `end` back. As far as the index reaches, only the targets'."""
        log, address, indexed = self._core.log, self._core.log.address(record), 0
        if targets is not None:
            with suppress(Unavailable):
                indexed = await self._core.views.read_stale("history", indexed_through, record.key)
        for last in range(end, indexed, -_SCAN_VERSIONS):
            first = max(indexed, last - _SCAN_VERSIONS) + 1
            for commit in reversed([c async for c in log.read_versions(address, first, last)]):
                yield commit
        last = min(end, indexed)
        while last and targets:
            wanted = record.key, targets, last, _LOOKED_UP
            found = await self._core.views.read_stale("history", latest_reads, *wanted)
            for each in await asyncio.gather(*(log.record_at(address, at.seq) for at in found)):
                yield await log.open(each)
            last = found[-1].version - 1 if len(found) == _LOOKED_UP else 0

    async def _with_ids(self, reads: list[Read]) -> list[Read]:
        ids: dict[str, str] = {}
        with suppress(Unavailable):
            await self._core.views.wait_for("history")
            keys = {each.key for read in reads for each in read.conversations}
            ids = await self._core.store.database.read(known_ids, sorted(keys))
        for read in reads:
            named = [ReadConversation(each.key, ids.get(each.key)) for each in read.conversations]
            read.conversations[:] = named
        return reads


def _cache_key(reader: Reader, what: object) -> Hashable:
    return reader.actor, reader.credential, reader.action, what


def _read_of(commit: Commit, event: AdminEvent) -> Read:
    details: Json = event.details
    listed = [ReadConversation(key, None) for key in details.get("conversations", ())]
    opened = msgspec.convert(details.get("range"), ReadRange | None)
    how = details["credential"], details.get("action", "read"), details["via"]
    return Read(commit.time, commit.actor, *how, listed, opened)


def _targets(query: ReadQuery, keys: set[str] | None) -> set[str] | None:
    """Where the index has every read that can meet the query. None if any read can."""
    if keys is None:
        return None if query.actor is None else {by_reader(query.actor)}
    if (named := query.conversation) is not None:
        return {named.key, key_of(named.user), ANYONE}
    return {*keys, key_of(str(query.user)), ANYONE}


def _meets(read: Read, query: ReadQuery, keys: set[str] | None) -> bool:
    if query.until and read.time >= in_zone(query.until):
        return False
    if query.actor is not None and query.actor not in (read.actor, read.credential):
        return False
    if keys is None or any(each.key in keys for each in read.conversations):
        return True
    if read.range is None:
        return False
    if (named := query.conversation) is not None:
        return read.range.covers(named.project, named.user, named.key)
    key = read.range.conversation_key
    return read.range.covers(None, str(query.user), key if key in keys else None)
