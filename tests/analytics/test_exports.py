import csv
import io
import json
from pathlib import Path

import pyarrow.parquet
import pytest

from chatledger.analytics.export import Export, ExportQuery
from chatledger.domain.deltas import CallMetadata
from chatledger.errors import InvalidInput
from tests.analytics.shop import fill, talk
from tests.log.ledgers import address_of, forge, publish
from tests.rig.turns import start_external_turn


async def export(ledger, **query):
    file = io.BytesIO()
    done = await ledger.export(file, **query)
    return [json.loads(line) for line in file.getvalue().decode().splitlines()], done


async def test_increments_give_each_row_once_and_a_turn_when_it_ends(ledger, chat):
    await talk(chat, answer="One\u2028line")
    tables = ("events", "messages", "turns")
    async with chat.turn("And then?") as turn:
        first = {table: await export(ledger, table=table) for table in tables}
        await turn.complete("That is all")
    assert [len(first[table][0]) for table in tables[1:]] == [3, 1]
    for table, (rows, done) in first.items():
        later, _ = await export(ledger, table=table, after=done.cursor)
        assert later
        assert rows + later == (await export(ledger, table=table))[0]
    assert (await export(ledger))[0] == [e.model_dump(mode="json") async for e in chat.events()]


async def test_filters_select_rows_and_each_export_is_recorded(ledger):
    await fill(ledger)

    async def users(**query):
        return [row["user"] for row in (await export(ledger, table="turns", **query))[0]]

    assert await users(user="bob") == await users(conversation="bob:shop:1") == ["bob", "bob"]
    assert await users(project="other") == await users(user="Bob") == []
    acts = (await ledger.events(types="ledger.exported")).items
    assert len(acts) == 4
    assert "bob" not in str(acts).lower()


async def test_csv_runs_no_formula_and_keeps_cjk(ledger):
    texts = ["=1+1", " @SUM(A1)", "\t-2", "＝1", '你好,"世界"\n=3', "a;=4"]
    await ledger.conversation("+ada:shop:1").add([{"role": "user", "content": t} for t in texts])
    await ledger.export("out.csv", table="messages", format="csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [*(f"'{text}" for text in texts[:4]), *texts[4:]]
    assert rows[0]["user"] == "'+ada"


async def test_parquet_has_one_schema_with_rows_and_without(ledger):
    await fill(ledger)
    for table in ("events", "messages", "turns", "chores"):
        done = await ledger.export("full", table=table, format="parquet")
        await ledger.export("empty", table=table, format="parquet", after=done.cursor)
        full, empty = map(pyarrow.parquet.read_table, ("full", "empty"))
        assert (full.schema, full.num_rows, 0) == (empty.schema, done.rows, empty.num_rows)
        assert done.rows


async def test_a_failure_leaves_the_old_file_and_damage_is_named(ledger, chat):
    await talk(chat)
    Path("out").mkdir()
    Path("out/file").write_text("old")
    with pytest.raises(ZeroDivisionError):
        await ledger.export("out/file", on_progress=lambda *_: 1 / 0)
    with pytest.raises(InvalidInput, match="name a plain file"):
        await ledger.export("out")
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]
    subject = address_of(ledger.conversation("eve:shop:1")).subject
    await publish(ledger, subject, b"nonsense")
    rows, done = await export(ledger, table="turns")
    assert (len(rows), list(done.damaged)) == (1, [subject])


@pytest.mark.parametrize("only", [{"conversation": "ada:shop:first"}, {"project": "shop"}])
async def test_a_filtered_export_misses_nothing_that_is_archived_meanwhile(ledger, chat, only):
    for text in "abc":
        await chat.add(text)
        await ledger.conversation(f"bob:blog:{text}").add(text)
    overtaken = await Export(ledger._parts, ExportQuery(**only)).start(ledger.actor)
    file = io.BytesIO()
    await ledger.archive(chat.id)
    await overtaken.write(file, None)
    later, _ = await export(ledger, after=overtaken.result.cursor, **only)
    whole, _ = await export(ledger, **only)
    assert [row["version"] for row in whole] == [1, 2, 3, 4]
    assert [*map(json.loads, file.getvalue().splitlines()), *later] == whole


async def test_settled_deltas_are_exported_as_they_are_read(ledger, chat):
    turn = await start_external_turn(chat, "Count")
    for seq, piece in enumerate(("One", " two", " three", " four")):
        await turn.delta(seq, [piece])
    await turn.end("completed", None, CallMetadata(), None)
    events = [event.model_dump(mode="json") async for event in chat.events()]
    deltas = [at for at, event in enumerate(events) if event["type"] == "turn.delta"]
    assert len(deltas) > 2
    for only in ({}, {"user": "ada"}):
        rows, done = await export(ledger, **only)
        assert (rows, done.rows) == (events, len(events))
    among_deltas = (await ledger.events(limit=deltas[1] + 1)).next
    assert (await export(ledger, after=among_deltas))[0] == events[deltas[2] :]


async def test_deltas_that_cannot_be_unpacked_stop_no_other_conversation(ledger, chat):
    await chat.add("Hi")
    broken = ledger.conversation("eve:shop:1")
    packed = {"turn_id": "t", "actor": "eve", "time": "2030-01-01T00:00:00Z", "gaps": []}
    await forge(broken, {"type": "title.set", "title": "x"}, deltas=packed | {"items": [99]})

    rows, done = await export(ledger)

    assert {row["type"] for row in rows} == {"message.added", "commit.damaged"}
    assert list(done.damaged) == [address_of(broken).subject]
    assert {event.type for event in (await ledger.events()).items} == {row["type"] for row in rows}
