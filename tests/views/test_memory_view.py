"""The memory view needs no other, writes seldom, and never changes what a model gets."""

import json
import threading

import pytest
from sqlalchemy import text

from chatledger.api.internals import load
from chatledger.views.sql import database
from chatledger.views.sql.schema import migrate
from tests.custody.conftest import MASTER
from tests.log.ledgers import connect
from tests.rig.waiting import eventually
from tests.views.test_reading_views import AWKWARD

SAID = [
    *({"role": "user", "content": each} for each in [*AWKWARD, 'a "b" \\ / \n\t\x01 ', ""]),
    {"content": "In another order", "role": "assistant"},
    {"role": "user", "content": [{"type": "text", "text": "In parts"}]},
    {"role": "user", "content": "With a name", "name": "ada"},
]


def spelled(messages):
    return [json.dumps(each) for each in messages]


@pytest.mark.usefixtures("patient_snapshots")
async def test_sql_and_a_snapshot_give_each_message_exactly(ledger, chat):
    await chat.add(SAID)
    await ledger.catch_up()
    query = text("SELECT body FROM chat_messages ORDER BY id")
    bodies = await ledger._parts.store.database.read(lambda sql: sql.scalars(query).all())
    snapshot = await ledger._parts.views.snapshot(chat.conversation)
    assert spelled(map(json.loads, bodies)) == spelled(SAID)
    assert spelled(entry.message for entry in snapshot.state.memory.entries) == spelled(SAID)


@pytest.mark.usefixtures("patient_snapshots")
async def test_memory_alone_has_the_messages(ledger, chat):
    await chat.add("one")
    await chat.add("two")
    await ledger.catch_up(["memory"])
    snapshot = await ledger._parts.views.snapshot(chat.conversation)
    assert [entry.message["content"] for entry in snapshot.state.memory.entries] == ["one", "two"]
    assert await run(ledger, "UPDATE history_messages SET id = id") == 0


@pytest.mark.usefixtures("patient_snapshots")
async def test_a_long_conversation_is_written_seldom_and_a_rebuild_agrees(nats_url, database_url):
    async with connect(nats_url, database_url=database_url) as ledger:
        chat, versions = ledger.conversation("ada:shop:long"), set()
        await chat.add("long " * 20_000)
        for number in range(60):
            await chat.add(str(number))
            await ledger.catch_up(["memory"])  # Each time from its rows, with nothing cached.
            versions.add((await ledger._parts.views.snapshot(chat.conversation)).position.version)
        assert len(versions) == 3
        assert len(await loaded_cold(ledger, chat)) == 61
        assert (await ledger.verify()).problems == []

        await ledger.archive(chat.id)
        await chat.add("later")
        await ledger.catch_up()
        assert len(await loaded_cold(ledger, chat)) == 62
        assert (await ledger.verify()).problems == []


EDITS = [
    "DELETE FROM history_messages WHERE id = 1",
    "UPDATE history_messages SET text = 'forged' WHERE id = 1",
    "UPDATE history_messages SET role = 'system' WHERE id = 1",
    "UPDATE history_messages SET body = '' WHERE id = 3",
    "UPDATE history_messages SET body = NULL WHERE id = 3",
    "UPDATE history_messages SET body = '[1]' WHERE id = 3",
    "UPDATE history_messages SET body = 'no JSON' WHERE id = 3",
    f"UPDATE history_messages SET body = '{'[' * 50_000}' WHERE id = 3",
    "UPDATE history_messages SET text = CASE id WHEN 1 THEN 'two' ELSE 'one' END WHERE id < 3",
    "UPDATE memory_snapshots SET text = replace(text, 'one', 'ten')",
    "UPDATE memory_snapshots SET text = substr(text, 1, 100)",
    "DELETE FROM memory_snapshots",
]
THREE = [{"role": "user", "content": "one"}, {"role": "user", "content": "two"}, SAID[-1]]


async def run(ledger, statement):
    return await ledger._parts.store.database.write(
        lambda sql: sql.execute(text(statement)).rowcount
    )


async def loaded_cold(ledger, chat):
    ledger._parts.loader.forget_all()
    state = await ledger._parts.loader.state(chat.conversation)
    return spelled(entry.message for entry in state.memory.entries)


@pytest.mark.usefixtures("patient_snapshots")
async def test_the_model_gets_what_the_log_holds_whatever_is_done_to_the_views(ledger, chat):
    for message in THREE:
        await chat.add(message)
    for edit in EDITS:
        await ledger.rebuild(["history", "memory"])
        assert await ledger._parts.views.snapshot(chat.conversation)
        await run(ledger, edit)
        assert await loaded_cold(ledger, chat) == spelled(THREE), edit


async def test_rows_of_an_encrypted_view_cannot_be_edited_into_a_window(nats_url, monkeypatch):
    monkeypatch.setattr("chatledger.views.reader._SNAPSHOT_SECONDS", 30)
    async with connect(nats_url, encryption_key=MASTER) as ledger:
        chat = ledger.conversation("ada:shop:1")
        for message in THREE:
            await chat.add(message)
        swap = "UPDATE history_messages SET text = (SELECT max(text) FROM history_messages)"
        for edit in [swap, *EDITS]:
            await ledger.rebuild()
            assert await ledger._parts.views.snapshot(chat.conversation), edit
            await run(ledger, edit)
            assert await loaded_cold(ledger, chat) == spelled(THREE), edit


@pytest.mark.usefixtures("patient_snapshots")
async def test_a_snapshot_keeps_its_messages_when_another_process_adds_to_it(ledger, instance):
    chat = ledger.conversation("ada:shop:1")
    await chat.add(SAID)
    await ledger.catch_up()
    async with instance() as other:
        await other.conversation(chat.id).add("My card is 4242")
        await other.catch_up()
        await other.redact(chat.id, text="4242")
    snapshot = await ledger._parts.views.snapshot(chat.conversation)
    *earlier, last = spelled(entry.message for entry in snapshot.state.memory.entries)
    assert earlier == spelled(SAID)
    assert "My card" in last
    assert "4242" not in last
    assert (await ledger.verify()).problems == []


@pytest.mark.usefixtures("patient_snapshots")
async def test_a_message_too_large_for_a_row_comes_whole(ledger, chat):
    said = [{"role": "user", "content": "long " * size} for size in (60_000, 300_000)]
    for count, message in enumerate(said, 1):
        await chat.add(message)
        await ledger.catch_up()
        assert await loaded_cold(ledger, chat) == spelled(said[:count])
        snapshot = await ledger._parts.views.snapshot(chat.conversation)
        assert len(snapshot.state.memory.entries) == count


async def test_a_database_that_is_slow_to_start_is_not_taken_for_down(
    nats_url, monkeypatch, caplog
):
    started = threading.Event()
    monkeypatch.setattr("chatledger.views.reader._SNAPSHOT_SECONDS", 0.1)
    monkeypatch.setattr(database, "migrate", lambda engine: started.wait(10) and migrate(engine))
    async with connect(nats_url, database_url="sqlite:///slow.db") as ledger:
        chat, views = ledger.conversation("ada:shop:slow"), ledger._parts.views
        assert await views.snapshot(chat.conversation) is None
        started.set()
        await chat.add("one")
        await ledger.catch_up()
        await eventually(lambda: views.snapshot(chat.conversation))
    assert "the memory view does not answer" not in caplog.text


@pytest.mark.usefixtures("patient_snapshots")
async def test_a_snapshot_has_the_instructions_and_pins_from_long_before_the_rest(ledger, chat):
    pinned = {"role": "user", "content": "Remember", "metadata": {"pinned": True}}
    later = [{"role": "user", "content": str(number)} for number in range(700)]
    for said in ([{"role": "system", "content": "Be brief"}, pinned], later, later, later):
        await chat.add(said)
    await ledger.catch_up()
    memory = (await ledger._parts.views.snapshot(chat.conversation)).state.memory
    assert [entry.message["content"] for entry in memory.entries[:2]] == ["Be brief", "Remember"]
    assert memory.recent[0].id > 1000
    assert memory.entries == (await load(chat)).memory.entries
