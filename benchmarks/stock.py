"""Ledgers full of generated conversations, made once for the whole suite."""

import asyncio
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import chatledger
from benchmarks.conversations import Message, messages
from benchmarks.figures import Run
from benchmarks.stores.ledger import PROJECT, PROMPT_VIEWS
from tests.rig.commands import Service

LENGTH = 100
_CONVERSATIONS_PER_USER = 100
_MESSAGES_PER_COMMIT = 20
_DIFFERENT_TRANSCRIPTS = 1000  # Far more text than a compressor can see at once.
_WRITERS = 32


def conversation_id(number: int) -> str:
    return f"{user_of(number)}:{PROJECT}:chat{number}"


def user_of(number: int) -> str:
    return f"user{number // _CONVERSATIONS_PER_USER}"


def largest_size(run: Run) -> int:
    return run.size(1_000_000, 2000)


async def stocked(run: Run, size: int) -> Path:
    """A data dir of `size` messages, each one event, which memory and history have taken in."""
    data_dir, complete = run.shared / f"stock-{size}", run.shared / f"stock-{size}.complete"
    if not complete.exists():
        shutil.rmtree(data_dir, ignore_errors=True)
        async with chatledger.connect(data_dir=data_dir) as ledger:
            with Service("serve", *PROMPT_VIEWS, "--data-dir", data_dir):
                numbers = iter(range(size // LENGTH))
                await asyncio.gather(*(_write(ledger, numbers) for _ in range(_WRITERS)))
                await ledger.catch_up(PROMPT_VIEWS)
        complete.touch()
    return data_dir


async def _write(ledger: chatledger.Ledger, numbers: Iterator[int]) -> None:
    for number in numbers:
        chat = ledger.conversation(conversation_id(number))
        transcript = _transcript(number % _DIFFERENT_TRANSCRIPTS)
        for start in range(0, LENGTH, _MESSAGES_PER_COMMIT):
            await chat.add(transcript[start : start + _MESSAGES_PER_COMMIT])


@cache
def _transcript(number: int) -> list[Message]:
    return messages(f"stock{number}", LENGTH)
