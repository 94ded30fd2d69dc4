"""Search and recall cost nothing until they are used, and are whole from then on."""

import asyncio

import pytest

import chatledger
from chatledger import restore
from chatledger.custody import shredder
from chatledger.errors import ViewUnavailable
from chatledger.settings import load_settings
from chatledger.views.runner.projector import Projector
from tests.custody.conftest import MASTER
from tests.custody.traces import files_holding
from tests.log.ledgers import connect, consuming
from tests.rig.waiting import eventually


async def in_use(ledger):
    return {name for name, view in (await ledger.status())["views"].items() if view["generation"]}


async def test_only_a_reader_puts_them_into_use_and_it_sees_the_whole_past(ledger):
    for name in ("kept", "erased", "removed"):
        await ledger.conversation(f"ada:shop:{name}").add("My tea is oolong")
    await ledger.conversation("ada:shop:removed").remove()
    await ledger.erase("ada:shop:erased")
    await ledger.catch_up()
    await ledger.rebuild()
    assert (await ledger.verify()).problems == []
    assert await in_use(ledger) == {"memory", "history"}

    found = await ledger.search("oolong")
    recalled = await ledger.recall(project="shop", user="ada", q="oolong")
    assert [hit["conversation"] for hit in found.items + recalled.items] == ["ada:shop:kept"] * 2
    assert await in_use(ledger) == {"memory", "history", "search", "recall"}
    assert (await ledger.verify()).problems == []


async def test_the_consumer_of_history_keeps_search_once_it_is_used(nats_url):
    async with connect(nats_url) as ledger, consuming(ledger, ["history"]):
        assert "search" not in await in_use(ledger)
        await ledger.search("tea")
        assert "search" not in (await ledger.status())["unserved"]


async def test_a_first_reader_hands_the_backlog_to_a_consumer(nats_url, monkeypatch):
    async with connect(nats_url, partitions=1) as ledger:
        await ledger.conversation("ada:shop:1").add("My tea is oolong")
        await ledger.catch_up()
        monkeypatch.setattr(Projector, "catch_up", lambda *_: asyncio.Event().wait())
        async with consuming(ledger, ["history"]), asyncio.timeout(20):
            assert len((await ledger.search("tea")).items) == 1


READS = {
    "search": lambda ledger: ledger.search("oolong"),
    "list": lambda ledger: ledger.conversations(text="oolong"),
    "recall": lambda ledger: ledger.recall(project="shop", user="ada", q="oolong", limit=20),
}


@pytest.mark.parametrize("read", READS)
async def test_a_first_reader_waits_for_as_long_as_the_view_advances(nats_url, monkeypatch, read):
    transact = Projector._transact

    async def slowly(projector, records):
        await asyncio.sleep(0.15)
        return await transact(projector, records[:1])

    async with connect(nats_url, partitions=1, view_wait_seconds=1) as ledger:
        for number in range(10):
            await ledger.conversation(f"ada:shop:{number}").add(f"My tea is oolong {number}")
        await ledger.catch_up()
        monkeypatch.setattr(Projector, "_transact", slowly)
        assert len((await READS[read](ledger)).items) == 10


async def test_a_first_reader_gives_up_on_a_view_that_stands_still(nats_url, monkeypatch):
    async with connect(nats_url, partitions=1, view_wait_seconds=0.5) as ledger:
        await ledger.conversation("ada:shop:1").add("My tea is oolong")
        await ledger.catch_up()
        monkeypatch.setattr(Projector, "catch_up", lambda *_: asyncio.Event().wait())
        with pytest.raises(ViewUnavailable, match="the search view has not reached"):
            await ledger.search("oolong")


@pytest.mark.parametrize("act", ["erase", "redact"])
async def test_text_leaves_views_that_come_into_use_while_it_is_removed(nats_url, monkeypatch, act):
    erase_from_views = shredder.erase_from_views

    async def then_half_fill(core, tombstoned):
        """Both views take in the text, and stop short of the order to remove it."""
        await erase_from_views(core, tombstoned)
        monkeypatch.setattr(shredder, "erase_from_views", erase_from_views)
        store = ledger._parts.store
        await (await store.projector(0, store.named(["search", "recall"]))).catch_up(end)
        assert files_holding("zxswordfish")

    async with connect(nats_url, partitions=1) as ledger:
        await ledger.conversation("ada:shop:1").add("My password is qzxswordfish")
        end = await ledger._parts.log.end(0)
        monkeypatch.setattr(shredder, "erase_from_views", then_half_fill)
        what = {"text": "qzxswordfish"} if act == "redact" else {}
        await getattr(ledger, act)("ada:shop:1", **what)
        assert await in_use(ledger) == {"memory", "history", "search", "recall"}
        assert files_holding("zxswordfish") == []
        assert len((await ledger.search("password")).items) == (act == "redact")
        assert (await ledger.verify()).problems == []


async def test_a_turn_quotes_nothing_from_a_view_that_is_half_filled(nats_url, monkeypatch, caplog):
    async with connect(nats_url, partitions=1, recall_turn_seconds=0.3) as ledger:
        await ledger.projects.put("shop", {"memory": {"recall": True}})
        old = ledger.conversation("ada:shop:old")
        await old.add("My tea is oolong")
        await ledger.catch_up()
        await old.clear()
        monkeypatch.setattr(ledger._parts.catch_up, "_reach", lambda *_: asyncio.Event().wait())
        async with ledger.conversation("ada:shop:new").turn("Which tea?") as turn:
            assert turn.messages == [{"role": "user", "content": "Which tea?"}]
            await turn.complete("I do not know")
    assert "the recall view is not ready" in caplog.text


async def test_a_new_database_fills_recall_for_the_projects_that_have_it_on(nats_url, tmp_path):
    async with connect(nats_url) as ledger:
        await ledger.projects.put("shop", {"memory": {"recall": True}})

    async def is_in_use():
        return "recall" in await in_use(gateway)

    url = f"sqlite:///{tmp_path}/new.db"
    async with connect(nats_url, database_url=url, serving=True, lease_seconds=1) as gateway:
        await eventually(is_in_use)


async def test_a_first_key_empties_an_index_that_nobody_reads_again(nats_url):
    async with connect(nats_url) as ledger:
        await ledger.conversation("ada:shop:1").add("My password is QZXSWORDFISH")
        await ledger.search("password")
        assert files_holding("zxswordfish")
    async with connect(nats_url, encryption_key=MASTER) as ledger:
        await ledger.conversations()
        assert files_holding("zxswordfish") == []


async def test_a_restored_ledger_searches_and_recalls_what_its_backup_had():
    async with chatledger.connect() as ledger:
        await ledger.conversation("ada:shop:1").add("My tea is oolong")
        await ledger.search("oolong")
        await ledger.backup("backup")
    await restore("backup", erasures=[], settings=(settings := load_settings(data_dir="new")))
    async with chatledger.connect(settings) as ledger:
        assert (await ledger.status())["healthy"]
        assert [len((await read(ledger)).items) for read in READS.values()] == [1, 1, 1]
        assert (await ledger.verify()).problems == []
