"""Retention never erases by surprise."""

import json
import os
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from typer.testing import _NamedTextIOWrapper

import chatledger
from chatledger.api.importer import Importer
from chatledger.custody import erasure, retention
from chatledger.domain.transcripts import Node, Transcript
from chatledger.errors import ConfirmationNeeded, Held, InvalidInput, Misconfigured, PastRetention
from chatledger.settings import load_settings
from chatledger.store.maintenance import MaintenanceRun
from tests.custody.test_commands import call, two_conversations  # noqa: F401
from tests.gateway.client import KEY, gateway_over


def days_old(days):
    said = {"role": "user", "content": "Hi"}
    return Transcript("s", [Node(said, None, datetime.now(UTC) - timedelta(days=days))], 0)


@pytest.mark.parametrize("switch", [True, False])
def test_a_switch_is_not_a_number(switch):
    for settings in (
        {"retention_days": switch},
        {"memory": {"ttl_seconds": switch}},
        {"memory": {"max_tokens": switch}},
        {"prices": {"*": {"input": switch}}},
        {"prices": {"*": {"cached": switch}}},
    ):
        with pytest.raises(InvalidInput, match=r"number|integer"):
            chatledger.Project.parse(settings)


async def test_a_shorter_retention_counts_what_it_would_erase_and_waits(clear):
    for user, days in (("ada", 100), ("bob", 50), ("eve", 50), ("new", 0)):
        await clear.conversation(f"{user}:shop:1").merge(days_old(days))
    await clear.hold(user="eve")
    await clear.projects.put("shop", {"retention_days": 365})

    with pytest.raises(ConfirmationNeeded, match="2 conversations") as refused:
        await clear.projects.put("shop", {"retention_days": 30})

    assert refused.value.conversations == 2
    assert (await clear.projects.get("shop")).retention_days == 365
    await clear.projects.put("shop", {"retention_days": 30}, confirm=True)
    await clear.projects.put("shop", {"retention_days": 30, "title": "It was agreed to"})


async def test_a_first_retention_is_confirmed_over_http(nats_url):
    async with (
        chatledger.connect(nats_url=nats_url, admin_key=KEY) as ledger,
        gateway_over(ledger) as http,
    ):
        await ledger.conversation("ada:shop:1").merge(days_old(50))
        settings = {"retention_days": 30}

        refused = await http.put("/api/projects/shop", json=settings)

        assert refused.status_code == 409
        assert (refused.json()["code"], refused.json()["conversations"]) == (
            "confirmation_needed",
            1,
        )
        assert (await http.put("/api/projects/shop?confirm=true", json=settings)).is_success


@pytest.mark.usefixtures("two_conversations")
def test_the_command_line_asks_first(monkeypatch):
    command = ("projects", "set", "shop", "retention_days=1e-9")
    with pytest.raises(ConfirmationNeeded, match="--yes"):
        call(*command)
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True)

    assert "would erase 2 conversations" in call(*command, typed="n", code=1).stderr
    assert json.loads(call("projects", "show", "shop").stdout)["retention_days"] is None
    call(*command, typed="y")
    assert json.loads(call("projects", "show", "shop").stdout)["retention_days"] == 1e-9


def claude_export(*ages):
    def chat(days):
        time = (datetime.now(UTC) - timedelta(days=days)).isoformat()
        said = {"uuid": f"m{days}", "sender": "human", "text": "Hi", "created_at": time}
        return {"uuid": f"c{days}", "name": "", "chat_messages": [said]}

    return json.dumps([*map(chat, ages)])


async def imported(ledger, path):
    tally = await Importer("ada", "shop", pytest.fail).run(ledger, path, lambda *_: None)
    return tally.conversations


async def test_a_file_with_a_chat_past_retention_is_refused_whole(clear):
    await clear.projects.put("shop", {"retention_days": 30})
    (path := Path("conversations.json")).write_text(claude_export(1, 2, 50))

    with pytest.raises(PastRetention, match="30 days"):
        await imported(clear, path)
    with pytest.raises(PastRetention):
        await clear.conversation("ada:shop:1").merge(days_old(50))

    assert (await clear.conversations()).items == []
    await clear.hold(user="ada", in_advance=True)
    assert await imported(clear, path) == 3


async def test_a_pipe_is_checked_and_still_imported(clear):
    await clear.projects.put("shop", {"retention_days": 30})
    os.mkfifo(path := Path("pipe"))
    threading.Thread(target=path.write_text, args=[claude_export(1, 2)], daemon=True).start()

    assert await imported(clear, path) == 2


def test_a_switch_is_not_a_number_of_seconds_either():
    with pytest.raises(Misconfigured, match="LEASE_SECONDS"):
        load_settings(lease_seconds=True)
    assert load_settings(sql_snapshots=False).sql_snapshots is False


@pytest.mark.parametrize("change", ["a message", "a longer period", "no period", "nothing"])
async def test_retention_looks_again_just_before_each_tombstone(clear, monkeypatch, change):
    chat, store_order = clear.conversation("ada:shop:1"), erasure.store_order
    old = {"id": "1", "created_at": "2020-01-01", "messages": [{"role": "user", "content": "Hi"}]}
    Path("old.jsonl").write_text(json.dumps(old))
    await imported(clear, Path("old.jsonl"))
    await clear.projects.put("shop", {"retention_days": 30}, confirm=True)

    async def overtaken(*arguments):
        await store_order(*arguments)
        if change == "a message":
            await chat.add("I am back")
        elif change != "nothing":
            days = 36_500 if change == "a longer period" else None
            await clear.projects.put("shop", {"retention_days": days})

    monkeypatch.setattr(erasure, "store_order", overtaken)
    with suppress(Held):
        await clear._parts.eraser.erase([chat.conversation], "retention", reason="retention")

    assert len((await clear.conversations()).items) == (change != "nothing")


@pytest.mark.parametrize(
    ("quick_seconds", "at_once", "rests"), [(0, 500, True), (60, 500, False), (0, 1, False)]
)
async def test_only_a_slow_round_with_no_backlog_is_followed_by_a_rest(
    clear, monkeypatch, quick_seconds, at_once, rests
):
    monkeypatch.setattr(retention, "_QUICK_ROUND_SECONDS", quick_seconds)
    monkeypatch.setattr(retention, "_ERASED_AT_ONCE", at_once)
    project = await clear.projects.put("shop", {"retention_days": 1e-9})
    for session in "12":
        await clear.conversation(f"ada:shop:{session}").add("Hi")
    await clear.catch_up()

    await clear._parts.retention.enforce({"shop": project}, run := MaintenanceRun())

    assert run.errors == {}
    assert (clear._parts.retention.rest_until > time.monotonic()) == rests
