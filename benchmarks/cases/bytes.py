"""What a streamed answer takes in the log's files once its tail is trimmed, beside its text."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from benchmarks.completions import http_client, stream_many
from benchmarks.conversations import tokens
from benchmarks.figures import Figure, Run
from benchmarks.paced_provider import PacedProvider
from benchmarks.provider import frames
from benchmarks.servers import up
from tests.rig.waiting import eventually

_PACE = 50
_TRIMMED_SECONDS = 120
_EMPTY_BLOCK_BYTES = 100
"""An emptied stream keeps one small record, for its last sequence."""
_HAS_HEADERS = 1 << 31


async def measure(run: Run) -> AsyncIterator[Figure]:
    """With 3 streams a tick joins two tokens into a delta. With 100, it joins six."""
    count = run.size(500, 50)
    data_dirs = {streams: Path(f"streams-{streams}") for streams in (3, run.size(100, 10))}
    async with AsyncExitStack() as stack:
        provider, trimming = stack.enter_context(PacedProvider()), []
        for streams, data_dir in data_dirs.items():
            started = up("--data-dir", str(data_dir), provider_url=provider.url)
            gateway = await stack.enter_async_context(started)
            async with http_client(gateway.url, gateway.headers) as client:
                await stream_many(client, streams, count, _PACE)
            waiting = _wait_for_trimming(data_dir, run.size(_TRIMMED_SECONDS, 1))
            trimming.append(asyncio.create_task(waiting))
        await asyncio.gather(*trimming)
    for streams, data_dir in data_dirs.items():
        stored, asking = (size / streams for size in _stored_bytes(data_dir))
        text = sum(len("".join(tokens(f"answer{n}", count))) for n in range(streams)) / streams
        raw = sum(len(frame) for seed in range(streams) for frame in frames(seed, count)) / streams
        work = f"{count} tokens at {_PACE}/s, {streams} streams, stored"
        yield Figure(f"{work}: the answer", stored - asking, "bytes", "text", text, "bytes.answer")
        yield Figure(f"{work}: its turn", stored, "bytes", "text", text, "bytes.turn")
    yield Figure("a streamed answer, stored", stored, "bytes", "raw SSE", raw, "bytes")


async def _wait_for_trimming(data_dir: Path, seconds: float) -> None:
    """Whatever is left after that time is counted."""

    def is_trimmed() -> bool:
        with suppress(FileNotFoundError):
            tails = data_dir.glob("**/CHAT_TAIL_*/msgs/*.blk")
            return all(block.stat().st_size <= _EMPTY_BLOCK_BYTES for block in tails)
        return False

    with suppress(AssertionError):
        await eventually(is_trimmed, seconds)


def _stored_bytes(data_dir: Path) -> tuple[int, int]:
    """Of the main streams and the tail streams: all, and the commits that hold the questions."""
    blocks = [block.read_bytes() for block in data_dir.glob("**/CHAT_*[0-9]/msgs/*.blk")]
    questions = (each for block in blocks for each in _records(block) if b'"turn.started"' in each)
    return sum(map(len, blocks)), sum(map(len, questions))


def _records(block: bytes) -> Iterator[bytes]:
    """In the server's files, each record starts with its length."""
    start = 0
    while length := int.from_bytes(block[start : start + 4], "little") & ~_HAS_HEADERS:
        yield block[start : start + length]
        start += length
