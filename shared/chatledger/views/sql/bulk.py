"""Writing many rows at once.

SQLAlchemy compiles each statement and converts each value as usual. But it is asked only once
for a table, and not again for each row, which would take longer than the database does.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from operator import itemgetter
from typing import Any, cast

from sqlalchemy import Connection, DateTime, Dialect, Insert, Table
from sqlalchemy.types import TypeEngine

Row = dict[str, Any]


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
        if not dialect.positional:
            values = [dict(zip(names, cells, strict=True)) for cells in values]
        sql.exec_driver_sql(compiled.string, values)

    return write


def _converter(dialect: Dialect, kind: TypeEngine[Any]) -> Callable[[Any], Any] | None:
    if dialect.name == "sqlite" and isinstance(kind, DateTime):  # As SQLAlchemy spells it, sooner.
        return lambda time: time and time.isoformat(" ", "microseconds")
    return kind.dialect_impl(dialect).bind_processor(dialect)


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
