"""Damage to the server's own files, and what each part of the ledger then says."""

import json
import random
import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from zipfile import ZipFile

import pytest

from chatledger.api.importer import Importer
from chatledger.audit.seal import Seal
from chatledger.errors import InvalidInput, Quarantined, Unavailable
from chatledger.log import damage
from chatledger.log.secure_delete import shred
from tests.log.ledgers import connect, consumed, consuming, head_of, lose_views, texts
from tests.rig.servers import NatsCluster
from tests.rig.waiting import eventually

IDS = [f"ada:shop:{name}" for name in "abc"]


def folder(server, stream="CHAT_0"):
    return server.folder / "jetstream" / "$G" / "streams" / stream


def blocks(server):
    return sorted(folder(server).glob("msgs/*.blk"), key=lambda path: int(path.stem))


def flip(path, near=None):
    data = bytearray(path.read_bytes())
    data[data.index(near) if near else len(data) // 2] ^= 1
    path.write_bytes(data)


def zero(path):
    data = path.read_bytes()
    path.write_bytes(data[:10_000].ljust(len(data), b"\0"))


def said(name, count=5):
    return [f"{name} {number}" for number in range(count)]


async def fill(url, **settings):
    async with connect(url, partitions=1, **settings) as ledger:
        for number in range(5):
            for name in IDS:
                await ledger.conversation(name).add(said(name)[number])
        await ledger.catch_up()


async def named(ledger):
    return {problem.conversation for problem in (await ledger.verify()).problems}


async def accept_and_import(ledger):
    accepted = await ledger.accept_loss("saved")
    assert (await ledger.status())["problems"] == []
    for file in accepted.files:
        importer = Importer(file.user, file.project, lambda bad: pytest.fail(bad.cause))
        await importer.run(ledger, file.path, lambda *_: None)
    assert (await ledger.verify()).problems == []
    return accepted


def cut_the_end(server):
    [block] = blocks(server)
    block.write_bytes(block.read_bytes()[:-20])


DAMAGE = {
    "flipped": (lambda server: flip(blocks(server)[0], b"ada:shop:b 1"), IDS),
    "cut": (cut_the_end, IDS[2:]),
    "removed": (lambda server: shutil.rmtree(folder(server)), IDS),
}


@pytest.mark.parametrize("kind", DAMAGE)
async def test_lost_commits_are_named_kept_and_never_written_over(nats_server, kind):
    harm, lost = DAMAGE[kind]
    await fill(nats_server.url)
    nats_server.kill()
    harm(nats_server)
    nats_server.start()
    async with connect(nats_server.url) as ledger:
        for name in lost:
            with pytest.raises(Quarantined, match="lost from the log"):
                await ledger.conversation(name).add("over the gap")
        other = ledger.conversation("bob:shop:new")
        for text in said("new", 20):
            await other.add(text)
        assert await texts(other) == said("new", 20)
        status = await ledger.status()
        assert not status["healthy"]
        assert sorted(row["conversation"] for row in status["quarantine"]) == lost
        assert await named(ledger) - {"CHAT_0"} == set(lost)
        with pytest.raises(Quarantined, match="the views were kept"):
            await ledger.rebuild()

        await accept_and_import(ledger)
        for name in IDS:
            await ledger.conversation(name).add("later")
            assert await texts(ledger.conversation(name)) == [*said(name), "later"]
        [act] = [event async for event in ledger.feed("acts", project="_acts", follow=False)]
        assert act.type == "ledger.loss_accepted"
        assert act.data["details"]["conversations"] == len(lost)


async def test_loss_shows_once_the_sequences_have_been_given_out_again(nats_server, database_url):
    url = nats_server.url
    await fill(url, database_url=database_url)
    nats_server.kill()
    flip(blocks(nats_server)[0], b"ada:shop:c 4")
    nats_server.start()
    async with connect(url, data_dir="elsewhere") as unaware:
        await unaware.conversation(IDS[0]).add("more")
        await unaware.conversation(IDS[2]).add("in its place")
        await unaware.conversation(IDS[2]).add("and past it")
    async with connect(url, database_url=database_url) as ledger:
        assert [row["conversation"] for row in (await ledger.status())["quarantine"]] == IDS[2:]
        assert await texts(ledger.conversation(IDS[0])) == [*said(IDS[0]), "more"]
        await accept_and_import(ledger)
        both = await texts(ledger.conversation(IDS[2]), branch="all")
        assert {"ada:shop:c 4", "in its place"} < set(both)


async def test_a_process_that_outlives_the_server_sees_the_loss(nats_server):
    await fill(nats_server.url)
    async with connect(nats_server.url) as ledger, consuming(ledger):
        chat, connection = ledger.conversation(IDS[2]), ledger._parts.log.connection
        await chat.window()
        nats_server.kill()
        cut_the_end(nats_server)
        nats_server.start()
        await eventually(lambda: ledger._parts.store.invalidations and connection.is_up)
        with pytest.raises(Quarantined):
            await chat.add("over the gap")
        for text in ("x", "y"):
            await ledger.conversation(IDS[0]).add(text)
        await consumed(ledger)
        assert await named(ledger) - {"CHAT_0"} == {chat.id}


@pytest.mark.parametrize("stream", ["CHAT_BLOBS", "CHAT_VAULT"])
async def test_a_vanished_stream_is_a_loss(nats_server, stream):
    large = "long " * 40_000
    async with connect(nats_server.url, partitions=1) as ledger:
        for text in ("before", large, "after"):
            await ledger.conversation(IDS[0]).add(text)
        await ledger.catch_up()
    nats_server.stop()
    shutil.rmtree(folder(nats_server, stream))
    nats_server.start()
    async with connect(nats_server.url) as ledger:
        assert stream in " ".join((await ledger.status())["problems"])
        assert await named(ledger) == ({stream, IDS[0]} if stream == "CHAT_BLOBS" else {stream})
        await accept_and_import(ledger)
        assert await texts(ledger.conversation(IDS[0])) == ["before", large, "after"]


async def test_branches_and_holds_outlive_an_accepted_loss(nats_server):
    async with connect(nats_server.url, partitions=1, encryption_key="k" * 20) as ledger:
        chat = ledger.conversation(IDS[0])
        await chat.add("first")
        await chat.clear()
        await chat.add("second")
        await ledger.hold(user="ada", reason="a case")
        before = await texts(chat, branch="all")
        await ledger.catch_up()
    nats_server.stop()
    shutil.rmtree(folder(nats_server))
    nats_server.start()
    async with connect(nats_server.url, encryption_key="k" * 20) as ledger:
        with pytest.raises(InvalidInput, match="exists"):
            await ledger.accept_loss(".")
        await accept_and_import(ledger)
        assert await texts(ledger.conversation(IDS[0]), branch="all") == before
        assert [hold["reason"] for hold in await ledger.holds(standing=True)] == ["a case"]


@asynccontextmanager
async def with_a_damaged_old_block(server, compression, between="b" * 20, stop="stop", harm=flip):
    """`b` has commits within the damage, and `a` and `c` only before and after it."""
    async with connect(server.url, partitions=1) as ledger:
        api, noise = ledger._parts.log.connection.api, random.Random(1)
        config = (await api("STREAM.INFO.CHAT_0"))["config"] | {"compression": compression}
        await api("STREAM.DELETE.CHAT_0")
        await api("STREAM.CREATE.CHAT_0", config | {"max_bytes": 100_000})  # Small blocks.
        await api("STREAM.UPDATE.CHAT_0", config)
        for name in f"ac{between}ac":
            await ledger.conversation(f"ada:shop:{name}").add(noise.randbytes(2500).hex())
        await ledger.catch_up()
    getattr(server, stop)()
    harm(blocks(server)[1])
    server.start()
    async with connect(server.url) as ledger:
        yield ledger


@pytest.mark.parametrize("compression", ["s2", "none"])
async def test_a_read_error_is_not_the_end_of_the_stream(nats_server, compression):
    async with with_a_damaged_old_block(nats_server, compression) as ledger:
        a_range = r"CHAT_0: the commit at sequence \d+ cannot be read"
        with pytest.raises(Quarantined, match=a_range):
            await ledger.backup("backup.zip")
        with ZipFile("backup.zip") as backup:
            manifest = json.loads(backup.read("manifest.json"))
        assert manifest["missing"] > 0
        assert manifest["commits"] + manifest["missing"] == 24
        with pytest.raises(Quarantined, match=a_range):
            await ledger.seal("seal.json")
        assert Seal.read("seal.json").heads[ledger.conversation(IDS[0]).conversation.key][0] == 2
        for job in (ledger.rebuild(), ledger.export_bundle("bundle.zip")):
            with pytest.raises(Quarantined, match=a_range):
                await job
        for query in ({}, {"project": "shop"}):
            exported = await ledger.export("messages.jsonl", table="messages", **query)
            assert "cannot be read" in exported.damaged["CHAT_0"]
            assert exported.rows == manifest["commits"]
        fed = [event async for event in ledger.feed("all", follow=False)]
        assert [e.data["subject"] for e in fed if e.type == "commit.damaged"] == ["CHAT_0"]

        assert await named(ledger) == {"CHAT_0", IDS[1]}
        assert not (await ledger.conversation(IDS[1]).verify()).ok
        assert (await ledger.conversation(IDS[2]).verify()).ok
        assert (await accept_and_import(ledger)).messages == 20
        assert len(await texts(ledger.conversation(IDS[1]))) == 20
        assert (await ledger.backup("whole.zip")).missing == 0
        await ledger.erase(IDS[2])


@pytest.fixture
def too_many_to_list(monkeypatch):
    monkeypatch.setattr(damage, "_MOST_LISTED", -1)


@pytest.mark.usefixtures("too_many_to_list")
async def test_very_many_deletions_are_no_loss_and_are_never_listed(nats_url):
    await fill(nats_url)
    async with connect(nats_url) as ledger:
        queries = []
        await ledger._parts.log.connection.on_notice("$JS.API.STREAM.INFO.*", queries.append)
        await ledger.erase(IDS[1])
        await ledger.archive(IDS[2])
        await ledger.rebuild()
        await ledger.seal("seal.json")
        assert (await ledger.backup("backup.zip")).missing == 0
        assert not (await ledger.export("messages.jsonl", table="messages")).damaged
        assert await named(ledger) == set()
    assert queries
    assert not any("deleted_details" in query for query in queries)


@pytest.mark.usefixtures("too_many_to_list")
@pytest.mark.parametrize("kind", ["block", "record", "dropped"])
async def test_damage_is_found_among_very_many_deletions(nats_server, kind):
    compression, harm = "s2" if kind == "block" else "none", zero if kind == "dropped" else flip
    async with with_a_damaged_old_block(nats_server, compression, harm=harm) as ledger:
        with pytest.raises(Quarantined):
            await ledger.backup("backup.zip")
        assert await named(ledger) == ({"CHAT_0", IDS[1]} if kind == "block" else {IDS[1]})
        assert (await accept_and_import(ledger)).messages == 20
        assert (await ledger.backup("whole.zip")).missing == 0


async def test_consumers_name_a_range_that_they_cannot_read_and_go_on(nats_server):
    async with with_a_damaged_old_block(nats_server, "s2") as ledger:
        await lose_views(ledger)
        async with consuming(ledger):
            await consumed(ledger)
        stopped = {row["subject"]: row["cause"] for row in (await ledger.status())["quarantine"]}
        assert "cannot be read" in stopped["CHAT_0"]
        assert len(await texts(ledger.conversation(IDS[0]))) == 2
        with pytest.raises(Quarantined, match="only a part of the log"):
            await ledger.rebuild()
        assert await named(ledger) == {"CHAT_0", IDS[1]}
        await accept_and_import(ledger)


async def test_a_stream_that_the_server_discards_in_recovery_is_a_loss(nats_server):
    async with with_a_damaged_old_block(nats_server, "s2", stop="kill") as ledger:
        assert not (await ledger.status())["healthy"]
        assert await named(ledger) == {"CHAT_0", *IDS}
        assert (await accept_and_import(ledger)).messages == 24


@pytest.mark.parametrize("read", ["verify", "history", "bundle", "events", "replay", "add"])
async def test_a_conversation_whose_last_commit_was_deleted_is_broken(ledger, chat, read):
    await chat.add("kept")
    await chat.add("deleted")
    await ledger.catch_up()
    log = ledger._parts.log
    await shred(log.connection, log.address(chat.conversation).stream, (await head_of(chat)).seq)
    cause = "the views have version 2, but the log ends at version 1"
    if read == "verify":
        check = await chat.verify()
        assert (check.ok, cause in check.cause) == (False, True)
    else:
        reads = {
            "bundle": lambda: ledger.export_bundle("bundle.zip", conversation=chat.id),
            "events": lambda: anext(chat.events()),
            "add": lambda: chat.add("again"),
        }
        with pytest.raises(Quarantined, match=cause):
            await (reads.get(read) or getattr(chat, read))()
    assert not (await ledger.status())["healthy"]
    await ledger.erase(chat.id)
    assert (await ledger.status())["healthy"]


async def test_a_conversation_that_only_the_views_have_can_be_erased(nats_server):
    await fill(nats_server.url)
    nats_server.stop()
    shutil.rmtree(folder(nats_server))
    nats_server.start()
    async with connect(nats_server.url) as ledger:
        assert not (await ledger.conversation(IDS[0]).verify()).ok
        await ledger.erase(IDS[0])
        assert (await ledger.accept_loss("saved")).messages == 10
    assert not any(IDS[0] in path.read_text() for path in saved_files())


def saved_files():
    return [*Path("saved").iterdir()]


async def test_a_replica_that_has_fallen_behind_is_no_loss():
    with NatsCluster() as cluster:
        await fill(cluster.url)
        behind = next(node for node in cluster.nodes if node is not cluster.leader("CHAT_0"))
        behind.stop()
        await eventually(lambda: add_unless_electing(cluster.url), timeout=60)
        behind.start()
        assert await eventually(lambda: verify_unless_electing(behind.url), timeout=60) == [set()]


async def add_unless_electing(url):
    with suppress(Unavailable):
        async with connect(url) as ledger:
            await ledger.conversation(IDS[0]).add("missed by one replica")
            await ledger.catch_up()
            return True


async def verify_unless_electing(url):
    with suppress(Unavailable):
        async with connect(url) as ledger:
            return [await named(ledger)]


async def test_a_conversation_hidden_in_a_damaged_block_is_not_taken_for_new(nats_server):
    async with with_a_damaged_old_block(nats_server, "s2", "b" * 6 + "d" + "b" * 13) as ledger:
        await lose_views(ledger)
        await ledger.catch_up()
        with pytest.raises(Quarantined, match="cannot be read"):
            await ledger.conversation("ada:shop:d").add("a second version 1")
        await ledger.conversation("ada:shop:new").add("first")


async def test_erasing_and_archiving_are_no_loss_to_views_that_lag(nats_url):
    await fill(nats_url)
    async with connect(nats_url, data_dir="elsewhere") as other:
        await other.erase(IDS[1])
        await other.archive(IDS[2])
    async with connect(nats_url) as ledger:
        assert (await ledger.status())["problems"] == []
        assert await texts(ledger.conversation(IDS[2])) == said(IDS[2])
        assert (await ledger.accept_loss("saved")).problems == []
        assert not Path("saved").exists()


async def test_a_view_that_is_only_behind_makes_no_reader_replay_the_conversation(
    ledger, chat, monkeypatch
):
    for number in range(30):
        await chat.add(str(number))
    await ledger.catch_up()
    await chat.add("unseen")
    log, opened = ledger._parts.log, []
    open_record = log.open
    monkeypatch.setattr(log, "open", lambda record: opened.append(record) or open_record(record))
    assert [event.version async for event in chat.events(30)] == [31]
    assert len(opened) == 1
