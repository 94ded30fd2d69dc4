"""The disk figure of `status` counts the log, the views and the archives."""

import asyncio
import threading
from pathlib import Path

from chatledger.api import disk_use, status
from chatledger_services.monitoring import gateway_gauges
from tests.log.ledgers import ID, connect
from tests.rig.commands import run


async def test_views_and_archives_are_counted(nats_url, database_url):
    async with connect(nats_url, database_url=database_url, archive_url="cold") as ledger:
        await ledger.conversation(ID).add("Hi")
        assert (await ledger.status())["disk"]["archive_bytes"] == 0
        await ledger.archive(ID)
        found = await ledger.status()

    disk, files = found["disk"], await asyncio.to_thread(lambda: [*Path("cold").rglob("*.gz")])
    assert disk["archive_bytes"] == sum(file.stat().st_size for file in files) > 0
    assert disk["view_bytes"] > 50_000
    assert disk["used_bytes"] == disk["log_bytes"] + disk["view_bytes"] + disk["archive_bytes"]
    assert gateway_gauges(found).get_sample_value("chatledger_log_used_bytes") == disk["log_bytes"]


async def test_a_slow_count_holds_up_no_status_and_is_made_once(nats_url, monkeypatch, tmp_path):
    finish, counts = threading.Event(), []

    def count_slowly(location):
        counts.append(location)
        return finish.wait(30) and 7

    monkeypatch.setattr(disk_use, "_count", count_slowly)
    monkeypatch.setattr(status, "_SIZE_SECONDS", 0.5)
    async with connect(nats_url, archive_url=str(tmp_path)) as ledger:
        found = await ledger.status()
        assert (found["healthy"], found["disk"]["archive_bytes"]) == (True, None)
        finish.set()
        assert (await ledger.status())["disk"]["archive_bytes"] == 7
    assert len(counts) == 1


def test_the_command_shows_each_store_and_says_which_it_could_not_measure(monkeypatch):
    monkeypatch.setenv("CHATLEDGER_ARCHIVE_URL", "no-such-protocol://archive")

    rows = dict(line.split(maxsplit=1) for line in run("status").stdout.splitlines())

    assert rows["views"].endswith(" MB")
    assert rows["archives"] == "not measured"
