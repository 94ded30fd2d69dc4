"""Keep an exact copy of the ledger's events in DuckDB: `python duckdb_copy.py events.duckdb`.

Each page of events is saved with its cursor in one transaction, so the program can be killed at
any moment. It stops when it has caught up. Run it again for what is new. DuckDB leaves deleted
rows in its file, so after an erasure or a redaction the file is written anew.
"""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

import chatledger
from chatledger import Ledger, RecordedEvent
from chatledger.errors import Erased, InvalidInput

TABLES = """
CREATE TABLE IF NOT EXISTS events (
    conversation TEXT, version BIGINT, type TEXT, time TIMESTAMPTZ, actor TEXT, turn_id TEXT,
    data JSON, PRIMARY KEY (conversation, version));
CREATE TABLE IF NOT EXISTS place AS SELECT NULL::TEXT AS cursor;
ALTER TABLE place ADD COLUMN IF NOT EXISTS holds_removed_text BOOLEAN DEFAULT true
"""
# An archive can repeat events, and a redaction rewrites them.
SAVE = """
INSERT OR REPLACE INTO events SELECT DISTINCT ON (conversation, version) * FROM (
    SELECT unnest(from_json(?, '[{"conversation": "TEXT", "version": "BIGINT", "type": "TEXT",
        "time": "TIMESTAMPTZ", "actor": "TEXT", "turn_id": "TEXT", "data": "JSON"}]'),
        recursive := true))
"""
ERASE = "DELETE FROM events WHERE left(sha256(conversation), 32) = ?"
NOTE_REMOVAL = "UPDATE place SET holds_removed_text = true"


def save(database: duckdb.DuckDBPyConnection, events: Sequence[RecordedEvent]) -> None:
    database.execute(SAVE, [json.dumps([event.model_dump(mode="json") for event in events])])


async def apply(
    ledger: Ledger, database: duckdb.DuckDBPyConnection, events: Sequence[RecordedEvent]
) -> None:
    save(database, [event for event in events if event.type != "conversation.erased"])
    for event in events:
        if event.type.startswith("commit."):
            sys.exit(f"a commit of {event.data['subject']} {event.data['cause']}")
        elif event.type == "conversation.erased":
            database.execute(ERASE, [event.conversation]).execute(NOTE_REMOVAL)
        elif event.type == "conversation.redacted":
            database.execute(NOTE_REMOVAL)
            with suppress(Erased):  # Its tombstone is still to come.
                now = [each async for each in ledger.record(event.conversation).events()]
                save(database, [each for each in now if each.type != "conversation.erased"])


async def copy(ledger: Ledger, database: duckdb.DuckDBPyConnection, limit: int = 1000) -> None:
    database.execute(TABLES)
    [(cursor,)] = database.execute("SELECT cursor FROM place").fetchall()
    while True:
        database.begin()
        try:
            page = await ledger.events(cursor=cursor, limit=limit)
        except InvalidInput as error:
            if error.code != "foreign_cursor":
                raise
            # The ledger has been restored from a backup.
            database.execute("DELETE FROM events").execute(NOTE_REMOVAL)
            page = await ledger.events(limit=limit)
        await apply(ledger, database, page.items)
        database.execute("UPDATE place SET cursor = ?", [cursor := page.next])
        database.commit()
        print(len(page.items), "events", flush=True)
        if not page.items:
            return


def drop_removed_text(path: Path) -> None:
    """Copy the rows to a new file, which takes the place of the old one."""
    fresh = path.with_name(f"{path.name}.new")
    for leftover in (fresh, fresh.with_name(f"{fresh.name}.wal")):
        leftover.unlink(missing_ok=True)
    with duckdb.connect(path) as old:
        if old.sql("SELECT holds_removed_text FROM place").fetchall() != [(True,)]:
            return
        [(name,)] = old.sql("SELECT current_database()").fetchall()
        old.execute("ATTACH '{}' AS fresh_copy".format(str(fresh).replace("'", "''")))
        old.execute('COPY FROM DATABASE "{}" TO fresh_copy'.format(name.replace('"', '""')))
        old.execute("UPDATE fresh_copy.place SET holds_removed_text = false")
    fresh.chmod(path.stat().st_mode)
    fresh.replace(path)


async def main(path: str, limit: str = "1000") -> None:
    async with chatledger.connect() as ledger:
        database = duckdb.connect(path)
        try:
            await copy(ledger, database, int(limit))
        finally:  # Also when it stops at a damaged commit.
            database.close()
            drop_removed_text(Path(path))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
