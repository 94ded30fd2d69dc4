"""Reads of a conversation with 40 images of 5 MB, beside the same one with images of 5 bytes."""

import random
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import chatledger
from benchmarks.figures import Figure, Run
from benchmarks.timing import interleaved, milliseconds
from chatledger import Chat, Ledger
from chatledger.api.internals import load

Read = Callable[[Chat], Awaitable[object]]


async def measure(run: Run) -> AsyncIterator[Figure]:
    count, size = run.size(40, 3), run.size(5_000_000, 100_000)
    async with chatledger.connect() as ledger:
        chats = {each: ledger.conversation(f"ada:bench:{each}") for each in (5, size)}
        for each, chat in chats.items():
            await _fill(chat, count, each)
        await ledger.catch_up()
        for name, read in _READS.items():
            plays = {each: partial(_cold, ledger, chat, read) for each, chat in chats.items()}
            times = await interleaved(run.size(21, 1), plays)
            work = f"{name}, {count} images of {size:,} bytes"
            yield Figure(work, times[size], "ms", "of 5 bytes", times[5], "attachments")


async def _fill(chat: Chat, count: int, size: int) -> None:
    """The first question has a second answer, which is a branch to switch to."""
    await chat.add([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}])
    await chat.pop()
    await chat.add({"role": "assistant", "content": "Good day"})
    for number in range(count):
        url = "data:image/png;base64," + b64encode(random.Random(number).randbytes(size)).decode()
        image = {"type": "image_url", "image_url": {"url": url}}
        answer = {"role": "assistant", "content": "A cat"}
        await chat.add([{"role": "user", "content": [image]}, answer])


async def _cold(ledger: Ledger, chat: Chat, read: Read, _: int) -> float:
    await ledger.catch_up()
    ledger._parts.loader.forget_all()
    return await milliseconds(read(chat))


async def _switch_and_back(chat: Chat) -> None:
    await chat.switch(2)
    await chat.switch(3)


_READS: dict[str, Read] = {
    "a cold load": load,
    "a page of history, with links": lambda chat: chat.history(attachments="links"),
    "a switch to an old branch and back": _switch_and_back,
}
