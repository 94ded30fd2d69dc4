"""One turn's median time in a short conversation and in a long one, as its caller sees it."""

from collections.abc import AsyncIterator
from functools import partial

from benchmarks.contenders import OURS, PEERS, Contender, everyone
from benchmarks.figures import Figure, Run
from benchmarks.stores.jobs import fill, turn_milliseconds
from benchmarks.timing import interleaved

_SHALLOW = 10
_TURNS = 5  # Few, because each makes the conversation deeper.


async def measure(run: Run) -> AsyncIterator[Figure]:
    depth, plays = run.size(2000, 100), {}
    async with everyone() as stores:
        for name, store in stores.items():
            await store.do(fill, "deep", depth)
            plays[name, _SHALLOW] = partial(_shallow_turn, store)
            plays[name, depth] = partial(_deep_turn, store)
        times = await interleaved(run.size(15, 1), plays)
    work, ours = f"one turn at depth {depth:,}, p50", times[OURS, depth]
    yield Figure(work, ours, "ms", f"at depth {_SHALLOW}", times[OURS, _SHALLOW], "depth.flat")
    for at, target in ((depth, "depth.peer"), (_SHALLOW, None)):
        work, ours = f"one turn at depth {at:,}, p50", times[OURS, at]
        for rank, (theirs, name) in enumerate(sorted((times[peer, at], peer) for peer in PEERS)):
            yield Figure(work, ours, "ms", name, theirs, None if rank else target)


async def _shallow_turn(store: Contender, number: int) -> float:
    await store.do(fill, f"shallow{number}", _SHALLOW)
    return await store.do(turn_milliseconds, f"shallow{number}", f"round{number}", _TURNS)


async def _deep_turn(store: Contender, number: int) -> float:
    return await store.do(turn_milliseconds, "deep", f"round{number}", _TURNS)
