"""Core NATS notices between processes: new commits, stale caches, and a view's progress."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from nats.aio.msg import Msg

from chatledger.domain.ids import new_id
from chatledger.log.address import LIVE_PREFIX
from chatledger.log.connection import Callback, Connection, NoResponders
from chatledger.support.tasks import Tasks

_ERASED = "chatledger.erased"
_TRIMMED = "chatledger.trimmed"


@asynccontextmanager
async def commit_signal(
    connection: Connection, project: str | None
) -> AsyncIterator[asyncio.Event]:
    """An event that each commit sets, and so does the end of an outage, which hides some."""
    news = asyncio.Event()

    async def announce(_: object = None) -> None:
        news.set()

    async with connection.subscribed(f"{LIVE_PREFIX}chat.*.{project or '*'}.*", announce):
        connection.on_return.append(announce)
        try:
            yield news
        finally:
            connection.on_return.remove(announce)


async def on_change(connection: Connection, project: str, notify: Callable[[], None]) -> None:
    """Call `notify` after each commit to a conversation of `project`."""
    await connection.on_notice(f"{LIVE_PREFIX}chat.*.{project}.*", lambda _: notify())


async def on_trim(connection: Connection, notify: Callable[[], object]) -> Callback:
    """Call `notify` after another process's trim. Returns what announces one of this process."""
    name = new_id()
    await connection.on_notice(_TRIMMED, lambda sender: sender == name or notify())
    return partial(connection.publish, _TRIMMED, name.encode())


async def on_erasure(connection: Connection, notify: Callable[[str], None]) -> None:
    """Call `notify` with the key of each conversation that has left the views."""
    await connection.on_notice(_ERASED, notify)


async def announce_erasure(connection: Connection, key: str) -> None:
    """Have every process drop what it remembers of a conversation."""
    await connection.publish(_ERASED, key.encode())


def progress_subject(database_id: str, view: str, partition: int) -> str:
    """It names the database, since consumers of one log may fill different ones."""
    return f"chatledger.views.{database_id}.{view}.{partition}"


def starting_subject(view: str) -> str:
    """Whoever is about to consume the view answers here."""
    return f"chatledger.views.starting.{view}"


async def announce_starting(
    connection: Connection, views: Iterable[str], until: Callable[[], Awaitable[object]]
) -> None:
    """While `until` runs, say that consumers of these views are about to start."""

    async def answer(question: Msg) -> None:
        await connection.publish(question.reply)

    async with AsyncExitStack() as stack:
        for view in views:
            await stack.enter_async_context(connection.subscribed(starting_subject(view), answer))
        await until()


async def ask_consumer(connection: Connection, subject: str, seq: int, seconds: float) -> bool:
    """Wait for a consumer to reach `seq`. False, at once, if none is running."""
    try:
        await connection.request(subject, b"%d" % seq, seconds=seconds)
    except NoResponders:
        return False
    return True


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

    try:
        async with connection.subscribed(subject, receive):
            yield
    finally:
        await tasks.close()
