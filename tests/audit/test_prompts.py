import asyncio
import json
from datetime import timedelta

import pytest

import chatledger
from chatledger.audit.prompts import ERASED, RequestMismatch
from chatledger.errors import Erased, InvalidInput, NotFound
from tests.audit.forging import edited, rechained, tamper
from tests.audit.story import ask, eventful, until
from tests.rig.provider import Gate


async def prompts_of(chat):
    return [prompt async for prompt in chat.prompts()]


def test_the_command_prints_what_the_provider_received(nats_url, provider, command, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)

    async def converse():
        async with chatledger.connect(openai_base_url=provider.url, model="scripted") as ledger:
            await eventful(ledger, provider)
            await ledger.projects.put("shop", {"system_prompt": "Changed since."})

    asyncio.run(converse())
    no_views = ("--database-url", "sqlite:////no/such/folder/views.db")
    lines = command("replay", "ada:shop:first", "--prompts", "--json", *no_views).splitlines()

    assert [json.loads(line) for line in lines] == [request.body for request in provider.requests]
    told = command("replay", "ada:shop:first", "--prompts")
    for part in ("oolong", "calls weather", "request for a summary", "Be brief.", "Be kind."):
        assert part in told


async def test_recalled_text_and_facts_replay_until_their_source_is_erased(ledger, chat, provider):
    await ledger.conversation("ada:shop:old").add("My tea is oolong")
    await ledger.correct_profile(project="shop", user="ada", add=["Lives in Oslo"])
    await ledger.catch_up()
    await ledger.projects.put("shop", {"memory": {"recall": True, "profile": True}})
    provider.queue("Oolong")
    provider.queue('{"facts": [{"text": "Drinks tea", "sources": [1]}]}')
    await ask(chat, "Which tea is mine?")
    await until(chat, "profile.updated")
    await ledger.archive("ada:shop:old")
    turn, profile = await prompts_of(chat)
    assert [turn.body, profile.body] == [request.body for request in provider.requests]
    assert (turn.verified, profile.purpose) == (True, "profile")

    await ledger.erase("ada:shop:old")

    after, _ = await prompts_of(chat)
    assert json.dumps(after.body) == json.dumps(turn.body).replace("My tea is oolong", ERASED)
    assert "Lives in Oslo" in json.dumps(after.body)
    assert not after.verified
    with pytest.raises(Erased):
        await ledger.conversation("ada:shop:old").replay()


async def test_a_declared_request_replaces_only_one_that_had_no_output(chat):
    async with chat.turn("One") as turn:
        declared = {"model": "m", "messages": [{"role": "system", "content": "!"}, *turn.messages]}
        await turn.request(declared)
        await turn.complete("1")
    async with chat.turn("Two") as turn:
        handed = turn.messages
        assert [text async for text in turn.stream(["2"])] == ["2"]
        await turn.request(declared)
        await turn.complete("again")

    first, second, third = await prompts_of(chat)
    assert [first.source, second.source, third.source] == ["declared", "handed_over", "declared"]
    assert (first.body, second.body["messages"], third.body) == (declared, handed, declared)


async def test_a_request_that_does_not_match_its_hash_is_named(chat, nats_url):
    await ask(chat, "Some tea?")
    await tamper(nats_url, chat, lambda records: rechained([edited(records[0]), *records[1:]]))
    with pytest.raises(RequestMismatch, match="version 3 of ada:shop:first does not match"):
        await prompts_of(chat)
    assert "version 3" in (await chat.verify()).cause


async def test_a_replay_shows_what_history_showed_then(chat, provider):
    seen = []

    async def look():
        seen.append(((await chat.replay()).version, (await chat.history()).items))

    await ask(chat, {"role": "user", "content": "Hi", "id": "theirs"})
    await chat.feedback(2, rating=1)
    await look()
    provider.queue("Once", Gate())
    async for event in (await chat.send(regenerate=True)).events():
        if event.text:
            time = event.time
            await look()
            await chat.cancel()
    await look()

    for version, items in seen:
        assert (await chat.replay(at=version)).messages == items
    streaming = await chat.replay(at=time.replace(tzinfo=None).isoformat())
    assert streaming.messages[-1]["status"] == "streaming"
    assert streaming.request.body == provider.requests[-1].body
    before = await chat.replay(at=time - timedelta(days=1))
    assert (before.version, before.messages, before.request) == (0, [], None)
    for at, error in ((999, NotFound), (-1, InvalidInput), ("noon", InvalidInput)):
        with pytest.raises(error):
            await chat.replay(at=at)


async def test_a_version_that_is_not_there_is_refused_before_any_prompt(chat):
    await ask(chat, "Some tea?")
    with pytest.raises(NotFound, match="no version 999"):
        await anext(chat.prompts(at=999))
