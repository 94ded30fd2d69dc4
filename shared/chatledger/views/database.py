"""The views' database. Each transaction is one plain function, run in a thread."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, Insert, Table
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.exc import DBAPIError

from chatledger.errors import ViewUnavailable
from chatledger.views.engines import CONNECTIONS, WRITING, open_engine
from chatledger.views.schema import migrate

P = ParamSpec("P")
T = TypeVar("T")
Row = dict[str, Any]

_MIGRATING = threading.Lock()  # Alembic keeps its context in module globals.


class Database:
    """It is migrated on first use, and looked at again after any failure."""

    def __init__(self, url: URL) -> None:
        self._engine = open_engine(url)
        self._writing = self._engine.execution_options(**{WRITING: True})
        writers = 1 if self._engine.name == "sqlite" else CONNECTIONS // 2
        self._writers = ThreadPoolExecutor(writers, "chatledger-write")
        self._readers = ThreadPoolExecutor(CONNECTIONS // 2, "chatledger-read")
        self._migrated = False

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one consistent picture of the database."""
        return await asyncio.get_running_loop().run_in_executor(
            self._readers, self._transact, self._engine, lambda sql: work(sql, *args, **kwargs)
        )

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work`, and commit all of it or none."""
        return await asyncio.get_running_loop().run_in_executor(
            self._writers, self._transact, self._writing, lambda sql: work(sql, *args, **kwargs)
        )

    async def close(self) -> None:
        """Finish the transactions that have begun, and disconnect."""
        for threads in (self._readers, self._writers):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)
        self._engine.dispose()

    def _transact(self, engine: Engine, work: Callable[[Connection], T]) -> T:
        try:
            if not self._migrated:
                with _MIGRATING:
                    migrate(self._engine)
                self._migrated = True
            with engine.begin() as sql:
                return work(sql)
        except DBAPIError as error:
            self._migrated = False
            cause = str(error.orig).partition("\n")[0]  # Later lines may quote a row.
            raise ViewUnavailable(f"the views' database failed: {cause}") from None


def insert(sql: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Add rows."""
    if rows:
        sql.execute(table.insert(), rows)


def upsert(sql: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Add rows, or replace those that have the same primary key."""
    if rows:
        sql.execute(_upsert(sql.dialect.name, table), rows)


@cache
def _upsert(dialect: str, table: Table) -> Insert:
    values = [column.name for column in table.columns if not column.primary_key]
    if dialect == "mysql":
        new = mysql.insert(table)
        return new.on_duplicate_key_update({name: new.inserted[name] for name in values})
    statement = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    replacing: Insert = statement.on_conflict_do_update(
        index_elements=table.primary_key.columns,
        set_={name: statement.excluded[name] for name in values},
    )
    return replacing
