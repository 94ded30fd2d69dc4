"""Secure delete. A purge leaves the bytes on disk, and out of reach for good."""

import asyncio
import math
from collections.abc import Container, Iterable
from datetime import datetime, timedelta

from chatledger.log.address import Address
from chatledger.log.connection import Connection, Refused

_GONE = (10037, 10043, 10057)
_QUIET = timedelta(seconds=1)
_ASK_SECONDS = 0.25
"""Asking whether a stream is busy takes about as long as a delete."""
_REST = 0.25
"""As a share of the time that a delete took."""


async def shred(connection: Connection, stream: str, seq: int, *, overwrite: bool = True) -> None:
    """Delete one message and overwrite its bytes. It is no error if it is gone already."""
    try:
        await connection.api(f"STREAM.MSG.DELETE.{stream}", {"seq": seq, "no_erase": not overwrite})
    except Refused as refusal:
        still_there = await _exists(connection, stream, seq)
        if refusal.number not in _GONE or still_there:
            raise


async def purge(connection: Connection, address: Address, through: int) -> None:
    """Delete a subject's or a stream's messages up to a sequence at once, and overwrite nothing."""
    only = {} if address.subject.endswith(">") else {"filter": address.subject}
    if through > 0:  # To the server, a bound of 1 would mean everything.
        await connection.api(f"STREAM.PURGE.{address.stream}", {"seq": through + 1} | only)


async def shred_paced(
    connection: Connection, stream: str, seqs: Iterable[int], *, sealed: Container[int] = ()
) -> None:
    """Delete messages one by one. The `sealed` are not overwritten: erasure destroys their key.

    Appends wait while the server rewrites a block, so it rests after each overwrite, unless nobody
    has written to the stream lately.
    """
    clock, is_busy, asked_at = asyncio.get_running_loop().time, False, -math.inf
    for seq in seqs:
        began = clock()
        await shred(connection, stream, seq, overwrite=seq not in sealed)
        if seq not in sealed:
            took = clock() - began
            if began - asked_at > _ASK_SECONDS:
                is_busy, asked_at = await _is_busy(connection, stream), began
            if is_busy:
                await asyncio.sleep(took * _REST)


async def _is_busy(connection: Connection, stream: str) -> bool:
    info = await connection.api(f"STREAM.INFO.{stream}")
    now, written = map(datetime.fromisoformat, (info["ts"], info["state"]["last_ts"]))
    return now - written < _QUIET


async def _exists(connection: Connection, stream: str, seq: int) -> bool:
    try:
        await connection.api(f"STREAM.MSG.GET.{stream}", {"seq": seq})
    except Refused as refusal:
        if refusal.number in _GONE:
            return False
        raise
    return True
