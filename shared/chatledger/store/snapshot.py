"""Folding commits into state: the one way that writers, views and replay get a `Conversation`."""

from collections.abc import Iterable
from contextlib import aclosing
from functools import reduce
from itertools import chain
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from chatledger.domain.deltas import JOURNAL, Delta
from chatledger.domain.events import Event, TurnEnding
from chatledger.domain.evolve import ImpossibleEvent, entry_of, evolve, stamp
from chatledger.domain.ids import ConversationId
from chatledger.domain.state import Conversation, Entry, TreeNeeded
from chatledger.domain.values import memory_size
from chatledger.log.commit import START, Commit, Damaged, Position, Record
from chatledger.log.log import Log
from chatledger.log.tail import Tail


class CachedTree(Struct, frozen=True, eq=False):
    """The messages that one commit added, linked to those before them."""

    added: tuple[Entry, ...] = ()
    before: "CachedTree | None" = None
    weight: int = 0
    """Roughly the bytes that it keeps alive, with those before."""

    def __repr__(self) -> str:
        """The default would recurse through every link."""
        return f"CachedTree(weight={self.weight})"

    def after(self, events: Iterable[Event]) -> "CachedTree":
        """The tree with the messages that these events add."""
        if not (added := tuple(filter(None, map(entry_of, events)))):
            return self
        return CachedTree(added, self, self.weight + sum(entry.weight for entry in added))

    def entries(self) -> tuple[Entry, ...]:
        """Every message, in order."""
        link, runs = self, [self.added]
        while link.before is not None:
            link = link.before
            runs.append(link.added)
        return tuple(chain.from_iterable(reversed(runs)))


class Snapshot(NamedTuple):
    """A conversation's state, and the place in the log that it reflects."""

    state: Conversation
    position: Position
    tree: CachedTree | None = None
    """Every message, once a rule has needed them: one move of the head is seldom the last."""
    tail: Tail | None = None
    """The open tail. `state` has its deltas, and `position` is that of its opener."""
    opened: Conversation | None = None
    """The state without those deltas, if there are any."""
    cut_short: str | None = None
    """A turn whose tail was settled with fewer deltas than this process had seen in it."""

    @classmethod
    def empty(cls, conversation: str) -> "Snapshot":
        """A conversation before its first event."""
        return cls(Conversation(conversation), START)

    @property
    def has_lost_deltas(self) -> bool:
        """Whether the running turn's answer has a hole in it."""
        turn = self.state.running
        return bool(turn and (turn.id == self.cut_short or (self.tail and self.tail.broken)))

    def after(self, commit: Commit, state: Conversation) -> "Snapshot":
        """The snapshot at the next commit, given the state after its events."""
        tree = self.tree.after(commit.events) if self.tree else None
        return Snapshot(stamp(state, commit.time), commit.position, tree)

    def with_tail(self, tail: Tail, state: Conversation | None = None) -> "Snapshot":
        """The snapshot with more of its tail, and the state after that, if it is known."""
        if not (new := tail.deltas[self.state.version - self.position.version :]):
            return self._replace(tail=tail)
        state = state or reduce(evolve, [delta.event for delta in new], self.state)
        opened = self.opened or self.state
        return self._replace(state=stamp(state, new[-1].time), tail=tail, opened=opened)

    def without_tail(self) -> "Snapshot":
        """The snapshot as of `position`."""
        return Snapshot(self.opened or self.state, self.position, self.tree)

    def with_full_tree(self) -> Conversation:
        """The state, with the tree if that is cached. This takes time for every message."""
        return replace(self.state, tree=self.tree.entries()) if self.tree else self.state

    def without_tree(self) -> "Snapshot":
        """The bounded part, which is fit to store."""
        return self._replace(tree=None)

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        state = self.state
        values = (state.slots, state.variables, state.settings)
        held = state.memory.weight + sum(map(memory_size, filter(None, values)))
        held += _draft_weight(state.running.draft) if state.running else 0
        held += 200 * (len(state.receipts) + len(state.queue) + len(state.literals))
        held += self.tail.size + 1000 * len(self.tail.deltas) if self.tail else 0
        return 2000 + held + (self.tree.weight if self.tree else 0)


def _draft_weight(draft: Delta) -> int:
    """Estimate a draft's bytes. This runs on every delta, so a journal's entries count as 40."""
    if JOURNAL not in (other := draft.get("other", {})):
        return memory_size(draft)
    return memory_size({**draft, "other": other | {JOURNAL: None}}) + 40 * len(other[JOURNAL])


async def fold(log: Log, snapshot: Snapshot, commit: Commit) -> Snapshot:
    """The snapshot after one more commit. A redaction's marker has it all folded again."""
    if commit.restated:
        snapshot = Snapshot.empty(commit.conversation)._replace(tree=CachedTree())
        for _, earlier in commit.restated:
            snapshot = await fold(log, snapshot, earlier)
        snapshot = snapshot.without_tree()
    if commit.packed:
        snapshot = snapshot._replace(state=with_packed(snapshot.state, commit))
    try:
        try:
            state = reduce(evolve, commit.events, snapshot.state)
        except TreeNeeded:
            snapshot = await with_tree(log, snapshot)
            state = reduce(evolve, commit.events, snapshot.with_full_tree())
    except ImpossibleEvent as error:
        raise commit.damaged(f"is impossible: {error}") from None
    return snapshot.after(commit, state)


def with_packed(state: Conversation, commit: Commit) -> Conversation:
    """The state after a commit's deltas. If it ends their turn, only their count matters."""
    turn = commit.packed and commit.packed.turn_id
    if any(isinstance(event, TurnEnding) and event.turn_id == turn for event in commit.events):
        return replace(state, version=state.version + commit.first_version - commit.start_version)
    try:
        return reduce(evolve, [delta.events[0] for delta in commit.deltas()], state)
    except ImpossibleEvent as error:
        raise commit.damaged(f"is impossible: {error}") from None


async def fold_through(log: Log, snapshot: Snapshot, head: Record) -> Snapshot:
    """The snapshot after every commit up to `head`. It has no tree, so it is fit to store."""
    address = log.address(ConversationId.parse(snapshot.state.id))
    seen, cut_short, snapshot = snapshot.state, snapshot.cut_short, snapshot.without_tail()
    async for commit in log.read(address, snapshot.position, head):
        if commit.first_version <= seen.version and seen.running:
            cut_short = seen.running.id
        snapshot = await fold(log, snapshot, commit)
    return snapshot._replace(tree=None, cut_short=cut_short)


async def fold_to(log: Log, snapshot: Snapshot, version: int) -> Snapshot:
    """Fold commits from the log onto `snapshot`, up to the one that holds `version`."""
    address = log.address(ConversationId.parse(snapshot.state.id))
    if snapshot.position.version < version and (head := await log.head(address)):
        async with aclosing(log.read(address, snapshot.position, head)) as commits:
            async for commit in commits:
                snapshot = await fold(log, snapshot, commit)
                if snapshot.position.version >= version:
                    break
    return snapshot


async def with_tree(log: Log, snapshot: Snapshot) -> Snapshot:
    """The snapshot with every message that the conversation had by then."""
    if snapshot.tree:
        return snapshot
    state, tree = snapshot.state, CachedTree()
    if state.last_id:
        address = log.address(ConversationId.parse(state.id))
        async for commit in log.read_versions(address, last=snapshot.position.version):
            if commit.is_tombstone:
                raise Damaged(commit.subject, commit.position.seq, "has erased what came before")
            if commit.restated:  # What was read so far may not have been removed yet.
                tree = CachedTree().after(e for _, each in commit.restated for e in each.events)
            tree = tree.after(commit.events)
    return snapshot._replace(tree=tree)
