"""A tail that loses a record fails its turn, and no failure makes the trimmer drop an open one."""

import asyncio
from datetime import timedelta
from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.api.internals import external_turn
from chatledger.errors import Busy, Quarantined, TurnEnded, Unavailable
from chatledger.log import tail as tail_module
from chatledger.log.tail import Tails
from chatledger.store import trimmer
from chatledger.store.maintenance import MaintenanceRun
from tests.log.ledgers import address_of, connect, head_of, publish, texts
from tests.log.test_tails import WORDS, begun, events_of, other, trim  # noqa: F401
from tests.outages.test_loss import IDS, accept_and_import, cut_the_end
from tests.rig.waiting import eventually

# ruff: noqa: F811


async def records_of(ledger, chat):
    tail = (await ledger._parts.loader.current(chat.conversation)).tail
    return tail.address, [record async for record in ledger._parts.log.records(tail.address)]


async def lose(ledger, chat, which):
    address, records = await records_of(ledger, chat)
    for record in records[which]:
        call = f"STREAM.MSG.DELETE.{address.stream}"
        await ledger._parts.log.connection.api(call, {"seq": record.seq})


def failed_with(ending):
    assert (ending.status, ending.data["error"]["message"]) == (
        "failed",
        "the log lost part of this answer",
    )
    return ending.data["message"]["content"]


async def test_a_lost_delta_fails_the_turn_and_keeps_the_others_at_their_versions(
    ledger, chat, other
):
    turn = await begun(chat)
    before = await events_of(chat)
    await lose(ledger, chat, slice(1, 2))
    with pytest.raises(TurnEnded):
        await external_turn(other.conversation(chat.id), turn.turn_id).delta(len(WORDS), ["more"])
    *after, ending = await events_of(chat)
    assert failed_with(ending) == "".join(WORDS).replace(WORDS[2], "")
    assert [was.text for was, now in zip(before, after, strict=True) if was != now] == [WORDS[2]]
    assert (await ledger.verify()).problems == []
    assert [event async for event in chat.reply("Can we go on?")][-1].status == "completed"


async def test_a_record_that_does_not_decrypt_fails_the_turn(ledger, chat):
    turn = await begun(chat)
    address, _ = await records_of(ledger, chat)
    await publish(ledger, address.subject, b"not what a writer of the ledger sealed")
    with pytest.raises(TurnEnded):
        await turn.delta(len(WORDS), ["more"])
    assert failed_with((await events_of(chat))[-1]) == "".join(WORDS)


@pytest.mark.parametrize("which", [slice(-2, None), slice(None)])
async def test_a_writer_that_remembers_lost_deltas_saves_them(ledger, chat, which):
    turn = await begun(chat)
    await lose(ledger, chat, which)
    async with asyncio.timeout(10):
        await turn.delta(len(WORDS), ["more"])
    assert [event.text for event in await events_of(chat) if event.text] == [*WORDS, "more"]


async def test_a_tail_that_another_settles_short_fails_the_turn_and_its_followers(
    ledger, chat, other
):
    turn, seen = await begun(chat), []

    async def follow():
        async for event in chat.events(follow=True):
            seen.append(event.text)  # noqa: PERF401

    following = asyncio.create_task(follow())
    await eventually(lambda: WORDS[-1] in seen)
    await lose(ledger, chat, slice(-2, None))
    await other.conversation(chat.id).set_title("Greeting")
    with pytest.raises(Quarantined, match="lacks deltas that were shown"):
        await asyncio.wait_for(following, 10)
    with pytest.raises(TurnEnded):
        await turn.delta(len(WORDS), ["more"])
    assert failed_with((await events_of(chat))[-1]) == "".join(WORDS[:-2])


async def test_a_tail_is_kept_when_a_former_leader_does_not_know_its_opener(
    ledger, chat, other, monkeypatch
):
    turn, last_record = await begun(chat, []), tail_module.last_record
    stale = await head_of(chat)
    for seq, word in enumerate(WORDS):
        await turn.delta(seq, [word])

    async def as_it_was(connection, address):
        return stale if address == address_of(chat) else await last_record(connection, address)

    monkeypatch.setattr(tail_module, "last_record", as_it_was)
    assert await trim(other) == 1
    monkeypatch.setattr(trimmer, "ORPHANED_AFTER", timedelta())  # Then the opener is lost.
    assert await trim(other) == 0


@pytest.fixture
def refuse_fences(monkeypatch):
    async def refuse(self, tail):
        raise Unavailable("the log stores nothing")

    return lambda: monkeypatch.setattr(Tails, "fence", refuse)


async def test_settled_tails_are_trimmed_though_an_old_one_cannot_be_settled(
    ledger, refuse_fences, monkeypatch
):
    chats = [ledger.conversation(f"ada:shop:{number}") for number in range(12)]
    stuck, *others = [c for c in chats if address_of(c).stream == address_of(chats[0]).stream]
    for chat in (stuck, *others):
        await begun(chat, WORDS[:2])
    for chat in others:
        await chat.cancel()
    refuse_fences()
    monkeypatch.setattr(trimmer, "SETTLE_AFTER", timedelta())
    await ledger._parts.trimmer.trim(run := MaintenanceRun())
    left = await ledger._parts.log.tails.survey(address_of(stuck).partition)
    assert others
    assert "unavailable" in run.fault
    assert left.tails == [(await records_of(ledger, stuck))[0]]


async def test_a_backup_is_written_and_loud_though_a_tail_cannot_be_settled(
    ledger, chat, refuse_fences
):
    await begun(chat)
    refuse_fences()
    with pytest.raises(Unavailable, match="may lack the latest deltas"):
        await ledger.backup("all.zip")
    assert await asyncio.to_thread(Path("all.zip").exists)


async def test_a_restored_turn_has_every_delta_from_before_the_backup(ledger, chat):
    turn = await begun(chat)
    await ledger.backup("all.zip")
    await turn.delta(len(WORDS), ["after the backup"])
    settings = chatledger.Settings.model_construct(data_dir=Path("new"), lease_seconds=0.3)
    await restore("all.zip", erasures=[], settings=settings)
    async with chatledger.connect(settings) as restored:
        chat = restored.conversation(chat.id)
        await chat.cancel()
        assert await texts(chat) == ["Hi", "".join(WORDS)]
        assert (await restored.verify()).problems == []


@pytest.mark.parametrize("is_trimmed", [False, True])
async def test_the_loss_of_a_settling_commit_can_be_accepted(nats_server, is_trimmed):
    async with connect(nats_server.url, partitions=1) as ledger:
        await begun(chat := ledger.conversation(IDS[0]))
        await chat.cancel()
        await ledger.catch_up()
        if is_trimmed:
            await trim(ledger)
    nats_server.kill()
    cut_the_end(nats_server)
    nats_server.start()
    async with connect(nats_server.url) as ledger:
        await accept_and_import(ledger)
        assert await texts(ledger.conversation(IDS[0])) == ["Hi", "".join(WORDS)]
        assert await trim(ledger) == 0


async def test_archiving_is_refused_while_a_tail_is_open(ledger, chat):
    turn = await begun(chat)
    with pytest.raises(Busy):
        await ledger.archive(chat.id)
    await turn.delta(len(WORDS), ["more"])
    assert [event.text for event in await events_of(chat) if event.text] == [*WORDS, "more"]
