"""The corners in which an erased conversation could linger."""

import asyncio
import shutil
from pathlib import Path

import pytest
from redis import Redis
from sqlalchemy import select

import chatledger
from chatledger.errors import Erased, Held
from chatledger.log.address import partition_address
from chatledger.log.commit import HEADER
from chatledger.log.encryption import KEYS
from chatledger.recall.tables import vectors
from chatledger.support.files import LockFile
from chatledger.views.runner.projector import Projector
from chatledger.views.runner.verify import remove_stale_scratch
from chatledger.views.sql import generations
from chatledger.views.sql.tables import metadata
from tests.custody.conftest import MASTER
from tests.custody.s2 import COMPRESSED
from tests.custody.traces import MARKER, files_holding, talk
from tests.log.ledgers import compress_streams
from tests.rig.waiting import eventually


def rows_of(sql, key):
    tables = [table for table in metadata.tables.values() if "conversation_key" in table.c]
    return [
        table.name
        for table in tables
        if sql.execute(select(table).where(table.c.conversation_key == key)).first()
    ]


async def damage(ledger, chat):
    log = ledger._parts.log
    subject = log.address(chat.conversation).subject
    await log.connection.request(subject, MARKER.encode(), {HEADER: "1 junk"})


async def test_blocks_that_the_server_has_compressed_are_cleared(clear):
    await compress_streams(clear)
    gone, kept = clear.conversation("ada:shop:gone"), clear.conversation("bob:shop:kept")
    await talk(gone)
    for size in [120_000] * 72 + [9_000_000]:
        await kept.add({"role": "user", "content": "Hi", "metadata": {"filling": "x" * size}})
    blocks = [*Path(".chatledger").glob("**/CHAT_[0B]*/msgs/1.blk")]
    await eventually(lambda: [b.read_bytes()[:4] for b in blocks] == [COMPRESSED] * 2)
    names = {str(block.relative_to(".chatledger")) for block in blocks}
    assert names <= set(files_holding(MARKER))

    await clear.erase(gone.id)

    assert files_holding(MARKER) == files_holding(gone.id) == []
    assert (await clear.verify()).problems == []


async def test_a_destroyed_key_leaves_the_vaults_files():
    async with chatledger.connect(encryption_key=MASTER) as ledger:
        for name in ("ada:shop:1", "bob:shop:1"):
            await ledger.conversation(name).add("Hi")
        key = ledger.conversation("ada:shop:1").conversation.key
        wrapped = (await ledger._parts.vault.get(KEYS, key)).value["wrapped"]
        assert files_holding(wrapped)

        await ledger.erase("ada:shop:1")

        assert files_holding(wrapped) == []


async def test_a_rebuild_that_has_read_the_commits_cannot_save_them(database_url, nats_url):
    async with chatledger.connect(
        nats_url=nats_url, database_url=database_url, model="echo", partitions=1
    ) as ledger:
        consuming = asyncio.create_task(ledger.consume())
        store, log = ledger._parts.store, ledger._parts.log
        chat = ledger.conversation("ada:shop:1")
        await chat.add(MARKER)
        await chat.add(MARKER)
        await ledger.catch_up()
        key = chat.conversation.key
        vector = dict.fromkeys(["conversation_key", "embedder_key", "text_key", "scope_key"], key)
        row = vector | {"passage": 0, "embedding": MARKER.encode()}
        await store.database.write(lambda sql: sql.execute(vectors.insert(), row))
        targets = [
            (
                view,
                await store.database.write(
                    generations.create_generation, view.name, log.partitions
                ),
            )
            for view in await store.in_use()
        ]
        saved, unsaved = [
            await Projector.at_checkpoint(log, store.database, 0, some)
            for some in (targets[:1], targets[1:])
        ]
        page = [record async for record in log.records(partition_address(0))]
        await saved.apply(page)

        await ledger.erase(chat.id)
        await unsaved.apply(page)

        assert set(await store.database.read(rows_of, key)) == {"view_quarantine"}
        assert files_holding(MARKER) == []
        await ledger.rebuild()
        assert await store.database.read(rows_of, key) == []
        consuming.cancel()
        await asyncio.wait([consuming])


async def test_the_scratch_of_a_dead_verify_goes_and_that_of_a_running_one_stays(clear):
    await clear.conversation("ada:shop:1").add(MARKER)
    running = Path(".chatledger/verify-running")
    running.mkdir()
    with LockFile(running / "running.lock") as lock, lock.exclusive():
        (running / "replay.db").write_text(MARKER)
        shutil.copytree(running, ".chatledger/verify-dead")

        await clear.erase("ada:shop:1")

        assert [*Path(".chatledger").glob("verify-*")] == [running]


async def test_the_scratch_of_a_real_verify_counts_as_running(clear):
    await clear.conversation("ada:shop:1").add("Hi")
    left = []

    def remove_stale(*_):
        remove_stale_scratch(Path(".chatledger"))
        left.append(len([*Path(".chatledger").glob("verify-*/replay.db")]))

    assert not (await clear.verify(remove_stale)).problems
    assert set(left) == {1}


async def test_a_quarantined_conversation_is_erased_unless_an_archive_has_its_hold(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add(MARKER)
    await clear.archive(chat.id, to="elsewhere")
    held = clear.conversation("bob:shop:1")
    await held.add("Hi")
    await clear.hold(held.id)
    await clear.archive(held.id)
    for each in (chat, held):
        await damage(clear, each)

    with pytest.raises(Held):
        await clear.erase(user="bob")
    await clear.erase(user="ada")

    assert [problem.conversation for problem in (await clear.verify()).problems] == [held.id]
    assert [*Path("elsewhere").iterdir()] == []


async def test_a_large_write_that_loses_to_the_tombstone_leaves_no_blob(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add("Hi")
    stale = clear._parts.loader.cached(chat.conversation)
    await clear.erase(chat.id)
    clear._parts.loader.keep(chat.conversation, stale)

    with pytest.raises(Erased):
        await chat.add(MARKER * 20_000)

    assert files_holding(MARKER) == []


@pytest.mark.parametrize("key", [None, MASTER], ids=["clear", "encrypted"])
async def test_redis_loses_its_entry_and_gets_none_from_another_process(nats_url, redis, key):
    settings = {"nats_url": nats_url, "redis_url": redis.url, "encryption_key": key}
    async with chatledger.connect(**settings) as officer:
        pattern = f"*{officer._parts.log.layout.epoch}*"
        with Redis.from_url(redis.url) as cache:
            async with chatledger.connect(**settings) as writer:
                await writer.conversation("ada:shop:1").add(MARKER)
            (name,) = cache.keys(pattern)
            assert (MARKER.encode() in cache.get(name)) == (key is None)

            async with chatledger.connect(**settings) as writer:
                await writer.conversation("ada:shop:1").add(MARKER)
                await officer.erase("ada:shop:1")

            assert cache.keys(pattern) == []
