from tests.gateway.client import CHAT, ask, problem, text_of
from tests.rig.provider import USAGE, Cut, Gate, Status


async def test_a_json_turn_answers_with_the_whole_message(http, provider):
    response = await http.post(f"{CHAT}/turns", json={"content": "Hi", "params": {"seed": 7}})

    turn = response.json()
    assert turn["message"] == {"role": "assistant", "content": "re: Hi"}
    assert (turn["status"], turn["usage"]) == ("completed", USAGE)
    assert response.headers["x-turn-id"] == turn["turn_id"]
    assert provider.requests[0].body["seed"] == 7


async def test_a_streamed_turn_sends_the_logs_events_as_they_happen(http, provider):
    provider.queue("a\u2028b\r\n\x00\x85", gate := Gate(), "你好")
    async with ask(http) as stream:
        events = await stream.until("turn.delta")
        gate.open()
        events += await stream.rest()

    assert stream.response.headers["x-accel-buffering"] == "no"
    assert text_of(events) == "a\u2028b\r\n\x00\x85你好"
    assert all(len(sent.data.splitlines()) == 1 for sent in events)
    assert [(s.id, s.event) for s in events] == [
        (str(s.json["version"]), s.json["type"]) for s in events
    ]
    assert [sent.json for sent in events] == (await http.get(f"{CHAT}/events")).json()["items"]


async def test_a_models_failure_is_the_turns_status_and_no_http_error(http, provider):
    provider.queue(Status(400))
    refused = await http.post(f"{CHAT}/turns", json={"content": "Hi"})
    provider.queue("Hel", Cut())
    cut = await http.post(f"{CHAT}/turns", json={"content": "Hi"})

    assert (refused.status_code, cut.status_code) == (200, 200)
    assert (refused.json()["status"], refused.json()["error"]["status"]) == ("failed", 400)
    assert (cut.json()["reason"], cut.json()["message"]["content"]) == ("provider_error", "Hel")


async def test_a_repeated_key_attaches_and_other_content_is_refused(http, provider):
    for fields, headers in [({"turn_id": "轮 1"}, {}), ({}, {"Idempotency-Key": "a/b+c=="})]:
        first, again, other = [
            await http.post(f"{CHAT}/turns", json={"content": text} | fields, headers=headers)
            for text in ("Hi", "Hi", "Bye")
        ]
        assert first.json() == again.json()
        assert problem(other, 409)["code"] == "key_reused"
    assert len(provider.requests) == 2


async def test_a_second_send_follows_on_busy(http, provider):
    provider.queue("Hel", Gate())
    async with ask(http) as first:
        await first.until("turn.delta")
        rejected = await http.post(f"{CHAT}/turns", json={"content": "2", "on_busy": "reject"})
        second = await http.post(f"{CHAT}/turns", json={"content": "3", "on_busy": "interrupt"})
        ending = (await first.rest())[-1].json

    assert problem(rejected, 409)["code"] == "busy"
    assert second.json()["status"] == "completed"
    assert (ending["type"], ending["data"]["reason"]) == ("turn.cancelled", "superseded")
