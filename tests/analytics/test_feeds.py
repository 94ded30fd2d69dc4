import asyncio

import pytest

from chatledger.analytics.cursor import ForeignCursor
from chatledger.errors import InvalidInput
from tests.analytics.shop import talk
from tests.log.ledgers import address_of, connect, publish
from tests.rig.servers import free_port
from tests.rig.waiting import eventually


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


async def drain(ledger, name="billing", **filters):
    return [event async for event in ledger.feed(name, follow=False, **filters)]


async def take(ledger, count, name="billing"):
    taken = []
    async with ledger.feed(name, follow=False) as feed:
        async for event in feed:
            taken.append(event)
            if len(taken) == count:
                break
    return taken


def versions(events, conversation="ada:shop:first"):
    return [event.version for event in events if event.conversation == conversation]


async def test_stopping_anywhere_gives_each_event_once_in_order_with_sql_down(nats_url):
    down = {"database_url": f"postgresql://127.0.0.1:{free_port()}/views", "sql_snapshots": False}
    ids = [f"ada:shop:{number}" for number in range(5)]
    async with connect(nats_url, **down) as ledger:
        for each in ids * 2:
            await ledger.conversation(each).add(said("a", "b", "c"))
        events = await take(ledger, 4)
    async with connect(nats_url, **down) as ledger:
        while more := await take(ledger, 4):
            events += more
        assert [versions(events, each) for each in ids] == [[1, 2, 3, 4, 5, 6]] * 5
        assert len(await drain(ledger, "another")) == 30


async def test_an_event_whose_handler_raised_comes_again(ledger, chat):
    await chat.add(said("a", "b", "c"))

    async def handle():
        async for event in ledger.feed("billing"):
            if event.version == 2:
                raise KeyError

    with pytest.raises(KeyError):
        await handle()
    async with ledger.feed("billing") as feed:
        async for event in feed:
            assert event.version == 2
            break
    assert versions(await drain(ledger)) == [3]
    assert versions(await drain(ledger, restart=True)) == [1, 2, 3]


async def test_a_follower_hears_new_events_and_keeps_its_place_when_cancelled(ledger, chat):
    seen = []

    async def follow():
        async for event in ledger.feed("billing", project="shop", types="message.added"):
            seen.append(event)  # noqa: PERF401

    following = asyncio.create_task(follow())
    for count in (1, 2):
        await ledger.conversation("ada:other:1").add("Elsewhere")
        await chat.add("Hi")
        await eventually(lambda count=count: len(seen) == count)
    following.cancel()
    await asyncio.wait([following])
    assert versions(seen) == [1, 2]
    assert await drain(ledger, project="shop") == []


async def test_filters_let_erasure_and_damage_through(ledger, chat):
    await ledger.projects.put("shop", {"title": "Shop"})
    gone, broken = ledger.conversation("bob:shop:1"), ledger.conversation("eve:shop:1")
    await gone.add("Forget me")
    await ledger.erase(gone.id)
    await publish(ledger, address_of(broken).subject, b"nonsense")
    await talk(chat)
    events = await drain(ledger, types=["turn.c*"])
    assert {(event.type, event.conversation) for event in events} == {
        ("conversation.erased", gone.conversation.key),
        ("commit.damaged", broken.conversation.key),
        ("turn.completed", chat.id),
    }
    assert "project.set" not in {event.type for event in await drain(ledger, "all")}
    assert [event.type for event in await drain(ledger, "own", project="_projects")] == [
        "project.set"
    ]
    with pytest.raises(InvalidInput, match="no event has the type"):
        ledger.feed("billing", types=["turn.finished"])


async def test_archived_commits_reach_a_feed_wherever_it_stood(ledger, chat):
    for text in "abc":
        await chat.add(said(text, text))
    before = {"ahead": await drain(ledger, "ahead"), "behind": await take(ledger, 2, "behind")}
    await take(ledger, 3, "within")
    await ledger.archive(chat.id)
    await chat.add("Back again")
    before["new"] = await take(ledger, 3, "new")
    for name, events in before.items():
        assert versions(events + await drain(ledger, name)) == [*range(1, 9)], name
    assert versions(await drain(ledger, "within")) == [*range(3, 9)]  # Its commit comes whole.


async def test_pages_take_turns_among_partitions_and_always_give_a_cursor(ledger):
    chats = [ledger.conversation(f"ada:shop:{number}") for number in range(12)]
    for chat in chats:
        await chat.add(said("a", "b", "c"))
    pages = [await ledger.events(limit=2)]
    while pages[-1].items:
        pages.append(await ledger.events(limit=2, cursor=pages[-1].next))
    first = [ledger.conversation(page.items[0].conversation) for page in pages[:4]]
    assert {address_of(c).partition for c in first} == {address_of(c).partition for c in chats}
    assert sum(len(page.items) for page in pages) == 36
    await chats[0].add("More")
    assert [e.version for e in (await ledger.events(cursor=pages[-1].next)).items] == [4]
    with pytest.raises(ForeignCursor, match="another log"):
        await ledger.events(cursor="0" + pages[-1].next)
    with pytest.raises(InvalidInput, match="not a cursor"):
        await ledger.events(cursor="12")
