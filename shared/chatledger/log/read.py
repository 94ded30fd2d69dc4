"""Reading records: one from the stream's leader, or many a page at a time.

Any node's records are true. Only the claim that there is none, or no later one, needs a barrier.
"""

import asyncio
import re
from base64 import b64decode
from collections.abc import AsyncGenerator
from datetime import datetime

from nats.aio.msg import Msg

from chatledger.domain.ids import new_id
from chatledger.domain.values import Json, encode
from chatledger.errors import LogUnavailable
from chatledger.log.address import Address
from chatledger.log.commit import HEADER, TRACE_HEADER, Record
from chatledger.log.connection import REQUEST_SECONDS, Connection, Refused, jetstream_answer
from chatledger.log.damage import Gaps, ReadError, count_records, read_gaps
from chatledger.support.tasks import is_set_within

_FEW_RECORDS = 12
_PAGE_RECORDS = 2000
_PAGE_BYTES = 2 * 2**20
_CONSUMERS_AT_ONCE = 32
_LONGEST_STRIDE = 256
_ABANDONED_AFTER_NS = 10 * 10**9
_NO_MESSAGE = 10037
_HEADER_LINE = f"\r\n{HEADER}: "


async def last_record(connection: Connection, address: Address) -> Record | None:
    """The newest record at `address`."""
    await connection.barrier(address.stream)
    return await last_record_hint(connection, address)


async def last_record_hint(connection: Connection, address: Address) -> Record | None:
    """`last_record` without its barrier, for a caller to whom an old answer does no harm."""
    return await _get(connection, address, {"last_by_subj": address.subject})


async def next_record(connection: Connection, address: Address, after: int) -> Record | None:
    """The first record at `address` whose sequence is past `after`."""
    return await _find(connection, address, {"seq": after + 1, "next_by_subj": address.subject})


async def only_record(connection: Connection, address: Address) -> Record | None:
    """The record of a subject that is written once, such as a chunk of a blob."""
    return await _find(connection, address, {"last_by_subj": address.subject})


async def server_time(connection: Connection, address: Address) -> datetime:
    """The time by the clock of the server that leads a stream."""
    return datetime.fromisoformat((await connection.api(f"STREAM.INFO.{address.stream}"))["ts"])


async def seek(connection: Connection, address: Address, version: int, head: Record) -> int:
    """A sequence just before the commit that holds `version`, found by bisecting the stream."""
    if head.parse_header().first_version <= version:
        return head.seq - 1
    low, high = 0, head.seq
    while version > 1 and high - low > 1:
        middle = (low + high) // 2
        record = await next_record(connection, address, middle - 1)
        if record is None or (first := record.parse_header().first_version) > version:
            high = middle
        elif first == version:
            return record.seq - 1
        else:
            low = record.seq
    return max(low - 1, 0)


async def _find(connection: Connection, address: Address, query: Json) -> Record | None:
    """Get a record that no later write can outdate, and prove it only if there is none."""
    if (record := await _get(connection, address, query)) or not connection.is_replicated:
        return record
    await connection.barrier(address.stream)
    return await _get(connection, address, query)


async def _get(connection: Connection, address: Address, query: Json) -> Record | None:
    try:
        message = (await connection.api(f"STREAM.MSG.GET.{address.stream}", query))["message"]
    except Refused as refusal:
        if refusal.number == _NO_MESSAGE:
            return None
        raise
    headers = b64decode(message.get("hdrs", "")).decode(errors="replace")
    header = headers.partition(_HEADER_LINE)[2].partition("\r\n")[0].strip()
    return Record(message["subject"], message["seq"], header, b64decode(message.get("data", "")))


class Scanner:
    """Reads ranges of the log, through a consumer that lasts for one page.

    So a slow reader holds nothing on the server, and nothing is ever redelivered out of order.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._slots = asyncio.Semaphore(_CONSUMERS_AT_ONCE)
        self._gaps: dict[str, Gaps] = {}

    async def pages(
        self,
        address: Address,
        after: int,
        through: int,
        skipped: list[ReadError] | None = None,
        *,
        few: bool = False,
    ) -> AsyncGenerator[list[Record]]:
        """The records with a sequence in (after, through]. A `few` are cheaper one by one.

        A range that cannot be read raises `ReadError`, unless there is a `skipped` to add it to.
        """
        whole = address.subject.endswith(">")
        singly = _FEW_RECORDS if few else 0
        while after < through:
            page = [] if singly > 0 else await self._pull(address, after, through)
            singly -= 1
            if whole:
                page = await self._up_to_a_gap(address.stream, after, page)
            if not page:  # The consumer's replica may lag, so only the leader can say "no more".
                if whole:
                    record = await self._next_in_stream(address, after, through, skipped)
                else:
                    record = await next_record(self._connection, address, after)
                    if record is None and await self._has_more_past_damage(address, after):
                        async for some in self._sift(address, after, through, skipped):
                            yield some
                if record is None or record.seq > through:
                    return
                page = [record]
            after = page[-1].seq
            yield page

    async def _up_to_a_gap(self, stream: str, after: int, page: list[Record]) -> list[Record]:
        """A consumer passes over a record that it cannot read as it does over a deleted one."""
        if page and page[-1].seq - after > len(page):
            for index, record in enumerate(page):
                if await self._unexplained(stream, after + 1, record.seq - 1):
                    return page[:index]
                after = record.seq
        return page

    async def _unexplained(self, stream: str, first: int, last: int) -> int | None:
        """The first of these sequences that should hold a record. What is deleted stays so."""
        known = self._gaps.get(stream)
        if first > last or (known and known.unexplained(first, last) is None):
            return None
        gaps = self._gaps[stream] = await read_gaps(self._connection, stream)
        return gaps.unexplained(first, min(last, gaps.last_seq))

    async def _next_in_stream(
        self, address: Address, after: int, through: int, skipped: list[ReadError] | None
    ) -> Record | None:
        stream, has_more = address.stream, await self._has_more_past_damage(address, after)
        record = await next_record(self._connection, address, after)
        if has_more and record is None:  # The search has run into a damaged block.
            gaps = self._gaps[stream] = await read_gaps(self._connection, stream)
            if gaps.deleted is None:
                found = await self._first_readable(address, after + 1, through)
                end = min(found.seq - 1, through) if found else through
                if end > after and not gaps.accepts_some(after + 1, end):
                    _skip(ReadError(stream, after + 1, end), skipped)
                return found
        last = min(record.seq - 1, through) if record else through
        while first := await self._unexplained(stream, after + 1, last):
            found = await self._first_readable(address, first, through)
            if found and found.seq == first:
                return found
            if await self._unexplained(stream, first, first):  # Else it was deleted just now.
                end = min(found.seq - 1 if found else through, through, self._gaps[stream].last_seq)
                _skip(ReadError(stream, first, end), skipped)
                return found
        return record

    async def _first_readable(self, address: Address, first: int, through: int) -> Record | None:
        """The leader finds nothing from inside a damaged block, so stride to where it does."""
        low = high = first
        while (found := await next_record(self._connection, address, high - 1)) is None:
            if high >= through:
                return None
            low, high = high, min(high + min(high - first + 1, _LONGEST_STRIDE), through)
        while high - low > 1:
            middle = (low + high) // 2
            if earlier := await next_record(self._connection, address, middle - 1):
                found, high = earlier, middle
            else:
                low = middle
        return found

    async def _has_more_past_damage(self, address: Address, after: int) -> bool:
        """Whether "no more" only means that the search has run into a damaged block."""
        if (last := await last_record(self._connection, address)) is None:
            return await count_records(self._connection, address) > 0
        return last.seq > after

    async def _sift(
        self, address: Address, after: int, through: int, skipped: list[ReadError] | None
    ) -> AsyncGenerator[list[Record]]:
        """Read the whole stream and filter it here, which gets past a damaged block."""
        pattern = re.compile(re.escape(address.subject).replace(r"\*", "[^.]+"))
        async for page in self.pages(address._replace(subject=">"), after, through, skipped):
            if matching := [record for record in page if pattern.fullmatch(record.subject)]:
                yield matching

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
            create = {"stream_name": address.stream, "config": _consumer(name, address, after)}
            try:
                call = f"$JS.API.CONSUMER.CREATE.{consumer}"
                jetstream_answer(await connection.request(call, encode(create)))
            except LogUnavailable:  # A cluster may have put it on a node that is cut off.
                return page
            pull = encode({"batch": _PAGE_RECORDS, "max_bytes": _PAGE_BYTES, "no_wait": True})
            try:
                async with connection.subscribed(inbox, receive):
                    await connection.publish(f"$JS.API.CONSUMER.MSG.NEXT.{consumer}", pull, inbox)
                    await is_set_within(done, REQUEST_SECONDS)
            finally:
                done.set()
                await connection.publish(f"$JS.API.CONSUMER.DELETE.{consumer}")
        return page


def _skip(error: ReadError, skipped: list[ReadError] | None) -> None:
    if skipped is None:
        raise error
    skipped.append(error)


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
