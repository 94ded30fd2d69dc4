"""Ledgers full of generated conversations, made once for the whole suite.

Of a million messages, 800,000 are in 8,000 long conversations, a hundred to a user. The rest are
the one exchange each of 100,000 visitors. A smaller ledger has the same shares.
"""

import asyncio
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import uvloop

import chatledger
from benchmarks.conversations import Message, messages
from benchmarks.figures import Run
from benchmarks.stores.ledger import PROJECT
from chatledger.support.tasks import map_concurrently

LENGTH = 100
_CONVERSATIONS_PER_USER = 100
_MESSAGES_PER_COMMIT = 20
_DIFFERENT_TRANSCRIPTS = 1000  # Far more text than a compressor can see at once.
_PROCESSES = min(os.cpu_count() or 1, 4)
_WRITERS = 32


def conversation_id(number: int) -> str:
    """That of a long conversation."""
    return f"{user_of(number)}:{PROJECT}:chat{number}"


def user_of(number: int) -> str:
    return f"user{number // _CONVERSATIONS_PER_USER}"


def visitor(number: int) -> str:
    return f"visitor{number}"


def long_conversations(size: int) -> int:
    return size * 4 // 5 // LENGTH


def visitors(size: int) -> int:
    return size // 10


def largest_size(run: Run) -> int:
    return run.size(1_000_000, 2000)


async def logged(run: Run, size: int) -> Path:
    """A data dir whose log holds `size` messages, each one event. Its views may be empty."""
    data_dir, complete = run.shared / f"stock-{size}", run.shared / f"stock-{size}.complete"
    if not complete.exists():
        shutil.rmtree(data_dir, ignore_errors=True)
        async with chatledger.connect(data_dir=data_dir) as ledger:
            await ledger.catch_up()
            with ProcessPoolExecutor(_PROCESSES, get_context("spawn")) as pool:
                write = partial(pool.submit, _write_share, data_dir, size)
                await asyncio.gather(*(asyncio.wrap_future(write(n)) for n in range(_PROCESSES)))
        complete.touch()
    return data_dir


async def stocked(run: Run, size: int) -> Path:
    """The same data dir, once the views in use have taken the messages in."""
    data_dir = await logged(run, size)
    async with chatledger.connect(data_dir=data_dir) as ledger:
        await ledger.catch_up()
    return data_dir


def _write_share(data_dir: Path, size: int, share: int) -> None:
    async def write() -> None:
        async with chatledger.connect(data_dir=data_dir) as ledger:
            ours = list(_conversations(size))[share::_PROCESSES]
            await map_concurrently(lambda each: _write(ledger, *each), ours, _WRITERS)

    uvloop.run(write())


def _conversations(size: int) -> Iterator[tuple[str, list[Message]]]:
    """Long and short ones, mixed as they would come."""
    longs, shorts = long_conversations(size), visitors(size)
    for number in range(longs):
        transcript = _transcript(number % _DIFFERENT_TRANSCRIPTS)
        yield conversation_id(number), transcript
        for each in range(number * shorts // longs, (number + 1) * shorts // longs):
            start = each * 2 % LENGTH
            yield f"{visitor(each)}:{PROJECT}:chat", transcript[start : start + 2]


async def _write(ledger: chatledger.Ledger, name: str, transcript: list[Message]) -> None:
    for start in range(0, len(transcript), _MESSAGES_PER_COMMIT):
        await ledger.conversation(name).add(transcript[start : start + _MESSAGES_PER_COMMIT])


@cache
def _transcript(number: int) -> list[Message]:
    return messages(f"stock{number}", LENGTH)
