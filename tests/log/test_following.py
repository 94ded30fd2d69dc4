import asyncio
from contextlib import aclosing

from tests.log.ledgers import ID, connect
from tests.rig.waiting import eventually


async def follow(chat, through, seen):
    async with aclosing(chat.events(follow=True)) as events:
        async for event in events:
            seen.append(event.version)
            if event.version == through:
                return


async def test_lost_repeats_leave_no_gap_even_at_the_end(relay, chat, monkeypatch):
    monkeypatch.setattr("chatledger.log.live._RECHECK_SECONDS", 0.1)
    relay.lose_received = lambda frame: frame.startswith(b"HMSG chatledger.") and b"lose" in frame
    async with connect(relay.url) as reader:
        seen = []
        following = asyncio.create_task(follow(reader.conversation(ID), 7, seen))
        await chat.add("keep")
        await eventually(lambda: seen)
        for text in ("lose", "lose", "keep", "lose", "keep", "lose"):
            await chat.add(text)
        await following
    assert (seen, relay.lost) == (list(range(1, 8)), 4)


async def test_a_stalled_follower_holds_up_nobody_and_misses_nothing(chat):
    await chat.add("first")
    async with aclosing(chat.events(follow=True)) as stalled:
        await anext(stalled)
        quick = asyncio.create_task(follow(chat, 150, []))
        for _ in range(149):
            await chat.add("more")
        await quick
        assert [(await anext(stalled)).version for _ in range(149)] == list(range(2, 151))


async def test_thousands_of_followers_share_one_subscription(chat, nats_server):
    await chat.add("first")
    async with connect(nats_server.url) as reader:
        before = nats_server.monitor("/varz")["subscriptions"]
        seen = [[] for _ in range(2000)]
        following = asyncio.gather(*(follow(reader.conversation(ID), 4, each) for each in seen))
        await eventually(lambda: all(seen))
        assert nats_server.monitor("/jsz")["consumers"] == 0
        assert (
            nats_server.monitor("/varz")["subscriptions"] <= before + 10
        )  # The server keeps a few too.
        for _ in range(3):
            await chat.add("more")
        await following
    assert seen == [[1, 2, 3, 4]] * 2000
