"""What release 0.1.0 stored opens whole, and goes on."""

import shutil
from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.access.authenticator import Authenticator
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.audit.seal import Seal
from chatledger.errors import Erased, Held, Quarantined
from chatledger.settings import load_settings
from tests.audit.second_verifier import read_bundle
from tests.audit.story import ask, events_of
from tests.outages.test_loss import accept_and_import
from tests.released.conftest import PASSWORD, assert_shown_as_then
from tests.rig.waiting import eventually

CALL = (7 * 1000 + 3 * 2000) / 1e6
"""What each scripted call costs at the project's prices."""


async def assert_whole(ledger, released):
    await assert_shown_as_then(ledger, released["conversations"])
    for name in released["conversations"]:
        assert all([prompt.verified async for prompt in ledger.conversation(name).prompts()])
    for name in ("bob:priced:1", "bob:priced:held", "bob:priced:cold"):
        assert [turn["cost"] for turn in (await ledger.turns(name)).items] == [pytest.approx(CALL)]
    totals = (await ledger.usage(project="priced"))["totals"]
    assert totals["cost"] == pytest.approx(released["usage"]["cost"])
    assert (await ledger.verify(seal=Seal.read("seal.json"))).problems == []

    for name in ("bob:priced:gone", "bob:priced:later"):
        with pytest.raises(Erased):
            await ledger.conversation(name).add("again")
    with pytest.raises(Held):
        await ledger.erase("bob:priced:held")
    authority = Authenticator(ledger)
    assert (await authority.authenticate_key(released["key"])).name == "gateway"
    assert (await authority.accounts.check("grace", PASSWORD))["name"] == "grace"


async def assert_goes_on(ledger, released, provider):
    for name, then in released["conversations"].items():
        chat = ledger.conversation(name)
        await ask(chat, f"And now, {name}?")
        (sent,) = (r.body for r in provider.requests if r.last_user_text.endswith(f"now, {name}?"))
        assert then["history"][-1]["content"] in str(sent["messages"])
        assert (await chat.history()).items[-1]["content"].endswith(f"And now, {name}?")
        assert (await chat.verify()).ok
    await ledger.release("bob:priced:held")
    await ledger.erase("bob:priced:held")
    assert (await ledger.verify(seal=Seal.read("seal.json"))).problems == []


@pytest.mark.parametrize("name", ["0.1.0/plain", "0.1.0/encrypted", "0.2.0/upgraded"])
async def test_a_data_dir_opens_whole_rebuilds_and_goes_on(unpack, provider, name):
    released = unpack(name)
    async with chatledger.connect() as ledger:
        await assert_whole(ledger, released)
        await ledger.rebuild()
        await assert_whole(ledger, released)
        await assert_goes_on(ledger, released, provider)
        assert (await ledger.status())["healthy"]


@pytest.mark.parametrize("erasures", [".chatledger/erasures.jsonl", "receipt.json"])
async def test_a_backup_restores_whole_and_goes_on(released, provider, erasures):
    await restore("backup.zip", erasures=[erasures], settings=load_settings(data_dir="new"))
    async with chatledger.connect(data_dir="new") as ledger:
        await assert_whole(ledger, released)
        await assert_goes_on(ledger, released, provider)


def test_a_bundle_verifies_against_its_key_and_its_seal(released):
    key = released["public_key"]
    verdict = verify_bundle("bundle.zip", seal=Seal.read("seal.json"), public_key=key)
    assert verdict.problems == []
    assert ["erased" in note.cause for note in verdict.notes] == [True]
    events = read_bundle("bundle.zip", key)
    for name, then in released["conversations"].items():
        assert [each["type"] for each in events[name]] == [each["type"] for each in then["events"]]


async def test_an_upgrade_keeps_the_last_copy_of_what_the_log_had_lost(released):
    for number in range(4):
        shutil.rmtree(f".chatledger/nats/jetstream/$G/streams/CHAT_{number}", ignore_errors=True)
    async with chatledger.connect() as ledger:
        assert "accept-loss" in " ".join((await ledger.status())["problems"])
        with pytest.raises(Quarantined):
            await ledger.rebuild()
        await accept_and_import(ledger)
        for name, then in released["conversations"].items():
            now = (await ledger.conversation(name).history(branch="all")).items
            assert {m["content"] for m in now} == {m["content"] for m in then["history"]}
            assert now[-1]["content"] == then["history"][-1]["content"]


@pytest.mark.parametrize("restored", [False, True])
async def test_its_holds_are_in_the_register_before_retention_can_run(released, restored):
    data_dir = "new" if restored else ".chatledger"
    if restored:
        await restore(
            "backup.zip", erasures=["receipt.json"], settings=load_settings(data_dir="new")
        )
    async with chatledger.connect(data_dir=data_dir, lease_seconds=0.3) as ledger:

        async def only_the_held_one_is_left():
            left = (await ledger.conversations(project="priced")).items
            return [each["id"] for each in left] == ["bob:priced:held"]

        await ledger.projects.put("priced", {"retention_days": 1e-9}, confirm=True)
        await eventually(only_the_held_one_is_left)
        register = await events_of(ledger.record("ledger:_acts:holds"))
        assert [(each["type"], each["data"]["reason"]) for each in register] == [
            ("hold.placed", "a lawsuit")
        ]


async def test_a_conversation_whose_archive_is_away_at_the_upgrade_is_held(unpack):
    unpack("0.1.0/plain")
    shutil.rmtree(".chatledger/archive")
    for name in ("views.db", "views.db-wal", "views.db-shm"):
        Path(".chatledger", name).unlink(missing_ok=True)
    async with chatledger.connect() as ledger:
        with pytest.raises(Held):
            await ledger.erase("bob:priced:cold")
        await ledger.release("bob:priced:cold")
        assert len((await ledger.erase("bob:priced:cold")).conversations) == 1


async def test_a_restore_waits_for_history_however_long_that_takes(released, tmp_path):
    url = f"sqlite:///{tmp_path}/elsewhere.db"
    settings = load_settings(data_dir="new", database_url=url, view_wait_seconds=0.001)
    await restore("backup.zip", erasures=["receipt.json"], settings=settings)
    async with chatledger.connect(data_dir="new", database_url=url) as ledger:
        assert [hold["reason"] for hold in await ledger.holds()] == ["a lawsuit"]
