"""langchain-postgres, with a connection for each conversation. It can only read a whole history."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages
from langchain_postgres import PostgresChatMessageHistory
from psycopg import AsyncConnection

from benchmarks.conversations import Message
from benchmarks.stores.jobs import CONVERSATIONS
from benchmarks.stores.store import WINDOW, Store

_TABLE = "chat_history"


class Histories(Store):
    def __init__(self, connections: list[AsyncConnection]) -> None:
        self._connections = connections
        self._histories: dict[str, PostgresChatMessageHistory] = {}

    async def add(self, session: str, messages: list[Message]) -> None:
        await self._history(session).aadd_messages(convert_to_messages(messages))

    async def turn(self, session: str, question: str, answer: str) -> int:
        history = self._history(session)
        window = (await history.aget_messages())[-WINDOW:]
        await history.aadd_messages([HumanMessage(question)])
        await history.aadd_messages([AIMessage(answer)])
        return len(window)

    def _history(self, session: str) -> PostgresChatMessageHistory:
        if session not in self._histories:
            connection = self._connections[len(self._histories) % len(self._connections)]
            self._histories[session] = PostgresChatMessageHistory(
                _TABLE, str(uuid.uuid4()), async_connection=connection
            )
        return self._histories[session]


@asynccontextmanager
async def open_store(url: str) -> AsyncIterator[Store]:
    connections = [await AsyncConnection.connect(url) for _ in range(CONVERSATIONS)]
    await PostgresChatMessageHistory.acreate_tables(connections[0], _TABLE)
    yield Histories(connections)
    for connection in connections:
        await connection.close()
