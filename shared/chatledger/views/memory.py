"""The memory view: a snapshot of each conversation's state, so a cold load reads only the tail.

A snapshot lists its messages, each with a checksum. What they say is stored once, in history.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from zlib import crc32

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, bindparam, select

from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json, encode
from chatledger.log.commit import Commit, Position
from chatledger.log.log import Log
from chatledger.store.snapshot import Snapshot, fold, fold_to
from chatledger.views.history.queries import stored_messages
from chatledger.views.sql.bulk import upsert
from chatledger.views.sql.column_values import json_value
from chatledger.views.sql.tables import memory_states
from chatledger.views.view import rows_of

_Listed = tuple[int, int, str, bool, int, str | None, int]
"""An entry, with the role in place of the message, and then the message's checksum."""
_WEIGHT_PER_BYTE = 4
"""Roughly what a byte of JSON keeps alive once it is decoded."""
_ONE = select(memory_states).where(
    memory_states.c.generation == bindparam("of"),
    memory_states.c.conversation_key == bindparam("key"),
)


class MessagesMissing(Exception):
    """History lacks messages of the snapshot at `seq`, or has them otherwise than the log."""

    def __init__(self, seq: int) -> None:
        self.seq = seq


class _StoredState(msgspec.Struct):
    """A state without its entries, and then those of its preamble, `older` and `recent`."""

    state: Conversation
    entries: tuple[list[_Listed], list[_Listed], list[_Listed]]

    @property
    def listed(self) -> dict[int, _Listed]:
        return {entry[0]: entry for entry in chain(*self.entries)}

    def with_messages(self, said: Mapping[int, Json]) -> Conversation:
        """A message that is not in `said` has only its role, which is all that `evolve` reads."""
        preamble, older, recent = (
            tuple(
                Entry(number, parent, said.get(number) or {"role": role}, generated, size, origin)
                for number, parent, role, generated, size, origin, _ in part
            )
            for part in self.entries
        )
        memory = replace(self.state.memory, preamble=preamble, older=older, recent=recent)
        return replace(self.state, memory=memory)


@dataclass(slots=True)
class MemoryProjection:
    """`snapshot` is None while the state is too large for its row, and must be refolded."""

    generation: int
    key: str
    conversation: str
    position: Position
    snapshot: Snapshot | None
    weight: int = 2000
    """It only grows. One that is dropped from the cache comes back without its messages' text."""
    listed: dict[int, _Listed] = field(default_factory=dict)
    """The entries that have been saved. Only this knows the checksums of those without text."""

    @property
    def held(self) -> bool:
        return self.snapshot is not None and self.snapshot.state.held

    async def apply(self, commit: Commit, log: Log) -> None:
        before = self.snapshot or await fold_to(log, self.conversation, self.position.version)
        after = await fold(log, before, commit)
        self.weight += _WEIGHT_PER_BYTE * commit.size
        if self.snapshot is None or after.tree or commit.restated:  # It has read more than this.
            self.weight = after.weight
        self.snapshot, self.position = after, commit.position

    def stored(self, state: Conversation) -> _StoredState:
        """A state of this conversation, as its row holds it."""
        memory, known = state.memory, self.listed.get
        preamble, older, recent = (
            [known(entry.id) or self._list(entry) for entry in part]
            for part in (memory.preamble, memory.older, memory.recent)
        )
        bare = replace(state, memory=replace(memory, preamble=(), older=(), recent=()))
        return _StoredState(bare, (preamble, older, recent))

    def _list(self, entry: Entry) -> _Listed:
        role, checksum = entry.message["role"], _checksum(entry.message)
        listed = (entry.id, entry.parent, role, entry.generated, entry.size, entry.origin, checksum)
        return self.listed.setdefault(entry.id, listed)


class MemoryView:
    """Keeps `memory_states`."""

    name = "memory"
    gather_seconds = 0.25
    on_demand = False
    tables = (memory_states,)

    def start(self, generation: int, key: str, first: Commit) -> MemoryProjection:
        empty = Snapshot.empty(first.conversation)
        return MemoryProjection(generation, key, first.conversation, empty.position, empty)

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, MemoryProjection]:
        rows = sql.execute(select(memory_states).where(rows_of(memory_states, generation, keys)))
        return {row.conversation_key: _projection(row) for row in rows}

    def save(self, sql: Connection, projections: Collection[MemoryProjection]) -> None:
        rows = [
            {
                "generation": each.generation,
                "conversation_key": each.key,
                "conversation": each.conversation,
                "state": json_value(each.stored(each.snapshot.state)),
                **each.position._asdict(),
            }
            for each in projections
            if each.snapshot is not None
        ]
        upsert(sql, memory_states, rows)


def read_snapshot(sql: Connection, generation: int, key: str, history: int) -> Snapshot | None:
    """A conversation's stored snapshot, with its messages from that generation of history."""
    row = sql.execute(_ONE, {"of": generation, "key": key}).first()
    if row is None or (stored := _stored(row)) is None:
        return None
    listed = stored.listed
    said = stored_messages(sql, history, key, list(listed)) if listed else {}
    if any(_checksum(said.get(number)) != entry[-1] for number, entry in listed.items()):
        raise MessagesMissing(row.seq)
    return Snapshot(stored.with_messages(said), Position(row.version, row.seq, row.digest))


def _checksum(message: Json | None) -> int:
    return crc32(encode(message))


def _stored(row: Row[tuple[object, ...]]) -> _StoredState | None:
    """None if it was too large to store, or has been damaged. Either way the log has it."""
    try:
        return msgspec.json.decode(row.state or "", type=_StoredState)
    except msgspec.DecodeError:
        return None


def _projection(row: Row[tuple[object, ...]]) -> MemoryProjection:
    position = Position(row.version, row.seq, row.digest)
    found = MemoryProjection(row.generation, row.conversation_key, row.conversation, position, None)
    if stored := _stored(row):
        found.snapshot = Snapshot(stored.with_messages({}), position)
        found.weight, found.listed = found.snapshot.weight, stored.listed
    return found
