"""A step of a long session costs what is new in it, and what is new is still checked."""

import json

import pytest

from chatledger.audit.bundle_reader import open_bundle
from tests.access.callers import ok
from tests.contract.apis import relayed, spelled
from tests.gateway.client import CHAT, pages
from tests.rig.provider import ToolCall

MARKER = {"cache_control": {"type": "ephemeral"}}


def steps(api, count):
    """The history of an agent that has called a tool so many times."""
    calls = (api.tool_step(f"call_{number}", f"result {number}") for number in range(count))
    return [{"role": "user", "content": "Begin"}, *(entry for step in calls for entry in step)]


def as_it_is(api, history):
    return api.asking(*history)


def respelled(api, history):
    """SDKs send an answer back with fields that the provider never sent."""
    is_answer = lambda entry: entry.get("role") == "assistant" or "arguments" in entry  # noqa: E731
    return api.asking(*(each | {"status": None} if is_answer(each) else each for each in history))


def with_moving_marker(api, history):
    return api.asking(*history[:-1], history[-1] | MARKER)


def with_the_time(api, history):
    return api.instructed(api.asking(*history), f"You help.\nThe time is {len(history):04}.")


async def all_of(http, what, **params):
    return [item for page in await pages(http, f"{CHAT}/{what}", **params) for item in page]


async def require_exact_replay(http, provider, tmp_path):
    sent = [request.body for request in provider.requests]
    assert [prompt["body"] for prompt in await all_of(http, "prompts")] == sent
    (tmp_path / "bundle.zip").write_bytes((await http.get(f"{CHAT}/bundle")).content)
    with open_bundle(tmp_path / "bundle.zip") as bundle:
        assert [each.body async for each in bundle.conversation("ada:shop:first").prompts()] == sent


@pytest.mark.parametrize("spell", [as_it_is, respelled, with_moving_marker, with_the_time])
async def test_a_request_is_recorded_in_the_same_size_at_any_step(
    api, http, provider, spell, tmp_path
):
    """The session is joined at step 600, which is past all that the state holds."""
    numbers = [*range(25), *range(600, 610)]
    for number in numbers:
        provider.queue(ToolCall("look", id=f"call_{number}"))
        ok(await api.post(http, spell(api, steps(api, number))))

    events = await all_of(http, "events", limit=500)
    sizes = [len(json.dumps(each["data"])) for each in events if each["type"] == "model.requested"]
    assert max(sizes[-4:]) <= sizes[24] + 50, sizes
    messages = await all_of(http, "messages", branch="all", limit=500)
    assert sum(each["role"] != "system" for each in messages) == 2 * numbers[-1] + 2
    await require_exact_replay(http, provider, tmp_path)


@relayed
async def test_a_history_may_have_more_messages_than_one_request_may_add(api, http, provider):
    too_many = await api.post(http, api.asking(*steps(api, 5100)))
    assert (too_many.status_code, provider.requests) == (413, [])

    for number in (2600, 5100, 5101):
        provider.queue(ToolCall("look", id=f"call_{number}"))
        ok(await api.post(http, api.asking(*steps(api, number))))

    assert ok(await http.get(CHAT))["message_count"] == 2 * 5101 + 2
    assert ok(await http.get(f"{CHAT}/verify"))["ok"]


@pytest.mark.parametrize("at", [0, 21, 41], ids=["start", "middle", "end"])
@pytest.mark.parametrize(
    "bad",
    [
        b'{"role": "user", "content": "checked", "content": "sent"}',
        b'{"role": "user", "content": [{"type": "text", "text": "a", "text": "b"}]}',
        b"7",
    ],
    ids=["key", "inner key", "number"],
)
async def test_a_bad_entry_is_refused_though_the_rest_was_resent(api, http, provider, bad, at):
    for number in (19, 20):
        ok(await api.post(http, api.asking(*steps(api, number))))
    history = steps(api, 20)
    history[at : at + 1] = [{"here": 1}]
    body = spelled(api.asking(*history)).replace(spelled({"here": 1}), bad)

    for _ in range(2):
        assert (await api.post(http, body)).status_code == 400

    assert len(provider.requests) == 2


@pytest.mark.parametrize("first", [False, True])
async def test_a_history_that_is_given_twice_is_refused_though_one_was_resent(
    api, http, provider, first
):
    body = spelled(api.asking(*steps(api, 20)))
    ok(await api.post(http, body))
    other = b'"%b": [{"role": "user", "content": "unseen"}]' % api.history.encode()

    twice = b"{%b, %b" % (other, body[1:]) if first else b"%b, %b}" % (body[:-1], other)

    assert "duplicate key" in (await api.post(http, twice)).text
    assert len(provider.requests) == 1
