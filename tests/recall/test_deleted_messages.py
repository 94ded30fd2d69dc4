"""What is deleted, popped, cleared or rolled back leaves the summary, recall and the profile."""

import json
import re

import openai
import pytest

from chatledger.api.internals import load
from chatledger.integrations.openai_agents import LedgerSession
from tests.gateway.client import KEY
from tests.gateway.conftest import http, start_gateway
from tests.recall.asking import ask, recalled, say
from tests.rig.provider import Gate
from tests.rig.waiting import eventually

__all__ = ["http", "start_gateway"]

ID, SECRET, OTHER = "ada:default:1", "I have epilepsy", "I have a cat"


@pytest.fixture(autouse=True)
async def remembering(ledger, provider):
    """Summaries and facts repeat each "I have" that their model was shown."""

    def script(request):
        shown = json.dumps(request.body["messages"])
        if "New messages" in request.last_user_text:
            found = re.findall(r'(\d+): "(I have [a-z ]+)', request.last_user_text)
            return [json.dumps({"facts": [{"text": t, "sources": [int(n)]} for n, t in found]})]
        if "running summary" in shown:
            return [f"So far: {', '.join(re.findall('I have [a-z ]+', shown))}."]
        return ["ok"]

    provider.default = script
    memory = {"profile": True, "recall": True, "summary": {"after": 4, "keep": 2}}
    await ledger.projects.put("default", {"memory": memory})


@pytest.fixture
async def items(http, ledger):
    await ledger.conversation(ID).set_state({"begun": True})
    url = str(http.base_url.join("/v1"))
    async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0) as sdk:
        yield sdk.conversations.items


async def delete(items, text):
    [item] = [each async for each in items.list(ID) if text in each.model_dump_json()]
    await items.delete(item.id, conversation_id=ID)


async def facts(ledger):
    page = await ledger.profile(project="default", user="ada")
    return sorted(fact["text"] for fact in page.items)


async def learned(ledger, *texts):
    async def has_them():
        return await facts(ledger) == sorted(texts)

    await eventually(has_them)


async def summarised(ledger, text):
    async def has_it():
        summary = (await load(ledger.conversation(ID))).memory.summary
        return summary and text in summary.text

    await eventually(has_it)


async def told_to_the_model(ledger, provider):
    """All that the next turns are sent, here and in another conversation, by any job too."""
    start = len(provider.requests)
    for conversation in (ID, "ada:default:2"):
        await ask(ledger, conversation, "What do I have?")
    return repr([request.body for request in provider.requests[start:]])


async def test_a_deleted_item_is_forgotten_and_the_rest_is_not(ledger, provider, items):
    for text in (SECRET, OTHER, "Hm", "Well"):
        await ask(ledger, ID, text)
    await learned(ledger, SECRET, OTHER)
    await summarised(ledger, SECRET)

    await delete(items, SECRET)

    assert (
        await facts(ledger) == await recalled(ledger, "epilepsy cat", project="default") == [OTHER]
    )
    assert "epilepsy" not in await told_to_the_model(ledger, provider)
    await summarised(ledger, OTHER)
    assert "epilepsy" not in await told_to_the_model(ledger, provider)
    assert (await ledger.verify()).problems == []
    await ledger.rebuild()
    assert await facts(ledger) == [OTHER]


@pytest.mark.parametrize("how", ["pop", "clear", "delete the last item"])
async def test_taking_a_message_back_takes_its_facts(ledger, provider, items, how):
    chat = ledger.conversation(ID)
    await ask(ledger, "ada:default:0", OTHER)
    await say(ledger, ID, "Hello", SECRET)
    await learned(ledger, SECRET, OTHER)

    await (delete(items, SECRET) if how.startswith("delete") else getattr(chat, how)())

    assert await facts(ledger) == [OTHER]
    assert "epilepsy" not in await told_to_the_model(ledger, provider)
    await ask(ledger, ID, SECRET)
    await learned(ledger, SECRET, OTHER)


async def test_a_fact_that_arrives_after_a_rollback_is_not_kept(ledger, provider):
    chat, answer, reading = ledger.conversation(ID), Gate(), Gate()
    provider.queue(reading, '{"facts": []}')
    await say(ledger, ID, "Hello")
    await eventually(lambda: reading.arrivals)
    provider.queue(answer)
    await chat.send(SECRET)
    await eventually(lambda: answer.arrivals)
    provider.queue(late := Gate(), json.dumps({"facts": [{"text": SECRET, "sources": [2]}]}))
    reading.open()
    await eventually(lambda: late.arrivals)

    await ask(ledger, ID, OTHER, on_busy="rollback")
    late.open()

    await learned(ledger, OTHER)
    assert SECRET in repr([e async for e in chat.events() if e.type == "profile.updated"])


async def test_what_a_forgotten_fact_superseded_holds_again(ledger, provider):
    await say(ledger, "ada:default:0", OTHER)
    await learned(ledger, OTHER)
    provider.queue("ok")
    dog = {"text": "I have a dog", "sources": [1]}
    provider.queue(json.dumps({"facts": [dog], "outdated": [OTHER]}))
    await ask(ledger, ID, "Now it is a dog")
    await learned(ledger, dog["text"])
    await ledger.conversation(ID).clear()
    assert await facts(ledger) == [OTHER]


async def test_a_compaction_forgets_nothing(ledger):
    await say(ledger, ID, OTHER)
    await learned(ledger, OTHER)
    compaction = {"type": "compaction", "encrypted_content": "sealed"}
    await LedgerSession(ledger.conversation(ID))._atomic_replace_items([compaction])
    assert await facts(ledger) == await recalled(ledger, "cat", project="default") == [OTHER]


@pytest.mark.parametrize("cleared", [False, True])
async def test_one_item_of_a_message_leaves_recall(ledger, provider, items, cleared):
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "x"}
    given = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": SECRET}, call]
    await items.create(ID, items=[*given, output, {"role": "user", "content": OTHER}])
    if cleared:
        await ledger.conversation(ID).clear()

    await delete(items, SECRET)

    assert await recalled(ledger, "epilepsy cat", project="default") == ([] if cleared else [OTHER])
    told = await told_to_the_model(ledger, provider)
    assert ("epilepsy" in told, OTHER in told) == (False, not cleared)


@pytest.mark.parametrize("role", ["system", "user"])
async def test_nothing_brings_a_deleted_message_back(ledger, provider, items, role):
    chat, start = ledger.conversation(ID), [{"role": "user", "content": "Hi"}] * (role == "user")
    await ledger.projects.put("default", {})
    secret, answer = {"role": role, "content": SECRET}, {"role": "assistant", "content": "Oh"}
    await items.create(
        ID, items=[*start, secret, *[{"role": "user", "content": "Hi"}] * (not start), answer]
    )
    await delete(items, SECRET)

    shown = [await LedgerSession(chat).get_items(), await LedgerSession(chat).get_items(9)]
    await ask(ledger, (await chat.fork()).id, "And?")
    await ask(ledger, ID, regenerate=True)
    await chat.switch(len(start) + 1)
    await ask(ledger, ID, "And?")
    shown += [await chat.pop() for _ in range(4)]
    await chat.switch(len(start) + 1)
    await chat.clear()
    shown += [each async for each in items.list(ID)]

    assert len(provider.requests) == 3
    assert "epilepsy" not in repr([shown, [request.body for request in provider.requests]])
