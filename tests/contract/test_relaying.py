"""The provider gets what the client sent, and the client gets what the provider sent."""

import json

import anthropic
import openai
import pytest

from tests.access.callers import ok
from tests.contract.apis import Chat, ResponsesOverChat, only, relayed, spelled, streamed_or_not
from tests.contract.conftest import recorded
from tests.rig.provider import Status


def odd_request(api, **fields):
    body = {"zebra": {"b": None, "a": []}} | api.asking("Café", "Yes?", api.unknown(), **fields)
    return b' {"top_p":1.50e-1,\n\t' + spelled(body)[1:] + b"\n"


@relayed
@streamed_or_not
async def test_the_provider_gets_the_clients_bytes(api, http, provider, stream):
    usage = {"stream_options": {"include_usage": True}} if stream and type(api) is Chat else {}
    sent = odd_request(api, stream=stream, **usage)

    assert (await api.post(http, sent)).status_code == 200

    assert [request.content for request in provider.requests] == [sent]


@only(Chat())
@pytest.mark.parametrize("given", [{}, {"stream_options": {"novel": 1}}], ids=["none", "others"])
async def test_a_chat_stream_only_gains_a_request_for_usage(api, http, provider, given):
    sent = odd_request(api, stream=True, **given)

    answer = await api.post(http, sent)

    (request,) = provider.requests
    options = given.get("stream_options", {}) | {"include_usage": True}
    assert request.body == json.loads(sent) | {"stream_options": options}
    assert spelled(request.body["messages"]) in request.content
    assert b"1.50e-1" in request.content
    assert "prompt_tokens" not in answer.text


@only(Chat())
async def test_a_message_may_have_an_unknown_role(api, http, provider):
    sent = spelled(api.asking({"role": "narrator", "content": "Night falls"}, "Hello", "Hi"))

    ok(await api.post(http, sent))

    assert provider.requests[0].content == sent


@relayed
async def test_the_client_gets_the_providers_frames(api, http, provider):
    frames = api.frames(api.answer()[0])
    provider.queue(frames)

    answer = await api.post(http, api.asking(stream=True))

    assert answer.content == frames
    assert answer.headers["content-type"].startswith("text/event-stream")


@relayed
async def test_the_client_gets_the_providers_body(api, http, provider):
    body = spelled({"novel": 1} | api.answer()[1])
    provider.queue(Status(200, body=body))

    assert (await api.post(http)).content == body


@relayed
async def test_the_query_is_passed_on(api, http, provider):
    ok(await api.post(http, params={"beta": "true"}))

    assert provider.requests[0].path == f"{api.path}?beta=true"


@streamed_or_not
@pytest.mark.parametrize("status", [400, 529])
async def test_a_providers_error_keeps_its_status_and_body(api, http, provider, status, stream):
    """A translation keeps the error, and not the fields beside it."""
    error = api.error("Not today") | (
        {"request_id": "req_1"} if type(api) is not ResponsesOverChat else {}
    )
    provider.queue(Status(status, body=error))

    answer = await api.post(http, api.asking(stream=stream))

    assert (answer.status_code, answer.json()) == (status, error)
    assert [turn["status"] for turn in await recorded(http, "turns")] == ["failed"]


async def test_a_provider_can_tell_the_sdk_not_to_retry(api, http, provider):
    provider.queue(Status(500, {"x-should-retry": "false"}, api.error("Never")))

    async with api.sdk(http, max_retries=2) as sdk:
        with pytest.raises((openai.InternalServerError, anthropic.InternalServerError)):
            await api.call(sdk)

    assert len(provider.requests) == 1
