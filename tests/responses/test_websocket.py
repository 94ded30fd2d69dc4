"""The Responses API over a WebSocket, as the Open Responses specification has it."""

import json

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.access.callers import bearer, make_key, ok
from tests.gateway.client import KEY
from tests.responses.conftest import (
    CHAT,
    IN_CHAT,
    history,
    passed_through,
    require_exact_replay,
    translated,
)
from tests.rig.provider import Cut, Gate, Status
from tests.rig.waiting import eventually

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
NOT_FOUND = (400, "previous_response_not_found")


def socket_of(http, key=KEY, headers=IN_CHAT):
    url = http.base_url.copy_with(scheme="ws", path="/v1/responses")
    return connect(str(url), additional_headers=bearer(key) | headers, proxy=None)


async def send(socket, text, **fields):
    message = {"type": "response.create", "model": "m", "input": text} | fields
    await socket.send(json.dumps(message))


async def read(socket, until=ENDINGS):
    events = [json.loads(await socket.recv())]
    while events[-1]["type"] not in (*until, "error"):
        events.append(json.loads(await socket.recv()))
    return events


async def completed(socket, text, **fields):
    await send(socket, text, **fields)
    last = (await read(socket))[-1]
    assert last["type"] == "response.completed", last
    return last["response"]


async def refused(socket, text, **fields):
    await send(socket, text, **fields)
    return status_and_code(await read(socket))


def status_and_code(events):
    (envelope,) = events
    assert (envelope["type"], bool(envelope["error"]["message"])) == ("error", True)
    return envelope["status"], envelope["error"]["code"]


def words(request, *known):
    """Those of the known words that the model got, in its order."""
    sent = json.dumps(request.body)
    return sorted((word for word in known if word in sent), key=sent.index)


async def test_a_turn_has_the_events_of_a_stream_and_is_recorded(http, provider):
    provider.queue("Hel", "lo")
    async with socket_of(http) as socket:
        await send(socket, "Hi")
        events = await read(socket)

    assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.completed")
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert "".join(event.get("delta", "") for event in events) == "Hello"
    assert "type" not in provider.requests[0].body
    assert await history(http) == [("user", "Hi"), ("assistant", "Hello")]
    await require_exact_replay(http, provider)


async def test_messages_sent_together_are_answered_one_after_the_other(http, provider):
    provider.queue("First", gate := Gate())
    provider.queue("Second")
    async with socket_of(http, headers={}) as socket:
        await send(socket, "One")
        await send(socket, "Two")
        first = await read(socket, until=["response.output_text.delta"])
        assert len(provider.requests) == 1
        gate.open()
        first, second = first + await read(socket), await read(socket)

    assert ("Second" in str(first), "First" in str(second)) == (False, False)
    assert [events[-1]["type"] for events in (first, second)] == ["response.completed"] * 2


async def test_a_response_that_is_not_stored_goes_on_only_on_its_socket(http, provider):
    provider.queue("Hello")
    provider.queue("Again")
    async with socket_of(http) as socket, socket_of(http) as other:
        first = await completed(socket, "One", store=False)
        going_on = {"previous_response_id": first["id"], "store": False}

        assert await refused(other, "Two", **going_on) == NOT_FOUND
        over_http = await http.post("/v1/responses", json={"model": "m", "input": "2"} | going_on)
        assert over_http.status_code == 400
        second = await completed(socket, "Two", **going_on)
        await completed(socket, "Three", previous_response_id=second["id"], store=False)

    said = ["One", "Hello", "Two", "Again", "Three"]
    assert words(provider.requests[-1], *said) == said
    assert [text for _, text in await history(http, "all")][:-1] == said


async def test_a_stored_response_goes_on_on_any_socket(http, provider):
    provider.queue("Hello")
    async with socket_of(http) as socket:
        first = await completed(socket, "One")
    async with socket_of(http) as other:
        await completed(other, "Two", previous_response_id=first["id"])

    assert words(provider.requests[1], "One", "Hello", "Two") == ["One", "Hello", "Two"]


async def test_a_continuation_that_fails_evicts_its_response(http, provider):
    async with socket_of(http) as socket:
        first = await completed(socket, "One", store=False)
        going_on = {"previous_response_id": first["id"], "store": False}
        provider.queue(Status(503, body={"error": {"message": "Busy", "code": "overloaded"}}))

        assert await refused(socket, "Two", **going_on) == (503, "overloaded")
        assert await refused(socket, "Two", **going_on) == NOT_FOUND

    assert len(provider.requests) == 2


async def test_a_bad_message_gets_an_error_and_the_socket_stays_open(http, provider):
    twice = '{"type": "response.create", "model": "m", "input": "Hi", "input": "Hidden"}'
    async with socket_of(http) as socket:
        for message in ("not JSON", "[]", '{"type": "response.novel"}', twice):
            await socket.send(message)
            status, code = status_and_code(await read(socket))
            assert (status, bool(code)) == (400, True)
        assert await refused(socket, "Hi", previous_response_id="resp_unknown") == NOT_FOUND
        await completed(socket, "Hi")

    assert len(provider.requests) == 1


async def test_the_handshake_needs_a_producers_key(http):
    for key, status in (("wrong", 401), ((await make_key(http, "analyst"))["key"], 403)):
        with pytest.raises(InvalidStatus) as raised:
            await socket_of(http, key)
        assert raised.value.response.status_code == status


async def test_a_revoked_key_starts_no_more_turns(http, provider):
    made = await make_key(http, "producer")
    async with socket_of(http, made["key"]) as socket:
        await completed(socket, "One")
        ok(await http.delete(f"/api/keys/{made['id']}"))

        try:
            status, _ = await refused(socket, "Two")
        except ConnectionClosed:
            status = 401

    assert (status, len(provider.requests)) == (401, 1)


async def test_another_projects_ids_open_nothing_in_any_message(ask, http, provider):
    theirs = await ask(input="Secret")
    bank = (await make_key(http, "producer", projects=["bank"]))["key"]
    async with socket_of(http, bank, headers={}) as socket:
        await completed(socket, "Hi")

        reference = {"type": "item_reference", "id": theirs.output[0].id}
        assert (await refused(socket, [reference]))[0] == 404
        assert await refused(socket, "And?", previous_response_id=theirs.id) == NOT_FOUND
        assert (await refused(socket, "And?", conversation="ada:shop:first"))[0] == 403

    assert len(provider.requests) == 2


@passed_through
async def test_a_file_must_be_the_projects_own_in_any_message(http, provider):
    reading = [{"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}]
    async with socket_of(http) as socket:
        await completed(socket, "Hi")
        assert (await refused(socket, reading))[0] == 404

    assert len(provider.requests) == 1


async def test_a_client_that_leaves_cancels_the_turn(http, provider):
    provider.queue("Hel", Gate())
    async with socket_of(http) as socket:
        await send(socket, "Hi")
        await read(socket, until=["response.output_text.delta"])

    async def is_cancelled():
        return ok(await http.get(f"{CHAT}/messages"))["items"][-1]["status"] == "cancelled"

    await eventually(lambda: provider.requests[0].closed)
    await eventually(is_cancelled)
    assert await history(http) == [("user", "Hi"), ("assistant", "Hel")]


async def test_a_warm_up_calls_no_model_and_can_be_continued(http, provider):
    async with socket_of(http) as socket:
        warm = await completed(socket, "One", generate=False, store=False)
        assert (warm["output"], provider.requests) == ([], [])

        await completed(socket, "Two", previous_response_id=warm["id"], store=False)

    (request,) = provider.requests
    assert words(request, "One", "Two", "generate") == ["One", "Two"]


async def test_an_answer_that_breaks_off_has_one_last_message(http, provider):
    provider.queue("Hel", Cut())
    async with socket_of(http) as socket:
        await send(socket, "One")
        assert (await read(socket))[-1]["type"] == "response.failed"
        assert (await completed(socket, "Two"))["status"] == "completed"


async def test_a_client_that_leaves_messages_waiting_cancels_its_turn(http, provider):
    provider.queue("Hel", Gate())
    async with socket_of(http) as socket:
        for text in "abcd":
            await send(socket, text)
        await read(socket, until=["response.output_text.delta"])

    await eventually(lambda: provider.requests[0].closed)
    assert len(provider.requests) == 1


@translated
async def test_a_compaction_is_asked_for_only_once(http):
    async with socket_of(http) as socket:
        last = await completed(socket, "One", store=False)
        for text, kind in (([{"type": "compaction_trigger"}], "compaction"), ("Two", "message")):
            last = await completed(socket, text, store=False, previous_response_id=last["id"])
            assert [item["type"] for item in last["output"]] == [kind]
