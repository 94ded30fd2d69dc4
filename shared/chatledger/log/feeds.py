"""What feeds need from NATS: a place for their positions, and word of new commits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chatledger.domain.ids import key_of
from chatledger.log.address import LIVE_PREFIX, Address, partition_address
from chatledger.log.connection import Connection, jetstream_answer
from chatledger.log.read import last_record

_STREAM = "CHAT_FEEDS"


class SavedCursor:
    """One feed's cursor. Its stream keeps one message a subject, so a save is one publish."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._address = Address(0, _STREAM, f"chatfeed.{key_of(name)}")

    async def load(self) -> str | None:
        """The cursor that was saved last, if any was."""
        log = await self._connection.api(f"STREAM.INFO.{partition_address(0).stream}")
        config = {
            "name": _STREAM,
            "subjects": ["chatfeed.*"],
            "storage": "file",
            "max_msgs_per_subject": 1,
            "num_replicas": log["config"]["num_replicas"],
        }
        known = await self._connection.api("STREAM.NAMES", {"subject": self._address.subject})
        if not known["streams"]:
            await self._connection.api(f"STREAM.CREATE.{_STREAM}", config)
        record = await last_record(self._connection, self._address)
        return record.body.decode(errors="replace") if record else None

    async def save(self, cursor: str) -> None:
        """Replace it durably."""
        jetstream_answer(await self._connection.request(self._address.subject, cursor.encode()))


@asynccontextmanager
async def news_of(connection: Connection, project: str | None) -> AsyncIterator[asyncio.Event]:
    """An event that each commit sets, and so does the end of an outage, which hides some."""
    news = asyncio.Event()

    async def announce(_: object = None) -> None:
        news.set()

    subscription = await connection.subscribe(f"{LIVE_PREFIX}chat.*.{project or '*'}.*", announce)
    connection.on_return.append(announce)
    try:
        yield news
    finally:
        connection.on_return.remove(announce)
        await connection.unsubscribe(subscription)
