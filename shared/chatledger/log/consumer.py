"""A partition's records in batches, through a FastStream pull subscriber."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from faststream import AckPolicy
from faststream.nats import DeliverPolicy, JStream, PullSub
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import api

from chatledger.domain.ids import new_id
from chatledger.errors import LogUnavailable
from chatledger.log.address import LIVE_PREFIX, partition_address
from chatledger.log.client import faststream_broker
from chatledger.log.commit import Record
from chatledger.log.connection import REQUEST_SECONDS
from chatledger.log.log import Log
from chatledger.log.read import delivered, last_record_hint
from chatledger.support.tasks import is_set_within

BATCH_RECORDS = 400
_FILL_SECONDS = 0.005
_ABANDONED_AFTER_SECONDS = 60

NextBatch = Callable[[], Awaitable[list[Record]]]


class Subscriptions:
    """A FastStream broker, and subscribers that start where a view's checkpoint says.

    The checkpoint is the only memory of progress. So a subscriber acknowledges nothing, is never
    sent a record twice, and is replaced whenever anything goes wrong.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._broker = faststream_broker(log.connection.client)

    async def start(self) -> None:
        """Get ready to subscribe. Each subscription cleans up after itself."""
        await self._broker.start()

    @asynccontextmanager
    async def subscribe(self, partition: int, after: int) -> AsyncIterator[NextBatch]:
        """Yields a function that gets the next batch. Nothing is pulled until it is called."""
        _, stream, subjects = partition_address(partition)
        name = f"views-{new_id()}"
        batches: asyncio.Queue[list[Msg]] = asyncio.Queue()
        wanted = asyncio.Event()
        deliveries, closing = 0, False
        subscriber = self._broker.subscriber(
            subjects,
            stream=JStream(stream, declare=False),
            durable=name,
            pull_sub=PullSub(BATCH_RECORDS, timeout=_FILL_SECONDS, batch=True),
            config=api.ConsumerConfig(
                deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=after + 1,
                ack_policy=api.AckPolicy.NONE,
                mem_storage=True,
                num_replicas=1,
                inactive_threshold=_ABANDONED_AFTER_SECONDS,
            ),
            ack_policy=AckPolicy.MANUAL,
            no_reply=True,
            decoder=_undecoded,
            persistent=False,
        )

        @subscriber
        async def hand_over(messages: list[Msg]) -> None:
            # FastStream polls only between calls, so waiting here makes an idle partition free.
            batches.put_nowait(messages)
            if not closing:
                wanted.clear()
                await wanted.wait()

        async def next_batch() -> list[Record]:
            nonlocal deliveries
            if batches.empty():
                wanted.set()
            try:
                async with asyncio.timeout(REQUEST_SECONDS):
                    messages = await batches.get()
            except TimeoutError:
                raise LogUnavailable(f"the consumer of {stream} has stalled") from None
            records, numbers = zip(*map(delivered, messages), strict=True)
            deliveries += len(records)
            if numbers[-1] != deliveries:
                raise LogUnavailable(f"a delivery from {stream} was lost")
            return list(records)

        try:
            self._log.connection.require_up()
            await subscriber.start()
            yield next_batch
        except NatsError as error:
            raise LogUnavailable(f"cannot consume {stream}: {error}") from None
        finally:
            closing = True
            wanted.set()
            with suppress(NatsError):
                await subscriber.stop()
            await self._log.connection.publish(f"$JS.API.CONSUMER.DELETE.{stream}.{name}")

    async def end_hint(self, partition: int) -> int:
        """`Log.end` without its barrier. An old answer only makes a consumer ask again."""
        record = await last_record_hint(self._log.connection, partition_address(partition))
        return record.seq if record else await self._log.length(partition)

    async def wait_for_more(self, partition: int, after: int, seconds: float) -> bool:
        """Whether the partition has a record past `after`, now or within `seconds`."""
        if await self.end_hint(partition) > after:
            return True
        connection, arrived = self._log.connection, asyncio.Event()

        async def notify(_: Msg) -> None:
            arrived.set()

        subject = LIVE_PREFIX + partition_address(partition).subject
        async with connection.subscribed(subject, notify, most=1):
            came_before = await self.end_hint(partition) > after
            return came_before or await is_set_within(arrived, seconds)


async def _undecoded(message: Any) -> Any:
    return message.raw_message
