"""A store made of the OpenAI Agents SDK's sessions."""

from collections.abc import Callable

from agents.memory import Session

from benchmarks.conversations import Message
from benchmarks.stores.store import WINDOW, Store


class Sessions(Store):
    def __init__(self, session_named: Callable[[str], Session]) -> None:
        self._session = session_named

    async def add(self, session: str, messages: list[Message]) -> None:
        await self._session(session).add_items(messages)

    async def turn(self, session: str, question: str, answer: str) -> int:
        window = await self._session(session).get_items(limit=WINDOW)
        await self.add(session, [{"role": "user", "content": question}])
        await self.add(session, [{"role": "assistant", "content": answer}])
        return len(window)
