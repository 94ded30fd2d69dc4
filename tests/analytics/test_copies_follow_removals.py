"""Each recipe for a copy elsewhere, through a redaction and an erasure."""

import ast
import asyncio
import csv
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import duckdb
import pytest

from chatledger.domain.ids import key_of
from chatledger.errors import Quarantined
from tests.analytics.shop import talk
from tests.analytics.test_commands import GUIDE, ROOT, command  # noqa: F401
from tests.log.ledgers import address_of, connect, publish

ADA, BOB = "ada:shop:1", "bob:shop:1"


async def four_turns_and_one(ledger):
    for answer in ("one", "Swordfish", "three", "Marlinspike"):
        await talk(ledger.conversation(ADA), answer=answer)
    await talk(ledger.conversation(BOB), answer="Halibut")


async def endings(ledger, conversation):
    return [event async for event in ledger.conversation(conversation).events() if event.status]


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


async def test_the_guides_billing_feed_ends_with_each_turn_that_is_left(ledger):
    async def billed(meanwhile):
        async def feed(name, **options):
            async for event in ledger.feed(name, follow=False, **options):
                yield event
            await meanwhile()
            async for event in ledger.feed(name, follow=False, **options):
                yield event

        names = {"ledger": SimpleNamespace(feed=feed)}
        snippet = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]
        await eval(compile(snippet, "guide", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        return names["billed"]

    async def remove():
        await ledger.redact(ADA, text="Swordfish")
        await ledger.erase(BOB)

    await four_turns_and_one(ledger)
    usage = {event.version: event.data["usage"] for event in await endings(ledger, ADA)}
    assert len(usage) == 4
    assert await billed(remove) == {key_of(ADA): usage}


@pytest.mark.parametrize("then", ["nothing", "another redaction", "an archive"])
async def test_a_feed_that_has_caught_up_gives_redacted_events_again(ledger, then):
    copy = {}

    async def forget(key):
        del copy[key]

    async def read_one():
        options = {"types": "turn.completed", "follow": False, "on_erased": forget}
        async with ledger.feed("copy", **options) as feed:
            async for event in feed:
                copy.setdefault(event.key, {})[event.version] = event.data["message"]["content"]
                return True
        return False

    await four_turns_and_one(ledger)
    while await read_one():
        assert "[redacted]" not in str(copy)
    await ledger.redact(ADA, text="Swordfish")
    await ledger.erase(BOB)
    if then == "another redaction":
        await ledger.redact(ADA, text="Marlinspike")
    elif then == "an archive":
        await ledger.archive(ADA)
    again = 0
    while await read_one():
        again += 1

    now = {event.version: event.data["message"]["content"] for event in await endings(ledger, ADA)}
    assert (copy, again) == ({key_of(ADA): now}, 4)
    assert "Swordfish" not in str(copy)


async def test_an_erasure_whose_handler_raised_comes_again_and_damage_is_loud(ledger):
    async def drain(on_erased, types="turn.completed"):
        feed = ledger.feed("copy", types=types, follow=False, on_erased=on_erased)
        return [event.type async for event in feed]

    await talk(ledger.conversation(BOB))
    await ledger.erase(BOB)
    with pytest.raises(KeyError):
        await drain({}.pop)
    erased = []
    assert await drain(erased.append) == []
    assert erased == [key_of(BOB)]

    await publish(ledger, address_of(ledger.conversation(ADA)).subject, b"nonsense")
    with pytest.raises(Quarantined, match="chatledger verify"):
        await drain(erased.append)
    assert await drain(erased.append, ["turn.completed", "commit.damaged"]) == ["commit.damaged"]


@pytest.mark.parametrize("table", ["events", "messages", "turns", "calls", "chores"])
async def test_an_export_after_a_cursor_names_the_erasures_that_it_selects(ledger, table):
    await four_turns_and_one(ledger)
    cursor = (await ledger.export("first.jsonl", table=table)).cursor
    await ledger.erase(BOB)
    sign = ("type", "conversation.erased") if table == "events" else ("status", "erased")
    long_ago = datetime(2001, 1, 1, tzinfo=UTC)

    for query in ({}, {"user": "bob"}, {"project": "shop"}, {"until": long_ago}):
        done = await ledger.export("next.jsonl", table=table, after=cursor, **query)
        [row] = lines_of("next.jsonl")
        assert (row["conversation"], row[sign[0]], done.erased) == (key_of(BOB), sign[1], 1), query
    await ledger.export("next.csv", table=table, after=cursor)
    [row] = csv.DictReader(Path("next.csv").read_text("utf-8-sig").splitlines())
    assert (row["conversation"], row[sign[0]]) == (key_of(BOB), sign[1])
    for query in ({"user": "ada"}, {"project": "bank"}, {"conversation": ADA}):
        await ledger.export("next.jsonl", table=table, after=cursor, **query)
        assert lines_of("next.jsonl") == [], query


async def test_a_redaction_repeats_text_in_an_export_and_never_a_cost(ledger):
    await four_turns_and_one(ledger)
    cursor = (await ledger.export("first.jsonl")).cursor
    await talk(ledger.conversation(ADA), answer="five")
    await ledger.redact(ADA, text="Swordfish")

    for table in ("turns", "calls"):
        assert (await ledger.export("next.jsonl", table=table, after=cursor)).rows == 1
    await ledger.export("next.jsonl", after=cursor)
    now = [(event.version, event.data) async for event in ledger.conversation(ADA).events()]
    assert [(row["version"], row["data"]) for row in lines_of("next.jsonl")] == now


def test_the_guides_sql_keeps_a_table_of_messages_exact(nats_url, command):  # noqa: F811
    async def do(work):
        async with connect(nats_url) as ledger:
            await work(ledger)

    async def remove(ledger):
        await ledger.redact(ADA, text="Swordfish")
        await ledger.erase(BOB)
        await talk(ledger.conversation("eve:shop:1"))

    export = "chatledger export --table messages -o"
    asyncio.run(do(four_turns_and_one))
    cursor = command(f"{export} first.parquet").strip()
    asyncio.run(do(remove))
    command(f"{export} messages.parquet --after {cursor}")
    command(f"{export} whole.parquet")

    with duckdb.connect() as database:
        database.execute("CREATE TABLE messages AS FROM 'first.parquet'")
        database.execute(re.search(r"```sql\n(CREATE.*?)```", GUIDE, re.DOTALL)[1])
        kept, whole = (
            database.sql(f"SELECT * EXCLUDE created_at FROM {name} ORDER BY ALL").fetchall()
            for name in ("messages", "'whole.parquet'")
        )
    assert (kept, len(kept)) == (whole, 10)
    assert not re.search("Swordfish|Halibut", str(kept))


async def test_the_duckdb_file_loses_the_bytes_of_removed_text(ledger, nats_url, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)
    example = run_path(str(ROOT / "examples/duckdb_copy.py"))

    async def on_disk():
        await example["main"]("it's.duckdb")
        [file] = Path().glob("it's*")
        return set(re.findall(b"Swordfish|Marlinspike|Halibut", file.read_bytes()))

    await four_turns_and_one(ledger)
    assert await on_disk() == {b"Swordfish", b"Marlinspike", b"Halibut"}
    await ledger.erase(BOB)
    assert await on_disk() == {b"Swordfish", b"Marlinspike"}
    await ledger.redact(ADA, text="Swordfish")
    with duckdb.connect("it's.duckdb") as database:  # As a run that is killed before the rewrite.
        await example["copy"](ledger, database)
    assert await on_disk() == {b"Marlinspike"}


@asynccontextmanager
async def faststream_example(nats_url):
    consumer = await asyncio.create_subprocess_exec(
        *(sys.executable, ROOT / "examples/faststream_consumer.py"),
        env=os.environ | {"NATS_URL": nats_url},
        stdout=asyncio.subprocess.PIPE,
    )

    async def read(count):
        async with asyncio.timeout(30):
            return sorted([json.loads(await consumer.stdout.readline()) for _ in range(count)])

    try:
        yield read
    finally:
        consumer.kill()
        await consumer.communicate()


async def test_the_faststream_example_reads_every_partition_and_redacted_turns(nats_url):
    async with connect(nats_url, partitions=12) as ledger:
        ids = [ADA, *(f"eve:shop:{number}" for number in range(12))]
        assert max(address_of(ledger.conversation(each)).partition for each in ids) > 9
        await four_turns_and_one(ledger)
        for each in ids:
            await talk(ledger.conversation(each), answer="long " * (50_000 if each == ADA else 1))
        for text in ("Swordfish", "Marlinspike"):
            await ledger.redact(ADA, text=text)
        turns = [event for each in (*ids, BOB) for event in await endings(ledger, each)]

        async with faststream_example(nats_url) as read:
            expected = [[e.conversation, e.version, e.type, e.data["usage"]] for e in turns]
            assert await read(18) == sorted(expected)
            await ledger.erase(BOB)
            [(key, _, kind, _)] = await read(1)
    assert (key, kind) == (key_of(BOB), "conversation.erased")
