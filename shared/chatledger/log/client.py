"""The nats-py client, with the two ways closed in which it stays down for good."""

from nats.aio.client import Client
from nats.errors import Error as NatsError


class PersistentClient(Client):
    """It always gets round to reconnecting."""

    def abort(self) -> None:
        """Drop the socket now. An orderly close waits until a frozen server has read it all."""
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()

    async def _process_op_err(self, e: Exception) -> None:
        if self.is_connected:
            self.abort()
        await super()._process_op_err(e)

    async def _process_err(self, err_msg: str) -> None:
        if "permissions violation" in err_msg:  # The one error that leaves the socket open.
            await super()._process_err(err_msg)
        else:  # nats-py would close for ever, as when a reload briefly drops our user.
            await self._process_op_err(NatsError(err_msg))
