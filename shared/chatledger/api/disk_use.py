"""How many bytes the views and the archives take."""

import asyncio
from concurrent.futures import Future
from pathlib import Path

from cachetools import TTLCache
from fsspec import url_to_fs
from sqlalchemy import Connection, text

from chatledger.support.tasks import ThreadPool

_QUICK_SECONDS = 0.2
_SLOW_COUNTS: TTLCache[str, Future[int]] = TTLCache(16, 600)
"""Listing a large archive is slow, so its count runs on and answers for ten minutes."""
_DATABASE_SIZE = {
    "postgresql": "SELECT pg_database_size(current_database())",
    "mysql": "SELECT SUM(data_length + index_length) FROM information_schema.tables "
    "WHERE table_schema = DATABASE()",
}


def database_bytes(sql: Connection) -> int:
    """The size of the views' database. SQLite's includes its write-ahead log."""
    if query := _DATABASE_SIZE.get(sql.dialect.name):
        return int(sql.scalar(text(query)))
    files = (Path(f"{sql.engine.url.database}{suffix}") for suffix in ("", "-wal"))
    return sum(file.stat().st_size for file in files if file.exists())


async def archive_bytes(location: str) -> int:
    """The size of all files under a path or an fsspec URL."""
    if (count := _SLOW_COUNTS.get(location)) is None:
        thread = ThreadPool(1, "chatledger-count")
        count = thread.submit(lambda: _count(location))
        thread.stop()
    counting = asyncio.wrap_future(count)
    if not (await asyncio.wait([counting], timeout=_QUICK_SECONDS))[0]:
        _SLOW_COUNTS.setdefault(location, count)
    return await asyncio.shield(counting)


def _count(location: str) -> int:
    files, root = url_to_fs(location)
    return sum(file["size"] for file in files.find(root, detail=True).values())
