"""An item that carries its content is the client's. Only references are guarded."""

import json

import openai
import pytest

from tests.access.callers import make_key
from tests.responses.conftest import (
    CHAT,
    WEATHER,
    history,
    passed_through,
    require_exact_replay,
    sdk_of,
    translated,
)
from tests.rig.provider import Gate, Reasoning, Status, ToolCall
from tests.rig.waiting import eventually

HI = {"type": "message", "role": "user", "content": "Hi"}
SAID = [{"type": "output_text", "text": "Hello"}]
EFFORT = {"type": "configuration_update", "reasoning": {"effort": "high"}}
TRIGGER = {"type": "compaction_trigger"}
OWN_ITEMS = [
    {"type": "additional_tools", "id": "at_1", "role": "developer", "tools": [WEATHER]},
    HI | {"id": "msg_1"},
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
    {"type": "message", "id": "msg_2", "role": "assistant", "content": SAID},
    {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "weather", "arguments": "{}"},
    {"type": "function_call_output", "id": "fco_1", "call_id": "c", "output": "Rain"},
    {"type": "tool_search_output", "id": "tso_1", "call_id": "s", "tools": [WEATHER]},
    {"type": "agent_message", "id": "amsg_1", "author": "/root", "content": SAID},
    {"type": "compaction_trigger", "id": "ct_1"},
]


@passed_through
async def test_whole_items_pass_with_the_clients_own_ids(ask, http, provider):
    await ask(input=OWN_ITEMS, store=False)

    assert provider.requests[0].body["input"] == OWN_ITEMS
    await require_exact_replay(http, provider)


@passed_through
async def test_a_setting_is_not_stored_as_something_that_a_person_said(ask, http, provider):
    said = [HI]
    for added in ([], [EFFORT, HI | {"content": "Think"}], [TRIGGER], [HI, TRIGGER]):
        provider.queue(answer := f"Answer {len(said)}")
        await ask(input=(said := said + added), store=False)
        said = [*said, {"role": "assistant", "content": answer}]

    stored = await history(http, "all")
    assert stored == await history(http)
    assert [text for role, text in stored if role == "user"] == ["Hi", "Think", "Hi"]
    assert [json.loads(text) for role, text in stored if role == "developer"] == [EFFORT, TRIGGER]
    await require_exact_replay(http, provider)


@passed_through
async def test_a_setting_keeps_its_place_after_an_earlier_response(ask, provider):
    first = await ask(input="Hi")

    await ask(input=[TRIGGER], previous_response_id=first.id)

    assert provider.requests[-1].body["input"][-1] == TRIGGER


@passed_through
async def test_a_result_needs_no_call_id(ask, http, provider):
    items = [HI, {"type": "function_call_output", "name": "notify", "output": "The build is done"}]

    await ask(input=items)

    assert provider.requests[0].body["input"] == items
    await require_exact_replay(http, provider)


@passed_through
async def test_a_whole_item_cannot_take_an_id_that_another_project_got(ask, http, provider):
    provider.queue(Reasoning("Secret"), "Hello")
    items = [item.to_dict() for item in (await ask(input="Hi")).output]
    bank = await make_key(http, "producer", projects=["bank"])

    async with sdk_of(http, bank["key"]) as stranger:
        for item in items:
            with pytest.raises(openai.NotFoundError, match=item["id"]):
                await stranger.responses.create(model="m", input=[HI, item, HI])

    assert len(provider.requests) == 1
    await ask(input=[HI, *items, HI])


async def test_compacting_needs_a_model(http, provider):
    answer = await http.post("/v1/responses/compact", json={"input": [HI]})

    assert (answer.status_code, provider.requests) == (400, [])
    assert "model" in answer.json()["error"]["message"]


async def test_a_response_cancelled_in_the_queue_goes_on_from_its_own_branch(client, ask, provider):
    provider.queue("Hello")
    provider.queue("Answer to A", gate := Gate())
    first = await ask(input="Opening")
    a = await ask(input="Question A", previous_response_id=first.id, background=True)
    await eventually(lambda: gate.arrivals)
    b = await ask(input="Question B", previous_response_id=first.id, background=True)
    assert (await client.responses.cancel(b.id)).status == "cancelled"
    gate.open()

    async def a_is_done():
        return (await client.responses.retrieve(a.id)).status == "completed"

    await eventually(a_is_done)
    await ask(input="Go on", previous_response_id=b.id)

    sent = json.dumps(provider.requests[-1].body)
    texts = ["Opening", "Hello", "Question A", "Answer to A", "Question B", "Go on"]
    assert [text for text in texts if text in sent] == ["Opening", "Hello", "Question B", "Go on"]


@pytest.mark.parametrize("gone", ["deleted", "not stored"])
async def test_a_reference_to_an_item_of_a_closed_response_is_404(client, ask, provider, gone):
    response = await ask(input="Hi", store=gone == "deleted")
    if gone == "deleted":
        await client.responses.delete(response.id)

    with pytest.raises(openai.NotFoundError):
        await ask(input=[HI, {"type": "item_reference", "id": response.output[0].id}, HI])

    assert len(provider.requests) == 1


@pytest.mark.parametrize("order", ["asc", "desc"])
async def test_items_keep_their_ids_while_others_are_deleted(client, provider, order):
    given = [OWN_ITEMS[at].copy() for at in (1, 3, 4, 5)]
    for item in given:
        del item["id"]
    made = await client.conversations.create(items=given)
    provider.queue("Let me look", ToolCall("weather", id="a"), ToolCall("weather", id="b"))
    await client.responses.create(model="m", input=[], conversation=made.id, tools=[WEATHER])
    items = client.conversations.items

    async def listed():
        return [item async for item in items.list(made.id, order=order)]

    left = await listed()
    assert len(left) == 7
    while left:
        await items.delete(left.pop(0).id, conversation_id=made.id)
        assert await listed() == left


@passed_through
async def test_an_id_that_a_caller_had_the_model_write_opens_nothing(ask, provider):
    named = {"file_id": "file-theirs"}
    search = {"type": "tool_search_call", "id": "t", "call_id": "c", "arguments": named}
    listed = {"type": "mcp_list_tools", "id": "l", "tools": [{"annotations": named}]}
    provider.queue(Status(200, body={"id": "r", "status": "completed", "output": [search, listed]}))
    await ask(input="Hi")

    with pytest.raises(openai.NotFoundError, match="file-theirs"):
        await ask(input=[{"role": "user", "content": [{"type": "input_file"} | named]}])


@translated
@pytest.mark.parametrize("prefix", ["msg", "cmp"])
async def test_an_unstored_answer_cannot_be_named_as_a_compaction(ask, prefix):
    first = await ask(input="Hi", store=False)
    item = {"type": "compaction", "id": first.output[0].id.replace("msg", prefix)}

    with pytest.raises(openai.BadRequestError, match="compaction"):
        await ask(input=[item, HI])


@passed_through
async def test_credentials_in_an_item_reach_the_provider_and_not_the_log(
    ask, client, http, provider
):
    policy = {"domain_secrets": [{"domain": "a.test", "name": "KEY", "value": "hunter2"}]}
    shell = {"type": "shell", "environment": {"network_policy": policy}}
    mcp = {"type": "mcp", "authorization": "hunter2", "headers": {"x-key": "hunter2"}}
    item = {"type": "additional_tools", "role": "developer", "tools": [mcp, shell]}
    first = await ask(input="Hi")
    await ask(input=[item, HI], previous_response_id=first.id)
    await client.conversations.items.create("ada:shop:first", items=[item])

    assert item in provider.requests[1].body["input"]
    events = (await http.get(f"{CHAT}/events")).text
    assert "[secret]" in events
    assert "hunter2" not in events
