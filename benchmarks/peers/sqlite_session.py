"""The OpenAI Agents SDK's `SQLiteSession`, on a file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents import SQLiteSession

from benchmarks.peers.agents_sessions import Sessions
from benchmarks.stores.jobs import CONVERSATIONS
from benchmarks.stores.store import Store


@asynccontextmanager
async def open_store(path: str = "sessions.db") -> AsyncIterator[Store]:
    sessions: dict[str, SQLiteSession] = {}

    def session_named(name: str) -> SQLiteSession:
        if name not in sessions:
            if len(sessions) == CONVERSATIONS:  # Each holds its files open until it is closed.
                sessions.pop(next(iter(sessions))).close()
            sessions[name] = SQLiteSession(name, path)
        return sessions[name]

    yield Sessions(session_named)
