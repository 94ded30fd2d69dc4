"""Deltas are durable in a tail at once, and end up packed in the commit that settles it."""

import asyncio
from contextlib import aclosing
from datetime import timedelta

import pytest

import chatledger
from chatledger.api.internals import external_turn
from chatledger.errors import Erased, TurnEnded
from chatledger.log.tail import Tails
from chatledger.store import trimmer
from chatledger.store.maintenance import MaintenanceRun
from tests.audit.second_verifier import read_bundle
from tests.rig.turns import start_external_turn
from tests.rig.waiting import eventually

WORDS = [f"w{number} " for number in range(6)]


@pytest.fixture
async def other(nats_url, ledger):
    async with chatledger.connect(nats_url=nats_url) as second:
        yield second


async def begun(chat, words=WORDS):
    """An external turn, since its caller decides where each delta ends."""
    turn = await start_external_turn(chat, "Hi")
    for seq, word in enumerate(words):
        await turn.delta(seq, [word])
    return turn


async def events_of(chat, after=0):
    return [event async for event in chat.events(after)]


async def commits_of(ledger, chat):
    log = ledger._parts.log
    return [commit async for commit in log.read_versions(log.address(chat.conversation))]


async def trim(ledger):
    """Trim, and return how many tails are left."""
    await ledger._parts.trimmer.trim(run := MaintenanceRun())
    assert run.errors == {}
    log = ledger._parts.log
    return sum([len((await log.tails.survey(each)).tails) for each in log.partitions])


async def test_one_process_trims_for_all_and_another_takes_over(ledger, other, monkeypatch):
    rounds = []

    async def count(self, run):
        rounds.append(self)

    monkeypatch.setattr(trimmer.Trimmer, "trim", count)
    often, seldom = ledger._parts.trimmer, other._parts.trimmer
    first = asyncio.create_task(often.keep_trimming(0.01))
    second = asyncio.create_task(seldom.keep_trimming(0.3))
    await eventually(lambda: len(rounds) > 70)
    assert seldom not in rounds
    first.cancel()
    await eventually(lambda: seldom in rounds)
    second.cancel()


async def test_events_are_the_same_before_and_after_they_settle(ledger, chat, other):
    await begun(chat)
    elsewhere = other.conversation(chat.id)
    before = await events_of(elsewhere)
    assert [event.text for event in before if event.text] == WORDS
    assert (await elsewhere.history()).items[-1]["content"] == "".join(WORDS)
    assert await trim(other) == 1

    await elsewhere.cancel()
    assert await trim(other) == 0
    *after, ending = await events_of(chat)
    assert (after, ending.version) == (before, len(before) + 1)
    assert await events_of(chat, before[-3].version) == [*before[-2:], ending]
    assert len(await commits_of(ledger, chat)) == 3
    assert (await chat.replay(at=before[-2].version)).messages[-1]["content"] == "".join(WORDS[:-1])
    assert (await chat.replay(at=before[-1].time)).messages[-1]["content"] == "".join(WORDS)
    assert (await ledger.verify()).problems == []


async def test_a_follower_elsewhere_gets_each_delta_at_once_and_once(chat, other):
    turn = await begun(chat, WORDS[:2])
    seen = []

    async def follow():
        async with aclosing(other.conversation(chat.id).events(follow=True)) as events:
            while not (event := await anext(events)).status:
                seen.append(event)

    following = asyncio.create_task(follow())
    for seq, word in list(enumerate(WORDS))[2:]:
        if seq == 4:  # A commit in between settles one tail, and the next delta opens another.
            await chat.set_title("Greeting")
        await turn.delta(seq, [word])
        await eventually(lambda word=word: seen and seen[-1].text == word, timeout=2)
    await chat.cancel()
    await following
    assert seen == (await events_of(chat))[:-1]


async def test_two_gateways_take_one_turns_deltas_in_order(chat, other):
    turn = await begun(chat, [])
    gateways = [turn, external_turn(other.conversation(chat.id), turn.turn_id)]
    for seq, word in enumerate(WORDS):
        await asyncio.gather(*(gateway.delta(seq, [word]) for gateway in gateways))
    await chat.cancel()
    assert [event.text for event in await events_of(chat) if event.text] == WORDS


@pytest.mark.parametrize("written", [1, 3])
async def test_a_late_writer_gets_nothing_into_a_trimmed_tail(chat, other, written):
    turn = await begun(chat, WORDS[:written])
    await other.conversation(chat.id).cancel()
    assert await trim(other) == 0
    with pytest.raises(TurnEnded):
        await turn.delta(written, ["late"])
    assert "late" not in repr(await events_of(chat))
    assert await trim(other) == 0


async def test_a_first_delta_that_is_settled_before_it_is_confirmed_counts_once(
    chat, other, monkeypatch
):
    turn, append = await begun(chat, WORDS[:1]), Tails.append

    async def then_settled(self, tail, record, deadline):
        stored = await append(self, tail, record, deadline)
        if record.body:
            monkeypatch.undo()
            await other.conversation(chat.id).set_title("Greeting")
        return stored

    monkeypatch.setattr(Tails, "append", then_settled)
    await turn.delta(1, [WORDS[1]])
    await turn.delta(2, [WORDS[2]])
    assert [event.text for event in await events_of(chat) if event.text] == WORDS[:3]


async def test_whoever_meets_a_fence_finishes_the_job(ledger, chat, other):
    turn = await begun(chat, WORDS[:3])
    await other._parts.log.tails.fence((await other._parts.loader.current(chat.conversation)).tail)
    assert await trim(other) == 1
    await turn.delta(3, [WORDS[3]])
    assert [event.text for event in await events_of(chat) if event.text] == WORDS[:4]
    assert await trim(other) == 0


async def test_an_old_tail_is_settled_and_its_turn_goes_on(chat, other, monkeypatch):
    turn = await begun(chat, WORDS[:3])
    monkeypatch.setattr(trimmer, "SETTLE_AFTER", timedelta())
    await trim(other)
    assert await trim(other) == 0
    await turn.delta(3, [WORDS[3]])
    assert (await chat.history()).items[-1]["content"] == "".join(WORDS[:4])


async def test_a_bundle_and_a_feed_have_the_deltas_once_they_settle(ledger, chat):
    await begun(chat)
    key = (await ledger.export_bundle("bundle.zip"))["public_key"]
    events = read_bundle("bundle.zip", key)[chat.id]
    assert "".join(event.get("text", "") for event in events) == "".join(WORDS)
    fed, cursor = [], None
    while (page := await ledger.events(project="shop", cursor=cursor, limit=2)).items:
        fed, cursor = fed + page.items, page.next
    assert fed == await events_of(chat)


@pytest.mark.parametrize("named", [{"conversation": "eve:bank:1"}, {"user": "eve"}], ids=str)
async def test_a_bundle_settles_only_the_tails_of_its_own_conversations(ledger, chat, named):
    for each in (chat, hers := ledger.conversation("eve:bank:1")):
        await begun(each)

    key = (await ledger.export_bundle("bundle.zip", **named))["public_key"]

    events = read_bundle("bundle.zip", key)[hers.id]
    assert "".join(event.get("text", "") for event in events) == "".join(WORDS)
    assert (await ledger._parts.loader.current(chat.conversation)).tail


async def test_a_tail_holds_no_text_in_the_clear_and_ends_with_erasure(ledger, chat):
    turn = await begun(chat)
    log, tail = ledger._parts.log, (await ledger._parts.loader.current(chat.conversation)).tail
    stored = [record.body async for record in log.records(tail.address)]
    assert len(stored) == len(WORDS) - 1
    assert not any(word.encode() + b'"' in body for word in WORDS for body in stored)
    await ledger.erase(chat.id)
    with pytest.raises(Erased):
        await turn.delta(len(WORDS), ["more"])
    assert await trim(ledger) == 0
