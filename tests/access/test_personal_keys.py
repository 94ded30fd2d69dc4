"""A producer's key for one person."""

import asyncio
import json

import pytest

from chatledger.domain.ids import admin_record
from chatledger_services.gateway.app import RULES
from chatledger_services.gateway.auth.rules import ScopeSource
from tests.access.callers import bearer, log_in, ok
from tests.access.test_every_route import NAME_NO_PROJECT, OPEN, bodies, call, routes
from tests.gateway.client import problem, said
from tests.rig.commands import run
from tests.rig.responses_provider import ResponsesProvider

__all__ = ["routes"]

SCOPES = pytest.mark.parametrize("projects", [None, ["shop"]], ids=["everywhere", "in one project"])
TOUCH_NO_USER = {
    *("GET /v1/models", "GET /v1/models/{name}", "POST /v1/embeddings", "POST /v1/moderations"),
    "GET /api/projects/{project}",
}


@pytest.fixture
def provider():
    with ResponsesProvider() as scripted:
        yield scripted


@pytest.fixture
async def http(start_gateway):
    return await start_gateway(provider_api="chat,responses")


async def make_key(http, user="ada", projects=None, name="laptop"):
    body = {"name": name, "roles": ["producer"], "projects": projects, "user": user}
    return ok(await http.post("/api/keys", json=body))


async def key_of(http, user="ada", projects=None):
    return bearer((await make_key(http, user, projects))["key"])


async def test_its_calls_are_the_persons_whoever_they_name(http):
    adas = await key_of(http, "https://id.example/ada") | {"X-User-Id": "bob"}
    bob = {"user": "bob", "safety_identifier": "bob", "metadata": {"user_id": "bob"}}
    question = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    simple = {"userId": "bob", "projectId": "shop", "sessionId": "simple", "q": "Hi"}

    for path, body in {
        "/v1/chat/completions": said("Hi") | bob,
        "/v1/responses": {"input": "Hi"} | bob,
        "/v1/conversations": {"metadata": bob["metadata"]},
        "/api/chat": {"id": "page", "messages": [question], "user": "bob"},
    }.items():
        (await http.post(path, json=body, headers=adas)).raise_for_status()
    (await http.get("/api/chat/stream", params=simple, headers=adas)).raise_for_status()

    listed = ok(await http.get("/api/conversations"))["items"]
    assert [item["user"] for item in listed] == ["https:%2F%2Fid.example%2Fada"] * 5
    own = await http.get("/api/conversations?user=https://id.example/ada", headers=adas)
    assert len(ok(own)["items"]) == 5


@SCOPES
async def test_each_route_serves_the_person_and_shows_nothing_of_another(http, routes, projects):
    ok(await http.post("/api/conversations/bob:shop:first/messages", json=said("secret")))
    adas = await key_of(http, projects=projects)

    for route in [each for each in routes if each not in OPEN | {"DELETE /api/session"}]:
        rule = RULES[route]
        is_hers = "producer" in rule.roles and rule.reach is not ScopeSource.LEDGER
        own = await call(http, route, routes[route], adas)
        assert (own.status_code != 403) == is_hers, route
        assert own.status_code != 500, route
        if route not in NAME_NO_PROJECT | TOUCH_NO_USER | {"GET /api/chat/stream"}:
            real, absent = [
                await call(http, route, routes[route], adas, user, "shop", bodies(user, "shop"))
                for user in ("bob", "nobody")
            ]
            assert (real.status_code, real.text) == (403, absent.text), route


@SCOPES
async def test_lists_search_and_recall_hold_only_the_persons_own(http, projects):
    for user in ("ada", "bob"):
        path = f"/api/conversations/{user}:shop:first/messages"
        ok(await http.post(path, json=said(f"the parcel of {user}")))
    adas = await key_of(http, projects=projects)

    for path in (
        "/api/conversations",
        "/api/conversations?user=bob&user=ada",
        "/api/search?q=parcel",
        "/api/recall?project=shop&q=parcel",
    ):
        found = str(ok(await http.get(path, headers=adas)))
        assert "ada:shop:first" in found, path
        assert "bob" not in found, path


async def test_another_persons_responses_and_conversations_are_unknown(http, provider):
    adas, bobs = await key_of(http), await key_of(http, "bob")
    response = ok(await http.post("/v1/responses", json={"input": "Hi"}, headers=bobs))
    conversation = ok(await http.post("/v1/conversations", headers=bobs))

    for path in (f"/v1/responses/{response['id']}", f"/v1/conversations/{conversation['id']}"):
        assert (await http.get(path, headers=adas)).status_code == 404
        ok(await http.get(path, headers=bobs))
    for body in ({"previous_response_id": response["id"]}, {"conversation": conversation["id"]}):
        answer = await http.post("/v1/responses", json={"input": "And?"} | body, headers=adas)
        assert answer.status_code in (400, 404)
    assert len(provider.requests) == 1


@pytest.mark.parametrize("allowed", [[], ["*"]], ids=["unlisted", "under a pattern"])
async def test_an_id_that_the_provider_gave_to_another_person_opens_nothing(
    http, provider, allowed
):
    ok(await http.put("/api/projects/default", json={"upstream_ids": allowed}))
    adas, bobs = await key_of(http), await key_of(http, "bob")
    response = ok(await http.post("/v1/responses", json={"input": "Hi"}, headers=bobs))
    item = response["output"][0]
    file = {"role": "user", "content": [{"type": "file", "file": {"file_id": item["id"]}}]}
    uses = [
        ("/v1/responses", {"input": [{"type": "item_reference", "id": item["id"]}]}),
        ("/v1/responses", {"input": [item]}),
        ("/v1/responses", {"input": "And?", "previous_response_id": response["id"]}),
        ("/v1/responses", {"input": "Hi", "prompt": {"id": item["id"]}}),
        ("/v1/chat/completions", {"messages": [file]}),
        ("/api/conversations/{}:default:own/messages", {"messages": [file]}),
    ]

    for path, body in uses:  # His uses come first, so that they are in every cache.
        ok(await http.post(path.format("bob"), json=body, headers=bobs))
    sent = len(provider.requests)
    for path, body in [*uses, ("/v1/responses/input_tokens", uses[0][1])]:
        refusal = await http.post(path.format("ada"), json=body, headers=adas)
        assert refusal.status_code in (400, 404), body
        assert "was not recorded" in refusal.text or "no stored response" in refusal.text
    assert len(provider.requests) == sent

    ok(await http.put("/api/projects/default", json={"upstream_ids": [item["id"]]}))
    ok(await http.post("/v1/chat/completions", json={"messages": [file]}, headers=adas))


async def test_its_login_and_its_tokens_are_the_persons_too(http, browser):
    client = await log_in(await browser(http), key=(await make_key(http))["key"])

    assert ok(await client.get("/api/session"))["user"] == "ada"
    assert ok(await client.post("/api/projects/shop/visit"))["user"] == "ada"
    ok(await client.post("/api/tokens", json={"user": "ada", "project": "shop"}))
    problem(await client.post("/api/tokens", json={"user": "bob", "project": "shop"}), 403)


@pytest.mark.parametrize(
    ("roles", "user", "cause"),
    [
        (["admin"], "ada", "producer"),
        (["producer", "analyst"], "ada", "producer"),
        (["producer"], "", "user must be"),
        (["producer"], "a\nb", "must not hold"),
        (["producer"], "anonymous", "one person"),
    ],
)
async def test_only_a_producers_key_can_be_a_persons(http, roles, user, cause):
    made = await http.post("/api/keys", json={"name": "k", "roles": roles, "user": user})

    assert cause in problem(made, 400)["detail"]
    assert ok(await http.get("/api/keys"))["items"] == []


async def test_the_command_line_makes_one_and_lists_whose_it_is(http, nats_url):
    def keys(*arguments):
        return asyncio.to_thread(run, "keys", *arguments, "--nats-url", nats_url)

    made = json.loads((await keys("create", "laptop", "--user", "ada", "--json")).stdout)

    assert "laptop  (user ada)" in (await keys("list")).stdout
    problem(await http.get("/api/conversations/bob:shop:1", headers=bearer(made["key"])), 403)


async def test_erasing_the_person_ends_their_keys_and_leaves_no_name(http, ledger):
    graces = bearer((await make_key(http, "grace", name="graces-laptop"))["key"])
    bobs = await key_of(http, "bob")
    ok(await http.post("/v1/chat/completions", json=said("Hi"), headers=graces))

    ok(await http.delete("/api/users/grace"))

    problem(await http.get("/api/conversations", headers=graces), 401)
    ok(await http.get("/api/conversations", headers=bobs))
    assert [key["user"] for key in ok(await http.get("/api/keys"))["items"]] == ["bob"]
    acts = str([event async for event in ledger._parts.events.read(admin_record(), 0)])
    assert "key.revoked" in acts
    assert "grace" not in acts
