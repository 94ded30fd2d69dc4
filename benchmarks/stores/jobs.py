"""The timed work, which is the same for every store. Text is made before the clock starts."""

import asyncio
import time
from statistics import median

from benchmarks.conversations import Exchange, exchanges, messages, transcripts
from benchmarks.stores.store import WINDOW, Store
from benchmarks.timing import milliseconds

CONVERSATIONS = 32
_ROUND_SECONDS = 3  # A slow store stops early, with shorter conversations, which only helps it.
_BATCH = 100


async def turns_per_second(store: Store, seed: str, turns: int) -> float:
    """New conversations, each with a full window already, all at once."""
    scripts = {f"{seed}-{n}": exchanges(f"{seed}-{n}", turns) for n in range(CONVERSATIONS)}
    for session in scripts:
        await store.add(session, messages(f"past-{session}", WINDOW))
    await store.rest()
    done, began = 0, time.perf_counter()

    async def converse(session: str, script: list[Exchange]) -> None:
        nonlocal done
        for exchange in script:
            read = await store.turn(session, *exchange)
            assert read >= WINDOW / 2, f"a turn read only {read} messages"
            done += 1
            if time.perf_counter() - began > _ROUND_SECONDS:
                return

    await asyncio.gather(*map(converse, scripts, scripts.values()))
    await store.catch_up()
    return done / (time.perf_counter() - began)


async def fill(store: Store, session: str, depth: int) -> float:
    """Bring a new conversation to `depth` messages, the last two by a turn. Returns the depth."""
    past = messages(f"past-{session}", depth - 2)
    for start in range(0, len(past), _BATCH):
        await store.add(session, past[start : start + _BATCH])
    await store.turn(session, *exchanges(session, 1)[0])
    return depth


async def turn_milliseconds(store: Store, session: str, seed: str, turns: int) -> float:
    """The median of some turns, one after another."""
    script = exchanges(seed, turns)
    return median([await milliseconds(store.turn(session, *exchange)) for exchange in script])


async def messages_per_second(store: Store, seed: str, conversations: int, length: int) -> float:
    """Whole conversations, one call for each."""
    sessions = transcripts(seed, conversations, length)
    began = time.perf_counter()
    for session, transcript in sessions.items():
        await store.add(session, transcript)
    await store.catch_up()
    return conversations * length / (time.perf_counter() - began)
