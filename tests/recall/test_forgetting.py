import chatledger
from tests.log.ledgers import forge
from tests.recall.asking import ask, quoted, recalled, say
from tests.rig.provider import Gate
from tests.rig.waiting import eventually


async def test_cleared_and_popped_messages_give_way_to_others(nats_url, database_url):
    async with chatledger.connect(nats_url=nats_url, database_url=database_url) as ledger:
        await say(ledger, "ada:shop:cleared", "tea tea")
        await say(ledger, "ada:shop:popped", "a pot of weak green tea", "tea")
        assert len(await recalled(ledger, "tea")) == 3

        await ledger.conversation("ada:shop:cleared").clear()
        await ledger.conversation("ada:shop:popped").pop()
        assert await recalled(ledger, "tea", limit=1) == ["a pot of weak green tea"]

        await say(ledger, "ada:shop:cleared", "tea again")
        await ledger.conversation("ada:shop:cleared").close()
        left = await recalled(ledger, "tea")
        assert sorted(left) == ["a pot of weak green tea", "tea again"]
        assert (await ledger.verify()).problems == []
        await ledger.rebuild(["recall"])
        assert await recalled(ledger, "tea") == left


async def test_facts_last_only_while_their_messages_do(nats_url, database_url):
    async with chatledger.connect(nats_url=nats_url, database_url=database_url) as ledger:
        for session in ("kept", "cleared", "deleted"):
            await say(ledger, f"ada:shop:{session}", "a", "b")
            facts = [{"text": f"{session} {n}", "sources": [n]} for n in (1, 2)]
            updated = {"type": "profile.updated", "facts": facts}
            await forge(chat := ledger.conversation(f"ada:shop:{session}"), updated)
        await forge(chat, {"type": "messages.withdrawn", "ids": [1], "reason": "deleted"})
        await ledger.conversation("ada:shop:cleared").clear()

        left = (await ledger.profile(project="shop", user="ada")).items
        assert sorted(fact["text"] for fact in left) == ["deleted 2", "kept 1", "kept 2"]


async def test_a_turn_that_was_rolled_back_is_not_quoted(ledger, provider):
    await ledger.projects.put("shop", {"memory": {"recall": True}})
    provider.queue(gate := Gate())
    await ledger.conversation("ada:shop:1").send("my dog is Rex")
    await eventually(lambda: gate.arrivals)
    await ask(ledger, "ada:shop:1", "my dog is Max", on_busy="rollback")

    await ask(ledger, "ada:shop:2", "my dog?")
    assert "Max" in quoted(provider.requests[-1])
    assert "Rex" not in quoted(provider.requests[-1])
