"""The views' database. Each transaction is one plain function, run in a thread."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, text
from sqlalchemy.exc import DBAPIError, OperationalError

from chatledger.errors import ViewUnavailable
from chatledger.log.encryption import Keyring
from chatledger.support.tasks import ThreadPool
from chatledger.views.sql.engines import CONNECTIONS, for_writing, open_engine
from chatledger.views.sql.generations import CheckpointMoved
from chatledger.views.sql.schema import migrate
from chatledger.views.sql.sqlite_scrub import scrub_sqlite
from chatledger.views.sql.tables import encrypt_with

T = TypeVar("T")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
FROZEN_SECONDS = 10
"""A writer that sends nothing for this long inside its transaction counts as frozen."""
_LOCK_NOT_AVAILABLE = "55P03"
# Both last for one transaction, so a pooler may hand the session to anyone afterwards.
_ENLIST = text(
    "SELECT set_config('application_name', 'chatledger writer', true), "
    "set_config('lock_timeout', :timeout, true)"
)
# The server's own idle timeout would miss a writer that froze in the middle of a pipeline.
_EVICT_FROZEN_WRITERS = text(
    "SELECT CASE WHEN wait_event_type = 'Client' "
    "AND state_change < now() - make_interval(secs => :seconds) "
    "THEN pg_terminate_backend(pid) END FROM pg_stat_activity "
    "WHERE application_name = 'chatledger writer' AND datname = current_database() "
    "AND state <> 'idle' AND wait_event_type IS DISTINCT FROM 'Lock'"
)
"""It gives a row for each writer that may hold a lock, frozen or at work."""
P = ParamSpec("P")
_CLOSE_SECONDS = 2
_SCHEMA_CHECKED = "chatledger_schema_checked"


class Database:
    """Runs transactions. It migrates the schema on each new connection, and after any failure."""

    def __init__(self, url: URL, keyring: Keyring | None = None) -> None:
        self._engine = open_engine(url)
        if keyring is not None:
            encrypt_with(self._engine, keyring.views)
        self._writing = for_writing(self._engine)
        writers = 1 if self._engine.name == "sqlite" else CONNECTIONS // 2
        self._writers = ThreadPool(writers, "chatledger-write")
        self._readers = ThreadPool(CONNECTIONS // 2, "chatledger-read")
        self._migrating = threading.Lock()
        self._scrubbing = asyncio.Lock()
        self._scrubs_asked = self._scrubs_served = 0
        self._next_scrub_at = 0.0
        self._failures = 0
        self._closed = False

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one consistent picture of the database."""
        return await self._run(self._readers, self._engine, lambda sql: work(sql, *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work`, and commit all of it or none."""
        return await self._run(self._writers, self._writing, lambda sql: work(sql, *args, **kwargs))

    async def scrub(self) -> None:
        """Leave no trace of deleted or replaced values in a SQLite file.

        A scrub holds up writers, so the next one waits for as long as it took. Callers that wait
        together share one. A server's files are its operator's.
        """
        if self._engine.name != "sqlite":
            return
        wanted = self._scrubs_asked = self._scrubs_asked + 1
        async with self._scrubbing:
            if self._scrubs_served < wanted:
                await asyncio.sleep(self._next_scrub_at - time.monotonic())
                serving, began = self._scrubs_asked, time.monotonic()
                await asyncio.to_thread(scrub_sqlite, Path(str(self._engine.url.database)))
                ended = time.monotonic()
                self._scrubs_served, self._next_scrub_at = serving, ended + (ended - began)

    async def discard_if_damaged(self) -> None:
        """Start a damaged SQLite file afresh. Every view in it then fills from the log."""
        if self._engine.name == "sqlite":
            await self._readers.run(lambda: delete_if_damaged(Path(str(self._engine.url.database))))

    async def close(self) -> None:
        """Disconnect once the transactions have finished. A frozen server is not waited for."""
        self._closed = True
        self._readers.stop()
        self._writers.stop()
        closing = threading.Thread(target=self._disconnect, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, _CLOSE_SECONDS)

    def _disconnect(self) -> None:
        self._readers.join()
        self._writers.join()
        self._engine.dispose()

    async def _run(self, threads: ThreadPool, engine: Engine, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise ViewUnavailable("the ledger has been closed")
        return await threads.run(lambda: self._transact(engine, work))

    def _transact(self, engine: Engine, work: Callable[[Connection], T]) -> T:
        try:
            with engine.connect() as sql:
                if sql.info.get(_SCHEMA_CHECKED) != (failures := self._failures):
                    with self._migrating:
                        migrate(self._engine)
                    sql.info[_SCHEMA_CHECKED] = failures
                with write_transaction(sql) if engine is self._writing else sql.begin():
                    return work(sql)
        except DBAPIError as error:
            self._failures += 1
            cause = str(error.orig).partition("\n")[0]  # Later lines may quote a row.
            if is_damage(error.orig):
                cause += f". Run `chatledger rebuild all` to replace {self._engine.url.database}"
            raise ViewUnavailable(f"the views' database failed: {cause}") from None


def is_damage(error: BaseException | None) -> bool:
    """Whether this is SQLite's way to say that its file is damaged."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED


def delete_if_damaged(path: Path) -> None:
    """No copy is kept, since erasure could not reach it. Open connections notice the deletion."""
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            damaged = connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
    except sqlite3.Error as error:
        if not (damaged := is_damage(error)):
            raise ViewUnavailable(f"the views' database failed: {error}") from None
    if damaged:
        path.unlink(missing_ok=True)


@contextmanager
def write_transaction(sql: Connection) -> Iterator[None]:
    """A transaction that no frozen writer blocks for ever, and that blocks none if it freezes.

    SQLite has no server to end a transaction: its lock ends only with the process that holds it.
    """
    transaction = {"postgresql": _on_postgresql, "mysql": _on_mysql}.get(sql.dialect.name)
    with transaction(sql) if transaction else sql.begin():
        yield


@contextmanager
def _on_postgresql(sql: Connection) -> Iterator[None]:
    try:
        with sql.begin():
            sql.execute(_ENLIST, {"timeout": f"{FROZEN_SECONDS}s"})
            yield
    except OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        with sql.begin():
            writers = sql.execute(_EVICT_FROZEN_WRITERS, {"seconds": FROZEN_SECONDS}).all()
        if writers:
            raise CheckpointMoved("another worker was holding the views' rows: try again") from None
        raise


@contextmanager
def _on_mysql(sql: Connection) -> Iterator[None]:
    try:
        with sql.begin():
            sql.execute(text("SET SESSION wait_timeout = :seconds"), {"seconds": FROZEN_SECONDS})
            yield
    finally:
        if not sql.invalidated:
            sql.execute(text("SET SESSION wait_timeout = DEFAULT"))
