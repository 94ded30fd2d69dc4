"""Reads of conversations picked at random, in a ledger and in one a hundred times as large."""

import random
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import chatledger
from benchmarks.figures import Figure, Run
from benchmarks.stock import (
    conversation_id,
    largest_size,
    long_conversations,
    stocked,
    user_of,
    visitor,
    visitors,
)
from benchmarks.stores.ledger import PROJECT
from benchmarks.timing import interleaved, milliseconds
from chatledger import Ledger

Read = Callable[[Ledger, int], Awaitable[object]]


async def measure(run: Run) -> AsyncIterator[Figure]:
    large, small = largest_size(run), run.size(10_000, 200)
    async with (
        chatledger.connect(data_dir=await stocked(run, small)) as small_ledger,
        chatledger.connect(data_dir=await stocked(run, large)) as large_ledger,
    ):
        ledgers = {small: small_ledger, large: large_ledger}
        for name, read in _READS.items():
            plays = {size: partial(_time, read, ledger, size) for size, ledger in ledgers.items()}
            times = await interleaved(run.size(200, 3), plays)
            work = f"{name} at {large:,} messages, p50"
            target = "scale.cold" if name == "a cold window" else "scale"
            yield Figure(work, times[large], "ms", f"at {small:,}", times[small], target)
        plays = {size: partial(_export, ledger, size) for size, ledger in ledgers.items()}
        times = await interleaved(run.size(21, 3), plays)
    work, beside = f"export for one user among {visitors(large):,}", f"among {visitors(small):,}"
    yield Figure(work, times[large], "ms", beside, times[small], "pages")
    stored = (await stocked(run, large) / "views.db").stat().st_size
    yield Figure("a message in the views", stored / large, "bytes")


async def _time(read: Read, ledger: Ledger, size: int, seed: int) -> float:
    number = random.Random(seed).randrange(long_conversations(size))
    ledger._parts.loader.forget_all()
    return await milliseconds(read(ledger, number))


async def _export(ledger: Ledger, size: int, seed: int) -> float:
    user = visitor(random.Random(seed).randrange(visitors(size)))
    return await milliseconds(ledger.export("user.jsonl", user=user))


_READS: dict[str, Read] = {
    "a page of history": lambda ledger, n: ledger.conversation(conversation_id(n)).history(),
    "a project's conversations": lambda ledger, _: ledger.conversations(project=PROJECT),
    "a user's conversations": lambda ledger, n: ledger.conversations(user=user_of(n)),
    "a cold window": lambda ledger, n: ledger.conversation(conversation_id(n)).window(),
}
