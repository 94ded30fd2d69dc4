"""The requests after a version, without folding the conversation up to there."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from chatledger.audit.past import LoggedRequest, Moment, PastState
from chatledger.domain.events import ModelRequested
from chatledger.domain.evolve import entry_of
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import Entry
from chatledger.errors import Erased
from chatledger.log.commit import Commit
from chatledger.log.log import Log

_UNREAD = Entry(0, 0, {"role": "user", "content": ""})
"""Fills the place of a message that was not read. A request that used it would fail its hash."""

Direction = Callable[[Commit], int | None]
"""Where something lies from a commit: below 0 earlier, above 0 later. None if it cannot tell."""


class PartialPast(PastState):
    """Holds only what its requests refer to, which it finds by bisecting the log.

    It has no `state`. A request's own hash proves that the right values were found.
    """

    def __init__(self, log: Log, conversation: ConversationId, after: int) -> None:
        super().__init__(conversation)
        self._log = log
        self._address = log.address(conversation)
        self._after = after
        self._before = 0
        """The sequence of the first commit that is read in order."""

    async def fetch(self, asked: LoggedRequest) -> None:
        """Read the earlier messages and values that a request needs."""
        for name, value in asked.event.literals():
            if isinstance(value, str) and name not in self.literals:
                await self._search(_towards_value(name))
        for reference in asked.event.references():
            await self._fetch_messages(reference)

    async def _fold(self, log: Log, at: Moment | None) -> AsyncGenerator[None]:
        async with aclosing(log.read_versions(self._address, self._after + 1)) as commits:
            async for commit in commits:
                if commit.is_tombstone:
                    raise Erased(f"{self.conversation} has been erased")
                self._before = self._before or commit.position.seq
                self._keep(commit)
                for version, event in enumerate(commit.events, commit.first_version):
                    self._track_requests(event, version, commit.time)
                yield

    def _keep(self, commit: Commit) -> None:
        if commit.attachments:
            self.with_attachments.append(commit)
        for entry in filter(None, map(entry_of, commit.events)):
            self.tree += [_UNREAD] * (entry.id - len(self.tree))
            self.tree[entry.id - 1] = entry
        for event in commit.events:
            if event.type == "model.requested":
                self._note_literals(event)

    async def _fetch_messages(self, reference: Any) -> None:
        match reference:
            case [int(first), int(last)]:
                pass
            case {"like": int(first)}:
                last = first
            case _:
                return
        missing = [number for number in range(first, last + 1) if not self._has(number)]
        if missing and (found := await self._search(_towards_message(missing[0]))):
            async with aclosing(self._commits(found.position.seq, self._before - 1)) as commits:
                while not self._has(missing[-1]) and (commit := await anext(commits, None)):
                    self._keep(commit)

    def _has(self, message_id: int) -> bool:
        return 0 < message_id <= len(self.tree) and self.tree[message_id - 1] is not _UNREAD

    async def _search(self, direction: Direction) -> Commit | None:
        low, high = 0, self._before - 1
        while low < high:
            middle, side = (low + high) // 2, None
            async with aclosing(self._commits(middle, high)) as commits:
                while side is None and (commit := await anext(commits, None)):
                    side = direction(commit)
            if side is None or side < 0 or commit is None:
                high = middle
            elif side > 0:
                low = commit.position.seq
            else:
                self._keep(commit)
                return commit
        return None

    async def _commits(self, after: int, through: int) -> AsyncGenerator[Commit]:
        """Most searches stop within a few commits, which are cheaper one by one."""
        pages = self._log.scanner.pages(self._address, after, through, few=True)
        async with aclosing(pages):
            async for page in pages:
                for record in page:
                    yield await self._log.open(record)


def _towards_message(message_id: int) -> Direction:
    def direction(commit: Commit) -> int | None:
        if not (ids := [entry.id for entry in map(entry_of, commit.events) if entry]):
            return None
        return (message_id > ids[-1]) - (message_id < ids[0])

    return direction


def _towards_value(name: str) -> Direction:
    """A request gives a value by hash only if the turn's request before it had that value too.

    So between one that lacks it and a later one that has it, some request spells it out.
    """

    def direction(commit: Commit) -> int | None:
        asked = [e for e in commit.events if isinstance(e, ModelRequested) and e.purpose is None]
        values = [value for event in asked for each, value in event.literals() if each == name]
        if any(isinstance(value, dict) for value in values):
            return 0
        return -1 if values else 1 if asked else None

    return direction
