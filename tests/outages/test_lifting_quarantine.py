"""A quarantine ends by itself once the log can give the conversation whole, and no sooner."""

import asyncio
from contextlib import suppress
from pathlib import Path

import pytest

from chatledger.errors import Quarantined
from chatledger.log.secure_delete import shred
from chatledger.views.runner.readmission import lift_quarantines
from chatledger.views.sql.generations import CheckpointMoved
from tests.log.ledgers import ID, added, connect, consuming, forge, head_of, lose_views, texts
from tests.rig.waiting import eventually


async def quarantine_of(ledger):
    return (await ledger.status())["quarantine"]


async def is_lifted(ledger):
    return not await quarantine_of(ledger)


async def hide_the_archive(ledger, chat):
    """Archive two messages, and return what puts their file back."""
    for text in ("one", "two"):
        await chat.add(text)
    await ledger.archive(chat.id, to="cold")
    await ledger.catch_up()
    hidden = await asyncio.to_thread(Path("cold").rename, "unmounted")
    return lambda: hidden.rename("cold")


async def test_a_loss_that_is_made_good_is_lifted_while_others_write(nats_url, database_url):
    settings = {"database_url": database_url, "partitions": 1}
    async with connect(nats_url, **settings) as ledger, consuming(ledger):
        chat = ledger.conversation(ID)
        put_back = await hide_the_archive(ledger, chat)
        await ledger._parts.store.losses.survey(depth="everything")
        await lift_quarantines(ledger._parts.store)
        with pytest.raises(Quarantined, match="lost from the log"):
            await chat.add("refused")
        put_back()

        async def write_until_lifted():
            with suppress(asyncio.CancelledError):
                while True:
                    await ledger.conversation("bob:shop:busy").add("more")

        writing = asyncio.create_task(write_until_lifted())
        async with connect(nats_url, serving=True, lease_seconds=0.5, **settings):
            await eventually(lambda: is_lifted(ledger), timeout=30)
        writing.cancel()
        await writing
        await chat.add("three")
        assert await texts(chat) == ["one", "two", "three"]
        assert (await ledger.verify()).problems == []


async def test_a_view_gets_the_commits_that_it_passed_over_meanwhile(ledger, chat):
    put_back, store = await hide_the_archive(ledger, chat), ledger._parts.store
    await lose_views(ledger)
    await forge(chat, added(3, "three"))
    await ledger.catch_up()
    assert await quarantine_of(ledger)
    partition = store.log.address(chat.conversation).partition
    unaware = await store.projector(partition, [store.views["history"]])
    put_back()
    await lift_quarantines(store)
    await chat.add("four")
    with pytest.raises(CheckpointMoved):
        await unaware.catch_up(await store.log.end(partition))
    assert await texts(chat) == ["one", "two", "three", "four"]
    assert (await ledger.verify()).problems == []


@pytest.mark.parametrize("damage", ["poison", "deleted", "replaced", "poison deleted"])
async def test_a_quarantine_stays_for_as_long_as_its_cause(ledger, chat, damage):
    store = ledger._parts.store
    await chat.add("one")
    await forge(chat, added(7 if "poison" in damage else 2, "two"))
    await ledger.catch_up()
    if damage != "poison":
        stream = store.log.address(chat.conversation).stream
        await shred(store.log.connection, stream, (await head_of(chat)).seq)
    if damage == "replaced":
        await forge(chat, added(2, "another"))
    await store.losses.survey()
    before = await quarantine_of(ledger)
    await lift_quarantines(store)
    assert await quarantine_of(ledger) == before != []
