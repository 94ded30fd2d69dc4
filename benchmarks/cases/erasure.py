"""Erasing from a ledger of over 100,000 conversations, with `up` running and somebody chatting.

Answers are streamed, 500 tokens each. "Unreadable" lasts until the gateway serves none of the
last conversation's history, and SQL has no rows.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

import psutil
from aiohttp import ClientSession

import chatledger
from benchmarks.completions import http_client
from benchmarks.conversations import exchanges, tokens
from benchmarks.figures import Figure, Run
from benchmarks.servers import up
from benchmarks.stock import largest_size, long_conversations, stocked, visitor, visitors
from benchmarks.timing import milliseconds
from chatledger.domain.ids import key_of
from chatledger.support.tasks import map_concurrently

_ROWS = "SELECT count(*) FROM history_messages WHERE generation = ? AND conversation_key = ?"
_GENERATION = "SELECT max(generation) FROM history_conversations"
_POLL_SECONDS = 0.05
_HEAD_START_SECONDS = 2


async def measure(run: Run) -> AsyncIterator[Figure]:
    size, answers, chats = largest_size(run), run.size(100, 5), run.size(200, 4)
    long, users = "ada:bench:long", [f"bob:bench:{number}" for number in range(chats)]
    data_dir, fillers = await stocked(run, size), run.size(10_000, 100)
    total = long_conversations(size) + visitors(size) + fillers
    async with (
        chatledger.connect(data_dir=data_dir) as ledger,
        up("--data-dir", str(data_dir)) as gateway,
        http_client(gateway.url, gateway.headers) as client,
    ):
        await _converse(ledger, long, answers)
        await map_concurrently(lambda each: _converse(ledger, each, 10), users)
        await map_concurrently(partial(_fill_blocks, ledger), range(fillers), 64)
        await ledger.catch_up(["search"])  # An erasure has more to do once there is an index.
        await ledger.catch_up()
        for work, name in {
            f"erase one of {total:,} conversations": f"{visitor(7)}:bench:chat",
            f"erase a conversation of {answers} answers": long,
        }.items():
            async for figure in _erase(ledger, client, work, [name], "one"):
                yield figure
        meanwhile = asyncio.create_task(_erase_meanwhile(ledger))
        work = f"erase a user with {chats} conversations of 10 answers"
        async for figure in _erase(ledger, client, work, users, "user"):
            yield figure
        yield Figure("  another's erasure meanwhile", await meanwhile, "s", target="erasure.one")


async def _fill_blocks(ledger: chatledger.Ledger, number: int) -> None:
    """Erasure rewrites whole blocks of the log, so a full one costs the most."""
    await ledger.conversation(f"user{number}:bench:1").add("".join(tokens(str(number % 100), 500)))


async def _erase_meanwhile(ledger: chatledger.Ledger) -> float:
    await asyncio.sleep(_HEAD_START_SECONDS)
    return await milliseconds(ledger.erase(user=visitor(8))) / 1000


async def _erase(
    ledger: chatledger.Ledger, client: ClientSession, work: str, names: Sequence[str], target: str
) -> AsyncIterator[Figure]:
    began, before, turns = time.perf_counter(), _used(), list[float]()
    erasing = asyncio.ensure_future(ledger.erase(user=names[0].partition(":")[0]))
    chatting = asyncio.ensure_future(_chat(ledger, erasing, turns))
    await _until_unreadable(client, ledger.settings.data_dir / "views.db", names)
    unreadable = time.perf_counter() - began
    await erasing
    seconds, after = time.perf_counter() - began, _used()
    await chatting
    yield Figure(work, seconds, "s", target=f"erasure.{target}")
    yield Figure("  until unreadable", unreadable, "s", target="erasure.unreadable")
    yield Figure("  CPU of every process", after[0] - before[0], "s")
    yield Figure("  written", (after[1] - before[1]) / 1e6, "MB")
    yield Figure("  the slowest turn meanwhile", max(turns), "ms")


async def _converse(ledger: chatledger.Ledger, name: str, turns: int) -> None:
    for number, (question, _) in enumerate(exchanges(name, turns)):
        async with ledger.conversation(name).turn(question) as turn:
            recorded = asyncio.Event()
            async for _ in turn.stream(_answer(f"{name}{number}", recorded)):
                recorded.set()


async def _answer(seed: str, recorded: asyncio.Event) -> AsyncIterator[str]:
    """The first token is recorded by itself, as it is at a model's pace."""
    first, *rest = tokens(seed, 500)
    yield first
    await recorded.wait()
    yield "".join(rest)


async def _chat(ledger: chatledger.Ledger, until: asyncio.Future[object], ms: list[float]) -> None:
    """Ten turns a second, in conversations of every partition."""
    for number in count():
        ms.append(await milliseconds(_converse(ledger, f"eve:bench:{number % 16}", 1)))
        if (await asyncio.wait([until], timeout=0.1))[0]:
            return


async def _until_unreadable(client: ClientSession, views: Path, names: Sequence[str]) -> None:
    async def is_served() -> bool:
        path = f"/api/conversations/{names[-1]}/messages"
        async with client.get(path, raise_for_status=False) as response:
            return response.ok and bool((await response.json())["items"])

    with closing(sqlite3.connect(views)) as sql:
        [(generation,)] = sql.execute(_GENERATION)
        for name in names:
            while sql.execute(_ROWS, [generation, key_of(name)]).fetchall() != [(0,)]:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
    while await is_served():  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)


def _used() -> tuple[float, int]:
    """The CPU seconds and written bytes of this process and those that it has started."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    seconds = sum(sum(each.cpu_times()[:4]) for each in family)
    return seconds, sum(each.io_counters().write_bytes for each in family)
