"""Selecting priced model calls from history. The SQL views that they come from define cost."""

from collections.abc import Iterable

from sqlalchemy import Connection, Double, Table, TableClause, bindparam, column, select, table

from chatledger.domain.values import Json
from chatledger.views import tables
from chatledger.views.cells import time_text
from chatledger.views.pages import Page, check_limit, number_in
from chatledger.views.rows import Row

TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens")
_SHOWN = ("turn_id", "status", "reason", "model", "created_at", "first_token_ms", "duration_ms")


def _priced(name: str, calls: Table) -> TableClause:
    columns = (column(each.name, each.type) for each in calls.columns if each.name != "error")
    return table(name, *columns, column("cost", Double))


turns = _priced("history_priced_turns", tables.turns)
chores = _priced("history_priced_chores", tables.chores)


def turn_page(
    sql: Connection, generation: int, key: str, limit: int, cursor: str | None
) -> Page[Json]:
    """A page of one conversation's turns, oldest first."""
    c, after = turns.c, 0 if cursor is None else number_in(cursor)
    query = select(turns).where(c.generation == generation, c.conversation_key == key)
    query = query.where(c.version > after).order_by(c.version).limit(check_limit(limit) + 1)
    rows = [row._asdict() for row in sql.execute(query)]
    items = [
        {name: row[name] for name in (*_SHOWN, *TOKENS, "cost")}
        | {"created_at": time_text(row["created_at"])}
        for row in rows[:limit]
    ]
    return Page(items, str(rows[limit - 1]["version"]) if len(rows) > limit else None)


def calls_in(
    sql: Connection, generation: int, calls: TableClause, spans: Iterable[tuple[str, int, int]]
) -> list[Row]:
    """The calls that began in each span: a conversation's key, and a first and a last version."""
    query = select(calls).where(
        calls.c.generation == generation,
        calls.c.conversation_key == bindparam("key"),
        calls.c.version.between(bindparam("first"), bindparam("last")),
    )
    return [
        row._asdict()
        for key, first, last in spans
        for row in sql.execute(query, {"key": key, "first": first, "last": last})
    ]
