import asyncio

import pytest

from tests.gateway.client import CHAT, ask, follow, problem, text_of
from tests.rig.provider import Gate
from tests.rig.waiting import eventually


@pytest.fixture
async def other(start_gateway):
    return await start_gateway()


async def test_a_turn_is_followed_and_resumed_on_the_other_gateway(http, other, provider):
    provider.queue("Hel", gate := Gate(), "lo")
    async with follow(other) as follower:
        async with ask(http, turn_id="t1") as stream:
            before = await stream.until("turn.delta")
        async with ask(other, headers={"Last-Event-ID": before[-1].id}, turn_id="t1") as stream:
            gate.open()
            after = await stream.rest()
        followed = await follower.until("turn.completed")

    assert before + after == followed
    assert text_of(followed) == "Hello"
    for body, status in [({"turn_id": "t2"}, 404), ({"content": "Hi"}, 400)]:
        problem(
            await other.post(f"{CHAT}/turns", json=body, headers={"Last-Event-ID": "1"}), status
        )
    assert len(provider.requests) == 1


async def test_cancel_on_the_other_gateway_closes_a_silent_upstream(http, other, provider):
    provider.queue("Hel", Gate())
    async with ask(http, turn_id="t1") as stream:
        await stream.until("turn.delta")
        cancelled = await other.post(f"{CHAT}/cancel")
        [ending] = await stream.rest()

    assert cancelled.json() == {"cancelled": True, "turn_id": "t1"}
    assert (ending.event, ending.json["data"]["message"]["content"]) == ("turn.cancelled", "Hel")
    await eventually(lambda: provider.requests[0].closed)
    again = await other.post(f"{CHAT}/cancel", json={"turn_id": "t1"})
    assert again.json() == {"cancelled": False, "turn_id": None}


async def test_fifty_sends_at_once_give_fifty_whole_pairs(http, other, provider):
    await http.put("/api/projects/shop", json={"memory": {"summary": False}})
    sends = [
        (http, other)[n % 2].post(f"{CHAT}/turns", json={"content": f"q{n}"}) for n in range(50)
    ]
    answers = [response.json()["message"]["content"] for response in await asyncio.gather(*sends)]

    assert answers == [f"re: q{n}" for n in range(50)]
    history = [m["content"] for m in (await other.get(f"{CHAT}/messages")).json()["items"]]
    assert history[1::2] == [f"re: {question}" for question in history[::2]]
    assert sorted(history[1::2]) == sorted(answers)
    assert [r.body["messages"][-2]["content"] for r in provider.requests[1:]] == history[1:-1:2]
