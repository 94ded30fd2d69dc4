"""Hearing that something was committed in a project, by any process. A notice may be lost."""

from collections.abc import Callable

from nats.aio.msg import Msg

from chatledger.log.address import LIVE_PREFIX
from chatledger.log.connection import Connection


async def on_change(connection: Connection, project: str, notify: Callable[[], None]) -> None:
    """Call `notify` after each commit to a conversation of `project`."""

    async def receive(_: Msg) -> None:
        notify()

    await connection.subscribe(f"{LIVE_PREFIX}chat.*.{project}.*", receive)
