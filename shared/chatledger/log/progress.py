"""Asking the consumer of a view to say when it has reached a sequence."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from nats.aio.msg import Msg

from chatledger.log.connection import Connection, NobodyListens
from chatledger.tasks import Tasks


def progress_subject(database_id: str, view: str, partition: int) -> str:
    """It names the database, since consumers of one log may fill different ones."""
    return f"chatledger.views.{database_id}.{view}.{partition}"


async def ask_consumer(connection: Connection, subject: str, seq: int, seconds: float) -> bool:
    """Wait for a consumer to reach `seq`. False, at once, if none is running."""
    try:
        await connection.request(subject, b"%d" % seq, seconds=seconds)
    except NobodyListens:
        return False
    return True


async def hurry_consumer(connection: Connection, subject: str, seq: int) -> None:
    """Have a consumer stop gathering commits, without waiting for it."""
    await connection.publish(subject, b"%d" % seq, connection.client.new_inbox())


@asynccontextmanager
async def answer_readers(
    connection: Connection, subject: str, reach: Callable[[int], Awaitable[None]], seconds: float
) -> AsyncIterator[None]:
    """Inside the block, answer each reader when `reach` returns, if that is within `seconds`."""
    tasks = Tasks()

    async def answer(question: Msg) -> None:
        try:
            async with asyncio.timeout(seconds):
                await reach(int(question.data))
        except TimeoutError:
            return
        await connection.publish(question.reply)

    async def receive(question: Msg) -> None:
        tasks.spawn(answer(question))

    subscription = await connection.subscribe(subject, receive)
    try:
        yield
    finally:
        await connection.unsubscribe(subscription)
        await tasks.close()
