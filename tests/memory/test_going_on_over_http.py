"""The gateway's ways in go on as the library does."""

import pytest

import chatledger
from tests.gateway.client import KEY, gateway_over
from tests.memory.story import assistant, exchanges, user
from tests.memory.talking import events_of
from tests.memory.test_going_on import FILTERED
from tests.rig.provider import Status

CHAT = "/api/conversations/ada:shop:new"


@pytest.fixture
async def ledger(nats_url, provider):
    settings = {"openai_base_url": provider.url, "model": "scripted", "admin_key": KEY}
    async with chatledger.connect(nats_url=nats_url, **settings) as connected:
        yield connected


@pytest.fixture
async def http(ledger):
    async with gateway_over(ledger) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
async def test_the_proxy_goes_on_past_an_old_message_that_is_refused(
    ledger, http, provider, stream
):
    provider.default = lambda request: [FILTERED if "Taboo" in str(request.body) else "Fine"]
    await ledger.conversation("ada:shop:new").add([user("Taboo"), assistant("No"), *exchanges(2)])
    headers = {"X-Chatledger-History": "ledger", "X-Conversation-Id": "ada:shop:new"}
    body = {"model": "scripted", "messages": [user("Plain")], "stream": stream}
    response = await http.post("/v1/chat/completions", json=body, headers=headers)
    assert response.raise_for_status().text.count("Fine") == 1
    assert provider.requests[-1].body["messages"][-5:] == [*exchanges(2), user("Plain")]


async def test_an_external_turn_declares_recalled_text_by_reference(ledger, http):
    await ledger.projects.put("shop", {"memory": {"recall": True}})
    await ledger.conversation("ada:shop:old").add('My dog "Rex" is a dalmatian\nand old')
    await ledger.catch_up()
    start = {"content": "What is my dog?", "external": True, "turn_id": "t"}
    body = {"messages": (await http.post(f"{CHAT}/turns", json=start)).json()["messages"]}
    assert "dalmatian" in str(body)
    (await http.post(f"{CHAT}/turns/t/request", json=body)).raise_for_status()
    (await http.post(f"{CHAT}/turns/t/end", json={"content": "Spotted"})).raise_for_status()
    chat = ledger.conversation("ada:shop:new")
    assert "dalmatian" not in str(await events_of(chat, "model.requested"))
    assert [prompt.body async for prompt in chat.prompts()] == [body]

    (await http.delete("/api/conversations/ada:shop:old")).raise_for_status()
    (prompt,) = [prompt async for prompt in chat.prompts()]
    assert not prompt.verified
    assert "[erased]" in prompt.body["messages"][0]["content"]


async def test_an_external_turn_teaches_the_context_limit(ledger, http):
    await ledger.conversation("ada:shop:new").add(exchanges(20, 200))
    start = {"content": "q", "external": True}
    first = (await http.post(f"{CHAT}/turns", json=start)).json()
    failure = {"status": "failed", "error": "This model's maximum context length is 2000 tokens"}
    await http.post(f"{CHAT}/turns/{first['turn_id']}/end", json=failure)
    second = (await http.post(f"{CHAT}/turns", json=start)).json()
    assert (first["left_out"], second["left_out"][0]["reason"]) == ([], "context")


async def test_a_request_with_its_own_history_is_never_probed(http, provider):
    provider.default = lambda request: [FILTERED if "Taboo" in str(request.body) else "Fine"]
    body = {"model": "scripted", "messages": [user("Taboo"), assistant("No"), user("Plain")]}
    for _ in range(2):
        headers = {"X-Conversation-Id": "ada:shop:new"}
        response = await http.post("/v1/chat/completions", json=body, headers=headers)
        assert response.status_code == 400
    assert [request.body for request in provider.requests] == [body, body]


async def test_a_client_gets_the_headers_of_its_own_failure_and_not_a_probes(http, provider):
    provider.queue(Status(503, {"Retry-After": "7", "X-Request-Id": "first"}))
    provider.default = lambda request: [Status(503, {"X-Request-Id": "probe"})]
    headers = {"X-Chatledger-History": "ledger", "X-Conversation-Id": "ada:shop:new"}
    body = {"model": "scripted", "messages": [user("Plain")]}
    response = await http.post("/v1/chat/completions", json=body, headers=headers)
    assert (response.headers["retry-after"], response.headers["x-request-id"]) == ("7", "first")
