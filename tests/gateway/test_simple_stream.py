from tests.gateway.client import problem, streaming
from tests.rig.provider import Cut, Gate

URL = "/api/chat/stream?userId=ada&projectId=shop&sessionId=first&q=Hi"


def listen(http, last_id=None):
    return streaming(http, "GET", URL, headers={"Last-Event-ID": last_id} if last_id else {})


async def test_each_delta_arrives_intact_but_for_carriage_returns(http, provider):
    texts = ["  two", "\n\n", " a\u2028\x00\nevent: done\n", "b\r\nc\rd\r", "\ne"]
    gates = [Gate() for _ in texts]
    provider.queue(*(step for pair in zip(texts, gates, strict=True) for step in pair))
    received = []
    async with listen(http) as stream:
        for gate in gates:
            received += [sent.data for sent in await stream.until("delta")]
            gate.open()
        [done] = await stream.rest()

    assert received == [*texts[:3], "b\nc\nd\n", "e"]
    assert (done.event, done.json) == ("done", {"status": "completed"})


async def test_a_reconnect_resumes_and_never_asks_twice(start_gateway, provider):
    one, other = await start_gateway(), await start_gateway()
    provider.queue(first := Gate(), "Hel", second := Gate(), "lo")

    async with listen(one) as stream:
        opening = await stream.next()
    first.open()
    async with listen(other, opening.id) as stream:
        [start] = await stream.until("delta")
    second.open()
    async with listen(one, start.id) as stream:
        end, done = await stream.rest()

    assert (start.data, end.data) == ("Hel", "lo")
    assert (await other.get(URL, headers={"Last-Event-ID": done.id})).status_code == 204
    problem(await one.get(URL, headers={"Last-Event-ID": "7"}), 400)
    assert len(provider.requests) == 1


async def test_done_says_why_a_turn_failed(http, provider):
    provider.queue("Hel", Cut())
    async with listen(http) as stream:
        delta, done = await stream.rest()

    assert delta.data == "Hel"
    assert (done.json["status"], done.json["reason"]) == ("failed", "provider_error")


async def test_a_head_request_asks_nothing(http):
    response = await http.head(URL)

    assert (response.status_code, response.headers["allow"]) == (405, "GET")
    assert (await http.get("/api/status")).json()["log"]["commits"] == 0
