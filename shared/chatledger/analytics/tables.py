"""The tables that can be exported: their columns, and how events become their rows."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, Protocol, get_args

from sqlalchemy import TableClause

from chatledger.analytics import usage
from chatledger.domain.events import STATUS_OF
from chatledger.domain.ids import key_of
from chatledger.domain.messages import text_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.views.history.costs import TURN
from chatledger.views.reader import ViewReader
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import time_value

TableName = Literal["events", "messages", "turns", "calls", "chores", "conversations"]
ColumnType = Literal["text", "integer", "number", "time", "json"]
Columns = Mapping[str, ColumnType]

_OWNER_COLUMNS: Columns = {
    "conversation": "text",
    "user": "text",
    "project": "text",
    "session": "text",
}
_CALL: Columns = {"status": "text", "model": "text", "created_at": "time"}
_COST: Columns = {
    **dict.fromkeys(("prompt_tokens", "completion_tokens", "cached_tokens"), "integer"),
    "cost": "number",
    "cache_write_tokens": "integer",
}
_JOB_OUTCOMES = ("summary.created", "profile.updated", "model.failed", "side.ended")


class ExportTable(Protocol):
    """Each row comes from one event, so a cursor into the log gives each row once."""

    columns: Columns
    types: Sequence[str] | None

    def time_of(self, row: Row) -> datetime:
        """The time that `since` and `until` bound."""
        time: datetime = row["created_at"]
        return time

    async def rows(self, events: Sequence[RecordedEvent]) -> list[Row]:
        """The rows of the next events."""


def table_named(name: TableName, views: ViewReader) -> ExportTable:
    """A table, ready for one export."""
    tables: dict[str, ExportTable] = {
        "events": Events(),
        "messages": Messages(),
        "turns": Turns(views),
        "calls": Calls(views, in_turns=True),
        "chores": Calls(views, in_turns=False),
    }
    if name not in tables:
        raise InvalidInput(f"table must be one of {', '.join(get_args(TableName))}, not {name!r}")
    return tables[name]


class Events(ExportTable):
    """Events as every interface shows them."""

    def __init__(self) -> None:
        self.types = None
        self.columns = {
            "conversation": "text",
            "version": "integer",
            "type": "text",
            "time": "time",
            "actor": "text",
            "turn_id": "text",
            "data": "json",
        }

    def time_of(self, row: Row) -> datetime:
        return _written_at(row["data"] if row["type"] == "message.added" else {}, row["time"])

    async def rows(self, events: Sequence[RecordedEvent]) -> list[Row]:
        rows: list[Row] = []
        for event in events:
            row = vars(event).copy()
            if event.turn_id is None:
                del row["turn_id"]
            rows += [*row.pop("deltas", ()), row]
        return rows


class Messages(ExportTable):
    """The messages of every branch."""

    def __init__(self) -> None:
        self.types = ("message.added", *STATUS_OF)
        self.columns = {
            **_OWNER_COLUMNS,
            "id": "integer",
            "parent_id": "integer",
            "turn_id": "text",
            "role": "text",
            "status": "text",
            "created_at": "time",
            "text": "text",
            "message": "json",
        }

    async def rows(self, events: Sequence[RecordedEvent]) -> list[Row]:
        return [_message_row(event) for event in events if event.data.get("message")]


class Turns(ExportTable):
    """A turn has its row when it ends."""

    def __init__(self, views: ViewReader) -> None:
        self.types = ("turn.queued", "turn.started", *STATUS_OF)
        self.columns = {
            **_OWNER_COLUMNS,
            "turn_id": "text",
            **_CALL,
            "reason": "text",
            "ended_at": "time",
            "first_token_ms": "integer",
            "duration_ms": "integer",
            **_COST,
            "unpriced_calls": "integer",
        }
        self._views = views
        self._began: dict[tuple[str, str | None], int] = {}

    async def rows(self, events: Sequence[RecordedEvent]) -> list[Row]:
        ended = []
        for event in events:
            turn = event.conversation, event.turn_id
            if event.status:
                ended.append((event, self._began.pop(turn, None)))
            elif event.type == "turn.queued" or turn not in self._began:
                self._began[turn] = event.version
        found = await _calls(self._views, usage.priced_turns, ended)
        # A turn may have been queued before the cursor, and so be older than it seemed.
        if older := [(event, None) for event, first in ended if first and _at(event) not in found]:
            found |= await _calls(self._views, usage.priced_turns, older)
        return _call_rows([event for event, _ in ended], found, self.columns)


class Calls(ExportTable):
    """A model call has its row when it ends: in a turn, beside one, or for a job."""

    def __init__(self, views: ViewReader, *, in_turns: bool) -> None:
        """Without those `in_turns`, it has side calls, and those for summaries and profiles."""
        self.types = ("message.added", *STATUS_OF, *_JOB_OUTCOMES)
        self._in_turns = in_turns
        self.columns = {
            **_OWNER_COLUMNS,
            "version": "integer",
            **({"turn_id": "text"} if in_turns else {}),
            "purpose": "text",
            **_CALL,
            **_COST,
        }
        self._views = views

    async def rows(self, events: Sequence[RecordedEvent]) -> list[Row]:
        events = [event for event in events if _may_end_a_call(event)]
        found = await _calls(self._views, usage.priced_calls, [(event, None) for event in events])
        ended = {
            at: row | {"version": row["ended_version"]}
            for at, row in found.items()
            if self._in_turns or row["purpose"] != TURN
        }
        return _call_rows(events, ended, self.columns)


async def _calls(
    views: ViewReader,
    table: TableClause,
    ended: Sequence[tuple[RecordedEvent, int | None]],
) -> dict[tuple[str, int], Row]:
    """History's rows by where they end, given each last event and, if known, first version."""
    spans: dict[str, tuple[int, int]] = {}
    for event, began in ended:
        first, _ = spans.get(event.conversation, (event.version, 0))
        spans[event.conversation] = min(first, began or 0), event.version
    wanted = [(key_of(conversation), *span) for conversation, span in spans.items()]
    rows = await views.read_stale("history", usage.calls_in, table, wanted) if wanted else []
    return {(row["conversation_key"], row["ended_version"]): row for row in rows}


def _may_end_a_call(event: RecordedEvent) -> bool:
    if event.type != "message.added":
        return True
    return event.turn_id is not None and event.data["message"].get("role") == "assistant"


def _at(event: RecordedEvent) -> tuple[str, int]:
    return key_of(event.conversation), event.version


def _call_rows(
    events: Sequence[RecordedEvent], found: dict[tuple[str, int], Row], columns: Columns
) -> list[Row]:
    rows = (row | _owner_columns(event) for event in events if (row := found.get(_at(event))))
    return [
        {
            name: _in_utc(row[name]) if kind == "time" else row[name]
            for name, kind in columns.items()
        }
        for row in rows
    ]


def _message_row(event: RecordedEvent) -> Row:
    data, message = event.data, event.data["message"]
    return _owner_columns(event) | {
        "id": data.get("id"),
        "parent_id": data.get("parent"),
        "turn_id": event.turn_id,
        "role": str(message.get("role")),
        "status": event.status or "completed",
        "created_at": _in_utc(_written_at(data, event.time)),
        "text": text_of(message),
        "message": message,
    }


def _written_at(data: Json, committed: datetime) -> datetime:
    """An imported message was written before its commit."""
    return datetime.fromisoformat(data["created_at"]) if "created_at" in data else committed


def _owner_columns(event: RecordedEvent) -> Row:
    return dict(
        zip(_OWNER_COLUMNS, (event.conversation, *event.conversation.rsplit(":", 2)), strict=True)
    )


def _in_utc(time: datetime) -> datetime:
    return time_value(time).replace(tzinfo=UTC)
