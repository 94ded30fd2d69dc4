"""Reading many records: a page at a time, through a consumer that lasts only for that page.

So a slow reader holds nothing on the server, and nothing is ever redelivered out of order.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from nats.aio.msg import Msg

from chatledger.domain.ids import new_id
from chatledger.domain.values import Json, encode
from chatledger.log.address import Address
from chatledger.log.commit import HEADER, TRACE_HEADER, Record
from chatledger.log.connection import REQUEST_SECONDS, Connection
from chatledger.log.read import next_record

_PAGE_RECORDS = 2000
_PAGE_BYTES = 2 * 2**20
_CONSUMERS_AT_ONCE = 32
_ABANDONED_AFTER_NS = 10 * 10**9


class Scanner:
    """Reads ranges of the log."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._slots = asyncio.Semaphore(_CONSUMERS_AT_ONCE)

    async def pages(
        self, address: Address, after: int, through: int, *, few: bool = False
    ) -> AsyncGenerator[list[Record]]:
        """The records with a sequence in (after, through]. A `few` are cheaper one by one."""
        while after < through:
            page = [] if few else await self._pull(address, after, through)
            if not page:  # The consumer's replica may lag, so only the leader can say "no more".
                record = await next_record(self._connection, address, after)
                if record is None or record.seq > through:
                    return
                page = [record]
            after = page[-1].seq
            yield page

    async def _pull(self, address: Address, after: int, through: int) -> list[Record]:
        connection, name = self._connection, f"scan-{new_id()}"
        consumer, inbox = f"{address.stream}.{name}", connection.client.new_inbox()
        page: list[Record] = []
        done = asyncio.Event()

        async def receive(message: Msg) -> None:
            if done.is_set():
                return
            if message.reply:  # A message without one is the server saying that the pull is over.
                record, delivery = delivered(message)
                if delivery == len(page) + 1 and record.seq <= through:
                    page.append(record)
                    if record.seq < through and delivery < _PAGE_RECORDS:
                        return
            done.set()

        async with self._slots:
            config = _consumer(name, address, after)
            await connection.api(
                f"CONSUMER.CREATE.{consumer}", {"stream_name": address.stream, "config": config}
            )
            subscription = await connection.subscribe(inbox, receive)
            try:
                pull = {"batch": _PAGE_RECORDS, "max_bytes": _PAGE_BYTES, "no_wait": True}
                await connection.publish(
                    f"$JS.API.CONSUMER.MSG.NEXT.{consumer}", encode(pull), inbox
                )
                with suppress(TimeoutError):
                    async with asyncio.timeout(REQUEST_SECONDS):
                        await done.wait()
            finally:
                done.set()
                await connection.unsubscribe(subscription)
                await connection.publish(f"$JS.API.CONSUMER.DELETE.{consumer}")
        return page


def delivered(message: Msg) -> tuple[Record, int]:
    """The record that a consumer delivered, and its number among that consumer's deliveries."""
    tokens = message.reply.split(".")  # `Msg.metadata` reads the same, at ten times the cost.
    at = 5 if len(tokens) == 9 else 7
    headers = message.headers or {}
    header, trace = headers.get(HEADER, ""), headers.get(TRACE_HEADER, "")
    record = Record(message.subject, int(tokens[at]), header, message.data, trace)
    return record, int(tokens[at + 1])


def _consumer(name: str, address: Address, after: int) -> Json:
    config = {
        "name": name,
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": after + 1,
        "ack_policy": "none",
        "mem_storage": True,
        "num_replicas": 1,
        "inactive_threshold": _ABANDONED_AFTER_NS,
    }
    whole_stream = address.subject.endswith(">")
    return config if whole_stream else config | {"filter_subject": address.subject}
