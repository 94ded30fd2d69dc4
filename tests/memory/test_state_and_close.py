import pytest

from chatledger.errors import Closed, NotFound, TooLarge, VersionConflict
from tests.memory.talking import ask, history, window
from tests.rig.provider import Gate


async def test_slots_can_be_read_as_of_any_version(chat):
    first = await chat.set_state({"order": 42, "stage": "new"})
    last = await chat.set_state({"stage": "paid", "order": None}, expected_version=first)
    assert await chat.state(at=0) == {}
    assert await chat.state(at=first) == {"order": 42, "stage": "new"}
    assert await chat.state(at=last) == await chat.state() == {"stage": "paid"}
    assert await chat.set_state({"stage": "paid"}) == last
    with pytest.raises(VersionConflict):
        await chat.set_state({"stage": "lost"}, expected_version=first)
    with pytest.raises(TooLarge):
        await chat.set_state({"note": "x" * 70_000})
    with pytest.raises(NotFound):
        await chat.state(at=last + 1)


async def test_closing_ends_the_turn_and_memory_and_keeps_the_record(chat, provider):
    provider.queue("Hel", Gate())
    async for event in chat.reply("Hi"):
        if event.type == "turn.delta":
            await chat.close()
    assert (event.type, event.data["reason"]) == ("turn.cancelled", "closed")
    assert (await window(chat), await history(chat)) == ([], ["Hi", "Hel"])
    with pytest.raises(Closed):
        await ask(chat, "More")


async def test_expired_memory_stays_in_history(ledger, chat):
    await ledger.projects.put("shop", {"memory": {"ttl_seconds": 1e-6}})
    await chat.add("old")
    async with chat.turn("new") as turn:
        assert turn.messages == [{"role": "user", "content": "new"}]
    assert await history(chat) == ["old", "new"]
