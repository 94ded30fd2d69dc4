"""All that uses private parts of nats-py and FastStream. A test or a figure demands each piece."""

import asyncio
from itertools import count
from typing import TYPE_CHECKING

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import NoRespondersError
from nats.errors import TimeoutError as NatsTimeout

if TYPE_CHECKING:
    from faststream.nats import NatsBroker

_NO_RESPONDERS = b"NATS/1.0 503"
_STOP_SECONDS = 0.1


class PersistentClient(Client):
    """A client that reconnects after every kind of failure."""

    def __init__(self) -> None:
        super().__init__()
        self._awaited: dict[bytes, asyncio.Future[bytes]] = {}
        """The answers that requests wait for, by inbox."""
        self._answer_prefix = f"{self.new_inbox()}."
        self._request_numbers = count()

    @property
    def is_clustered(self) -> bool:
        """Whether the connected server is one of several."""
        return bool(self._server_info.get("cluster"))

    @property
    def _socket(self) -> asyncio.StreamWriter | None:
        """None for a WebSocket, to which only the flusher can write."""
        return getattr(self._transport, "_io_writer", None)

    def abort(self) -> None:
        """Drop the socket now. An orderly close waits until a frozen server has read it all."""
        if socket := self._socket:
            socket.transport.abort()

    async def listen_for_answers(self) -> None:
        """Listen for answers, across reconnects."""
        await self.subscribe(f"{self._answer_prefix}*", cb=_drop)

    async def ask(
        self, subject: str, payload: bytes, headers: dict[str, str] | None, seconds: float
    ) -> bytes:
        """Send a request, and return the answer's data. Raises as nats-py's `request` does.

        That makes a random inbox and a timeout task for each call, which costs as much as
        deciding a turn.
        """
        loop = asyncio.get_running_loop()
        inbox = f"{self._answer_prefix}{next(self._request_numbers)}"
        answer: asyncio.Future[bytes] = loop.create_future()
        self._awaited[inbox.encode()] = answer
        task = asyncio.current_task()
        assert task is not None
        cancelled = task.cancelling()
        timer = loop.call_later(seconds, _fail, answer)
        try:
            await self.publish(subject, payload, inbox, headers)
            if task.cancelling() > cancelled:  # nats-py swallows one that comes during a flush.
                raise asyncio.CancelledError
            if len(self._awaited) == 1:  # With more, the flusher sends many in one system call.
                self._write_now()
            return await answer
        finally:
            timer.cancel()
            del self._awaited[inbox.encode()]

    def _write_now(self) -> None:
        """Send what is pending, without the turn of the loop that waking the flusher takes."""
        if self.is_connected and (socket := self._socket) and not socket.is_closing():
            pending, self._pending, self._pending_data_size = self._pending, [], 0
            socket.writelines(pending)

    async def stop_reconnecting(self) -> None:
        """nats-py's own `close` cancels once, and its reconnect loop may swallow that."""
        self.options["allow_reconnect"] = False
        while (task := self._reconnection_task) and not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=0.05)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        """An answer goes straight to its caller, and not through a queue and a task."""
        if (answer := self._awaited.get(subject)) is None:
            await super()._process_msg(sid, subject, reply, data, headers)
        elif headers and headers.startswith(_NO_RESPONDERS):
            _fail(answer, NoRespondersError())
        elif not answer.done():
            answer.set_result(data)

    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        # A stream stores a subject that is not UTF-8, and each delivery would end the read loop.
        readable = subject if subject.isascii() else subject.decode(errors="replace").encode()
        message: Msg = super()._build_message(sid, readable, reply, data, headers)
        return message

    async def _process_op_err(self, e: Exception) -> None:
        if self.is_connected:
            self.abort()
        await super()._process_op_err(e)

    async def _process_err(self, err_msg: str) -> None:
        if "permissions violation" in err_msg:  # The one error that leaves the socket open.
            await super()._process_err(err_msg)
        else:  # nats-py would close for ever, as when a reload briefly drops our user.
            await self._process_op_err(NatsError(err_msg))


def faststream_broker(client: Client) -> "NatsBroker":
    """FastStream on this client: one login, one outage, and nothing to drain."""
    from faststream.nats import NatsBroker  # It is slow to import, and only consumers need it.

    class Broker(NatsBroker):
        async def _connect(self) -> Client:
            self.config.connect(client)
            return client

    return Broker(logger=None, apply_types=False, graceful_timeout=_STOP_SECONDS)


async def _drop(message: Msg) -> None:
    """Nobody waits for this answer any more."""


def _fail(answer: asyncio.Future[bytes], error: NatsError | None = None) -> None:
    if not answer.done():
        answer.set_exception(error or NatsTimeout())
        answer.exception()  # Its caller may have failed before it came to wait.
