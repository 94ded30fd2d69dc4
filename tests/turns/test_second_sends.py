"""A send while a turn runs, and the same send again."""

import asyncio

import pytest

from chatledger.domain.state import MAX_QUEUED_TURNS
from chatledger.errors import Busy, KeyReused, QueueFull, TurnExists
from tests.rig.provider import Gate
from tests.rig.waiting import eventually
from tests.turns.reading import endings, remembered, streamed, summary


@pytest.fixture
async def gate(chat, provider):
    """Holds a first turn, which has said "Hel"."""
    provider.queue("Hel", gate := Gate(), "lo")
    await chat.send("First", turn_id="first")
    await streamed(chat, "Hel")
    return gate


async def test_sends_from_two_ledgers_take_turns(chat, open_chat):
    chats = [chat, await open_chat()]
    replies = await asyncio.gather(*(chats[n % 2].send(str(n)) for n in range(8)))
    await asyncio.gather(*(reply.ending() for reply in replies))
    order = sorted(range(8), key=lambda n: replies[n].version)
    assert await remembered(chat) == [text for n in order for text in (str(n), f"re: {n}")]


async def test_a_queued_turn_sees_the_answer_before_it(chat, gate, provider):
    second = await chat.send("Second")
    gate.open()
    await second.ending()
    sent = provider.requests[1].body["messages"]
    assert [message["content"] for message in sent] == ["First", "Hello", "Second"]


async def test_reject_and_add_are_refused_with_nothing_written(chat, gate):
    version = (await chat.window()).version
    with pytest.raises(Busy):
        await chat.send("Second", on_busy="reject")
    with pytest.raises(Busy):
        await chat.add("Second")
    assert (await chat.window()).version == version
    await chat.cancel()


@pytest.mark.parametrize(("on_busy", "kept"), [("interrupt", ["First", "Hel"]), ("rollback", [])])
async def test_a_send_can_supersede_the_running_turn(gate, open_chat, provider, on_busy, kept):
    chat = await open_chat()
    await (await chat.send("Second", on_busy=on_busy)).ending()
    assert (await endings(chat))[0] == ("cancelled", "superseded", "Hel")
    assert await remembered(chat) == [*kept, "Second", "re: Second"]
    await eventually(lambda: provider.requests[0].closed)


async def test_a_cancelled_queued_turn_is_never_asked(chat, gate):
    second, third = await chat.send("Second"), await chat.send("Third")
    await chat.cancel(second.turn_id)
    gate.open()
    await third.ending()
    assert await remembered(chat) == ["First", "Hello", "Third", "re: Third"]


async def test_the_queue_is_bounded(chat, gate):
    for n in range(MAX_QUEUED_TURNS):
        await chat.send(str(n))
    with pytest.raises(QueueFull):
        await chat.send("One more")
    await chat.close()


async def test_the_same_turn_id_attaches_and_never_asks_twice(gate, open_chat, provider):
    chat = await open_chat()
    during = await chat.send("First", turn_id="first")
    gate.open()
    assert summary(await during.ending()) == ("completed", None, "Hello")
    after = await chat.send("First", turn_id="first")
    assert await after.ending() == await during.ending()
    assert len(provider.requests) == 1
    with pytest.raises(KeyReused):
        await chat.send("Another", turn_id="first")
    with pytest.raises(TurnExists):
        await chat.turn("First", turn_id="first").__aenter__()
