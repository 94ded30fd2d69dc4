"""Whether the log can take a write: the room that it has left, and streams that have stopped.

After one failed write, as on a full disk, a stream of a lone server stores nothing until the server
restarts. It still serves reads, and it leaves writes unanswered. In a cluster the node steps down.
"""

import asyncio
import math
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from chatledger.errors import LogFull, LogUnavailable
from chatledger.log.address import VAULT_STREAM
from chatledger.log.connection import Connection, Refused
from chatledger.settings import Settings

RESERVE_BYTES = 256 * 2**20
"""What is kept for open turns: this, or a tenth of the limit if that is less."""

_STALE_SECONDS = 5
_STALE_WHEN_FULL_SECONDS = 0.5
_RECORD_OVERHEAD_BYTES = 300
_NEARLY_FULL = (
    "the log is nearly full, and keeps its last room for open turns: give NATS more storage"
)
_DELETE_FAILED = 10057
_NO_SUCH_MESSAGE = {"seq": 2**63 - 1, "no_erase": True}
_SOUND_ANSWERS = ("stream store EOF", "no message found", "not permitted")


class Capacity:
    """Judges by the last reading, less what this process has written since.

    Readings are taken in the background, so only a first write or a refusal waits for one.
    """

    def __init__(self, connection: Connection, streams: list[str], settings: Settings) -> None:
        self._connection = connection
        self._streams = streams
        self._disk = settings.data_dir.absolute() if settings.nats_url is None else None
        self._server_limit = settings.nats_max_file_store or 0
        self._spare = dict.fromkeys(streams, math.inf)
        self._used = self._written = 0
        self._read_at = -math.inf
        self._reading: asyncio.Task[None] | None = None

    def spend(self, size: int) -> None:
        """Count a body that has been stored."""
        self._written += size + _RECORD_OVERHEAD_BYTES

    async def require(self, streams: Collection[str], size: int) -> None:
        """Raise `LogFull` unless new work of this size leaves the reserve whole."""
        spare, age = self._least_spare(streams), time.monotonic() - self._read_at
        if age < math.inf and size <= spare:
            if age > _STALE_SECONDS or self._written > spare / 8:  # Others are writing as well.
                self._read_soon()
            return
        if self._reading:  # It may have begun before the last writes, and count them twice.
            await asyncio.shield(self._reading)
        if self._written or time.monotonic() - self._read_at > _STALE_WHEN_FULL_SECONDS:
            await asyncio.shield(self._read_soon())
        if size > self._least_spare(streams):
            raise LogFull(f"{_NEARLY_FULL}. Nothing was written")

    async def require_writable(self) -> None:
        """Raise `LogFull` unless every stream takes new work now. This is the health check."""
        await require_no_write_error(self._connection, [*self._streams, VAULT_STREAM])
        await self._read_if_stale()
        if self._least_spare(self._streams) < _RECORD_OVERHEAD_BYTES:
            raise LogFull(_NEARLY_FULL)

    async def disk_use(self) -> tuple[int, int | None]:
        """The bytes stored, and those left for new turns, if any limit is known."""
        await self._read_if_stale()
        spare = self._least_spare(self._streams)
        return self._used, None if spare == math.inf else max(0, int(spare))

    async def _read_if_stale(self) -> None:
        if time.monotonic() - self._read_at > _STALE_WHEN_FULL_SECONDS:
            await asyncio.shield(self._read_soon())

    def _least_spare(self, streams: Collection[str]) -> float:
        return min(self._spare[stream] for stream in streams) - self._written

    def _read_soon(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._reading = self._connection.tasks.spawn(self._read())
        return self._reading

    async def _read(self) -> None:
        written = self._written
        with suppress(LogUnavailable):  # The last reading stands, and the write meets the outage.
            spare = await self._spare_bytes()
            on_disk = shutil.disk_usage(self._disk).free - RESERVE_BYTES if self._disk else math.inf
            self._spare = {stream: min(size, on_disk) for stream, size in spare.items()}
            self._written -= written
        self._read_at = time.monotonic()

    async def _spare_bytes(self) -> dict[str, float]:
        """What each stream can take before it reaches the reserve of some limit."""
        api = self._connection.api
        account, *infos = await asyncio.gather(
            api("INFO"), *(api(f"STREAM.INFO.{name}") for name in self._streams)
        )
        tier = account.get("tiers", {}).get(f"R{infos[0]['config']['num_replicas']}", account)
        self._used = account["storage"]
        shared = _spare(tier["limits"]["max_storage"], tier["storage"])
        if not self._connection.client.is_clustered:
            shared = min(shared, _spare(self._server_limit, account["storage"]))
        return {
            name: min(shared, _spare(info["config"]["max_bytes"], info["state"]["bytes"]))
            for name, info in zip(self._streams, infos, strict=True)
        }


async def require_no_write_error(connection: Connection, streams: Iterable[str]) -> None:
    """Raise `LogFull` with the cause and the remedy, and call `on_write_error`."""
    if cause := await _write_error(connection, streams):
        for callback in connection.on_write_error:
            await callback()
        restart = (
            "the embedded server then restarts by itself"
            if connection.on_write_error
            else "then restart nats-server, which takes no writes to this stream until then"
        )
        raise LogFull(f"the log could not write to its disk ({cause}). Make room there: {restart}")


async def needs_restart(connection: Connection) -> bool:
    """Whether the server says that any of its streams has stopped."""
    try:
        streams = (await connection.api("STREAM.NAMES"))["streams"] or ()
        return await _write_error(connection, streams) is not None
    except LogUnavailable:
        return False


async def _write_error(connection: Connection, streams: Iterable[str]) -> str | None:
    if connection.client.is_clustered:
        return None
    causes = await asyncio.gather(*(_ask(connection, stream) for stream in streams))
    return next(filter(None, causes), None)


async def _ask(connection: Connection, stream: str) -> str | None:
    """Deleting a message that cannot exist changes nothing, and a stopped stream says why not."""
    try:
        await connection.api(f"STREAM.MSG.DELETE.{stream}", _NO_SUCH_MESSAGE)
    except Refused as refusal:
        if refusal.number != _DELETE_FAILED:
            raise
        if not refusal.description.endswith(_SOUND_ANSWERS):
            return refusal.description
    return None


def _spare(limit: float, used: int) -> float:
    return limit - min(limit / 10, RESERVE_BYTES) - used if limit > 0 else math.inf
