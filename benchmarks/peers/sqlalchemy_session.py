"""The OpenAI Agents SDK's `SQLAlchemySession`, on PostgreSQL, with one engine for all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from agents.extensions.memory import SQLAlchemySession
from sqlalchemy.ext.asyncio import create_async_engine

from benchmarks.peers.agents_sessions import Sessions
from benchmarks.stores.store import Store


@asynccontextmanager
async def open_store(url: str) -> AsyncIterator[Store]:
    engine = create_async_engine(url.replace("postgresql:", "postgresql+asyncpg:"))
    await SQLAlchemySession("schema", engine=engine, create_tables=True).get_items()
    yield Sessions(cache(partial(SQLAlchemySession, engine=engine)))
    await engine.dispose()
