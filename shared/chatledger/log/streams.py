"""Creating the ledger's streams, and learning its layout from them."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from chatledger.domain.ids import new_id
from chatledger.domain.values import Json
from chatledger.errors import LogUnavailable, Misconfigured
from chatledger.log.address import (
    BLOB_STREAM,
    LIVE_PREFIX,
    VAULT_STREAM,
    Address,
    partition_address,
    tails_address,
)
from chatledger.log.connection import RETRY_FOR_SECONDS, RETRY_SECONDS, Connection, Refused
from chatledger.log.damage import REPLACED
from chatledger.settings import Settings

_CREATE_FAILED = 10049
_NAME_IN_USE = 10058
_NOT_FOUND = 10059
_EPOCH = "chatledger.epoch"
_PARTITIONS = "chatledger.partitions"


class LogLayout(NamedTuple):
    """What is fixed when a ledger is created. `epoch` tells this log from every other."""

    epoch: str
    partitions: int


async def ensure_streams(connection: Connection, settings: Settings) -> LogLayout:
    """Create the streams that are missing, and turn compression off in those that exist.

    Whoever creates the first stream decides the layout, so processes may race to do this.
    """
    base: Json = {
        "storage": "file",
        "discard": "new",
        "num_replicas": settings.replicas or (3 if connection.client.is_clustered else 1),
        "metadata": {_EPOCH: new_id(), _PARTITIONS: str(settings.partitions)},
    }
    if (survivor := await _surviving_config(connection)) is not None:
        base |= {name: survivor.get(name, {}) for name in ("metadata", "num_replicas")}
        base["metadata"] = {name: base["metadata"].get(name, "") for name in (_EPOCH, _PARTITIONS)}
    first = await _ensure(connection, base | _repeating(partition_address(0)))
    metadata = first.get("metadata", {})
    if not metadata.get(_EPOCH):
        raise Misconfigured(f"the NATS stream {first['name']} belongs to another application")
    layout = LogLayout(metadata[_EPOCH], int(metadata[_PARTITIONS]))
    base["num_replicas"] = first["num_replicas"]
    base["metadata"] = {_EPOCH: layout.epoch, _PARTITIONS: str(layout.partitions)}
    for partition in range(1, layout.partitions):
        await _ensure(connection, base | _repeating(partition_address(partition)))
    await _ensure(connection, base | {"name": BLOB_STREAM, "subjects": ["chatblob.>"]})
    await _ensure(connection, base | {"name": VAULT_STREAM, "subjects": ["chatvault.>"]})
    for partition in range(layout.partitions):  # They hold nothing for long, and so no layout.
        await _ensure(connection, base | _repeating(tails_address(partition)) | {"metadata": {}})
    connection.is_replicated = first["num_replicas"] > 1
    return layout


async def holds_ledger(connection: Connection, metadata: dict[str, str]) -> bool:
    """Whether the server has the log whose streams carry this metadata. It creates nothing."""
    config = await _surviving_config(connection)
    return config is not None and config.get("metadata", {}).get(_EPOCH, "") == metadata.get(_EPOCH)


async def last_sequence(connection: Connection, stream: str) -> int:
    """The last sequence that the stream has given out, even if that message was deleted."""
    return int((await connection.stream_info(stream))["state"]["last_seq"])


def _repeating(address: Address) -> Json:
    _, stream, subjects = address
    republish = {"src": subjects, "dest": LIVE_PREFIX + subjects}
    return {"name": stream, "subjects": [subjects], "republish": republish}


async def _surviving_config(connection: Connection) -> Json | None:
    """The configuration of a stream that knows the ledger's layout, if any is left."""
    if config := await _config(connection, partition_address(0).stream):
        return config
    return next((each["config"] for each in await _ledger_streams(connection)), None)


async def _config(connection: Connection, stream: str) -> Json | None:
    try:
        config: Json = (await connection.api(f"STREAM.INFO.{stream}"))["config"]
    except Refused as refusal:
        if refusal.number != _NOT_FOUND:
            raise
        return None
    return config


async def _ledger_streams(connection: Connection) -> list[Json]:
    """The configuration and state of the ledger's streams."""
    streams = (await connection.api("STREAM.LIST"))["streams"] or ()
    return [each for each in streams if _EPOCH in (each["config"].get("metadata") or ())]


async def _stop_compressing(connection: Connection, config: Json) -> None:
    """Release 0.1.0 used s2, with which one damaged block can make the server delete a stream."""
    if config.get("compression") == "s2" and _EPOCH in (config.get("metadata") or ()):
        with suppress(LogUnavailable):  # The ledger works either way, and each start tries again.
            update = config | {"compression": "none"}
            await connection.api(f"STREAM.UPDATE.{config['name']}", update)


async def _ensure(connection: Connection, config: Json) -> Json:
    """The stream's configuration as the server has it.

    Nothing is written before every stream exists, so one that is missing later has been lost.
    While another process creates it, a cluster calls it both "in use" and "not found".
    Just after a deletion, the server may still be removing the folder that a new stream needs.
    """
    if stored := await _config(connection, config["name"]):
        await _stop_compressing(connection, stored)
        return stored
    if config["metadata"] and any(
        each["state"]["last_seq"] for each in await _ledger_streams(connection)
    ):
        config = config | {"metadata": config["metadata"] | {REPLACED: "true"}}
    calls = [("CREATE", config, (_NAME_IN_USE, _CREATE_FAILED)), ("INFO", None, (_NOT_FOUND,))]
    deadline = asyncio.get_running_loop().time() + RETRY_FOR_SECONDS
    while True:
        for call, arguments, expected in calls:
            try:
                answer = await connection.api(f"STREAM.{call}.{config['name']}", arguments)
            except Refused as refusal:
                if refusal.number not in expected or asyncio.get_running_loop().time() > deadline:
                    raise
            else:
                created: Json = answer["config"]
                return created
        await asyncio.sleep(RETRY_SECONDS)
