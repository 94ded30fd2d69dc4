"""The memory view: a snapshot of each conversation's state, so that a cold load reads little log.

Writing a snapshot takes time in proportion to its size. So the next is due only once the commits
since the last would take about as long to read, which makes every commit's share the same.
The rule counts only commits, and so a rebuild takes the same snapshots.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import Connection, select

from chatledger.domain.state import Conversation
from chatledger.domain.values import encode
from chatledger.log.commit import START, Commit, Position, checksum
from chatledger.log.log import Log
from chatledger.store.snapshot import Snapshot, fold, fold_to
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.tables import MAX_VALUE_BYTES, memory_heads, memory_snapshots
from chatledger.views.view import Projection, View, rows_of

_COMMIT_BYTES = 4096
"""Fetching a commit from the log, however small, counts as reading this much."""
_PART_CHARACTERS = MAX_VALUE_BYTES // 4
_SLOW_TO_LOAD = {"head.moved", "message.pinned", "conversation.archived", "conversation.redacted"}
"""A snapshot follows each of these, since applying one may take the whole conversation."""


class _Stored(msgspec.Struct):
    """A snapshot as JSON."""

    state: Conversation
    position: Position = START


class MemoryProjection(Projection):
    """One conversation. It keeps no state current until a snapshot is due."""

    stored = ""
    """The last snapshot as it is stored, for as long as `_current` is not known."""
    _current: Snapshot | None = None
    _unsaved: Snapshot | None = None

    @property
    def weight(self) -> int:
        return self._current.weight if self._current else 2000 + len(self.stored)

    async def apply(self, commit: Commit, log: Log) -> None:
        row = self.row
        row["snapshot_due_in"] -= _COMMIT_BYTES + commit.size
        is_due = row["snapshot_due_in"] < 0 or any(e.type in _SLOW_TO_LOAD for e in commit.events)
        if is_due and self._current is None:
            last = _decoded(self.stored) or Snapshot.empty(self.conversation)
            self._current, self.stored = await fold_to(log, last, self.position.version), ""
            commit.check_follows(self._current.position)
        if self._current is not None:
            self._current = await fold(log, self._current, commit)
            if is_due:
                self._unsaved = self._current
                row["snapshot_due_in"] = self._current.state.memory.size

    def prepare_save(self) -> None:
        """A snapshot is stored in parts that any database takes."""
        super().prepare_save()
        if self._unsaved:
            text, self._unsaved = _encoded(self._unsaved), None
            self.empty(memory_snapshots)
            for part, at in enumerate(range(0, len(text), _PART_CHARACTERS)):
                self.add(memory_snapshots, part=part, text=text[at : at + _PART_CHARACTERS])


class MemoryView(View[MemoryProjection]):
    """Keeps `memory_heads` and `memory_snapshots`."""

    name = "memory"
    tables = (memory_heads, memory_snapshots)
    projection = MemoryProjection

    def first_columns(self, first: Commit) -> Row:
        """`snapshot_due_in` is the bytes of commits after which the next snapshot is taken."""
        return {"snapshot_due_in": 0}

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, MemoryProjection]:
        found = super().load(sql, generation, keys)
        for key, text in _read_stored(sql, generation, [*found]).items():
            found[key].stored = text
        return found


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
