"""Asking NATS how many more bytes it will take."""

import asyncio
import math

from chatledger.domain.values import Json
from chatledger.log.address import BLOB_STREAM
from chatledger.log.connection import Connection, Refused

RESERVE_BYTES = 256 * 2**20
"""What is kept for open turns: this, or a tenth of the limit if that is less."""

_FAR_BYTES = 4 * RESERVE_BYTES
_NO_STORAGE = 10047


async def spare_bytes(connection: Connection, streams: list[str]) -> dict[str, float]:
    """What each stream can take before it reaches the reserve of some limit."""
    account, *infos = await asyncio.gather(
        connection.api("INFO"), *(connection.api(f"STREAM.INFO.{name}") for name in streams)
    )
    tier = account.get("tiers", {}).get(f"R{infos[0]['config']['num_replicas']}", account)
    shared = _spare(tier["limits"]["max_storage"], tier["storage"])
    if not connection.is_clustered:
        shared = min(shared, _spare(await _server_limit(connection, account), account["storage"]))
    return {
        name: min(shared, _spare(info["config"]["max_bytes"], info["state"]["bytes"]))
        for name, info in zip(streams, infos, strict=True)
    }


def _spare(limit: float, used: int) -> float:
    return limit - min(limit / 10, RESERVE_BYTES) - used if limit > 0 else math.inf


async def _server_limit(connection: Connection, account: Json) -> float:
    """`max_file_store` to within 1%, or a lower bound when it is far away.

    Only the system account may read it, so it is found by bisecting what could be reserved.
    """
    low, high = 1.0, float(account["storage"] + _FAR_BYTES)
    if await _could_reserve(connection, high):
        return high
    while high > low * 1.01:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if await _could_reserve(connection, middle) else (low, middle)
    return low + int(account["reserved_storage"])


async def _could_reserve(connection: Connection, size: float) -> bool:
    """This changes nothing: a lone server checks the size, and then finds the name taken."""
    config = {"name": BLOB_STREAM, "storage": "file", "max_bytes": int(size)}
    try:
        await connection.api(f"STREAM.CREATE.{BLOB_STREAM}", config)
    except Refused as refusal:
        return refusal.number != _NO_STORAGE
    return True
