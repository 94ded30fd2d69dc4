"""Turns a second in 32 conversations: read the last 20, store the question, store the answer."""

from collections.abc import AsyncIterator, Awaitable, Mapping
from functools import partial

from benchmarks.contenders import BARE_LOG, OURS, PEERS, Contender, everyone
from benchmarks.figures import Figure, Run
from benchmarks.stores.jobs import CONVERSATIONS, turns_per_second
from benchmarks.timing import interleaved


async def measure(run: Run) -> AsyncIterator[Figure]:
    async with everyone() as stores:
        rates = await turn_rates(stores, run, rounds=5)
    fastest, *others = sorted(PEERS, key=rates.__getitem__, reverse=True)
    work = f"turns, {CONVERSATIONS} conversations"
    yield Figure(work, rates[OURS], "turns/s", fastest, rates[fastest], "turns")
    for name in (*others, BARE_LOG):
        yield Figure(work, rates[OURS], "turns/s", name, rates[name])


async def turn_rates(stores: Mapping[str, Contender], run: Run, rounds: int) -> dict[str, float]:
    """Each store's median, after a round to warm up."""

    def play(store: Contender, number: int) -> Awaitable[float]:
        return store.do(turns_per_second, f"round{number}", run.size(50, 2))

    for store in stores.values():
        await store.do(turns_per_second, "warm", run.size(3, 1))
    plays = {name: partial(play, store) for name, store in stores.items()}
    return await interleaved(run.size(rounds, 1), plays)
