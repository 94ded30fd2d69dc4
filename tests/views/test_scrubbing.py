"""Deleted and replaced values leave a SQLite file, wherever its pages have carried them."""

import asyncio
import random
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from chatledger.views.sql.database import Database
from chatledger.views.sql.engines import sqlite_url

FILE = Path("views.db")
TABLE = "CREATE TABLE notes (id INTEGER PRIMARY KEY, name TEXT UNIQUE, text TEXT)"


@pytest.fixture
async def database():
    opened = Database(sqlite_url(FILE))
    yield opened
    await opened.close()


def in_files():
    """Read by another process, since closing the file here would drop SQLite's locks."""
    data = subprocess.run(["cat", FILE, f"{FILE}-wal"], capture_output=True, check=False).stdout
    return {int(number) for number in re.findall(rb"<(\d{7})>", data)}


def churn(execute, numbers):
    """Rows grow, shrink and go, so that pages split and merge. Each value has its own number."""
    chance = random.Random(numbers.start)
    for number in numbers:
        row, mark = chance.randrange(1500), f"<{number:07}>"
        if chance.random() < 0.2:
            execute("DELETE FROM notes WHERE id = ?", (row,))
        else:
            text = mark * chance.choice([1, 5, 20, 60, 150, 900])
            execute("REPLACE INTO notes VALUES (?, ?, ?)", (row, f"{chance.random()}{mark}", text))


async def write(database, numbers):
    await database.write(lambda sql: churn(sql.exec_driver_sql, numbers))


async def query(database, statement):
    return await database.write(lambda sql: sql.exec_driver_sql(statement).scalars().all())


async def in_rows(database):
    return {int(name[-8:-1]) for name in await query(database, "SELECT name FROM notes")}


async def test_a_scrub_clears_the_copies_that_secure_delete_misses(database):
    await database.write(lambda sql: sql.exec_driver_sql(TABLE))
    await write(database, range(12_000))
    await database.write(lambda sql: sql.exec_driver_sql("DELETE FROM notes WHERE id % 2"))
    with closing(sqlite3.connect(FILE)) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    rows = await in_rows(database)
    assert in_files() > rows

    await database.scrub()

    assert in_files() == rows
    assert await query(database, "PRAGMA integrity_check") == ["ok"]


async def test_scrubs_beside_a_writer_harm_nothing_and_nothing_comes_back(database):
    await database.write(lambda sql: sql.exec_driver_sql(TABLE))
    other, written = Database(sqlite_url(FILE)), 3000
    await write(database, range(written))
    for _ in range(4):
        gone = set(range(written)) - await in_rows(database)
        scrubs = asyncio.gather(database.scrub(), other.scrub(), database.scrub())
        while not scrubs.done():
            await write(database, range(written, written := written + 20))
        await scrubs
        await write(database, range(written, written := written + 500))
        assert not in_files() & gone
    assert await query(database, "PRAGMA integrity_check") == ["ok"]
    await other.close()


async def test_a_scrub_waits_for_a_long_read_and_writers_do_not(database):
    await database.write(lambda sql: sql.exec_driver_sql(TABLE))
    await write(database, range(100))
    with closing(sqlite3.connect(FILE)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM notes")
        await write(database, range(100, 3000))
        gone = set(range(3000)) - await in_rows(database)
        scrub = asyncio.ensure_future(database.scrub())
        assert not (await asyncio.wait([scrub], timeout=0.4))[0]
        await asyncio.wait_for(write(database, range(3000, 3010)), 5)
    await scrub
    assert not in_files() & gone


async def test_scrubs_are_shared_and_leave_writers_half_of_the_time(database, monkeypatch):
    spans = []

    def slow_scrub(_path):
        began = time.monotonic()
        time.sleep(0.05)
        spans.append((began, time.monotonic()))

    monkeypatch.setattr("chatledger.views.sql.database.scrub_sqlite", slow_scrub)
    await database.scrub()
    await asyncio.gather(*(database.scrub() for _ in range(20)))

    (began, ended), (next_began, _) = spans
    assert next_began - ended >= 0.9 * (ended - began)


async def test_a_file_from_before_secure_delete_is_cleared_too(database):
    with closing(sqlite3.connect(FILE)) as old, old:
        old.execute("PRAGMA secure_delete=OFF").execute(TABLE)
        churn(old.execute, range(3000))
    rows = await in_rows(database)

    await database.scrub()

    assert in_files() == rows
