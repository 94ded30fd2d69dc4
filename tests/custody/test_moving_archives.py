"""`move` leaves no archive, which is the only copy of its text, in the old data dir."""

import shutil
from pathlib import Path

import pytest

import chatledger
from chatledger.api import moving
from chatledger.errors import Misconfigured
from chatledger.settings import load_settings
from tests.custody.traces import Crash, crash_at, everything, talk
from tests.rig.commands import run

IDS = "ada:shop:1", "bob:shop:1"


@pytest.fixture
async def archived(nats_url):
    async with chatledger.connect(model="echo") as old:
        for name, place in zip(IDS, (None, "elsewhere"), strict=True):
            await talk(old.conversation(name))
            await old.archive(name, to=place)
        return [await everything(old.conversation(name)) for name in IDS]


async def assert_whole(archived, **settings):
    async with chatledger.connect(model="echo", **settings) as ledger:
        assert [await everything(ledger.conversation(name)) for name in IDS] == archived
        assert (await ledger.verify()).problems == []


async def test_a_move_refuses_to_leave_archives_and_its_advice_moves_them(archived, nats_url):
    for place in (None, ".chatledger/archive", f"file://{Path.cwd()}/.chatledger/cold"):
        with pytest.raises(Misconfigured, match="set CHATLEDGER_ARCHIVE_URL"):
            await moving.move(settings=load_settings(nats_url=nats_url, archive_url=place))
    await assert_whole(archived)

    said = run("move", "--nats-url", nats_url, env={"CHATLEDGER_ARCHIVE_URL": "cold"}).stdout

    assert "the archives are in cold" in said
    for folder in (".chatledger", "elsewhere"):
        shutil.rmtree(folder)
    await assert_whole(archived, nats_url=nats_url, data_dir="new", archive_url="cold")


@pytest.mark.usefixtures("archived")
async def test_a_move_that_is_run_again_refuses_too(nats_url, monkeypatch):
    crash_at(monkeypatch, moving, "restore")
    with pytest.raises(Crash):
        await moving.move(settings=load_settings(nats_url=nats_url, archive_url="cold"))
    with pytest.raises(Misconfigured, match="set CHATLEDGER_ARCHIVE_URL"):
        await moving.move(settings=load_settings(nats_url=nats_url))
    assert Path(".chatledger/moving/nats").is_dir()
