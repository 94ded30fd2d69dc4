"""Each call is one turn, whose record is what the provider got and what it said."""

import json

import pytest

from tests.access.callers import ok
from tests.contract.apis import (
    HERE,
    NOVEL,
    Chat,
    Messages,
    Responses,
    ResponsesOverChat,
    only,
    relayed,
    streamed_or_not,
)
from tests.contract.conftest import history, recorded
from tests.gateway.client import CHAT, streaming
from tests.rig.provider import Gate, Status
from tests.rig.waiting import eventually

RETRY = {"x-stainless-retry-count": "1"}
CAPTION = NOVEL["hologram"]["caption"]
SECRET = "the-users-mcp-credential"
MCP_SERVER = {"type": "url", "name": "mail", "url": "https://mail.invalid/mcp"}
MCP_TOOL = {"type": "mcp", "server_label": "mail", "server_url": "https://mail.invalid/mcp"}


async def require_exact_replay(http, provider):
    prompts = await recorded(http, "prompts")
    assert [prompt["body"] for prompt in prompts] == [sent.body for sent in provider.requests]
    assert ok(await http.get(f"{CHAT}/verify"))["ok"]


@streamed_or_not
async def test_replay_gives_what_the_provider_got(api, http, provider, stream):
    provider.queue("Hello")
    provider.queue("Goodbye")

    await api.post(http, api.asking("Hi", stream=stream, temperature=0.5))
    await api.post(http, api.asking("Hi", "Hello", "Bye", stream=stream))

    assert [text for _, text in await history(http, "all")] == ["Hi", "Hello", "Bye", "Goodbye"]
    await require_exact_replay(http, provider)


@pytest.mark.parametrize("headers", [{}, RETRY], ids=["repeat", "retry"])
async def test_the_same_request_gets_another_answer_to_its_question(api, http, provider, headers):
    provider.queue("Heads")
    provider.queue("Tails")

    await api.post(http)
    again = await api.post(http, headers=headers)

    assert "Tails" in again.text
    assert [text for _, text in await history(http, "all")] == ["Hi", "Heads", "Tails"]
    assert await history(http) == [("user", "Hi"), ("assistant", "Tails")]


@only(Chat(), Responses(), ResponsesOverChat())
async def test_a_second_yes_is_a_new_turn_though_its_first_try_failed(api, http, provider):
    outage = [Status(503)] * 3  # The request, and the two probes that find nothing to blame.
    for script in ("Sure?", *outage, "Done"):
        provider.queue(script)

    first, failed, second = [
        await api.ask_with_ledger_history(http, "yes", headers) for headers in ({}, {}, RETRY)
    ]

    assert (first.status_code, failed.status_code, "Done" in second.text) == (200, 503, True)
    said = [text for _, text in await history(http) if text]
    assert (said[:3], said[-1]) == (["yes", "Sure?", "yes"], "Done")
    assert [turn["status"] for turn in await recorded(http, "turns")].count("completed") == 2


async def test_a_client_that_leaves_cancels_the_turn_and_its_text_is_kept(api, http, provider):
    provider.queue("Half an", Gate(), " answer")

    async with streaming(http, "POST", api.path, json=api.asking(stream=True), headers=HERE) as s:
        while "Half an" not in ((await s.next()).data or ""):
            pass
        assert (await history(http))[-1] == ("assistant", "Half an")

    async def is_cancelled():
        return (await recorded(http, "messages"))[-1]["status"] == "cancelled"

    await eventually(lambda: provider.requests[0].closed)
    await eventually(is_cancelled)
    assert await history(http) == [("user", "Hi"), ("assistant", "Half an")]


@relayed
async def test_an_unknown_item_is_recorded_whole_and_not_as_the_assistants(api, http, provider):
    for novel in (NOVEL, NOVEL | {"hologram": "another"}):
        ok(await api.post(http, api.asking("Hi", "Hello", api.unknown(novel))))

    messages = await recorded(http, "messages", branch="all")
    roles = [message["role"] for message in messages if CAPTION in json.dumps(message)]
    assert len(roles) == 1
    assert roles != ["assistant"]
    await require_exact_replay(http, provider)


@relayed
@streamed_or_not
async def test_an_unknown_part_of_an_answer_is_kept_apart_from_its_text(
    api, http, provider, stream
):
    events, whole = api.answer()
    provider.queue(api.frames(events) if stream else Status(200, body=whole))

    await api.post(http, api.asking(stream=stream))

    answer = (await recorded(http, "messages"))[-1]
    assert (answer["content"], answer["status"]) == ("Café", "completed")
    assert CAPTION in json.dumps(answer)


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "fields"),
    [
        (Messages(), {"mcp_servers": [MCP_SERVER | {"authorization_token": SECRET}]}),
        (Responses(), {"tools": [MCP_TOOL | {"authorization": SECRET}]}),
        (Responses(), {"tools": [MCP_TOOL | {"headers": {"X-Key": SECRET}}]}),
    ],
    ids=["authorization_token", "authorization", "headers"],
)
async def test_an_mcp_credential_is_sent_and_never_stored(api, http, provider, fields, stream):
    """The scripted Responses provider repeats the request's tools in its answer."""
    body = api.asking(stream=stream, **fields)

    assert (await api.post(http, body)).status_code == 200

    assert provider.requests[0].body == body
    for what in ("events", "prompts", "messages"):
        assert SECRET not in json.dumps(await recorded(http, what))
    assert "mail.invalid" in json.dumps(await recorded(http, "prompts"))
    assert ok(await http.get(f"{CHAT}/verify"))["ok"]
