"""Anthropic Messages: passed through unchanged, and recorded like any other turn."""

import base64
import json
import random

import anthropic
import pytest

from tests.access.callers import make_key, make_token, ok, register
from tests.anthropic_api.conftest import PROVIDER_KEY
from tests.gateway.client import CHAT, KEY, client_of, prompts_with_threads, streaming
from tests.rig.anthropic_provider import Answer
from tests.rig.provider import Cut, Gate, Reasoning, Status, ToolCall
from tests.rig.responses_provider import event_stream, events_in
from tests.rig.waiting import eventually

HERE = {"X-Conversation-Id": "ada:shop:first"}
MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "weather", "input_schema": {"type": "object"}}]
SEARCH = [
    {"type": "redacted_thinking", "data": "b3BhcXVl"},
    {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "Porto"}},
    {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []},
    {"type": "text", "text": "It rains", "citations": [{"type": "x", "cited_text": "rain"}]},
]
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def asking(*messages, **fields):
    said = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages or ["Hi"]]
    return {"model": "m", "max_tokens": 99, "messages": said} | fields


def post(http, body, path="/v1/messages", headers=HERE):
    return http.post(path, json=body, headers=headers)


async def items(http, what, chat=CHAT):
    return ok(await http.get(f"{chat}/{what}"))["items"]


async def assert_replays(http, provider, chat=CHAT):
    recorded = [prompt["body"] for prompt in await prompts_with_threads(http, chat)]
    assert recorded == [request.body for request in provider.requests]
    assert ok(await http.get(f"{chat}/verify"))["ok"]


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_sdk_holds_a_conversation_with_tools(http, client, provider, streamed):
    calls = [ToolCall("weather", '{"city": "Porto", "at": 9}', "a"), ToolCall("weather", id="b")]
    provider.queue(Reasoning("They want the weather in Porto"), "Let me ", "look.", *calls)
    provider.queue("Rain")
    provider.queue("You are welcome")
    results = [{"type": "tool_result", "tool_use_id": each, "content": "wet"} for each in "ab"]
    messages = []

    for content in ("Weather?", [*results, {"type": "text", "text": "Be brief"}], "Thanks"):
        messages.append({"role": "user", "content": content})
        body = asking(*messages, tools=TOOLS, system="Be kind")
        if streamed:
            async with client.messages.stream(**body) as stream:
                answer = await stream.get_final_message()
        else:
            answer = await client.messages.create(**body)
        messages.append({"role": "assistant", "content": answer.content})

    (conversation,) = ok(await http.get("/api/conversations"))["items"]
    chat = f"/api/conversations/{conversation['id']}"
    history = await items(http, "messages?branch=all", chat)
    roles = "system user assistant tool tool user assistant user assistant"
    assert [message["role"] for message in history] == roles.split()
    first = history[2]
    assert (first["content"], first["reasoning"]) == (
        "Let me look.",
        "They want the weather in Porto",
    )
    arguments = [json.loads(call["function"]["arguments"]) for call in first["tool_calls"]]
    assert arguments == [{"city": "Porto", "at": 9}, {}]
    assert first["finish_reason"] == "tool_calls"
    await assert_replays(http, provider, chat)


@pytest.mark.parametrize("stream", [False, True])
async def test_an_answer_passes_unchanged_and_comes_back_by_reference(http, provider, stream):
    steps, answer = [Reasoning("Search first"), *SEARCH, ", or so."], Answer()
    events = list(answer.play(steps))
    provider.queue(*steps)

    got = await post(http, asking(stream=stream))
    back = {"role": "assistant", "content": answer.message["content"]}
    ok(await post(http, asking("Hi", back, "And Faro?")))

    assert events_in(got.text) == events if stream else got.json() == answer.message
    assert (await items(http, "messages"))[1]["content"] == "It rains, or so."
    requests = await items(http, "events")
    assert [e["data"]["messages"] for e in requests if e["type"] == "model.requested"][1] == [
        [1, 3]
    ]
    await assert_replays(http, provider)


async def test_pieces_that_come_together_are_all_passed_on_and_stored(http, provider):
    pieces = [f"é{number} " for number in range(150)]
    events = list(Answer().play([*pieces, ToolCall("weather", '{"city": "Porto"}')]))
    provider.queue(event_stream(*events))

    got = await post(http, asking(stream=True))

    assert events_in(got.text) == events
    answer = (await items(http, "messages"))[1]
    assert answer["content"] == "".join(pieces)
    assert answer["tool_calls"][0]["function"]["arguments"] == '{"city": "Porto"}'


async def test_an_answer_that_comes_back_without_its_words_is_the_same(http, provider):
    call = ToolCall("weather", id="toolu_01Y1QGhTQnPURqMEtY7RnsP1")
    provider.queue("Let me look.", call)
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id}]}

    _, called = ok(await post(http, asking(), headers={}))["content"]
    await post(http, asking("Hi", {"role": "assistant", "content": [called]}, result), headers={})

    (conversation,) = ok(await http.get("/api/conversations"))["items"]
    assert conversation["message_count"] == 4
    await assert_replays(http, provider, f"/api/conversations/{conversation['id']}")


async def test_a_paused_answer_with_no_words_is_continued(http, provider):
    provider.queue(SEARCH[1])
    paused = {"role": "assistant", "content": ok(await post(http, asking()))["content"]}
    rest = {"role": "assistant", "content": ok(await post(http, asking("Hi", paused)))["content"]}

    ok(await post(http, asking("Hi", paused, rest, "Thanks")))

    history = await items(http, "messages?branch=all")
    assert [each["content"] for each in history] == [
        "Hi",
        "",
        "Hello there",
        "Thanks",
        "Hello there",
    ]
    await assert_replays(http, provider)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_call_for_a_title_leaves_the_history_alone(http, provider, stream):
    await post(http, asking(system="Be kind"))

    title = await post(http, asking("Name this chat", system="You write titles", stream=stream))

    assert "there" in title.text
    assert [each["role"] for each in await items(http, "messages")] == [
        "system",
        "user",
        "assistant",
    ]
    await assert_replays(http, provider)


async def test_a_moving_cache_mark_stores_no_message_again(http, provider):
    said = []
    for step in range(6):
        provider.queue(ToolCall("write", json.dumps({"text": f"needle {step} " * 9}), f"c{step}"))
        newest = {"type": "text", "text": "Write my long story for me"}
        if step:
            newest = {
                "type": "tool_result",
                "tool_use_id": f"c{step - 1}",
                "content": f"straw {step} " * 9,
            }
        answer = ok(await post(http, asking(*said, {"role": "user", "content": [newest | MARK]})))
        said += [{"role": "user", "content": [newest]}, {k: answer[k] for k in ("role", "content")}]

    events = await items(http, "events")
    log = json.dumps([event for event in events if event["type"] != "turn.delta"])
    assert (log.count("needle"), log.count("straw"), log.count("long story")) == (54, 45, 1)
    last = [event["data"]["messages"] for event in events if event["type"] == "model.requested"][-1]
    assert [last[0], last[1]["like"]] == [[1, 10], 11]
    assert len(await items(http, "messages?branch=all")) == 12
    await assert_replays(http, provider)


@pytest.mark.parametrize("size", [30, 60_000])
async def test_images_and_documents_are_attachments(http, provider, size):
    data = random.Random(size).randbytes(size)
    source = {"type": "base64", "data": base64.b64encode(data).decode()}
    image = {"type": "image", "source": source | {"media_type": "image/png"}}
    document = {"type": "document", "source": source | {"media_type": "application/pdf"}}
    document |= {"title": "a.pdf", "citations": {"enabled": True}}

    ok(await post(http, asking({"role": "user", "content": [image | MARK, document]})))
    answer = {"role": "assistant", "content": "Hello there"}
    ok(await post(http, asking({"role": "user", "content": [image, document]}, answer, "More")))

    assert len(await items(http, "messages?branch=all")) == 4
    for index, kind in enumerate(["image/png", "application/pdf"]):
        fetched = await http.get(f"{CHAT}/messages/1/attachments/{index}")
        assert (fetched.content, fetched.headers["content-type"]) == (data, kind)
    await assert_replays(http, provider)


async def test_the_cache_is_counted_and_priced(http):
    price = {"input": 3, "output": 15, "cached": 0.3, "cache_write": 3.75}
    ok(await http.put("/api/projects/shop", json={"prices": {"scripted": price}}))

    await post(http, asking(stream=True))

    (turn,) = await items(http, "turns")
    counts = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")
    assert [turn[name] for name in counts] == [127, 100, 20, 3]
    assert turn["cost"] == pytest.approx((7 * 3 + 100 * 0.3 + 20 * 3.75 + 3 * 15) / 1e6)


async def test_the_provider_gets_its_own_key_the_version_and_the_betas(client, provider):
    await client.beta.messages.create(**asking(), betas=["one", "two"])

    (request,) = provider.requests
    sent = [request.headers.get(n) for n in ("x-api-key", "anthropic-beta", "authorization")]
    assert sent == [PROVIDER_KEY, "one,two", None]
    assert request.headers["anthropic-version"] == client.default_headers["anthropic-version"]
    assert KEY not in str(request.headers)


async def test_counting_tokens_records_nothing(http, client):
    count = await client.messages.count_tokens(model="m", messages=asking()["messages"])

    assert count.input_tokens == 11
    assert ok(await http.get("/api/conversations"))["items"] == []


@pytest.mark.parametrize("stream", [False, True])
async def test_a_providers_refusal_passes_unchanged_but_for_its_key(http, provider, stream):
    error = {"type": "rate_limit_error", "message": f"Slow down, {PROVIDER_KEY}"}
    body = {"type": "error", "error": error, "request_id": "req_1"}
    provider.queue(Status(429, {"Retry-After": "7", "Request-Id": "req_1"}, body))

    got = await post(http, asking(stream=stream))

    assert (got.status_code, got.headers["retry-after"], got.headers["request-id"]) == (
        429,
        "7",
        "req_1",
    )
    assert got.json() == body | {"error": error | {"message": "Slow down, [key]"}}
    assert [turn["status"] for turn in await items(http, "turns")] == ["failed"]


@pytest.mark.parametrize(
    ("ending", "kind"), [(event_stream(OVERLOADED), "overloaded_error"), (Cut(), "api_error")]
)
async def test_a_stream_that_fails_says_so_and_keeps_its_text(http, client, provider, ending, kind):
    provider.queue(event_stream(*list(Answer().play(["Hel"]))[:3]), ending)

    stream = await client.messages.create(**asking(stream=True), extra_headers=HERE)
    with pytest.raises(anthropic.APIStatusError) as raised:
        _ = [event async for event in stream]

    assert raised.value.body["error"]["type"] == kind
    answer = (await items(http, "messages"))[-1]
    assert (answer["content"], answer["status"]) == ("Hel", "failed")


async def test_a_client_that_leaves_cancels_the_answer(http, provider):
    provider.queue("Hel", Gate())

    async with streaming(http, "POST", "/v1/messages", json=asking(stream=True), headers=HERE) as s:
        await s.until("content_block_delta")

    await eventually(lambda: provider.requests[0].closed)


async def test_the_gateways_own_errors_have_anthropics_shape(http, client, provider):
    with pytest.raises(anthropic.AuthenticationError) as wrong_key:
        await client.with_options(api_key="wrong").messages.create(**asking())
    with pytest.raises(anthropic.PermissionDeniedError):
        await client.with_options(api_key=await make_token(http)).messages.create(**asking())
    with pytest.raises(anthropic.BadRequestError, match="needs a `role`"):
        await client.messages.create(**asking({"content": "Hi"}))
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    with pytest.raises(anthropic.BadRequestError, match="`thread`"):
        await client.messages.create(**asking(), extra_body={"thread": thread})

    body = wrong_key.value.body
    assert (body["type"], body["error"]["type"]) == ("error", "authentication_error")
    assert provider.requests == []


async def test_a_file_opens_only_for_the_project_that_was_given_it(http, provider):
    output = {"type": "code_execution_output", "file_id": "file_1"}
    provider.queue({"type": "code_execution_tool_result", "content": {"content": [output]}})
    file = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    reading, others = asking({"role": "user", "content": [file]}), {"X-Conversation-Id": "a:bank:1"}

    ok(await post(http, asking()))

    for path in ("/v1/messages", "/v1/messages/count_tokens"):
        assert (await post(http, reading, path, others)).status_code == 404
        ok(await post(http, reading, path))
    assert len(provider.requests) == 3


async def test_an_mcp_servers_token_is_sent_and_not_recorded(http, provider):
    server = {"type": "url", "name": "mail", "authorization_token": "of-the-user"}

    ok(await post(http, asking(mcp_servers=[server])))

    assert provider.requests[0].body["mcp_servers"] == [server]
    assert "of-the-user" not in (await http.get(f"{CHAT}/events")).text


async def test_a_projects_own_provider_is_used_if_it_speaks_the_api(start_gateway, provider):
    without = await start_gateway()
    speaking = await start_gateway(provider_api="anthropic")

    refused = await post(without, asking())
    ok(await post(speaking, asking()))

    assert "CHATLEDGER_PROVIDERS__ANTHROPIC__API_KEY" in refused.json()["error"]["message"]
    assert len(provider.requests) == 1


async def test_an_accounts_project_does_not_spend_the_operators_key(
    start_gateway, provider, monkeypatch
):
    monkeypatch.setenv("CHATLEDGER_OPEN_REGISTRATION", "true")
    http = await start_gateway(providers={"anthropic": {"base_url": provider.url}})
    async with client_of(http.base_url) as eve:
        del eve.headers["Authorization"]
        ok(await (await register(eve)).put("/api/projects/eves", json={}))
        hers = await make_key(eve, "producer", projects=["eves"])

        for path in ("/v1/messages", "/v1/messages/count_tokens"):
            refused = await post(eve, asking(), path, {"x-api-key": hers["key"]})
            assert "does not speak Anthropic" in refused.json()["error"]["message"]
    assert provider.requests == []


async def test_the_record_tells_which_sequence_stopped_the_answer(http, provider):
    answer = Answer()
    list(answer.play(["One"]))
    stop = {"stop_reason": "stop_sequence", "stop_sequence": "Two"}
    provider.queue(Status(200, body=answer.message | stop))
    await post(http, asking())
    assert (await items(http, "messages"))[-1]["metadata"]["wire"]["stop"] == [stop]
