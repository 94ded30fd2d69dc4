import stat
from pathlib import Path
from zipfile import ZipFile

import pytest

import chatledger
from chatledger import restore
from chatledger.api import restoring
from chatledger.custody import backup
from chatledger.domain.ids import admin_record
from chatledger.errors import Conflict, Erased, InvalidInput, Misconfigured
from chatledger.log.encryption import KEYS
from chatledger.settings import load_settings
from tests.custody.traces import MARKER, Crash, crash_at, everything, files_holding, read_list, talk

LIST = ".chatledger/erasures.jsonl"


def elsewhere(ledger, **changes):
    return ledger._parts.settings.model_copy(update={"data_dir": Path("new"), **changes})


async def acts(ledger):
    log = ledger._parts.log
    commits = log.read_versions(log.address(admin_record()))
    return [event.type async for commit in commits for event in commit.events]


async def test_a_restore_brings_back_all_but_what_was_erased_since(ledger):
    gone, kept = ledger.conversation("ada:shop:gone"), ledger.conversation("bob:shop:kept")
    for chat, text in [(gone, MARKER), (kept, "something else")]:
        await talk(chat, text)
        await ledger.archive(chat.id, to="cold")
        await talk(chat, text)
    await ledger._parts.vault.put("account", "bob", {"hash": "x"})
    seal = await ledger.seal("seal.json")
    await ledger.backup("all.zip")
    await ledger.erase(gone.id)
    before = await everything(kept)
    Path("cold").rename("lost")

    done = await restore("all.zip", erasures=[LIST], settings=elsewhere(ledger, partitions=9))

    assert stat.S_IMODE(Path("all.zip").stat().st_mode) == 0o600
    assert done.erased == 1
    assert files_holding(MARKER, "new") == []
    assert read_list(Path("new/erasures.jsonl")) == read_list(Path(LIST))
    async with chatledger.connect(elsewhere(ledger)) as new:
        old_shape, shape = ledger._parts.log.layout, new._parts.log.layout
        assert shape.partitions == old_shape.partitions
        assert shape.epoch != old_shape.epoch
        assert await everything(new.conversation(kept.id)) == before
        assert (await new._parts.vault.get("account", "bob")).value == {"hash": "x"}
        assert await new._parts.vault.get(KEYS, gone.conversation.key) is None
        verdict = await new.verify(seal=seal)
        assert verdict.problems == []
        assert "(restored)" in str(verdict.notes)
        assert await acts(ledger) == ["ledger.sealed", "ledger.backed_up"]
        assert await acts(new) == ["ledger.sealed", "ledger.restored"]
        with pytest.raises(Erased):
            await new.conversation(gone.id).add("again")


async def test_an_archive_and_an_erasure_during_a_backup_break_no_chain(clear, monkeypatch):
    gone, moved = clear.conversation("ada:shop:gone"), clear.conversation("bob:shop:moved")
    await talk(gone)
    await talk(moved, "something else")
    await moved.add("after the blob")
    blob_chunks = backup.blob_chunks

    async def overtaken(*arguments):
        monkeypatch.setattr(backup, "blob_chunks", blob_chunks)
        await clear.erase(gone.id)
        await clear.archive(moved.id)
        return await blob_chunks(*arguments)

    monkeypatch.setattr(backup, "blob_chunks", overtaken)
    assert (await clear.backup("all.zip")).missing == 0

    await restore("all.zip", erasures=[], settings=elsewhere(clear))

    assert files_holding(MARKER, "new") == []
    async with chatledger.connect(elsewhere(clear)) as new:
        assert await everything(new.conversation(moved.id)) == await everything(moved)
        assert (await new.verify()).problems == []


async def test_a_half_restored_ledger_cannot_be_used_but_can_be_restored(
    clear, nats_url, monkeypatch
):
    await clear.conversation("ada:shop:1").add("Hi")
    await clear.backup("all.zip")
    settings = load_settings(nats_url=nats_url, data_dir="new")
    crash_at(monkeypatch, restoring, "end_restore")
    with pytest.raises(Crash):
        await restore("all.zip", erasures=[], settings=settings)
    with pytest.raises(Misconfigured, match="half restored"):
        async with chatledger.connect(settings):
            pass

    assert (await restore("all.zip", erasures=[], settings=settings)).commits == 1

    with pytest.raises(Conflict, match="not empty"):
        await restore("all.zip", erasures=[], settings=settings)


async def test_a_ledger_that_is_in_use_is_not_restored_into(clear):
    await clear.backup("all.zip")
    async with chatledger.connect(elsewhere(clear)):
        with pytest.raises(Conflict, match="another process"):
            await restore("all.zip", erasures=[], settings=elsewhere(clear))


async def test_what_is_wrong_is_found_before_anything_is_written():
    async with chatledger.connect(encryption_key="a master key of some length") as ledger:
        await ledger.conversation("ada:shop:1").add("Hi")
        await ledger.backup("all.zip")
        with pytest.raises(InvalidInput, match="exists"):
            await ledger.backup("all.zip")
    whole = Path("all.zip").read_bytes()
    Path("cut.zip").write_bytes(whole[:-30])
    Path("changed.zip").write_bytes(whole[:70] + bytes([whole[70] ^ 1]) + whole[71:])
    with ZipFile("all.zip") as source, ZipFile("partial.zip", "w") as partial:
        partial.writestr("manifest.json", source.read("manifest.json"))
    Path("wrong.jsonl").write_text('{"project": "shop", "key": "*"}')

    for file in ("cut.zip", "changed.zip", "partial.zip", "absent.zip"):
        with pytest.raises(InvalidInput, match="not a whole backup"):
            await restore(file, erasures=[], settings=elsewhere(ledger))
    with pytest.raises(InvalidInput, match="line 1"):
        await restore("all.zip", erasures=["wrong.jsonl"], settings=elsewhere(ledger))
    with pytest.raises(Misconfigured, match="is encrypted"):
        await restore("all.zip", erasures=[], settings=elsewhere(ledger, encryption_key=None))
    assert not Path("new").exists()
