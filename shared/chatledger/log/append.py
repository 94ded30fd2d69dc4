"""The guarded append: the only lock on a conversation."""

import asyncio

from chatledger.errors import LogFull, LogUnavailable, Unavailable
from chatledger.log.address import Address
from chatledger.log.capacity import require_no_write_error
from chatledger.log.commit import HEADER
from chatledger.log.connection import (
    RETRY_SECONDS,
    Connection,
    NoResponders,
    Refused,
    jetstream_answer,
)
from chatledger.log.read import next_record

_GUARD = "Nats-Expected-Last-Subject-Sequence"
_WRONG_LAST_SEQUENCE = 10071
_OUT_OF_ROOM = (10002, 10023, 10047, 10077)
_WRITE_IN_FLIGHT = (10158, 10164)
"""A cluster is replicating another write to the subject, which takes about a millisecond."""
_FIRST_PAUSE_SECONDS = 0.001


async def append(
    connection: Connection,
    address: Address,
    after: int,
    header: str,
    body: bytes,
    deadline: float,
    trace: dict[str, str] | None = None,
) -> int | None:
    """Store a message if the subject's last one has sequence `after`, and return its sequence.

    None means that another writer came first. The guard makes it safe to send the same message
    again, since at most one copy can land. But a copy that landed unacknowledged makes the next
    look like a conflict, so after a silence the log is read to tell the two apart. With replicas
    that goes for every conflict, since a deposed leader may refuse what its successor stores.
    """
    headers = {HEADER: header, _GUARD: str(after), **(trace or {})}
    may_have_landed = False
    short_pause = _FIRST_PAUSE_SECONDS
    while True:
        was_up, pause, was_overtaken = connection.is_up, RETRY_SECONDS, False
        try:
            answer = await connection.request(address.subject, body, headers)
            return int(jetstream_answer(answer)["seq"])
        except Refused as refusal:
            was_overtaken = refusal.number == _WRONG_LAST_SEQUENCE
            may_have_landed |= was_overtaken and connection.is_replicated
            if was_overtaken and not may_have_landed:
                return None
            if refusal.number in _OUT_OF_ROOM and not may_have_landed:
                raise LogFull(f"the log cannot store more. {refusal}") from None
            if refusal.number in _WRITE_IN_FLIGHT:
                pause, short_pause = short_pause, min(short_pause * 1.5, RETRY_SECONDS)
            failure: Unavailable = refusal
        except LogUnavailable as error:
            failure = error
            may_have_landed |= was_up and not isinstance(error, NoResponders)
        if may_have_landed:
            try:
                if record := await next_record(connection, address, after):
                    return record.seq if record.header == header else None
                await require_no_write_error(connection, [address.stream])
                if was_overtaken:  # What came first has been deleted since.
                    return None
            except Unavailable as error:
                failure = error
        if asyncio.get_running_loop().time() > deadline:
            outcome = "may have been recorded" if may_have_landed else "was not recorded"
            raise LogUnavailable(f"{failure}. The write {outcome}")
        await asyncio.sleep(pause)
