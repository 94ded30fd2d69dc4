"""What every store under test can do."""

from abc import ABC, abstractmethod

from benchmarks.conversations import Message

WINDOW = 20


class Store(ABC):
    """Its module has `open_store(**settings)`, an async context manager that yields one."""

    @abstractmethod
    async def add(self, session: str, messages: list[Message]) -> None:
        """Store messages in bulk."""

    @abstractmethod
    async def turn(self, session: str, question: str, answer: str) -> int:
        """Read the last `WINDOW` messages, store the question, then store the answer.

        Returns how many messages it read.
        """

    async def catch_up(self) -> None:  # noqa: B027
        """Finish the work that readers would wait for. This is on the clock."""

    async def rest(self) -> None:  # noqa: B027
        """Finish all other background work, so that it does not slow the next contender."""
