"""What is no turn is passed on without a record, or is answered with 404."""

import pytest

from tests.access.callers import key, make_key, ok
from tests.contract.apis import Chat, Messages, Responses, spelled
from tests.contract.conftest import conversations
from tests.rig.provider import Status

VERSION = {"anthropic-version": "2023-06-01"}
COUNTS = [
    (Responses(), "/v1/responses/input_tokens", {"type": "input_file", "file_id": "file_1"}),
    (
        Messages(),
        "/v1/messages/count_tokens",
        {"type": "document", "source": {"type": "file", "file_id": "file_1"}},
    ),
]


@pytest.mark.parametrize(
    ("api", "headers", "routes"),
    [
        (Chat(), {}, ["POST files", "GET batches/1", "GET chat/completions", "PUT responses"]),
        (Chat(), {}, ["DELETE models/m", "PATCH conversations/1", "POST responses/1/novel"]),
        (Messages(), VERSION, ["POST messages/batches", "GET messages", "GET files"]),
    ],
    ids=["openai", "openai-near-misses", "anthropic"],
)
async def test_a_route_that_is_not_served_is_404_in_the_clients_shape(api, http, headers, routes):
    producer = await key(http, "producer")
    for method, path in map(str.split, routes):
        answer = await http.request(method, f"/v1/{path}", headers=producer | headers)

        assert (answer.status_code, api.is_error(answer.json())) == (404, True), (method, path)
        assert "does not serve" in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("api", "path", "body"),
    [
        (Chat(), "/v1/moderations", {"input": "Café"}),
        (Responses(), "/v1/responses/input_tokens", Responses().asking("Café")),
        (Messages(), "/v1/messages/count_tokens", Messages().asking("Café")),
    ],
    ids=["moderations", "input_tokens", "count_tokens"],
)
async def test_a_call_that_is_no_turn_is_passed_on_and_not_recorded(
    api, http, provider, path, body
):
    provider.queue(Status(200, body={"input_tokens": 11}))
    headers = await key(http, "producer") | {"Content-Type": "application/json"}

    answer = await http.post(path, content=spelled(body), headers=headers)

    assert ok(answer) == {"input_tokens": 11}
    assert [(sent.path, sent.content) for sent in provider.requests] == [(path, spelled(body))]
    assert await conversations(http) == []


async def test_each_sdk_lists_the_models_of_its_own_provider(start_gateway, provider):
    http = await start_gateway(providers={"anthropic": {"base_url": provider.url}})
    secret = (await make_key(http, "producer"))["key"]

    for each, model in ((Chat(), "scripted"), (Messages(), "claude-scripted")):
        async with each.sdk(http) as sdk:
            listed = sdk.with_options(api_key=secret).models.list()
            assert [found.id async for found in listed] == [model]
    assert await conversations(http) == []


@pytest.mark.parametrize(("api", "path", "file"), COUNTS, ids=["input_tokens", "count_tokens"])
async def test_a_count_of_tokens_opens_no_other_projects_file(api, http, provider, path, file):
    ok(await http.put("/api/projects/shop", json={"upstream_ids": ["file_1"]}))
    body = api.asking({"role": "user", "content": [file]})
    bank, shop = [await key(http, "producer", projects=[name]) for name in ("bank", "shop")]

    refused = await http.post(path, json=body, headers=bank)

    assert (refused.status_code, provider.requests) == (404, [])
    ok(await http.post(path, json=body, headers=shop))
