"""Search among a million messages, on SQLite and on PostgreSQL.

Each figure is the median time of the slowest kind of query, which it names.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from functools import partial

import psycopg

import chatledger
from benchmarks.conversations import word
from benchmarks.figures import Figure, Run
from benchmarks.servers import DurablePostgreSQL
from benchmarks.stock import largest_size, stocked, user_of
from benchmarks.timing import interleaved, milliseconds
from chatledger import Ledger
from tests.rig.commands import Command

Find = Callable[[Ledger, str, str | None], Awaitable[object]]

_VIEWS = ("history", "search")
QUERIES = {
    "the commonest word": (word(0), None),
    "a rare word": (word(19_000), None),
    "a common and a rare word": (f"{word(0)} {word(19_000)}", None),
    "two words that seldom meet": (f"{word(1300)} {word(1400)}", None),
    "a phrase of common words": (f'"{word(3)} {word(2)} {word(1)}"', None),
    "a prefix": (f"{word(500)[:3]}*", None),
    "a word that is nowhere": ("absent", None),
    "the commonest word, of one user": (word(0), user_of(0)),
}
FINDS: dict[str, Find] = {
    "search": lambda ledger, q, user: ledger.search(q, user=user),
    "the list, by text,": lambda ledger, q, user: ledger.conversations(text=q, user=user),
}


async def measure(run: Run) -> AsyncIterator[Figure]:
    size = largest_size(run)
    data_dir = await stocked(run, size)
    async with chatledger.connect(data_dir=data_dir) as ledger:
        await ledger.catch_up(_VIEWS)
        async for figure in _slowest(ledger, f"{size:,} messages on SQLite"):
            yield figure
    with DurablePostgreSQL() as postgresql:
        url = postgresql.new_database()
        async with chatledger.connect(data_dir=data_dir, database_url=url) as ledger:
            await _fill(ledger, url)
            async for figure in _slowest(ledger, f"{size:,} messages on PostgreSQL"):
                yield figure


async def _fill(ledger: Ledger, url: str) -> None:
    """Two consumers share the log. Then comes what autovacuum does within a minute."""
    flags = "--data-dir", ledger.settings.data_dir, "--database-url", url
    with ExitStack() as consumers:
        for first in (0, 1):
            half = ",".join(map(str, range(first, ledger.settings.partitions, 2)))
            consumers.enter_context(Command("serve", *_VIEWS, "--partitions", half, *flags))
        await ledger.catch_up(_VIEWS)
    with psycopg.connect(url, autocommit=True) as sql:
        sql.execute("VACUUM ANALYZE")


async def _slowest(ledger: Ledger, among: str) -> AsyncIterator[Figure]:
    def play(find: Find, q: str, user: str | None, _: int) -> Awaitable[float]:
        return milliseconds(find(ledger, q, user))

    for name, find in FINDS.items():
        times = await interleaved(5, {kind: partial(play, find, *q) for kind, q in QUERIES.items()})
        kind = max(times, key=times.__getitem__)
        yield Figure(f"{name} in {among}: {kind}", times[kind], "ms", target="search")
