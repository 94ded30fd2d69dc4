import openai
import pytest

from chatledger.log.log import Log
from tests.access.callers import register
from tests.access.conftest import browser
from tests.responses.conftest import CHAT, IN_CHAT, history, passed_through, sdk_of, translated
from tests.rig.provider import Reasoning

__all__ = ["browser"]


async def key_for(http, project):
    made = await http.post(
        "/api/keys", json={"name": "k", "roles": ["producer"], "projects": [project]}
    )
    return made.json()["key"]


async def require_closed(client, response_id):
    responses = client.responses
    for call in (
        responses.retrieve,
        responses.cancel,
        responses.delete,
        responses.input_items.list,
    ):
        with pytest.raises(openai.NotFoundError):
            await call(response_id)
    with pytest.raises(openai.BadRequestError, match="no stored response"):
        await responses.create(model="m", input="And?", previous_response_id=response_id)


async def test_a_response_that_is_not_stored_is_only_recorded(client, ask, http):
    await require_closed(client, (await ask(input="Hi", store=False)).id)
    assert len(await history(http)) == 2


async def test_a_deleted_response_is_closed_at_every_gateway(client, ask, http, start_gateway, api):
    response = await ask(input="Hi")
    async with sdk_of(await start_gateway(provider_api=api)) as other:
        await other.responses.delete(response.id)
    await require_closed(client, response.id)
    assert len(await history(http)) == 2


async def test_an_erased_conversation_takes_its_responses_along(client, ask, http):
    response = await ask(input="Hi")
    assert (await http.delete(CHAT)).is_success
    await require_closed(client, response.id)


async def test_ids_open_nothing_for_another_project(ask, http, provider):
    response = await ask(input="Hi")
    async with sdk_of(http, await key_for(http, "bank")) as stranger:
        await require_closed(stranger, response.id)
        with pytest.raises(openai.NotFoundError):
            await stranger.responses.create(model="m", input=[{"id": response.output[0].id}])
        with pytest.raises(openai.PermissionDeniedError):
            await stranger.responses.create(model="m", input="Hi", conversation="ada:shop:first")
    assert len(provider.requests) == 1


@passed_through
async def test_upstream_ids_must_be_the_projects_own(ask, http, provider):
    def part(**fields):
        return {"input": [{"role": "user", "content": [fields]}]}

    uses = [
        {"input": [{"type": "reasoning", "id": "up_1", "summary": []}]},
        {"input": [{"type": "image_generation_call", "id": "up_1"}]},
        {"input": [{"type": "mcp_approval_response", "approval_request_id": "up_1"}]},
        part(type="input_file", file_id="up_1"),
        part(type="input_image", file_id="up_1"),
        {"tools": [{"type": "file_search", "vector_store_ids": ["up_1"]}]},
        {"tools": [{"type": "code_interpreter", "container": "up_1"}]},
        {"tools": [{"type": "code_interpreter", "container": {"file_ids": ["up_1"]}}]},
        {"prompt": {"id": "up_1"}},
    ]
    for use in uses:
        with pytest.raises(openai.NotFoundError, match="upstream_ids"):
            await ask(**{"input": "Hi"} | use)
    assert provider.requests == []

    await http.put("/api/projects/shop", json={"upstream_ids": ["up_*"]})
    for use in uses:
        await ask(**{"input": "Hi"} | use)


@passed_through
async def test_a_container_belongs_to_the_project_that_got_it(client, ask, provider):
    provider.queue(Reasoning("Hm"), {"type": "code_interpreter_call", "container_id": "cntr_1"})
    await ask(input="Plot it")
    tools = [{"type": "code_interpreter", "container": "cntr_1"}]

    await ask(input="Again", tools=tools)
    with pytest.raises(openai.NotFoundError, match="cntr_1"):
        await client.responses.create(model="m", input="Again", tools=tools)


@passed_through
async def test_a_file_that_came_by_another_route_is_not_sent(client, http, provider):
    message = {"role": "user", "content": [{"type": "file", "file": {"file_id": "file_1"}}]}
    await http.post(f"{CHAT}/messages", json={"messages": [message]})
    with pytest.raises(openai.NotFoundError, match="file_1"):
        await client.responses.create(model="m", input="Read it", conversation="ada:shop:first")
    assert provider.requests == []


@passed_through
async def test_a_chain_that_began_at_the_provider_stays_there(ask, http, provider):
    await http.put("/api/projects/shop", json={"upstream_ids": ["resp_old"]})
    first = await ask(input="One", previous_response_id="resp_old")
    await ask(input="Two", previous_response_id=first.id)

    sent = [(each.body["previous_response_id"], each.body["input"]) for each in provider.requests]
    assert sent == [("resp_old", "One"), (first.id, "Two")]
    assert len(await history(http)) == 4


@passed_through
async def test_only_the_operator_allows_an_id(start_gateway, browser, monkeypatch, api):
    monkeypatch.setenv("CHATLEDGER_OPEN_REGISTRATION", "true")
    operator, settings = await start_gateway(), {"upstream_ids": ["vs_1"]}
    eve = await register(await browser(operator))
    assert (await eve.put("/api/projects/hers", json={})).status_code == 200
    assert (await eve.put("/api/projects/hers", json=settings)).status_code == 403
    await operator.put("/api/projects/hers", json=settings)
    assert (await eve.put("/api/projects/hers", json=settings)).status_code == 200


async def test_input_items_are_paged(client, ask, provider):
    provider.queue("Hello")
    first = await ask(input="Hi")
    second = await ask(input="More", previous_response_id=first.id)
    pages = client.responses.input_items.list(second.id, limit=2)

    assert [item.content[0].text async for item in pages] == ["More", "Hello", "Hi"]


async def test_a_limited_key_names_only_its_projects_files_on_any_route(http, provider):
    said = [{"role": "user", "content": [{"type": "file", "file": {"file_id": "file_1"}}]}]
    items = [{"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}]
    ways = [
        ("/v1/chat/completions", {"model": "m", "messages": said}),
        (f"{CHAT}/turns", {"messages": said}),
        (f"{CHAT}/turns", {"content": said[0]["content"]}),
        (f"{CHAT}/messages", {"messages": said}),
        ("/v1/conversations", {"items": items}),
        ("/v1/conversations/ada:shop:first/items", {"items": items}),
    ]
    limited = {"Authorization": f"Bearer {await key_for(http, 'shop')}"}
    assert (await http.post(ways[0][0], json=ways[0][1], headers=IN_CHAT)).is_success
    for path, body in ways:
        refusal = await http.post(path, json=body, headers=limited)
        assert (refusal.status_code, "upstream_ids" in refusal.text) == (404, True)
    assert len(provider.requests) == 1

    await http.put("/api/projects/shop", json={"upstream_ids": ["file_1"]})
    for path, body in ways:
        assert (await http.post(path, json=body, headers=limited)).is_success


@pytest.mark.parametrize(("method", "path"), [("POST", f"{CHAT}/remove"), ("DELETE", CHAT)])
async def test_an_item_goes_with_its_conversation(client, ask, http, provider, method, path):
    item = (await ask(input="Hi")).output[0]
    assert (await http.request(method, path)).is_success
    with pytest.raises(openai.NotFoundError):
        await client.responses.create(model="m", input=[{"id": item.id}])
    assert len(provider.requests) == 1


async def test_an_old_response_is_fetched_without_the_turns_around_it(client, ask, monkeypatch):
    ids = [(await ask(input=f"Question {n}", temperature=0.5)).id for n in range(20)]
    await client.responses.delete(ids[-1])
    await client.responses.retrieve(ids[0])
    opened, open_record = [], Log.open

    def counted(log, record, *args, **kwargs):
        opened.append(record.seq)
        return open_record(log, record, *args, **kwargs)

    monkeypatch.setattr(Log, "open", counted)
    response = await client.responses.retrieve(ids[10])

    assert (response.id, response.status) == (ids[10], "completed")
    assert len(opened) < 8
    await client.responses.delete(ids[10])
    await require_closed(client, ids[10])


@translated
async def test_an_old_response_keeps_the_params_that_it_was_given(client, ask):
    given = [0.1, 0.1, 0.9, 0.9]
    ids = [(await ask(input="Hi", temperature=each)).id for each in given]
    assert [(await client.responses.retrieve(each)).temperature for each in ids] == given
