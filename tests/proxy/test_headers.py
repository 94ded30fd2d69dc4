import pytest

from tests.proxy.test_storing_once import user
from tests.rig.provider import Status, chunk

ASKED = {"model": "m", "messages": [user("a")]}
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
RETURNED = {"x-request-id": "req_1", "x-ratelimit-remaining-tokens": "9"}
KEPT_BACK = {"set-cookie": "a=b", "openai-organization": "the operator's"}


async def test_only_the_allowed_headers_reach_the_provider(http, provider):
    allowed = {"traceparent": TRACE, "openai-beta": "x=v2", "x-client-request-id": "mine"}
    others = {"cookie": "a=b", "openai-project": "another", "x-forwarded-user": "ada"}
    await http.post("/v1/chat/completions", json=ASKED, headers=allowed | others)
    await http.post("/v1/chat/completions", json=ASKED)

    first, second = (request.headers for request in provider.requests)
    assert allowed.items() <= first.items()
    assert not others.keys() & first.keys()
    assert not allowed.keys() & second.keys()


@pytest.mark.parametrize("status", [200, 429])
async def test_request_ids_and_rate_limits_come_back(http, provider, status):
    choice = {"index": 0, "message": {"role": "assistant", "content": "b"}, "finish_reason": "stop"}
    body = chunk(object="chat.completion", choices=[choice]) if status == 200 else None
    provider.queue(Status(status, RETURNED | KEPT_BACK, body))
    response = await http.post("/v1/chat/completions", json=ASKED)

    assert response.status_code == status
    assert {name: response.headers[name] for name in RETURNED} == RETURNED
    assert not KEPT_BACK.keys() & response.headers.keys()


async def test_embeddings_pass_through_and_make_no_conversation(client, http, provider):
    vector = {"object": "embedding", "index": 0, "embedding": [0.25, -1.0]}
    provider.queue(Status(200, RETURNED, {"object": "list", "model": "e", "data": [vector]}))
    answer = await client.embeddings.create(model="e", input=["a"], encoding_format="float")

    assert answer.data[0].embedding == [0.25, -1.0]
    assert (provider.requests[0].path, provider.requests[0].body["input"]) == (
        "/v1/embeddings",
        ["a"],
    )
    assert (await http.get("/api/conversations")).json()["items"] == []
