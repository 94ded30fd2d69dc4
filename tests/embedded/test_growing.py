"""`chatledger move`, from the embedded ledger to a server or a cluster."""

import shutil
from pathlib import Path

import httpx
import pytest

import chatledger
from chatledger import restore
from chatledger.api import moving
from chatledger.api.moving import move
from chatledger.errors import Conflict, InvalidInput, Misconfigured
from chatledger.settings import load_settings
from tests.custody.conftest import MASTER
from tests.custody.traces import MARKER, Crash, crash_at, everything, files_holding, talk
from tests.log.ledgers import ID, connect, texts
from tests.rig.commands import Service, run
from tests.rig.servers import NatsCluster

NAMES = [f"user{number}:shop:1" for number in range(8)]


async def read(ledger, feed):
    return [(each.conversation, each.version) async for each in ledger.feed(feed, follow=False)]


async def test_the_documented_move_to_a_cluster_and_postgresql(postgresql):
    key = run("keys", "create", "app", "--role", "producer").stdout.strip()
    async with chatledger.connect(model="echo") as old:
        for name in NAMES:
            await talk(old.conversation(name))
        await old.seal("before.json")
        await old.archive(NAMES[0])
        await old.erase(NAMES[1])
        await old.hold(NAMES[2])
        await read(old, "behind")
        await old.conversation(NAMES[3]).add("last")
        kept = {name: await everything(old.conversation(name)) for name in NAMES[2:] + NAMES[:1]}
        all_events = await read(old, "current")

    with NatsCluster() as cluster:
        env = {
            "CHATLEDGER_NATS_URL": cluster.url,
            "CHATLEDGER_DATABASE_URL": postgresql.new_database(),
            "CHATLEDGER_DATA_DIR": "new",
            "CHATLEDGER_SIGNING_KEY": "",  # `move` takes the old one along.
        }
        said = run("move", ".chatledger", "--partitions", 8, env=env).stdout

        assert "in 8 partitions" in said
        assert "1 feed had read everything" in said
        assert "1 feed will start again from the first event" in said
        assert files_holding(MARKER) == []
        assert not {"nats", "views.db", "archive", "moving"} & {
            path.name for path in Path(".chatledger").iterdir()
        }
        run("verify", "--seal", "before.json", env=env)
        with Service("serve", "gateway", env=env) as gateway:
            url = f"{gateway.url}/api/conversations/{NAMES[3]}/messages"
            async with httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"}) as http:
                assert (await http.get(url)).json()["items"][-1]["content"] == "last"
        settings = {name.removeprefix("CHATLEDGER_").lower(): value for name, value in env.items()}
        async with chatledger.connect(model="echo", **settings) as new:
            assert {name: await everything(new.conversation(name)) for name in kept} == kept
            version = await new.conversation(NAMES[3]).add("after")
            resumed = await read(new, "current")
            assert (NAMES[3], version) in resumed
            assert set(resumed).isdisjoint(all_events)
            assert set(await read(new, "behind")) == {*all_events, *resumed}
            with pytest.raises(chatledger.errors.Held):
                await new.erase(NAMES[2])
            await new.erase(NAMES[0])
            assert not list(Path("new/archive").rglob("*.gz"))


@pytest.mark.parametrize("step", ["restore", "_verify"])
async def test_an_interrupted_move_is_run_again(nats_url, monkeypatch, step):
    async with chatledger.connect(encryption_key=MASTER) as old:
        await old.conversation(ID).add("kept")
        await old.archive(ID)
        await old.conversation("bob:shop:1").add(f"my password is {MARKER}")
        await old.redact("bob:shop:1", text=MARKER, reason="pasted")
        redacted = await texts(old.conversation("bob:shop:1"))
    settings = load_settings(nats_url=nats_url, encryption_key=MASTER, archive_url="cold")
    crash_at(monkeypatch, moving, step, after=step == "_verify")
    with pytest.raises(Crash):
        await move(settings=settings, partitions=8)
    with pytest.raises(Misconfigured, match="has been used with one"):
        async with chatledger.connect(encryption_key=MASTER):
            pass

    assert (await move(settings=settings, partitions=8)).partitions == 8

    async with chatledger.connect(settings) as new:
        assert await texts(new.conversation(ID)) == ["kept"]
        assert await texts(new.conversation("bob:shop:1")) == redacted
    with pytest.raises(InvalidInput, match="no embedded ledger"):
        await move(settings=settings)


@pytest.mark.usefixtures("no_signing_key")
async def test_a_retired_signing_key_stays_retired_in_its_folder_and_after_a_move(nats_url):
    new_key = "n" * 32
    async with chatledger.connect() as old:
        await old.conversation(ID).add("kept")
        leaked = (await old.seal("before.json")).public_key
    async with chatledger.connect(signing_key=new_key) as old:
        await old.rotate_signing_key()
    async with chatledger.connect() as old:  # It finds the retired key in `signing.key`.
        with pytest.raises(Misconfigured, match="lacks the key"):
            await old.seal("refused.json")

    await move(settings=(settings := load_settings(nats_url=nats_url, signing_key=new_key)))

    async with chatledger.connect(settings) as new:
        assert await texts(new.conversation(ID)) == ["kept"]
        assert leaked not in new._parts.log.signers.roster.keys


@pytest.mark.parametrize("backup", ["before", "after"])
@pytest.mark.usefixtures("no_signing_key")
async def test_a_restore_takes_no_retired_signing_key_back(nats_url, backup):
    new_key, folder = "n" * 32, load_settings().data_dir
    async with chatledger.connect() as old:
        await old.conversation(ID).add("kept")
        leaked = (await old.seal("seal.json")).public_key
        await old.backup("before")
    async with chatledger.connect(signing_key=new_key) as old:
        await old.rotate_signing_key()
        await old.backup("after")
    shutil.rmtree(folder / "nats")
    if backup == "after":  # The backup alone knows.
        (folder / "signers.json").unlink()

    with pytest.raises(Misconfigured, match=r"signing\.key has been retired"):
        await restore(backup, erasures=[])
    await restore(backup, erasures=[], settings=load_settings(signing_key=new_key))

    async with chatledger.connect() as new:
        assert await texts(new.conversation(ID)) == ["kept"]
        assert leaked in new._parts.log.signers.roster.barred


async def test_a_move_that_is_refused_leaves_the_embedded_ledger_as_it_was(nats_url):
    async with connect(nats_url, data_dir="other") as other:
        await other.conversation(ID).add("another ledger's")
    taken = load_settings(nats_url=nats_url)
    async with chatledger.connect() as old:
        await old.conversation(ID).add("kept")
        with pytest.raises(Conflict, match="stop it before moving"):
            await move(settings=taken)
    with pytest.raises(InvalidInput, match="a multiple of 4"):
        await move(settings=taken, partitions=6)
    with pytest.raises(Conflict, match=r"not empty.*as it was"):
        await move(settings=taken)

    assert not Path(".chatledger/moving").exists()
    async with chatledger.connect() as old:
        assert await texts(old.conversation(ID)) == ["kept"]
        assert (await old.verify()).problems == []
