"""Bringing a database to this release's schema. Only Alembic runs DDL."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event, inspect, text

from chatledger.errors import UpgradeNeeded, ViewUnavailable
from chatledger.support.files import LockFile
from chatledger.views.sql.engines import for_writing, open_engine, prepare_sqlite

REVISION = 18
VERSION_TABLE = "chatledger_schema"
_LOCK = 0x636C6467
_IS_DDL = re.compile(r"\s*(CREATE|ALTER|DROP)\b", re.IGNORECASE).match
_DONE_ALREADY = (1050, 1051, 1060, 1061, 1091, 4092)
"""MySQL's errors for a table, view, column or index that is there already, or gone already."""
_ALEMBIC = threading.Lock()  # It keeps its context in module globals.


def migrate(engine: Engine) -> None:
    """Run the migrations that are missing. Any number of processes may call this at once."""
    with engine.begin() as sql:
        revision = _revision(sql)
    if revision > REVISION:
        raise UpgradeNeeded(
            f"upgrade needed: the database has schema {revision}, and this release knows {REVISION}"
        )
    if revision < REVISION:
        from alembic import command, config

        alembic = config.Config()
        alembic.set_main_option(
            "script_location", str(files("chatledger_migrations")).replace("%", "%%")
        )
        with _migration_lock(engine) as sql:
            alembic.attributes.update(connection=sql, version_table=VERSION_TABLE)
            with _ALEMBIC:
                command.upgrade(alembic, f"{REVISION:04}")


def _revision(sql: Connection) -> int:
    if not inspect(sql).has_table(VERSION_TABLE):
        return 0
    return int(sql.scalar(text("SELECT version_num FROM chatledger_schema")) or 0)


@contextmanager
def _migration_lock(engine: Engine) -> Iterator[Connection]:
    """A transaction that keeps other migrators out until it has committed."""
    writing = for_writing(engine)
    if engine.name == "sqlite":
        with LockFile(Path(f"{engine.url.database}.lock")) as lock, lock.exclusive():
            prepare_sqlite(engine)
            with writing.begin() as sql:
                yield sql
    elif engine.name == "postgresql":
        with writing.begin() as sql:  # Behind a pooler, a session's lock would never end.
            sql.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
            yield sql
    else:
        with _resuming(engine) as sql:  # The lock ends with its session.
            if not sql.scalar(text("SELECT GET_LOCK(HEX(:lock), 600)"), {"lock": _LOCK}):
                raise ViewUnavailable("another process is still migrating the views' database")
            yield sql


@contextmanager
def _resuming(engine: Engine) -> Iterator[Connection]:
    """A MySQL session of its own, which passes over the DDL that has been run already.

    MySQL commits each DDL statement, so a migration that was interrupted is left half done.
    """
    own = open_engine(engine.url)

    @event.listens_for(own, "do_execute")
    def execute(cursor: Any, statement: str, parameters: Any, _context: Any) -> bool:
        try:
            cursor.execute(statement, parameters)
        except own.dialect.loaded_dbapi.Error as error:
            if not (error.args[0] in _DONE_ALREADY and _IS_DDL(statement)):
                raise
        return True

    try:
        with for_writing(own).begin() as sql:
            yield sql
    finally:
        own.dispose()
