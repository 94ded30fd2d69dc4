"""chatledger's library, beside a running `chatledger up`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import chatledger
from benchmarks.conversations import Message
from benchmarks.stores.store import WINDOW, Store

PROJECT = "bench"
DEFAULT_WINDOW = "default"
"""A session whose name begins so has the default policy, and no limit on its messages."""
PROMPT_VIEWS = ("memory", "history")


class LedgerStore(Store):
    def __init__(self, ledger: chatledger.Ledger) -> None:
        self._ledger = ledger

    async def add(self, session: str, messages: list[Message]) -> None:
        await self._chat(session).add(messages)

    async def turn(self, session: str, question: str, answer: str) -> int:
        async with self._chat(session).turn(question) as turn:
            await turn.complete(answer)
        return len(turn.messages)

    async def catch_up(self) -> None:
        await self._ledger.catch_up(PROMPT_VIEWS)

    async def rest(self) -> None:
        await self._ledger.catch_up()

    def _chat(self, session: str) -> chatledger.Chat:
        project = "untouched" if session.startswith(DEFAULT_WINDOW) else PROJECT
        return self._ledger.conversation(user=session, project=project, session="chat")


@asynccontextmanager
async def open_store(**settings: Any) -> AsyncIterator[Store]:
    async with chatledger.connect(**settings) as ledger:
        await ledger.projects.put(PROJECT, {"memory": {"max_messages": WINDOW}})
        yield LedgerStore(ledger)
