import openai
import pytest

from tests.gateway.client import CHAT
from tests.rig.provider import USAGE, Cut, Gate, Status, ToolCall, chunk, sse
from tests.rig.waiting import eventually

HI = [{"role": "user", "content": "Hi"}]


async def history(http, url=CHAT):
    return (await http.get(f"{url}/messages")).json()["items"]


async def test_the_body_goes_upstream_unchanged_and_the_completion_comes_back_whole(
    client, http, provider
):
    choices = [
        {"index": n, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        | {"logprobs": {"content": [{"token": text, "logprob": -0.5, "top_logprobs": []}]}}
        for n, text in enumerate(["one", "two"])
    ]
    completion = {"id": "c", "object": "chat.completion", "choices": choices, "novel": [1]}
    provider.queue(Status(200, body=completion | {"usage": USAGE}))
    body = {"model": "m", "messages": HI, "n": 2, "logprobs": True}

    answer = await client.chat.completions.create(**body, extra_body={"unheard_of": {"a": 1}})

    assert provider.requests[0].body == body | {"unheard_of": {"a": 1}}
    assert answer.to_dict() == completion | {"usage": USAGE}
    stored = (await history(http))[-1]
    assert (stored["content"], stored["choices"][0]["message"]["content"]) == ("one", "two")


async def test_chunks_are_relayed_as_they_came(client, http, provider):
    sent = [chunk({"content": text}, novel=7) for text in ["a\u2028b", "\ud83d", "\ude00"]]
    sent.append(chunk(finish_reason="stop"))
    provider.queue(sse(*sent, "[DONE]"))

    stream = await client.chat.completions.create(model="m", messages=HI, stream=True)

    assert [each.to_dict(warnings=False) async for each in stream] == sent
    assert (await history(http))[-1]["content"] == "a\u2028b😀"


async def test_a_chunk_is_in_the_log_before_the_client_has_it(client, http, provider):
    provider.queue("Hel", Gate())
    async with await client.chat.completions.create(model="m", messages=HI, stream=True) as stream:
        async for each in stream:
            if each.choices[0].delta.content:
                break
        assert (await history(http))[-1]["content"] == "Hel"

    await eventually(lambda: provider.requests[0].closed)

    async def cancelled():
        return (await history(http))[-1]["status"] == "cancelled"

    await eventually(cancelled)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_refusal_keeps_its_status_and_shape(client, http, provider, stream):
    error = {"message": "slow down", "type": "rate_limit", "param": None, "code": "busy"}
    provider.queue(Status(429, {"Retry-After": "7"}, {"error": error}))

    with pytest.raises(openai.RateLimitError) as raised:
        await client.chat.completions.create(model="m", messages=HI, stream=stream)

    assert raised.value.body == error
    assert raised.value.response.headers["retry-after"] == "7"
    assert (await history(http))[-1]["status"] == "failed"


async def test_a_stream_that_is_cut_raises(client, http, provider):
    provider.queue("Hel", Cut())
    stream = await client.chat.completions.create(model="m", messages=HI, stream=True)
    with pytest.raises(openai.APIError, match="provider"):
        _ = [each async for each in stream]
    assert [(m["content"], m["status"]) for m in await history(http)][-1] == ("Hel", "failed")


async def test_a_cancelled_stream_raises(client, http, provider):
    provider.queue("Hel", Gate())
    stream = await client.chat.completions.create(model="m", messages=HI, stream=True)
    await http.post(f"{CHAT}/cancel")
    with pytest.raises(openai.APIError, match="requested"):
        _ = [each async for each in stream]


async def test_without_an_id_each_request_is_a_conversation_of_its_user(http):
    body = {"model": "m", "messages": HI, "user": "张三"}
    first, second = [await http.post("/v1/chat/completions", json=body) for _ in range(2)]

    named = first.headers["x-conversation-id"]
    assert named.startswith("%E5%BC%A0%E4%B8%89:default:")
    assert named != second.headers["x-conversation-id"]
    stored = await history(http, f"/api/conversations/{named}")
    assert {message["turn_id"] for message in stored} == {first.headers["x-turn-id"]}


async def test_the_ledger_can_supply_the_memory(client, provider):
    system = {"role": "system", "content": "Be brief."}
    provider.queue(ToolCall("look"))
    result = {"role": "tool", "tool_call_id": "call_1", "content": "42"}
    for new in (HI[0], result):
        await client.chat.completions.create(
            model="m", messages=[system, new], extra_headers={"X-Chatledger-History": "ledger"}
        )
    sent = provider.requests[-1].body["messages"]
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "tool"]


async def test_our_own_errors_have_openais_shape(client):
    with pytest.raises(openai.BadRequestError, match="role 'robot'") as raised:
        await client.chat.completions.create(model="m", messages=[{"role": "robot"}])
    assert raised.value.code == "invalid_input"
    with pytest.raises(openai.AuthenticationError) as raised:
        await client.with_options(api_key="wrong").models.list()
    assert raised.value.code == "unauthorized"


async def test_models_are_the_providers(client):
    assert [model.id async for model in client.models.list()] == ["scripted"]


async def test_one_model_can_be_looked_up(client):
    assert (await client.models.retrieve("scripted")).owned_by == "tests"
    with pytest.raises(openai.NotFoundError, match="no model 'other'"):
        await client.models.retrieve("other")


async def test_a_models_name_may_hold_a_slash(client):
    with pytest.raises(openai.NotFoundError, match="org/model"):
        await client.models.retrieve("org/model")
