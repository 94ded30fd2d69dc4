"""Folding commits into state: the one way that writers, views and replay get a `Conversation`."""

from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from chatledger.domain.evolve import ImpossibleEvent, entry_of, evolve, stamp
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import Conversation, Entry, TreeNeeded
from chatledger.log.commit import START, Commit, Damaged, Position, Record
from chatledger.log.log import Log


class Snapshot(NamedTuple):
    """A conversation's state, and the place in the log that it reflects."""

    state: Conversation
    position: Position
    tree: tuple[Entry, ...] | None = None
    """Every message, once `fold` has needed them: one move of the head is seldom the last."""

    @classmethod
    def empty(cls, conversation: str) -> "Snapshot":
        """A conversation before its first event."""
        return cls(Conversation(conversation), START)

    @classmethod
    def after(cls, commit: Commit, state: Conversation) -> "Snapshot":
        """The snapshot at `commit`, given the state after its events."""
        return cls(stamp(state, commit.time), commit.position)

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        memory = self.state.memory
        held = memory.size + 800 * len(memory.recent) + 200 * len(self.state.receipts)
        return 2000 + held + (sum(entry.size + 800 for entry in self.tree) if self.tree else 0)


async def fold(log: Log, snapshot: Snapshot, commit: Commit) -> Snapshot:
    """The snapshot after one more commit."""
    state = snapshot.state if snapshot.tree is None else replace(snapshot.state, tree=snapshot.tree)
    try:
        try:
            state = reduce(evolve, commit.events, state)
        except TreeNeeded:
            state = reduce(evolve, commit.events, await with_tree(log, snapshot))
    except ImpossibleEvent as error:
        raise commit.damaged(f"is impossible: {error}") from None
    return Snapshot(stamp(state, commit.time), commit.position, state.tree)


async def fold_through(log: Log, snapshot: Snapshot, head: Record) -> Snapshot:
    """The snapshot after every commit up to `head`. It has no tree, so it is fit to store."""
    address = log.address(ConversationId.parse(snapshot.state.id))
    async for commit in log.read(address, snapshot.position, head):
        snapshot = await fold(log, snapshot, commit)
    return Snapshot(snapshot.state, snapshot.position)


async def fold_to(log: Log, conversation: str, version: int) -> Snapshot:
    """The snapshot at the end of the commit that holds `version`, from the log alone."""
    snapshot, address = (
        Snapshot.empty(conversation),
        log.address(ConversationId.parse(conversation)),
    )
    async for commit in log.read_versions(address, last=version):
        snapshot = await fold(log, snapshot, commit)
    return snapshot


async def with_tree(log: Log, snapshot: Snapshot) -> Conversation:
    """The snapshot's state, lent every message that the conversation had by then."""
    state, tree = snapshot.state, []
    if state.last_id:
        address = log.address(ConversationId.parse(state.id))
        async for commit in log.read_versions(address, last=state.version):
            if commit.is_tombstone:
                raise Damaged(commit.subject, commit.position.seq, "has erased what came before")
            tree += [entry for event in commit.events if (entry := entry_of(event))]
    return replace(state, tree=tuple(tree))
