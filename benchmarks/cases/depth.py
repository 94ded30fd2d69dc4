"""One turn's median time in a short conversation and in a long one, as its caller sees it."""

from collections.abc import AsyncIterator
from functools import partial

from benchmarks.contenders import BARE_LOG, OURS, PEERS, Contender, everyone
from benchmarks.figures import Figure, Run
from benchmarks.stores.jobs import fill, turn_milliseconds
from benchmarks.stores.ledger import DEFAULT_WINDOW
from benchmarks.timing import interleaved

_SHALLOW = 10
_FULL = 400
"""This many messages nearly fill the default budget."""
_TURNS = 5  # Few, because each makes the conversation deeper.


async def measure(run: Run) -> AsyncIterator[Figure]:
    depth, plays = run.size(2000, 100), {}
    async with everyone() as stores:
        for name, store in stores.items():
            await store.do(fill, "deep", depth)
            plays[name, _SHALLOW] = partial(_new_turn, store, "shallow", _SHALLOW)
            plays[name, depth] = partial(_deep_turn, store)
        plays[OURS, _FULL] = partial(_new_turn, stores[OURS], DEFAULT_WINDOW, _FULL)
        times = await interleaved(run.size(15, 1), plays)
    works = {at: f"one turn at depth {at:,}, p50" for at in (_SHALLOW, depth)}
    works[_FULL] = f"one turn with a default window of {_FULL} messages, p50"
    bare = (times[BARE_LOG, _SHALLOW] + times[BARE_LOG, depth]) / 2
    for at, work in works.items():
        yield Figure(work, times[OURS, at], "ms", BARE_LOG, bare)
    shallow = times[OURS, _SHALLOW]
    yield Figure(works[depth], times[OURS, depth], "ms", f"at {_SHALLOW}", shallow)
    for at in (_SHALLOW, depth):
        for theirs, name in sorted((times[peer, at], peer) for peer in PEERS):
            yield Figure(works[at], times[OURS, at], "ms", name, theirs)


async def _new_turn(store: Contender, kind: str, depth: int, number: int) -> float:
    await store.do(fill, f"{kind}{number}", depth)
    return await store.do(turn_milliseconds, f"{kind}{number}", f"round{number}", _TURNS)


async def _deep_turn(store: Contender, number: int) -> float:
    return await store.do(turn_milliseconds, "deep", f"round{number}", _TURNS)
