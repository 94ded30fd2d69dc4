import pytest

from chatledger_services.gateway.auth import middleware
from tests.access.callers import bearer
from tests.responses.conftest import CHAT, IN_CHAT, WEATHER, history, passed_through
from tests.rig.provider import Cut, Gate, Reasoning, ToolCall
from tests.rig.responses_provider import event_stream, events_in
from tests.rig.waiting import eventually


async def streamed(http, **fields):
    body = {"model": "m", "input": "Hi", "stream": True} | fields
    return events_in((await http.post("/v1/responses", json=body, headers=IN_CHAT)).text)


async def resumed(http, response_id, after=-1):
    query = {"stream": True, "starting_after": after}
    return events_in((await http.get(f"/v1/responses/{response_id}", params=query)).text)


async def read_to_text(stream):
    seen = [await anext(stream)]
    while seen[-1].type != "response.output_text.delta":
        seen.append(await anext(stream))
    return seen


@pytest.mark.parametrize("background", [False, True])
async def test_another_gateway_tells_the_same_events_again(
    http, start_gateway, provider, api, background
):
    provider.queue(Reasoning("Hm."), "One ", "two 😀 ", "three, and some more", ToolCall("weather"))
    events = await streamed(http, tools=[WEATHER], background=background)
    await streamed(http, input="Something else")
    other, response = await start_gateway(provider_api=api), events[-1]["response"]

    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [item["type"] for item in response["output"]] == [
        "reasoning",
        "message",
        "function_call",
    ]
    assert await resumed(other, response["id"]) == events
    assert await resumed(other, response["id"], 4) == events[5:]
    assert (await other.get(f"/v1/responses/{response['id']}")).json() == response


async def test_a_background_response_outlives_its_reader(client, ask, provider):
    provider.queue("Hel", gate := Gate(), "lo")
    async with await ask(input="Hi", background=True, stream=True) as stream:
        seen = await read_to_text(stream)
    response_id = seen[0].response.id
    so_far = await client.responses.retrieve(response_id)
    rest = await client.responses.retrieve(
        response_id, stream=True, starting_after=seen[-1].sequence_number
    )
    gate.open()
    seen += [event async for event in rest]

    assert (so_far.status, so_far.output_text, so_far.background) == ("in_progress", "Hel", True)
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    assert (seen[-1].response.id, seen[-1].response.output_text) == (response_id, "Hello")


async def test_cancel_keeps_the_text_and_the_chain_goes_on(client, ask, provider):
    provider.queue("Hel", Gate(), "lo")
    queued = await ask(input="Hi", background=True)
    async with await client.responses.retrieve(queued.id, stream=True) as stream:
        await read_to_text(stream)
        cancelled = await client.responses.cancel(queued.id)
        assert [event async for event in stream][-1].response.status == "cancelled"

    assert (queued.status, cancelled.status, cancelled.output_text) == (
        "queued",
        "cancelled",
        "Hel",
    )
    assert await client.responses.cancel(queued.id) == cancelled
    await eventually(lambda: provider.requests[0].closed)
    await ask(input="Go on", previous_response_id=queued.id)
    assert "'Hel'" in str(provider.requests[1].body)


async def test_a_reader_may_leave_at_the_last_event_and_go_on(ask, http):
    async with await ask(input="Hi", stream=True) as stream:
        async for event in stream:
            if event.type == "response.completed":
                break
    await ask(input="More", previous_response_id=event.response.id)

    turns = (await http.get(f"{CHAT}/turns")).json()["items"]
    assert [turn["status"] for turn in turns] == ["completed", "completed"]


@passed_through
async def test_runs_of_pieces_are_told_again_one_by_one(http, provider):
    def pieces(kind, *texts):
        return [{"type": f"response.{kind}.delta", "output_index": 0, "delta": t} for t in texts]

    sent = [
        {"type": "response.created", "response": {"id": "resp_x"}},
        *pieces("output_text", "", "", "a", "é", "", *"b" * 70),
        *pieces("code_interpreter_call_code", "x", " = ", "1"),
        {"type": "response.completed", "response": {"id": "resp_x"}},
    ]
    sent = [event | {"sequence_number": number} for number, event in enumerate(sent)]
    provider.queue(event_stream(*sent))

    assert await streamed(http) == await resumed(http, "resp_x") == sent
    assert await history(http) == [("user", "Hi"), ("assistant", "aé" + "b" * 70)]


async def test_a_reader_that_leaves_cancels_the_response(ask, provider):
    provider.queue("Hel", Gate(), "lo")
    async with await ask(input="Hi", stream=True) as stream:
        await read_to_text(stream)
    await eventually(lambda: provider.requests[0].closed)


async def test_a_stream_that_breaks_ends_as_failed(http, provider):
    provider.queue("Hel", Cut())
    events = await streamed(http)

    assert [event["type"] for event in events[-2:]] == ["error", "response.failed"]
    assert events[-1]["response"]["output"][0]["content"][0]["text"] == "Hel"
    assert await resumed(http, events[0]["response"]["id"]) == events
    assert await history(http) == [("user", "Hi"), ("assistant", "Hel")]


@passed_through
async def test_a_providers_own_failure_and_unknown_events_pass_through(http, provider):
    failed = {"id": "resp_x", "status": "failed", "error": {"code": "x", "message": "No"}}
    sent = [
        {"type": "response.created", "sequence_number": 0, "response": {"id": "resp_x"}},
        {"type": "acme:progress", "sequence_number": 1, "$": {"$$": 1}},
        {"type": "error", "sequence_number": 2, "code": "x", "message": "No", "param": None},
        {"type": "response.failed", "sequence_number": 3, "response": failed},
    ]
    provider.queue(event_stream(*sent))

    assert await streamed(http) == await resumed(http, "resp_x") == sent
    assert (await http.get(f"{CHAT}/turns")).json()["items"][0]["status"] == "failed"


async def test_a_stream_whose_key_is_revoked_ends_in_a_numbered_error(http, provider, monkeypatch):
    monkeypatch.setattr(middleware, "_RECHECK_SECONDS", 0)
    made = (await http.post("/api/keys", json={"name": "app", "roles": ["producer"]})).json()
    provider.queue("Hel", gate := Gate(), "lo", Gate())
    body, text = {"model": "m", "input": "Hi", "stream": True}, ""
    async with http.stream("POST", "/v1/responses", json=body, headers=bearer(made["key"])) as got:
        async for piece in got.aiter_text():
            text += piece
            if '"Hel"' in piece:
                await http.delete(f"/api/keys/{made['id']}")
                gate.open()

    *_, before, last = events_in(text)
    assert (last["type"], last["error"]["code"]) == ("error", "unauthorized")
    assert last["sequence_number"] > before["sequence_number"]
