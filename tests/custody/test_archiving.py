from pathlib import Path

import fsspec
import pytest

from chatledger.log import secure_delete
from chatledger.log.commit import START
from chatledger.views.runner.projector import Projector
from chatledger.views.sql import generations
from tests.custody.traces import MARKER, Crash, crash_at, everything, files_holding, talk


async def test_an_archived_conversation_reads_verifies_rebuilds_and_continues(ledger):
    chat = ledger.conversation("ada:shop:1")
    for place in (None, "elsewhere"):
        await talk(chat)
        events, history, window = await everything(chat)

        assert (await ledger.archive(idle_days=0, to=place))["conversations"] == 1

        log = ledger._parts.log
        left = [await log.open(r) async for r in log.records(log.address(chat.conversation))]
        assert all(commit.archive for commit in left)
        assert (await ledger.verify()).problems == []
        await ledger.rebuild()
        ledger._parts.loader.forget_all()
        now = await everything(chat)
        assert (now[0][:-1], now[1], now[2]) == (events, history, window)
        for after in range(len(events)):
            assert (await anext(chat.events(after))).version == after + 1
    assert await ledger.archive(idle_days=0) == {"conversations": 0, "commits": 0}


async def test_a_changed_archive_fails_verify_by_name(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add("Hi")
    await clear.archive(chat.id)
    (file,) = Path(".chatledger/archive").rglob("*.gz")
    file.write_bytes(file.read_bytes() + b"\0")

    (problem,) = (await clear.verify()).problems
    assert problem.conversation == chat.id
    assert "archive" in problem.cause


@pytest.mark.parametrize("step", ["marking", "shredding"])
async def test_an_interrupted_archive_reads_and_is_finished_by_the_next(clear, monkeypatch, step):
    chat = clear.conversation("ada:shop:1")
    await talk(chat)
    _, *before = await everything(chat)
    if step == "marking":
        crash_at(monkeypatch, clear._parts.writer, "execute")
    else:
        crash_at(monkeypatch, secure_delete, "shred", 2)
    with pytest.raises(Crash):
        await clear.archive(chat.id, to="first")
    assert (await clear.verify()).problems == []

    await clear.archive(chat.id, to="second")

    assert files_holding(MARKER, ".chatledger/nats") == []
    assert [*(await everything(chat))[1:]] == before
    await clear.erase(chat.id)
    assert [*Path().rglob("*.gz")] == []


async def test_branches_and_large_messages_come_back_from_any_url(clear):
    chat, large = clear.conversation("ada:shop:1"), "long " * 300_000
    await chat.add(large)
    await chat.add({"role": "assistant", "content": "first"})
    await chat.pop()
    await chat.add({"role": "assistant", "content": "second"})
    await clear.archive(chat.id, to="memory://cold")
    clear._parts.loader.forget_all()

    await chat.switch(2)

    assert [item["content"] for item in (await chat.history()).items] == [large, "first"]
    assert len(fsspec.filesystem("memory").find("/cold")) == 1
    await clear.erase(chat.id)
    assert fsspec.filesystem("memory").find("/cold") == []


async def test_readers_that_an_archive_overtakes_see_no_damage(clear):
    chat, log, store = clear.conversation("ada:shop:1"), clear._parts.log, clear._parts.store
    await talk(chat)
    await chat.add("after the blob")
    await clear.catch_up()
    address, view = log.address(chat.conversation), store.views["history"]
    head, page = await log.head(address), [record async for record in log.records(address)]
    generation = await store.database.write(
        generations.create_generation, view.name, log.partitions
    )
    projector = await Projector.at_checkpoint(log, store.database, 0, [(view, generation)])

    await clear.archive(chat.id)

    read = [commit.position.digest async for commit in log.read(address, START, head)]
    assert read == [record.digest for record in page]
    await projector.apply(page)
    await projector.catch_up(await log.end(0))
    await store.database.write(generations.serve_generation, view.name, generation, store.epoch)
    assert (await clear.verify()).problems == []
