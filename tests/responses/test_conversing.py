import agents
import openai
import pytest
from pydantic import BaseModel

from chatledger.domain.wire.responses import input_items
from tests.responses.conftest import (
    CHAT,
    IN_CHAT,
    WEATHER,
    history,
    passed_through,
    require_exact_replay,
    translated,
)
from tests.rig.provider import Reasoning, Status, ToolCall
from tests.rig.responses_provider import event_stream
from tests.rig.waiting import eventually

QUESTION = {"role": "user", "content": "What is the weather in Oslo today?"}
CALL = ToolCall("weather", '{"city": "Oslo, in Norway"}')
RESULT = {"type": "function_call_output", "call_id": "call_1", "output": "Nine degrees, and rain"}
ANSWER = "It is nine degrees, and raining."
RUN = [("user", QUESTION["content"]), ("assistant", None), ("tool", RESULT["output"])]


def said(request):
    """The texts of a request to either API, in order."""
    parts = request.body.get("messages") or input_items(request.body["input"])
    contents = [part.get("content") or part.get("output") for part in parts]
    return [each if type(each) is str else each[0]["text"] for each in contents if each]


async def test_a_chain_with_tools_is_one_conversation(client, ask, http, provider):
    provider.queue(Reasoning("I need the weather tool."), CALL)
    provider.queue(ANSWER)
    first = await ask(input=QUESTION["content"], tools=[WEATHER], instructions="Be brief.")
    second = await client.responses.create(
        model="m", previous_response_id=first.id, input=[RESULT], instructions="Be kind."
    )

    assert [item.type for item in first.output] == ["reasoning", "function_call"]
    assert (second.output_text, second.previous_response_id) == (ANSWER, first.id)
    assert str(provider.requests[1].body).count("Be kind.") == 1
    assert "Be brief." not in str(provider.requests[1].body)
    assert await history(http, "all") == [*RUN, ("assistant", ANSWER)]
    turns = (await http.get(f"{CHAT}/turns")).json()["items"]
    assert [turn["prompt_tokens"] for turn in turns] == [7, 7]
    assert await client.responses.retrieve(first.id) == first
    assert await client.responses.retrieve(second.id) == second
    await require_exact_replay(http, provider)


@passed_through
async def test_reasoning_and_hosted_tools_go_back_as_they_came(ask, provider):
    search = {"type": "web_search_call", "action": {"type": "search", "query": "Oslo"}}
    provider.queue(Reasoning("I need to search the web."), search, ANSWER)
    first = await ask(input=[QUESTION], tools=[{"type": "web_search"}])
    await ask(input="Thanks", previous_response_id=first.id)

    output = [item.to_dict() for item in first.output]
    thanks = {"role": "user", "content": "Thanks"}
    assert provider.requests[1].body == {"model": "m", "input": [QUESTION, *output, thanks]}


@pytest.mark.parametrize("spelling", ["as it came", "bare", "by reference"])
async def test_a_resent_history_is_stored_once(ask, http, provider, spelling):
    provider.queue(Reasoning("I need the weather tool."), CALL)
    provider.queue(ANSWER)
    sent = [QUESTION]
    for new in (RESULT, {"role": "user", "content": "Thanks"}):
        for item in (await ask(input=sent, tools=[WEATHER])).to_dict()["output"]:
            if spelling == "by reference":
                sent.append({"type": "item_reference", "id": item["id"]})
            elif spelling == "as it came":
                sent.append(item)
            elif item["type"] != "reasoning":
                sent.append({k: v for k, v in item.items() if k not in ("id", "status")})
        sent.append(new)
    await ask(input=sent, tools=[WEATHER])

    assert (await history(http, "all"))[:-1] == [*RUN, ("assistant", ANSWER), ("user", "Thanks")]
    assert provider.requests[-1].body.get("input", sent) == sent
    await require_exact_replay(http, provider)
    events = (await http.get(f"{CHAT}/events")).json()["items"]
    kept = str([event for event in events if event["type"] != "turn.delta"])
    assert [kept.count(text) for text in (ANSWER, RESULT["output"], "in Norway")] == [1, 1, 1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("marked", [False, True])
async def test_a_side_call_leaves_the_history_alone(ask, http, provider, stream, marked):
    provider.queue("Hello")
    first = await ask(input="Hi")
    provider.queue("A greeting")
    body = {"model": "m", "input": "Give this a title: Hi", "stream": stream}
    body |= {"previous_response_id": first.id} if marked else {"store": False}
    headers = IN_CHAT | {"X-Chatledger-Side": str(marked)}

    assert "A greeting" in (await http.post("/v1/responses", json=body, headers=headers)).text
    assert await history(http, "all") == [("user", "Hi"), ("assistant", "Hello")]
    await require_exact_replay(http, provider)


async def test_a_chain_gets_only_what_its_first_request_held(ask, client, provider):
    await ask(input="Hi")
    provider.queue("Fine")
    unrelated = await ask(input="Another matter")
    await ask(input="Go on", previous_response_id=unrelated.id)

    assert said(provider.requests[-1]) == ["Another matter", "Fine", "Go on"]
    assert len((await client.responses.input_items.list(unrelated.id)).data) == 1


async def test_two_continuations_are_branches(ask, http, provider):
    provider.queue("Hello")
    first = await ask(input="Hi")
    await ask(input="Left", previous_response_id=first.id)
    await ask(input="Right", previous_response_id=first.id)

    assert said(provider.requests[-1]) == ["Hi", "Hello", "Right"]
    assert len(await history(http, "all")) == 6
    assert [text for _, text in await history(http)][:3] == ["Hi", "Hello", "Right"]


async def test_the_projects_policy_shapes_a_chains_window(ask, http, provider):
    await http.put("/api/projects/shop", json={"memory": {"max_turns": 2, "summary": False}})
    last = openai.omit
    for number in range(5):
        last = (await ask(input=f"Question {number}", previous_response_id=last)).id

    assert said(provider.requests[-1])[-1] == "Question 4"
    assert "Question 0" not in said(provider.requests[-1])
    await require_exact_replay(http, provider)


async def test_a_long_chain_goes_on_from_its_summary(ask, http, provider):
    await http.put("/api/projects/shop", json={"memory": {"summary": {"after": 4, "keep": 2}}})
    last = openai.omit
    for number in range(4):
        last = (await ask(input=f"Question {number}", previous_response_id=last)).id

    async def is_summarised():
        return "summary.created" in (await http.get(f"{CHAT}/events")).text

    await eventually(is_summarised)
    await ask(input="Last", previous_response_id=last)
    asked = next(said(each) for each in provider.requests if said(each)[-1] == "Last")
    assert asked[0].startswith("Summary of the earlier part")
    assert "Question 0" not in asked


async def test_a_conversation_brings_its_messages_and_the_projects_prompt(client, http, provider):
    await http.put("/api/projects/shop", json={"system_prompt": "Sell shoes."})
    await http.post(f"{CHAT}/messages", json={"messages": [QUESTION]})
    response = await client.responses.create(model="m", conversation="ada:shop:first")

    assert said(provider.requests[0]) == ["Sell shoes.", QUESTION["content"]]
    assert response.conversation.id == "ada:shop:first"
    await require_exact_replay(http, provider)


@passed_through
async def test_a_window_that_is_refused_in_the_stream_is_shortened(ask, http, provider):
    last = openai.omit
    for _ in range(4):
        last = (await ask(input="word " * 300, previous_response_id=last)).id
    error = {"type": "invalid_request_error", "code": "context_length_exceeded", "message": "Long"}
    created = {"type": "response.created", "response": {"id": "resp_x"}}
    refusal = event_stream(created, {"type": "error", "error": error})
    provider.default_response = lambda request: [refusal if len(said(request)) > 7 else "Hello"]
    events = [e async for e in await ask(input="Hi", previous_response_id=last, stream=True)]

    assert events[-1].type == "response.completed"
    assert len(said(provider.requests[-1])) < len(said(provider.requests[4]))
    await require_exact_replay(http, provider)


async def test_a_compaction_takes_the_historys_place(client, http, provider, api):
    provider.queue("Hello")
    sent = [
        QUESTION,
        *(await client.responses.create(model="m", input=[QUESTION], extra_headers=IN_CHAT)).output,
    ]
    sealed = {"type": "compaction", "id": "cmp_up", "encrypted_content": "sealed"}
    part = {"type": "input_text", "text": QUESTION["content"]}
    repeated = {"type": "message", "id": "msg_q", "role": "user", "content": [part]}
    whole = {"id": "resp_c", "object": "response.compaction", "output": [repeated, sealed]}
    provider.queue(Status(200, body=whole) if api == "responses" else "They asked about Oslo.")
    compacted = await client.responses.compact(model="m", input=sent, extra_headers=IN_CHAT)
    provider.queue("Bye")
    again = [*compacted.to_dict(warnings=False)["output"], {"role": "user", "content": "Thanks"}]
    await client.responses.create(model="m", input=again)

    texts = [text for _, text in await history(http, "all")]
    assert (texts[:2], texts[-2:]) == ([QUESTION["content"], "Hello"], ["Thanks", "Bye"])
    assert texts[2:-2] == (["[compaction]"] if api == "responses" else [])
    assert await history(http) == await history(http, "all")
    assert "Hello" not in said(provider.requests[-1])
    assert ("sealed" if api == "responses" else "about Oslo") in str(provider.requests[-1].body)
    await require_exact_replay(http, provider)


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_agents_sdk_runs_a_tool(client, http, provider, streamed):
    @agents.function_tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    provider.queue(CALL)
    provider.queue(ANSWER)
    agent = agents.Agent(name="a", tools=[weather])
    models = agents.OpenAIProvider(openai_client=client)
    config = agents.RunConfig(model_provider=models, tracing_disabled=True)
    if streamed:
        run = agents.Runner.run_streamed(agent, "Weather?", run_config=config)
        assert [event async for event in run.stream_events()]
    else:
        run = await agents.Runner.run(agent, "Weather?", run_config=config)

    (conversation,) = (await http.get("/api/conversations")).json()["items"]
    assert (run.final_output, conversation["message_count"]) == (ANSWER, 4)
    assert said(provider.requests[-1])[-1] == "Rain in Oslo, in Norway"


@pytest.mark.parametrize("size", [100, 100_000])
async def test_an_image_goes_on_with_its_chain(client, ask, http, provider, size):
    url = "data:image/png;base64," + "A" * size
    asked = {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_image", "image_url": url}],
    }
    first = await ask(input=[asked])
    await ask(input="And?", previous_response_id=first.id)
    await ask(input=[{"role": "user", "content": asked["content"]}])

    assert [str(each.body).count(url) for each in provider.requests] == [1, 1, 1]
    assert (await client.responses.input_items.list(first.id)).data[0].content[0].image_url == url
    await require_exact_replay(http, provider)


@translated
async def test_structured_output_and_images_are_translated(client, provider):
    class Fruit(BaseModel):
        name: str

    provider.queue('{"name": ', '"banana"}')
    image = {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "low"}
    asked = [{"role": "developer", "content": "Look."}, {"role": "user", "content": [image]}]
    async with client.responses.stream(
        model="m", input=asked, text_format=Fruit, instructions="Be brief.", max_output_tokens=50
    ) as stream:
        response = await stream.get_final_response()

    body = provider.requests[0].body
    assert response.output_parsed == Fruit(name="banana")
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["name"]
    assert body["max_tokens"] == 50
    assert body["messages"][0] == {"role": "system", "content": "Be brief.\n\nLook."}
    assert body["messages"][1]["content"][0]["image_url"]["url"] == image["image_url"]


@translated
async def test_what_cannot_be_translated_is_refused_by_name(http, provider):
    def part(**fields):
        return {"input": [{"role": "user", "content": [fields]}]}

    for name, fields in {
        "web_search": {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}},
        "top_logprobs": {"top_logprobs": 2},
        "prompt": {"prompt": {"id": "pmpt_1"}},
        "compaction": {"input": [{"type": "compaction", "encrypted_content": "x"}]},
        "file_url": part(type="input_file", file_url="https://example.com/a.pdf"),
        "input_video": part(type="input_video", video_url="https://example.com/a.mp4"),
    }.items():
        refused = await http.post("/v1/responses", json={"input": "Hi"} | fields)
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "untranslatable")
        assert f"`{name}`" in refused.json()["error"]["message"]
    assert provider.requests == []


async def test_a_malformed_request_is_refused_and_not_recorded(http):
    for body in (
        {},
        {"input": 1},
        {"input": [1]},
        {"input": [{}]},
        {"input": [{"role": 1, "content": "x"}]},
        {"input": [{"role": "user", "content": [1]}]},
        {"input": [{"type": "function_call", "name": "x"}]},
        {"input": "Hi", "tools": [1]},
        {"input": "Hi", "text": "plain"},
        {"input": "Hi", "background": True, "store": False},
        {"input": "Hi", "conversation": "a:b:c", "previous_response_id": "resp_1"},
    ):
        assert (await http.post("/v1/responses", json=body)).status_code == 400, body
    assert (await http.get("/api/conversations")).json()["items"] == []


@pytest.mark.parametrize("stream", [False, True])
async def test_a_providers_refusal_keeps_its_status(ask, provider, stream):
    provider.queue(Status(429))
    with pytest.raises(openai.RateLimitError, match="scripted 429"):
        await ask(input="Hi", stream=stream)


@translated
async def test_what_is_new_in_a_compacted_history_is_stored(client, http, provider):
    said = [("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")]
    items = [{"role": role, "content": text} for role, text in said]
    for text in "ef":
        provider.queue("A summary")
        compacted = await client.responses.compact(model="m", input=items, extra_headers=IN_CHAT)
        items = [*compacted.to_dict(warnings=False)["output"], {"role": "user", "content": text}]
        items += (await client.responses.create(model="m", input=items)).output
        said += [("user", text), ("assistant", f"re: {text}")]

    assert await history(http) == await history(http, "all") == said
    await require_exact_replay(http, provider)
