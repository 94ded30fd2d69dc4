import json

import pytest

from tests.gateway.client import KEY, client_of, threads_of
from tests.responses.conftest import CHAT, IN_CHAT, history, require_exact_replay, sdk_of
from tests.responses.test_streaming import read_to_text, resumed
from tests.rig.commands import Service
from tests.rig.provider import Gate
from tests.rig.waiting import eventually

SIDE = {"X-Chatledger-Side": "true"}
MAIN = [("user", "a"), ("assistant", "re: a")]


async def test_a_title_can_be_fetched_and_continued_in_its_thread(
    ask, client, http, provider, start_gateway, api
):
    for text in ("a", "title", "b"):
        provider.queue(f"re: {text}")
    await ask(input="a")
    title = await ask(input="title", extra_headers=IN_CHAT | {"X-Chatledger-Side": "true"})
    assert await history(http, "all") == MAIN

    other = await start_gateway(provider_api=api)
    fetched = (await other.get(f"/v1/responses/{title.id}")).json()
    assert fetched["output"][-1]["content"][0]["text"] == "re: title"
    assert "response.completed" in (await other.get(f"/v1/responses/{title.id}?stream=true")).text
    assert len((await client.responses.input_items.list(title.id)).data) == 1

    await ask(input="b", previous_response_id=title.id)
    [thread] = await threads_of(http)
    assert (await history(http, "all"), thread["message_count"]) == (MAIN, 4)
    assert "re: title" in json.dumps(provider.requests[-1].body)
    await require_exact_replay(http, provider)


async def test_a_marked_call_gets_the_history_and_leaves_it_alone(ask, client, http, provider):
    provider.queue("re: a")
    first = await ask(input="a")
    stream = await client.responses.create(
        model="m",
        input="grade",
        previous_response_id=first.id,
        stream=True,
        extra_headers={"X-Chatledger-Side": "true"},
    )
    assert [event.type async for event in stream][-1] == "response.completed"
    assert "re: a" in json.dumps(provider.requests[-1].body)
    assert await history(http, "all") == MAIN

    graded = await ask(input="grade", previous_response_id=first.id, extra_headers=SIDE)
    assert len((await client.responses.input_items.list(graded.id)).data) == 3
    await ask(input="why?", previous_response_id=graded.id)
    texts = [text for _, text in await history(http)]
    assert texts == ["a", "re: a", "grade", graded.output_text, "why?", texts[-1]]
    await require_exact_replay(http, provider)


async def test_a_client_that_resends_its_items_stays_in_one_conversation(client, http):
    items = []
    for text in "abc":
        items.append({"role": "user", "content": text})
        response = await client.responses.create(model="m", input=items, store=False)
        items += [item.model_dump(exclude_none=True) for item in response.output]

    [conversation] = (await http.get("/api/conversations")).json()["items"]
    assert conversation["message_count"] == 6


def side_stream(client):
    marked = IN_CHAT | {"X-Chatledger-Side": "true"}
    return client.responses.create(model="m", input="grade", stream=True, extra_headers=marked)


async def endings(http):
    [thread] = await threads_of(http)
    events = (await http.get(f"{thread['path']}/events")).json()["items"]
    ended = ((each["type"][5:], each["data"]) for each in events if "usage" in each["data"])
    return [(status, each["reason"], each["message"]["content"]) for status, each in ended]


async def test_a_call_whose_gateway_dies_is_ended(nats_url, provider, start_gateway, api):
    env = {
        "CHATLEDGER_NATS_URL": nats_url,
        "CHATLEDGER_ADMIN_KEY": KEY,
        "CHATLEDGER_PROVIDER_API": api,
        "OPENAI_BASE_URL": provider.url,
    }
    provider.queue("Hel", Gate(), "lo")
    with Service("serve", "gateway", env=env) as doomed:
        async with (
            client_of(doomed.url) as http,
            sdk_of(http) as client,
            await side_stream(client) as stream,
        ):
            shown = await read_to_text(stream)
            doomed.kill()

    other = await start_gateway(provider_api=api, lease_seconds=0.5)
    await eventually(lambda: endings(other))
    assert await endings(other) == [("failed", "interrupted", "Hel")]
    assert (await resumed(other, shown[0].response.id))[-1]["type"] == "response.failed"


@pytest.mark.parametrize("reason", ["requested", "removed"])
async def test_a_call_that_is_stopped_ends_once(client, http, provider, reason):
    provider.queue("Hel", gate := Gate(), "lo")
    async with await side_stream(client) as stream:
        response = (await read_to_text(stream))[0].response
        if reason == "removed":
            await http.post(f"{CHAT}/remove")
        else:
            assert (await client.responses.cancel(response.id)).status == "cancelled"
        gate.open()
        assert [event.type async for event in stream][-1] == "response.incomplete"
    assert await endings(http) == [("cancelled", reason, "Hel")]


async def test_a_stream_is_resumed_to_its_end(client, http, provider):
    provider.queue("Hel", gate := Gate(), "lo")
    async with await side_stream(client) as stream:
        response = (await read_to_text(stream))[0].response
        async with await client.responses.retrieve(response.id, stream=True) as again:
            await read_to_text(again)
            gate.open()
            assert [event async for event in again][-1].response.output_text == "Hello"


@pytest.mark.parametrize("table", ["calls", "chores"])
async def test_a_side_call_is_exported(client, http, table):
    async with await side_stream(client) as stream:
        assert [event async for event in stream]
    exported = await http.get("/api/export", params={"table": table, "format": "jsonl"})
    [row] = map(json.loads, exported.text.splitlines())
    assert (row["purpose"], row["status"]) == ("side", "completed")
