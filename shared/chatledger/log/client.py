"""The nats-py client, without the ways in which it stays down for good, or is slow."""

import asyncio
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError


class _Subscription(Subscription):
    async def next_msg(self, timeout: float | None = 1.0) -> Msg:
        """nats-py starts two tasks for each message, even for one that is already here."""
        if self._pending_queue.empty():
            return await super().next_msg(timeout)
        message = self._pending_queue.get_nowait()
        self._pending_size -= len(message.data)
        self._pending_queue.task_done()
        return message


class PersistentClient(Client):
    """It always gets round to reconnecting."""

    def abort(self) -> None:
        """Drop the socket now. An orderly close waits until a frozen server has read it all."""
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()

    async def stop_reconnecting(self) -> None:
        """nats-py's own `close` cancels once, and its reconnect loop may swallow that."""
        self.options["allow_reconnect"] = False
        while (task := self._reconnection_task) and not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=0.05)

    async def subscribe(self, *args: Any, **options: Any) -> Subscription:
        subscription = await super().subscribe(*args, **options)
        subscription.__class__ = _Subscription
        return subscription

    @staticmethod
    def _parse_header_lines(raw: bytes) -> dict[str, str]:
        # nats-py tests each character of each name, which takes longer than parsing the commit.
        lines = (line.partition(":") for line in raw.decode(errors="replace").split("\r\n"))
        return {name.strip(): value.strip() for name, colon, value in lines if colon}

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
