"""A block that stops with `incomplete: true` is no part of the provider's answer."""

import pytest

from tests.anthropic_api.test_messages import asking, assert_replays, items, post
from tests.rig.anthropic_provider import Answer
from tests.rig.provider import ToolCall
from tests.rig.responses_provider import event_stream, events_in


@pytest.mark.parametrize("given", ['{"path": "/tm', '{"path": "/tmp"}', ""])
async def test_an_incomplete_tool_call_is_not_recorded_as_a_whole_one(http, provider, given):
    *events, first, second, stop, ending, end = Answer().play(["Removing", ToolCall("remove")])
    first["delta"]["partial_json"], second["delta"]["partial_json"] = given[:5], given[5:]
    ending["delta"]["stop_reason"] = "max_tokens"
    events += [first, second, stop | {"incomplete": True}, ending, end]
    provider.queue(event_stream(*events))

    got = await post(http, asking(stream=True))

    assert events_in(got.text) == events
    answer = (await items(http, "messages"))[-1]
    assert (answer["content"], answer["finish_reason"]) == ("Removing", "length")
    assert not answer.get("tool_calls")
    assert "remove" in str(await items(http, "events"))
    await assert_replays(http, provider)
