"""A restore repeats the holds and revocations that came after its backup."""

from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import ADMIN, Unauthorized
from chatledger.custody.holds import HoldRegister
from chatledger.domain.values import encode
from chatledger.errors import Erased, Held, InvalidInput, Misconfigured, Unavailable
from tests.custody.test_backup import LIST, elsewhere
from tests.custody.traces import Crash, crash_at, read_list
from tests.rig.waiting import eventually

PASSWORD = "correct horse"


async def test_retention_does_not_erase_what_was_held_after_the_backup(clear, monkeypatch):
    names = ("ada:shop:held", "eve:shop:1", "bob:shop:freed", "bob:shop:briefly", "bob:law:1")
    for name in names:
        await clear.conversation(name).add("Hi")
    await clear.hold("bob:shop:freed", reason="case 1")
    await clear.backup("all.zip")
    await clear.hold("ada:shop:held", reason="case 2")
    await clear.hold(user="eve")
    await clear.hold(project="law")
    await clear.hold("bob:shop:briefly")
    await clear.release(user="bob", all=True)

    crash_at(monkeypatch, HoldRegister, "repeat")
    with pytest.raises(Crash):
        await restore("all.zip", erasures=[LIST], settings=elsewhere(clear))
    with pytest.raises(Misconfigured, match="half restored"):
        async with chatledger.connect(elsewhere(clear)):
            pass
    assert (await restore("all.zip", erasures=[LIST], settings=elsewhere(clear))).holds == 5

    async def register(ledger):
        return [hold | {"released_at": bool(hold["released_at"])} for hold in await ledger.holds()]

    assert read_list(Path("new/erasures.jsonl")) == read_list(Path(LIST))
    async with chatledger.connect(elsewhere(clear, lease_seconds=0.3)) as new:
        assert await register(new) == await register(clear)
        for project in ("shop", "law"):
            await new.projects.put(project, {"retention_days": 1e-6}, confirm=True)

        async def only_the_held_are_left():
            left = {each["id"] for each in (await new.conversations()).items}
            return left == {"ada:shop:held", "eve:shop:1", "bob:law:1"}

        await eventually(only_the_held_are_left)
        with pytest.raises(Erased):
            await new.conversation("bob:shop:freed").add("again")
        for name in ("ada:shop:held", "eve:shop:1", "bob:law:1"):
            with pytest.raises(Held):
                await new.erase(name)


async def test_keys_accounts_and_passwords_that_were_ended_stay_dead(clear):
    old = Authenticator(clear)
    kept, revoked = [await old.keys.create(name, ["producer"], None, by=ADMIN) for name in "ab"]
    for name in ("removed", "changed", "same"):
        await old.accounts.add(name, PASSWORD, by="admin")
        await old.ownership.claim(name, f"of-{name}")
    await clear.backup("all.zip")
    await old.keys.revoke(revoked["id"], by=ADMIN)
    await old.remove_account("removed", by="admin")
    await old.accounts.set_password("changed", "another password", by="admin")
    await old.ownership.release("of-same", by="admin")
    assert "argon2" not in Path(LIST).read_text()

    done = await restore("all.zip", erasures=[LIST], settings=elsewhere(clear))

    assert (done.revoked, done.locked) == (2, ["changed"])
    async with chatledger.connect(elsewhere(clear)) as ledger:
        new = Authenticator(ledger)
        assert await new.authenticate_key(revoked["key"]) is None
        assert (await new.authenticate_key(kept["key"])).name == "a"
        assert await new.accounts.all() == await old.accounts.all()
        for name, password in (("removed", PASSWORD), ("changed", PASSWORD), ("changed", "")):
            with pytest.raises(Unauthorized):
                await new.accounts.check(name, password)
        await new.accounts.set_password("changed", "a third password", by="admin")
        assert await new.accounts.check("changed", "a third password")
        assert await new.accounts.check("same", PASSWORD)


async def test_a_key_is_revoked_even_if_the_list_cannot_be_written(clear):
    authority = Authenticator(clear)
    key = await authority.keys.create("a", ["producer"], None, by=ADMIN)
    Path(LIST).unlink(missing_ok=True)
    Path(LIST).mkdir()
    with pytest.raises(Unavailable, match="a restore would undo it"):
        await authority.keys.revoke(key["id"], by=ADMIN)
    assert await authority.authenticate_key(key["key"]) is None


@pytest.mark.parametrize("place", [LIST, "backups/erasures.jsonl", "new/erasures.jsonl"])
async def test_no_list_is_refused_where_one_is_at_hand(clear, place):
    for folder in ("backups", "new"):
        Path(folder).mkdir()
    await clear.conversation("ada:shop:1").add("Hi")
    await clear.backup("backups/all.zip")
    await clear.hold("ada:shop:1")
    Path(LIST).rename(place)

    with pytest.raises(InvalidInput, match=f"--erasures {place}"):
        await restore("backups/all.zip", erasures=[], settings=elsewhere(clear))
    assert not Path("new/nats").exists()


async def test_a_list_reads_as_an_editor_saves_it_and_a_changed_receipt_does_not(clear):
    await clear.conversation("ada:shop:1").add("Hi")
    receipt = encode(await clear.erase("ada:shop:1"))
    Path("saved.jsonl").write_bytes(b"\xef\xbb\xbf" + receipt + b"\r\n\r\n")
    assert read_list(Path("saved.jsonl")) == read_list(Path(LIST))

    Path("changed.jsonl").write_bytes(receipt.replace(b"library", b"someone"))
    with pytest.raises(InvalidInput, match="does not match its signature"):
        read_list(Path("changed.jsonl"))


@pytest.mark.parametrize(
    ("periods", "restored"), [([90], 90), ([None], None), ([None, 60], 60), ([90, 7], 30)]
)
async def test_a_restore_keeps_chats_as_long_as_retention_last_said(clear, periods, restored):
    await clear.projects.put("shop", {"retention_days": 30, "title": "Shop"})
    await clear.backup("all.zip")
    for days in periods:
        await clear.projects.put("shop", {"retention_days": days})

    with pytest.raises(InvalidInput, match="--erasures"):
        await restore("all.zip", erasures=[], settings=elsewhere(clear))
    await restore("all.zip", erasures=[LIST], settings=elsewhere(clear))

    async with chatledger.connect(elsewhere(clear)) as new:
        project = await new.projects.get("shop")
        assert (project.retention_days, project.title) == (restored, "Shop")
