import json
import sqlite3
from contextlib import closing

import pytest

from tests.rig.commands import run

pytestmark = pytest.mark.usefixtures("shared_log")


async def test_verify_names_a_changed_conversation_and_rebuild_mends_it(ledger, chat):
    await chat.add("Hello")
    await ledger.catch_up()
    with closing(sqlite3.connect(".chatledger/views.db")) as sql, sql:
        sql.execute("UPDATE history_messages SET role = 'assistant'")

    assert run("verify", code=1).stdout.startswith(f"{chat.id}: ")
    assert run("rebuild", "all").stdout == "rebuilt every view from 1 commit\n"
    assert (await ledger.verify()).problems == []


def test_status_is_healthy_until_nats_is_down_and_then_still_json(nats_server):
    assert run("status").stdout.split()[:2] == ["health", "healthy"]
    nats_server.kill()
    status = json.loads(run("status", "--json", code=1).stdout)
    assert status["healthy"] is False
    assert "NATS" in status["problems"][0]


def test_migrate_needs_no_log(nats_server):
    nats_server.kill()
    run("migrate", "--database-url", "sqlite:///other.db")
    with closing(sqlite3.connect("other.db")) as sql:
        assert sql.execute("SELECT count(*) FROM chatledger_schema").fetchone() == (1,)
