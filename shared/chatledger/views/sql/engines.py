"""From a database URL to an engine that is set up for the views."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError

from chatledger.errors import Misconfigured, ViewUnavailable
from chatledger.settings import Settings
from chatledger.support.files import LockFile, make_data_dir

CONNECTIONS = 8
WRITING = "chatledger_writing"
"""The execution option that marks a transaction as one that will write."""

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_POSTGRESQL = {
    # Without these, a thread waits for hours on a host that has vanished.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
    "client_encoding": "utf8",  # Else a SQL_ASCII database answers in bytes.
    "prepare_threshold": None,  # A pooler may give each transaction another session.
}


def database_url(settings: Settings) -> URL:
    """The views' database: the configured one, or SQLite in the data dir."""
    if settings.database_url is None:
        return sqlite_url(make_data_dir(settings.data_dir) / "views.db")
    try:
        url = make_url(settings.database_url.get_secret_value())
        url = url.set(drivername=_DRIVERS[url.drivername.partition("+")[0]])
    except (ArgumentError, KeyError, ValueError):
        raise Misconfigured(
            "CHATLEDGER_DATABASE_URL must be a postgresql://, mysql:// or sqlite:/// URL"
        ) from None
    if url.drivername == "sqlite" and url.database in (None, "", ":memory:"):
        raise Misconfigured("CHATLEDGER_DATABASE_URL must name a file, as in sqlite:///views.db")
    return url


def sqlite_url(path: Path) -> URL:
    """The URL of a SQLite file."""
    return URL.create("sqlite", database=str(path.absolute()))


def open_engine(url: URL) -> Engine:
    """An engine that connects on first use. Its errors never quote a statement's values."""
    options: dict[str, Any] = {"pool_size": CONNECTIONS, "hide_parameters": True}
    if url.drivername == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 30}, **options)
        _set_up_sqlite(engine, Path(url.database or "").absolute())
        return engine
    try:
        return create_engine(
            url,
            connect_args={"connect_timeout": 3}
            | (_POSTGRESQL if "psycopg" in url.drivername else {}),
            isolation_level="REPEATABLE READ",
            pool_pre_ping=True,
            **options,
        )
    except ModuleNotFoundError:
        raise Misconfigured("MySQL needs the `mysql` extra of chatledger") from None


def for_writing(engine: Engine) -> Engine:
    """Writes are guarded on what they change, and a snapshot would only make them collide."""
    isolation = {} if engine.name == "sqlite" else {"isolation_level": "READ COMMITTED"}
    return engine.execution_options(**{WRITING: True}, **isolation)


def prepare_sqlite(engine: Engine) -> None:
    """Give the file a write-ahead log, so that readers and a writer do not block each other."""
    try:
        with closing(engine.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA journal_mode=WAL")
    except sqlite3.Error as error:
        raise ViewUnavailable(f"the views' database failed: {error}") from None


def _create_if_missing(path: Path) -> None:
    """A file that was deleted while in use leaves its journal, which would corrupt the next."""
    with LockFile(path.parent, folder=True) as folder, folder.exclusive():
        if not path.exists():
            for suffix in ("-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            path.touch()


def _set_up_sqlite(engine: Engine, path: Path) -> None:
    @event.listens_for(engine, "do_connect")
    def create(_dialect: Any, record: Any, *_: Any) -> None:
        try:
            _create_if_missing(path)
            record.info["inode"] = path.stat().st_ino
        except OSError as error:
            raise ViewUnavailable(f"the views' database failed: {error}") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.isolation_level = None  # The driver would begin no transaction for a read.
        # The log has flushed every commit, and a checkpoint is lost only along with its rows.
        connection.execute("PRAGMA synchronous=NORMAL")
        connection.execute("PRAGMA secure_delete=ON")
        connection.execute("PRAGMA wal_autocheckpoint=8000")  # Its flushes delay the log's own.

    @event.listens_for(engine, "checkout")
    def notice_deletion(_connection: Any, record: Any, _proxy: Any) -> None:
        if not path.exists() or path.stat().st_ino != record.info["inode"]:
            raise DisconnectionError

    @event.listens_for(engine, "begin")
    def begin(sql: Connection) -> None:
        sql.exec_driver_sql(
            "BEGIN IMMEDIATE" if sql.get_execution_options().get(WRITING) else "BEGIN"
        )
