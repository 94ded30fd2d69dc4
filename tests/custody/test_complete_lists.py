"""Every running service's restore list holds what any machine did, and says up to when."""

import asyncio
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import ADMIN
from chatledger.custody.orders import ErasedConversation
from chatledger.custody.restore_list import BATCHES, add_to_list, read_lists, update_list
from chatledger.domain.ids import key_of
from chatledger.errors import Erased, Held
from chatledger.settings import load_settings
from tests.audit.test_signed_erasures import STRANGER
from tests.custody.test_backup import LIST
from tests.custody.traces import MARKER, files_holding, read_list
from tests.rig.commands import Service, run
from tests.rig.servers import NatsServer
from tests.rig.waiting import eventually


def complete_at(path):
    return max(read_lists(Path(path))[1].values(), default=None) if Path(path).exists() else None


def erased(numbers):
    return {ErasedConversation("shop", key_of(str(number))) for number in numbers}


@pytest.mark.parametrize("service", ["gateway", "history"])
async def test_a_services_list_undoes_nothing_that_another_machine_did(nats_url, service):
    with Service("serve", service, "--nats-url", nats_url, "--data-dir", "service"):
        async with chatledger.connect(nats_url=nats_url, data_dir="laptop") as laptop:
            for name in ("ada:shop:1", "bob:shop:1"):
                await laptop.conversation(name).add(f"my password is {MARKER}")
            await laptop.conversation("eve:shop:1").add("Hi")
            key = await Authenticator(laptop).keys.create("a", ["producer"], None, by=ADMIN)
            await laptop.backup("all.zip")
            await laptop.erase(user="ada")
            await laptop.redact("bob:shop:1", text=MARKER)
            await Authenticator(laptop).keys.revoke(key["id"], by=ADMIN)
            await laptop.projects.put("shop", {"retention_days": 30})
        async with chatledger.connect(nats_url=nats_url, signing_key="", data_dir="pc") as keyless:
            await keyless.hold("eve:shop:1")
        done = datetime.now(UTC)
        await eventually(lambda: (time := complete_at("service/erasures.jsonl")) and time > done)
    assert read_list("service/erasures.jsonl") > read_list("laptop/erasures.jsonl")

    said = run("restore", "all.zip", "--erasures", "service/erasures.jsonl").stdout

    assert f"complete up to {complete_at('service/erasures.jsonl'):%Y-%m-%dT%H:%M:%SZ}" in said
    assert files_holding(MARKER, ".chatledger") == []
    async with chatledger.connect() as new:
        assert await Authenticator(new).authenticate_key(key["key"]) is None
        with pytest.raises(Erased):
            await new.conversation("ada:shop:1").add("again")
        with pytest.raises(Held):
            await new.erase("eve:shop:1")


@pytest.fixture
async def ledger(nats_url):
    """One that runs no job, so that only the test updates its list."""
    async with chatledger.connect(nats_url=nats_url) as connected:
        yield connected


async def test_a_list_that_is_new_deleted_or_stale_fills_itself_and_repeats_nothing(ledger):
    parts, many = ledger._parts, erased(range(30_000))  # More than one message of NATS takes.
    await add_to_list(parts, *many)
    shutil.copy(LIST, "stale.jsonl")
    await asyncio.gather(*(add_to_list(parts, each) for each in erased(range(-20, 0))))
    lines = Path(LIST).read_text().splitlines(keepends=True)
    entries = [line for line in lines if "list.complete" not in line]
    assert len(entries) == 30_020

    for start in (Path("stale.jsonl").read_text(), "".join(entries[:9]).rstrip(), None):
        Path(LIST).unlink() if start is None else Path(LIST).write_text(start)
        await update_list(parts)
        assert read_list(LIST) == erased(range(-20, 30_000))
        assert Path(LIST).read_text().count('"key"') == 30_020


async def test_an_idle_list_stays_recent_and_does_not_grow(nats_url):
    async with chatledger.connect(nats_url=nats_url, serving=True, lease_seconds=0.5) as ledger:
        await ledger.hold(user="ada", in_advance=True)
        size, first = Path(LIST).stat().st_size, complete_at(LIST)
        await eventually(lambda: complete_at(LIST) > first)
        assert Path(LIST).stat().st_size == size
        assert (await ledger.status())["jobs"]["list"]["last_success"]


async def test_an_erasure_that_the_ledger_did_not_sign_is_not_listed(ledger):
    batch = {"id": "1", "entries": [{"project": "shop", "key": key_of("ada:shop:1")}]}
    for value in (batch, STRANGER.sign_json("list", batch), {"entries": 7}, {"entries": [{}]}):
        await ledger._parts.vault.add(BATCHES, value)
    await add_to_list(ledger._parts, *erased([1]))
    assert read_list(LIST) == erased([1])


async def test_a_service_on_another_log_does_not_make_a_list_look_recent(nats_url):
    async with chatledger.connect(nats_url=nats_url) as ledger:
        await ledger.hold(user="ada", in_advance=True)
        await ledger.backup("all.zip")
    stopped = complete_at(LIST)
    with NatsServer() as empty:
        settings = {"data_dir": "other", "erasure_list": LIST, "lease_seconds": 0.5}
        async with chatledger.connect(nats_url=empty.url, serving=True, **settings):
            await eventually(lambda: complete_at(LIST) > stopped)

    done = await restore("all.zip", erasures=[LIST], settings=load_settings(data_dir="new"))

    assert (done.listed_until, done.holds) == (stopped, 0)


async def test_every_service_of_a_restored_ledger_lists_what_the_restore_repeated(clear, nats_url):
    await clear.conversation("ada:shop:1").add("Hi")
    await clear.backup("all.zip")
    await clear.erase("ada:shop:1")
    settings = load_settings(nats_url=nats_url, data_dir="new")
    await restore("all.zip", erasures=[LIST], settings=settings)

    async with chatledger.connect(settings, data_dir="service", serving=True, lease_seconds=0.5):
        await eventually(lambda: complete_at("service/erasures.jsonl"))
    assert read_list("service/erasures.jsonl") == read_list(LIST)
