"""Memory and the analysts' `body` both come from history's one row for a message."""

import json

import pytest
from sqlalchemy import text

from tests.views.test_reading_views import AWKWARD

pytestmark = pytest.mark.usefixtures("patient_snapshots")
SAID = [
    *({"role": "user", "content": each} for each in [*AWKWARD, 'a "b" \\ / \n\t\x01 ', ""]),
    {"content": "In another order", "role": "assistant"},
    {"role": "user", "content": [{"type": "text", "text": "In parts"}]},
    {"role": "user", "content": "With a name", "name": "ada"},
]


def spelled(messages):
    return [json.dumps(each) for each in messages]


async def test_sql_and_a_snapshot_give_each_message_exactly(ledger, chat):
    await chat.add(SAID)
    await ledger.catch_up()
    query = text("SELECT body FROM chat_messages ORDER BY id")
    bodies = await ledger._parts.store.database.read(lambda sql: sql.scalars(query).all())
    snapshot = await ledger._parts.views.snapshot(chat.conversation)
    assert spelled(map(json.loads, bodies)) == spelled(SAID)
    assert spelled(entry.message for entry in snapshot.state.memory.entries) == spelled(SAID)


async def test_a_snapshot_that_is_ahead_of_history_has_it_catch_up(ledger, chat):
    await chat.add("one")
    await ledger.catch_up()
    await chat.add("two")
    await ledger.catch_up(["memory"])
    snapshot = await ledger._parts.views.snapshot(chat.conversation)
    assert [entry.message["content"] for entry in snapshot.state.memory.entries] == ["one", "two"]


async def test_a_conversation_loads_from_the_log_when_history_lacks_a_message(ledger, chat):
    for said in ("one", "two"):
        await chat.add(said)
    await ledger.catch_up()
    lose = text("DELETE FROM history_messages WHERE id = 1")
    await ledger._parts.store.database.write(lambda sql: sql.execute(lose).rowcount)
    ledger._parts.loader.forget_all()
    entries = (await chat.load()).memory.entries
    assert [entry.message["content"] for entry in entries] == ["one", "two"]
