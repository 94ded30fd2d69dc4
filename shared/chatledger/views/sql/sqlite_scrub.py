"""Clearing what deleted rows leave behind in a SQLite file.

`secure_delete` zeroes a row where it lies. Copies stay in the search index, in the write-ahead log,
and in the unused part of pages that SQLite has rearranged, which only `VACUUM` clears.
"""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from chatledger.errors import ViewUnavailable
from chatledger.support.files import LockFile

_WAIT_SECONDS = 30
_PAUSE_SECONDS = 0.25
"""How long writers are made to wait for a reader, and are then left alone."""

# FTS5 keeps deleted words until `optimize` merges its segments. It would leave a lone segment as
# it is, so a word is added and deleted first.
_REWRITE_SEARCH_INDEX = """
    BEGIN IMMEDIATE;
    INSERT INTO search_fts (rowid, shown) VALUES (-1, 'x');
    INSERT INTO search_fts (search_fts, rowid, shown) VALUES ('delete', -1, 'x');
    INSERT INTO search_fts (search_fts) VALUES ('optimize');
    COMMIT;
"""


def scrub_sqlite(path: Path) -> None:
    """Rewrite the file without the rows deleted so far. Writers wait meanwhile; readers do not."""
    try:
        with (
            LockFile(Path(f"{path}.lock")) as lock,
            lock.exclusive(),
            closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as sql,
        ):
            if sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'search_fts'").fetchall():
                sql.executescript(_REWRITE_SEARCH_INDEX)
            # Fail here behind a long read, or each attempt would add a whole copy to the journal.
            _empty_journal(path)
            sql.execute("VACUUM")
            _empty_journal(path)
    except (OSError, sqlite3.Error) as error:
        raise ViewUnavailable(f"cannot scrub the views' database: {error}") from None


def _empty_journal(path: Path) -> None:
    """Copy the write-ahead log into the file and truncate it, once no reader needs it."""
    deadline = time.monotonic() + _WAIT_SECONDS
    with closing(sqlite3.connect(path, _PAUSE_SECONDS)) as sql:
        while time.monotonic() < deadline:
            sql.execute("PRAGMA wal_checkpoint(PASSIVE)")  # Most of the work, while writers go on.
            [(busy, _, _)] = sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not busy:
                return
            time.sleep(_PAUSE_SECONDS)
    raise TimeoutError("a long read is keeping its journal from being emptied")
