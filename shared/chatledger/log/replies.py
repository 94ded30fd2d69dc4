"""Request and reply on one subscription.

nats-py's own `request` makes a random inbox and a timeout task for each call, and that costs as
much as deciding a turn.
"""

import asyncio
from itertools import count

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import NoRespondersError
from nats.errors import TimeoutError as NatsTimeout

_NO_RESPONDERS = "503"


class Replies:
    """The requests of one client that await their answers."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._prefix = f"{client.new_inbox()}."
        self._numbers = count()
        self._awaited: dict[str, asyncio.Future[Msg]] = {}

    async def start(self) -> None:
        """Listen for answers, across reconnects."""
        await self._client.subscribe(f"{self._prefix}*", cb=self._receive)

    async def request(
        self, subject: str, payload: bytes, headers: dict[str, str] | None, seconds: float
    ) -> bytes:
        """The answer's data. Raises as nats-py's `request` does."""
        loop, inbox = asyncio.get_running_loop(), f"{self._prefix}{next(self._numbers)}"
        answer = self._awaited[inbox] = loop.create_future()
        task = asyncio.current_task()
        assert task is not None
        cancelled = task.cancelling()
        timer = loop.call_later(seconds, _time_out, answer)
        try:
            await self._client.publish(subject, payload, inbox, headers)
            if task.cancelling() > cancelled:  # nats-py swallows one that comes during a flush.
                raise asyncio.CancelledError
            message: Msg = await answer
        finally:
            timer.cancel()
            del self._awaited[inbox]
        if message.headers and message.headers.get("Status") == _NO_RESPONDERS:
            raise NoRespondersError
        return message.data

    async def _receive(self, message: Msg) -> None:
        if (answer := self._awaited.get(message.subject)) and not answer.done():
            answer.set_result(message)


def _time_out(answer: asyncio.Future[Msg]) -> None:
    if not answer.done():
        answer.set_exception(NatsTimeout())
        answer.exception()  # Its caller may have failed before it came to wait.
