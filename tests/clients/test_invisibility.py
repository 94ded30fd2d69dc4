"""The checks that every client's test ends with do notice a gateway that shows."""

import json
from dataclasses import replace

import pytest

from tests.clients.invisibility import model_calls, refusals, relay_faults
from tests.rig.provider import chunk, sse
from tests.rig.relay import Exchange

BODY = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
PASSED = {"user-agent": "agent/1", "session-id": "s1"}
FRAMES = [chunk({"content": "Hel"}), chunk({"content": "lo"})]


def encoded(value):
    return json.dumps(value).encode()


SENT = Exchange(
    "POST",
    "/v1/chat/completions?beta=true",
    PASSED | {"cookie": "a=b"},
    encoded(BODY),
    status=200,
    answer_headers={"content-type": "text/event-stream"},
    answer=sse(*FRAMES),
    whole=True,
)
GOT = replace(SENT, headers=PASSED)


def test_asking_for_usage_is_no_fault():
    asking = encoded(BODY | {"stream_options": {"include_usage": True}})
    got = replace(GOT, content=asking, answer=sse(*FRAMES, chunk(choices=[], usage={})))
    assert list(relay_faults([SENT], [got])) == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"content": encoded(BODY | {"model": "n"})}, ".model: 'n' for 'm'"),
        ({"target": "/v1/chat/completions"}, "reached the provider as"),
        ({"headers": {"user-agent": "agent/1"}}, "session-id was dropped"),
        ({"headers": SENT.headers}, "cookie reached the provider"),
        ({"answer": sse(*FRAMES, chunk({"content": "!"}))}, "2 items for 3"),
        ({"answer": sse(FRAMES[0], chunk({"content": "p"}))}, "'lo' for 'p'"),
    ],
)
def test_a_change_on_the_way_is_a_fault(change, fault):
    assert fault in "\n".join(relay_faults([SENT], [replace(GOT, **change)]))


def test_a_second_call_for_one_request_is_a_fault():
    [fault] = relay_faults([SENT], [GOT, replace(GOT)])
    assert "never sent" in fault


@pytest.mark.parametrize("change", [{"status": 404}, {"answer": sse({"error": {"code": "busy"}})}])
def test_a_refusal_is_noticed_also_inside_a_stream(change):
    assert list(refusals([replace(SENT, **change)]))


def test_a_websocket_message_stands_for_its_whole_history():
    def message(response_id, output, **body):
        done = {"type": "response.completed", "response": {"id": response_id, "output": output}}
        content = encoded({"type": "response.create"} | body)
        return Exchange("MESSAGE", "/v1/responses", {}, content, answer=encoded(done))

    calls = model_calls(
        [
            message("r0", [], input=[], generate=False),
            message("r1", ["a1"], input=["q1"], previous_response_id="r0"),
            message("r2", ["a2"], input=["q2"], previous_response_id="r1"),
        ]
    )
    assert [call.body for call in calls] == [{"input": ["q1"]}, {"input": ["q1", "a1", "q2"]}]
