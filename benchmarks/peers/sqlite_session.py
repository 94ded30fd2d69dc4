"""The OpenAI Agents SDK's `SQLiteSession`, on a file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents import SQLiteSession

from benchmarks.peers.agents_sessions import Sessions
from benchmarks.stores.store import Store


@asynccontextmanager
async def open_store(path: str = "sessions.db") -> AsyncIterator[Store]:
    yield Sessions(lambda session: SQLiteSession(session, path))
