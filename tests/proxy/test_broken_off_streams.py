import openai
import pytest

from chatledger.turns.intake import MAX_WAITING_CHUNKS
from chatledger_services.gateway.auth import middleware
from tests.rig.provider import Gate
from tests.rig.turns import proxy
from tests.rig.waiting import eventually

ASKED = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}


async def test_a_stream_whose_key_is_revoked_ends_with_an_error(
    http, client, provider, monkeypatch
):
    monkeypatch.setattr(middleware, "_RECHECK_SECONDS", 0)
    made = await http.post("/api/keys", json={"name": "app", "roles": ["producer"]})
    provider.queue("Hel", gate := Gate(), "lo", Gate())
    stream = await client.with_options(api_key=made.json()["key"]).chat.completions.create(**ASKED)
    await anext(stream)

    await http.delete(f"/api/keys/{made.json()['id']}")
    gate.open()

    with pytest.raises(openai.APIError, match="revoked"):
        _ = [chunk async for chunk in stream]


async def test_a_client_that_reads_nothing_holds_up_its_answer_and_then_gets_all(chat, provider):
    count = 6 * MAX_WAITING_CHUNKS
    provider.queue(*["x"] * count)
    answer = await proxy(chat, ASKED)

    await eventually(lambda: provider.requests and provider.requests[0].finished)
    await eventually(
        lambda: answer.owner._intake._waiting >= MAX_WAITING_CHUNKS < answer.sink._unread
    )
    assert answer.sink._unread <= 3 * MAX_WAITING_CHUNKS

    frames = [each async for group in answer.frames() for each in group if not each.is_empty]
    choices = [choice for frame in frames for choice in frame.json()["choices"]]
    assert "".join(choice["delta"].get("content") or "" for choice in choices) == "x" * count
