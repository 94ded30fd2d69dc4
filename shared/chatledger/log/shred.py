"""Secure delete. A purge would leave the bytes on disk, and out of reach for good."""

import asyncio
from collections.abc import Iterable

from chatledger.log.connection import Connection, Refused

_GONE = (10037, 10043, 10057)


async def shred(connection: Connection, stream: str, seq: int) -> None:
    """Delete one message and overwrite its bytes. It is no error if it is gone already."""
    try:
        await connection.api(f"STREAM.MSG.DELETE.{stream}", {"seq": seq})
    except Refused as refusal:
        still_there = await _exists(connection, stream, seq)
        if refusal.number not in _GONE or still_there:
            raise


async def shred_paced(connection: Connection, stream: str, seqs: Iterable[int]) -> None:
    """Appends wait while the server rewrites a block, so rest for as long as each delete took."""
    clock = asyncio.get_running_loop().time
    for seq in seqs:
        began = clock()
        await shred(connection, stream, seq)
        await asyncio.sleep(clock() - began)


async def _exists(connection: Connection, stream: str, seq: int) -> bool:
    try:
        await connection.api(f"STREAM.MSG.GET.{stream}", {"seq": seq})
    except Refused as refusal:
        if refusal.number in _GONE:
            return False
        raise
    return True
