"""The memory view: a snapshot of each conversation's state, so that a cold load reads little log.

Writing a snapshot takes time in proportion to its size. So the next is due only once the commits
since the last would take about as long to read, which makes every commit's share the same.
The rule counts only commits, and so a rebuild takes the same snapshots.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection, select

from chatledger.domain.state import Conversation
from chatledger.domain.values import encode
from chatledger.log.commit import START, Commit, Position, checksum
from chatledger.log.log import Log
from chatledger.store.snapshot import Snapshot, fold, fold_to
from chatledger.views.sql.bulk import Row, insert, upsert
from chatledger.views.sql.tables import MAX_VALUE_BYTES, memory_heads, memory_snapshots
from chatledger.views.view import rows_of

_COMMIT_BYTES = 4096
"""Fetching a commit from the log, however small, counts as reading this much."""
_PART_CHARACTERS = MAX_VALUE_BYTES // 4
_SLOW_TO_LOAD = {"head.moved", "message.pinned", "conversation.archived", "conversation.redacted"}
"""A snapshot follows each of these, since applying one may take the whole conversation."""


class _Stored(msgspec.Struct):
    """A snapshot as JSON."""

    state: Conversation
    position: Position = START


@dataclass(slots=True)
class MemoryProjection:
    """One conversation, at `position`. It keeps no state current until a snapshot is due."""

    generation: int
    key: str
    conversation: str
    position: Position = START
    due_in: int = 0
    """The bytes of commits after which the next snapshot is taken."""
    stored: str = ""
    """The last snapshot as it is stored, for as long as `current` is not known."""
    current: Snapshot | None = None
    unsaved: Snapshot | None = None

    @property
    def weight(self) -> int:
        return self.current.weight if self.current else 2000 + len(self.stored)

    async def apply(self, commit: Commit, log: Log) -> None:
        self.due_in -= _COMMIT_BYTES + commit.size
        is_due = self.due_in < 0 or any(event.type in _SLOW_TO_LOAD for event in commit.events)
        if is_due and self.current is None:
            last = _decoded(self.stored) or Snapshot.empty(self.conversation)
            self.current, self.stored = await fold_to(log, last, self.position.version), ""
            commit.check_follows(self.current.position)
        if self.current is not None:
            self.current = await fold(log, self.current, commit)
            if is_due:
                self.unsaved, self.due_in = self.current, self.current.state.memory.size
        self.position = commit.position

    def head_row(self) -> Row:
        """Its row of `memory_heads`."""
        named = {"conversation": self.conversation, "snapshot_due_in": self.due_in}
        return self._key_columns() | named | self.position._asdict()

    def snapshot_rows(self) -> Iterator[Row]:
        """The snapshot that is not yet saved, if any, in parts that any database takes."""
        text, self.unsaved = _encoded(self.unsaved) if self.unsaved else "", None
        for part, at in enumerate(range(0, len(text), _PART_CHARACTERS)):
            yield self._key_columns() | {"part": part, "text": text[at : at + _PART_CHARACTERS]}

    def _key_columns(self) -> Row:
        return {"generation": self.generation, "conversation_key": self.key}


class MemoryView:
    """Keeps `memory_heads` and `memory_snapshots`."""

    name = "memory"
    gather_seconds = 0.25
    on_demand = False
    tables = (memory_heads, memory_snapshots)

    def start(self, generation: int, key: str, first: Commit) -> MemoryProjection:
        return MemoryProjection(generation, key, first.conversation)

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, MemoryProjection]:
        rows = sql.execute(
            select(memory_heads).where(rows_of(memory_heads, generation, keys))
        ).all()
        stored = _read_stored(sql, generation, [row.conversation_key for row in rows])
        return {
            key: MemoryProjection(generation, key, name, Position(*at), due_in, stored[key])
            for _, key, name, *at, due_in in rows
        }

    def save(self, sql: Connection, projections: Collection[MemoryProjection]) -> None:
        upsert(sql, memory_heads, [each.head_row() for each in projections])
        if parts := [row for each in projections for row in each.snapshot_rows()]:
            keys = {row["conversation_key"] for row in parts}
            replaced = rows_of(memory_snapshots, parts[0]["generation"], keys)
            sql.execute(memory_snapshots.delete().where(replaced))
            insert(sql, memory_snapshots, parts)


def read_snapshot(sql: Connection, generation: int, key: str) -> Snapshot | None:
    """A conversation's last snapshot. None if it has none or it is damaged: the log has it all."""
    return _decoded(_read_stored(sql, generation, [key])[key])


def _read_stored(sql: Connection, generation: int, keys: Sequence[str]) -> defaultdict[str, str]:
    c, stored = memory_snapshots.c, defaultdict[str, str](str)
    query = select(c.conversation_key, c.text).where(rows_of(memory_snapshots, generation, keys))
    for key, text in sql.execute(query.order_by(c.conversation_key, c.part)):
        stored[key] += text
    return stored


def _encoded(snapshot: Snapshot) -> str:
    """A line of JSON, and a line with its checksum, so that no damaged row reaches a model."""
    json = encode(_Stored(snapshot.state, snapshot.position))
    return f"{json.decode()}\n{checksum(json)}"


def _decoded(text: str) -> Snapshot | None:
    """An earlier release's row has no checksum. Only `accept-loss` reads those, for the holds."""
    json, _, expected = text.encode().partition(b"\n")
    with suppress(msgspec.DecodeError, RecursionError):
        if expected.decode() in ("", checksum(json)):
            stored = msgspec.json.decode(json, type=_Stored)
            return Snapshot(stored.state, stored.position)
    return None
