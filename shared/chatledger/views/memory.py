"""The memory view: a snapshot of each conversation's state, so a cold load reads only the tail.

Messages have rows of their own, written once, so that a turn does not rewrite all of them.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Row, bindparam, null, select

from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import decode
from chatledger.log.commit import Commit, Position
from chatledger.log.log import Log
from chatledger.store.snapshot import Snapshot, fold, fold_to
from chatledger.views.sql.bulk import insert, upsert
from chatledger.views.sql.column_values import json_value
from chatledger.views.sql.tables import memory_messages, memory_states
from chatledger.views.view import rows_of


class _StoredState(msgspec.Struct):
    """A state without its messages, and where they go."""

    state: Conversation
    preamble: int
    older: int


@dataclass(slots=True)
class MemoryProjection:
    """`snapshot` is None while the state is too large for its row, and must be refolded."""

    generation: int
    key: str
    conversation: str
    position: Position
    snapshot: Snapshot | None
    saved: tuple[Entry, ...] = ()

    @property
    def held(self) -> bool:
        return self.snapshot is not None and self.snapshot.state.held

    @property
    def weight(self) -> int:
        return self.snapshot.weight if self.snapshot else 0

    async def apply(self, commit: Commit, log: Log) -> None:
        if self.snapshot is None:
            self.snapshot = await fold_to(log, self.conversation, self.position.version)
        self.snapshot = await fold(log, self.snapshot, commit)
        self.position = commit.position


class MemoryView:
    """Keeps `memory_states` and `memory_messages`."""

    name = "memory"
    gather_seconds = 0.25
    on_demand = False
    tables = (memory_states, memory_messages)

    def start(self, generation: int, key: str, first: Commit) -> MemoryProjection:
        empty = Snapshot.empty(first.conversation)
        return MemoryProjection(generation, key, first.conversation, empty.position, empty)

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, MemoryProjection]:
        # `evolve` never reads what a held message says, so the bodies can stay in the database.
        return _load(sql, generation, keys, with_bodies=False)

    def save(self, sql: Connection, projections: Collection[MemoryProjection]) -> None:
        states, added, dropped = [], [], []
        for projection in projections:
            if projection.snapshot is None:
                continue
            state = projection.snapshot.state
            ours = {"generation": projection.generation, "conversation_key": projection.key}
            new, gone = _difference(projection.saved, state.memory.entries)
            projection.saved = state.memory.entries
            states.append(ours | _state_row(state, projection.position))
            added += [ours | _message_row(entry) for entry in new]
            dropped += [ours | {"id": entry.id} for entry in gone]
        if dropped:
            key = [column == bindparam(column.name) for column in memory_messages.primary_key]
            sql.execute(memory_messages.delete().where(*key), dropped)
        insert(sql, memory_messages, added)
        upsert(sql, memory_states, states)


def read_snapshot(sql: Connection, generation: int, key: str) -> Snapshot | None:
    """A conversation's stored snapshot, if all of it fitted in its rows."""
    projection = _load(sql, generation, [key], with_bodies=True).get(key)
    return projection.snapshot if projection else None


def _load(
    sql: Connection, generation: int, keys: Collection[str], *, with_bodies: bool
) -> dict[str, MemoryProjection]:
    c = memory_messages.c
    columns = (c.conversation_key, c.id, c.parent_id, c.role, c.is_generated, c.size, c.origin)
    query = select(*columns, c.body if with_bodies else null())
    query = query.where(rows_of(memory_messages, generation, keys)).order_by(*columns[:2])
    entries: defaultdict[str, list[Entry]] = defaultdict(list)
    incomplete = set()
    for key, number, parent, role, generated, size, origin, body in sql.execute(query).all():
        if with_bodies and body is None:
            incomplete.add(key)
        message = decode(body) if body else {"role": role}
        entries[key].append(Entry(number, parent, message, generated, size, origin))
    rows = sql.execute(select(memory_states).where(rows_of(memory_states, generation, keys)))
    return {
        row.conversation_key: _projection(row, tuple(entries[row.conversation_key]))
        for row in rows
        if row.conversation_key not in incomplete
    }


def _projection(row: Row[tuple[object, ...]], entries: tuple[Entry, ...]) -> MemoryProjection:
    position, snapshot = Position(row.version, row.seq, row.digest), None
    try:
        stored = msgspec.json.decode(row.state or "", type=_StoredState)
    except msgspec.DecodeError:
        pass  # It was too large to store, or has been damaged. Either way the log has it.
    else:
        preamble, rest = entries[: stored.preamble], entries[stored.preamble :]
        older, recent = rest[: stored.older], rest[stored.older :]
        memory = replace(stored.state.memory, preamble=preamble, older=older, recent=recent)
        snapshot = Snapshot(replace(stored.state, memory=memory), position)
    return MemoryProjection(
        row.generation, row.conversation_key, row.conversation, position, snapshot, entries
    )


def _difference(
    saved: tuple[Entry, ...], held: tuple[Entry, ...]
) -> tuple[Collection[Entry], Collection[Entry]]:
    """The entries to add and those to drop."""
    if held[: len(saved)] == saved:
        return held[len(saved) :], ()
    old, new = {entry.id for entry in saved}, {entry.id for entry in held}
    return [e for e in held if e.id not in old], [e for e in saved if e.id not in new]


def _state_row(state: Conversation, position: Position) -> dict[str, object]:
    memory = state.memory
    bare = replace(state, memory=replace(memory, preamble=(), older=(), recent=()))
    cell = json_value(_StoredState(bare, len(memory.preamble), len(memory.older)))
    return {"conversation": state.id, "state": cell, **position._asdict()}


def _message_row(entry: Entry) -> dict[str, object]:
    return {
        "id": entry.id,
        "parent_id": entry.parent,
        "role": entry.role,
        "is_generated": entry.generated,
        "size": entry.size,
        "origin": entry.origin,
        "body": json_value(entry.message),
    }
