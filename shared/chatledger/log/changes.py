"""Hearing that a cache is out of date, because of what any process did. A notice may be lost."""

from collections.abc import Callable

from nats.aio.msg import Msg

from chatledger.log.address import LIVE_PREFIX
from chatledger.log.connection import Connection

_ERASED = "chatledger.erased"


async def on_change(connection: Connection, project: str, notify: Callable[[], None]) -> None:
    """Call `notify` after each commit to a conversation of `project`."""

    async def receive(_: Msg) -> None:
        notify()

    await connection.subscribe(f"{LIVE_PREFIX}chat.*.{project}.*", receive)


async def on_erasure(connection: Connection, notify: Callable[[str], None]) -> None:
    """Call `notify` with the key of each conversation that has left the views."""

    async def receive(message: Msg) -> None:
        notify(message.data.decode(errors="replace"))

    await connection.subscribe(_ERASED, receive)


async def announce_erasure(connection: Connection, key: str) -> None:
    """Have every process drop what it remembers of a conversation."""
    await connection.publish(_ERASED, key.encode())
