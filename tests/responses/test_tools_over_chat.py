"""A coding agent's tools, at a provider that speaks only chat completions."""

import json

import pytest

from tests.access.callers import ok
from tests.responses.conftest import CHAT, IN_CHAT, WEATHER, require_exact_replay
from tests.rig.provider import ToolCall
from tests.rig.responses_provider import events_in

HI = {"role": "user", "content": "Hi"}
PATCH = '*** Begin Patch\n+print("é")\n'
CUSTOM = {"type": "custom", "name": "apply_patch", "description": "Edit files"}
SPACE = {"type": "namespace", "name": "sky", "description": "Above", "tools": [WEATHER, CUSTOM]}
IMAGE = "data:image/png;base64,iVBORw0KGgo="

# The tool that is offered, the model's call to it, and the item that the client gets.
ROUND_TRIPS = {
    "custom": (
        CUSTOM,
        ToolCall("apply_patch", json.dumps({"input": PATCH})),
        {"type": "custom_tool_call", "name": "apply_patch", "input": PATCH},
    ),
    "namespace": (
        SPACE,
        ToolCall("sky__weather", '{"city": "Oslo"}'),
        {
            "type": "function_call",
            "namespace": "sky",
            "name": "weather",
            "arguments": '{"city": "Oslo"}',
        },
    ),
    "custom in a namespace": (
        SPACE,
        ToolCall("sky__apply_patch", json.dumps({"input": PATCH})),
        {"type": "custom_tool_call", "namespace": "sky", "name": "apply_patch", "input": PATCH},
    ),
}
round_trips = pytest.mark.parametrize(
    ("tool", "call", "item"), ROUND_TRIPS.values(), ids=list(ROUND_TRIPS)
)


@pytest.fixture
def api():
    return "chat"


async def respond(http, **fields):
    answer = await http.post("/v1/responses", json={"model": "m"} | fields, headers=IN_CHAT)
    assert answer.is_success, answer.text
    return events_in(answer.text) if fields.get("stream") else answer.json()


def offered(request):
    return {tool["function"]["name"]: tool["function"] for tool in request.body["tools"]}


async def test_a_custom_tool_is_a_function_of_one_string(http, provider):
    await respond(http, input="Hi", tools=[CUSTOM])

    function = offered(provider.requests[0])["apply_patch"]
    properties = function["parameters"]["properties"]
    assert {name: each["type"] for name, each in properties.items()} == {"input": "string"}
    assert function["parameters"]["required"] == ["input"]
    assert "Edit files" in function["description"]


@pytest.mark.parametrize("in_the_input", [False, True])
async def test_a_namespace_is_a_prefix_of_its_tools_names(http, provider, in_the_input):
    item = {"type": "additional_tools", "id": "at_1", "role": "developer", "tools": [SPACE]}

    await respond(
        http, **{"input": [item, HI]} if in_the_input else {"input": [HI], "tools": [SPACE]}
    )

    assert list(offered(provider.requests[0])) == ["sky__weather", "sky__apply_patch"]


@round_trips
async def test_a_call_comes_back_as_its_tool_was_offered(http, provider, tool, call, item):
    provider.queue(call)

    response = await respond(http, input="Hi", tools=[tool])

    (got,) = response["output"]
    assert (item | {"call_id": call.id}).items() <= got.items()
    assert ok(await http.get(f"/v1/responses/{response['id']}"))["output"] == [got]


@round_trips
async def test_a_streamed_call_has_its_type_from_the_start(http, provider, tool, call, item):
    provider.queue(call)

    events = await respond(http, input="Hi", tools=[tool], stream=True)

    added, done = (e["item"] for e in events if e["type"].startswith("response.output_item."))
    assert (added["type"], added["name"], added["id"]) == (item["type"], item["name"], done["id"])
    assert item.items() <= done.items()
    assert events[-1]["response"]["output"] == [done]
    assert "".join(e.get("delta", "") for e in events) == item.get("input", call.arguments)


@round_trips
@pytest.mark.parametrize("resent", [False, True], ids=["continued", "resent"])
async def test_the_model_gets_its_call_back_as_it_made_it(http, provider, tool, call, item, resent):
    provider.queue(call)
    first = await respond(http, input=[HI], tools=[tool])
    result = {"type": f"{item['type']}_output", "call_id": call.id, "output": "Done"}

    if resent:
        await respond(http, input=[HI, *first["output"], result], tools=[tool])
    else:
        await respond(http, input=[result], previous_response_id=first["id"], tools=[tool])

    _, called, answered = provider.requests[1].body["messages"]
    (function,) = (each["function"] for each in called["tool_calls"])
    assert function["name"] == call.name
    assert json.loads(function["arguments"]) == json.loads(call.arguments)
    assert answered == {"role": "tool", "tool_call_id": call.id, "content": "Done"}
    assert len(ok(await http.get(f"{CHAT}/messages?branch=all"))["items"]) == 4
    await require_exact_replay(http, provider)


async def test_a_hosted_tool_that_is_only_offered_is_left_out_with_a_note(http, provider):
    await respond(http, input="Hi", tools=[{"type": "web_search"}, WEATHER])

    assert list(offered(provider.requests[0])) == ["weather"]
    opening = next(e for e in ok(await http.get(f"{CHAT}/events"))["items"] if "turn_id" in e)
    assert "web_search" in str(opening["data"]["wire"]["left_out"])


async def test_no_tool_settings_are_sent_if_no_tool_is_left(http, provider):
    settings = {"tool_choice": "auto", "parallel_tool_calls": True}

    await respond(http, input="Hi", tools=[{"type": "web_search"}], **settings)

    assert not provider.requests[0].body.keys() & {"tools", *settings}


async def test_a_hosted_tool_that_is_demanded_is_refused(http, provider):
    search = {"type": "web_search"}
    body = {"model": "m", "input": "Hi", "tools": [search], "tool_choice": search}

    answer = await http.post("/v1/responses", json=body)

    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "untranslatable")


@pytest.mark.parametrize("resent", [False, True], ids=["continued", "resent"])
async def test_an_image_in_a_result_follows_the_results_as_the_users(http, provider, resent):
    provider.queue(ToolCall("weather", id="a"), ToolCall("weather", id="b"))
    first = await respond(http, input=[HI], tools=[WEATHER])
    seen = [{"type": "input_text", "text": "A map"}, {"type": "input_image", "image_url": IMAGE}]
    results = [
        {"type": "function_call_output", "call_id": "a", "output": seen},
        {"type": "function_call_output", "call_id": "b", "output": "Rain"},
    ]

    if resent:
        await respond(http, input=[HI, *first["output"], *results], tools=[WEATHER])
    else:
        await respond(http, input=results, previous_response_id=first["id"], tools=[WEATHER])

    messages = provider.requests[1].body["messages"]
    assert [message["role"] for message in messages[:4]] == ["user", "assistant", "tool", "tool"]
    assert "A map" in str(messages[2])
    assert [message["role"] for message in messages if IMAGE in str(message)] == ["user"]
    await require_exact_replay(http, provider)


async def test_the_limit_on_output_has_the_name_that_the_model_takes(http, provider):
    names = dict.fromkeys(["gpt-5", "gpt-5.1-codex", "o1", "o4-mini"], "max_completion_tokens")
    names |= dict.fromkeys(["gpt-4o", "qwen3", "olmo-2"], "max_tokens")

    for model, name in names.items():
        await respond(http, input="Hi", model=model, max_output_tokens=50)

        limits = {k: v for k, v in provider.requests[-1].body.items() if k.startswith("max_")}
        assert limits == {name: 50}, model


async def test_a_continuation_keeps_the_tools_that_came_in_an_item(ask, provider):
    tools = {"type": "additional_tools", "role": "developer", "tools": [SPACE]}
    first = await ask(input=[tools, HI])
    choice = {"type": "function", "name": "weather"}
    await ask(input="And now?", previous_response_id=first.id, tool_choice=choice)

    before, after = (request.body for request in provider.requests)
    assert len(before["tools"]) == 2
    assert after["tools"] == before["tools"]
    assert after["tool_choice"]["function"] == {"name": "sky__weather"}
