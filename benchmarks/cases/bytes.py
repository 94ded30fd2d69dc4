"""What a streamed answer takes in the log's files, beside the raw SSE that the provider sent.

NATS compresses a block once it is full. So each partition's block is filled up with zeros, which
compress to almost nothing, and which are counted against us.
"""

from collections.abc import AsyncIterator
from pathlib import Path

import nats

from benchmarks.completions import http_client, stream_many
from benchmarks.figures import Figure, Run
from benchmarks.provider import Provider, frames
from benchmarks.servers import embedded_nats, up
from tests.rig.waiting import eventually

_ANSWERS = 8  # So few that no load joins their deltas.
_PACE = 50
_ZEROS = bytes(1_000_000)
_COMPRESSED = b"cmp"


async def measure(run: Run) -> AsyncIterator[Figure]:
    count = run.size(500, 50)
    with Provider() as provider:
        async with (
            up(provider_url=provider.url) as gateway,
            http_client(gateway.url, gateway.headers) as client,
        ):
            await stream_many(client, _ANSWERS, count, _PACE)
    raw = sum(len(frame) for seed in range(_ANSWERS) for frame in frames(seed, count)) / _ANSWERS
    blocks = _blocks()
    fresh = _size(blocks) / _ANSWERS
    async with embedded_nats() as url:
        for block in blocks:
            await _compress(url, block)
    work = f"an answer of {count} tokens at {_PACE}/s"
    yield Figure(f"{work}, stored", _size(blocks) / _ANSWERS, "bytes", "raw SSE", raw, "bytes")
    yield Figure(f"{work}, not yet compressed", fresh, "bytes", "raw SSE", raw)


def _blocks() -> list[Path]:
    return [block for block in Path().glob("**/CHAT_[0-9]*/msgs/*.blk") if block.stat().st_size]


def _size(blocks: list[Path]) -> int:
    return sum(block.stat().st_size for block in blocks)


async def _compress(url: str, block: Path) -> None:
    partition = block.parent.parent.name.removeprefix("CHAT_")
    following = block.with_stem(str(int(block.stem) + 1))
    async with await nats.connect(url) as client:
        while not following.exists():
            await client.jetstream().publish(f"chat.{partition}.filler", _ZEROS)
    await eventually(lambda: block.read_bytes().startswith(_COMPRESSED))
