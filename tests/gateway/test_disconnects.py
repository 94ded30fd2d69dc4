import asyncio

import pytest

from tests.gateway.client import CHAT, ask, follow
from tests.rig.provider import Gate
from tests.rig.waiting import eventually


@pytest.fixture
async def http(start_gateway):
    return await start_gateway(lease_seconds=0.3)


async def ending_of(http, chat=CHAT):
    async def last_event():
        last = (await http.get(f"{chat}/events")).json()["items"][-1]
        return last if "reason" in last["data"] else None

    return await eventually(last_event)


async def test_a_closed_stream_cancels_its_turn_and_keeps_the_text(http, provider):
    provider.queue("Hel", Gate())
    async with ask(http) as stream:
        await stream.until("turn.delta")

    ending = (await ending_of(http))["data"]
    assert (ending["reason"], ending["message"]["content"]) == ("disconnected", "Hel")
    await eventually(lambda: provider.requests[0].closed)


async def test_a_json_caller_that_hangs_up_cancels_only_a_turn_with_no_other_claim(http, provider):
    gate = Gate()
    provider.default = lambda _: ["Hel", gate, "lo"]
    detached, plain = (f"/api/conversations/ada:shop:{name}" for name in ("detached", "plain"))

    async def ask_and_hang_up(chat, **fields):
        asked = gate.arrivals
        call = asyncio.create_task(http.post(f"{chat}/turns", json={"content": "Hi"} | fields))
        await eventually(lambda: gate.arrivals > asked)
        call.cancel()
        await asyncio.wait([call])

    async with follow(http):
        await ask_and_hang_up(CHAT)
        await ask_and_hang_up(detached, detached=True)
        await ask_and_hang_up(plain)
        assert (await ending_of(http, plain))["data"]["reason"] == "disconnected"
        gate.open()
        assert (await ending_of(http))["type"] == "turn.completed"
    assert (await ending_of(http, detached))["type"] == "turn.completed"
