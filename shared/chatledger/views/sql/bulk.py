"""Writing many rows at once.

SQLAlchemy compiles each statement and converts each value as usual. But it is asked only once
for a table, and not again for each row, which would take longer than the database does.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from itertools import chain
from operator import itemgetter
from typing import Any, cast

from sqlalchemy import Connection, DateTime, Dialect, Insert, Table
from sqlalchemy.types import TypeEngine

Row = dict[str, Any]
_RUNS = (128, 16, 1)
"""How many rows a statement has on SQLite. With few lengths, each is parsed only once."""


def insert(sql: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Add rows. Each has every column."""
    if rows:
        _writer(sql.dialect, table, replacing=False)(sql, rows)


def upsert(sql: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Add rows, or replace those that have the same primary key."""
    if rows:
        _writer(sql.dialect, table, replacing=True)(sql, rows)


@lru_cache(maxsize=128)
def _writer(
    dialect: Dialect, table: Table, *, replacing: bool
) -> Callable[[Connection, Sequence[Row]], None]:
    statement = _replacing(dialect.name, table) if replacing else table.insert()
    compiled = statement.compile(dialect=dialect, for_executemany=True)
    names = compiled.positiontup or [column.name for column in table.columns]
    pick = itemgetter(*names)
    converters = [_converter(dialect, table.c[name].type) for name in names]

    def write(sql: Connection, rows: Sequence[Row]) -> None:
        columns = zip(converters, zip(*map(pick, rows), strict=True), strict=True)
        converted = (map(convert, cells) if convert else cells for convert, cells in columns)
        values: list[Any] = list(zip(*converted, strict=True))
        if dialect.name == "sqlite":
            _write_in_runs(sql, compiled.string, values)
        elif dialect.positional:
            sql.exec_driver_sql(compiled.string, values)
        else:
            named = [dict(zip(names, cells, strict=True)) for cells in values]
            sql.exec_driver_sql(compiled.string, named)

    return write


def _converter(dialect: Dialect, kind: TypeEngine[Any]) -> Callable[[Any], Any] | None:
    if dialect.name == "sqlite" and isinstance(kind, DateTime):  # As SQLAlchemy spells it, sooner.
        return lambda time: time and time.isoformat(" ", "microseconds")
    return kind.dialect_impl(dialect).bind_processor(dialect)


def _write_in_runs(sql: Connection, statement: str, values: list[tuple[Any, ...]]) -> None:
    """Give each statement many rows: after each, this thread must wait for Python's lock."""
    row, done = f"({', '.join('?' * len(values[0]))})", 0
    # The whole transaction is undone anyway, so SQLite need keep no journal for the statement.
    statement = statement.replace("INSERT", "INSERT OR FAIL", 1)
    for length in _RUNS:
        starts = range(done, len(values) - length + 1, length)
        if runs := [tuple(chain.from_iterable(values[at : at + length])) for at in starts]:
            sql.exec_driver_sql(statement.replace(row, ", ".join([row] * length)), runs)
            done += length * len(runs)


def _replacing(dialect: str, table: Table) -> Insert:
    values = [column.name for column in table.columns if not column.primary_key] or table.c.keys()
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)  # Only one is loaded.
    if dialect == "mysql":
        replacing = statement.on_duplicate_key_update({n: statement.inserted[n] for n in values})
    else:
        replacing = statement.on_conflict_do_update(
            index_elements=table.primary_key.columns,
            set_={name: statement.excluded[name] for name in values},
        )
    return cast(Insert, replacing)
