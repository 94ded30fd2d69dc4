"""Every route of the OpenAPI document, with every kind of credential."""

import re

import pytest

from chatledger_services.gateway.app import RULES
from chatledger_services.gateway.auth.rules import ScopeSource
from tests.access.callers import bearer, key, make_token, ok, register, session_of, token
from tests.gateway.client import KEY, problem, said

ROLES = ("producer", "auditor", "analyst", "admin")
OPEN = {
    "GET /healthz",
    "GET /readyz",
    "GET /api/session",
    "POST /api/session",
    "POST /api/accounts",
    "GET /api/projects/{project}/page",
    "POST /api/projects/{project}/visit",
}
FOR_BROWSERS = {
    *("GET /api/conversations", "GET …", "GET …/events", "GET …/messages", "POST …/messages"),
    *("GET …/messages/{message}/siblings", "POST …/turns", "POST …/cancel", "POST …/switch"),
    *("POST …/feedback", "POST …/close", "POST …/remove", "PUT …/title"),
    *("GET …/messages/{message}/attachments/{index}", "GET /api/search"),
    *("GET /api/chat/stream", "POST /api/chat", "GET /api/chat/{id}/stream"),
    *("GET /api/chat/{id}/messages", "POST /api/chat/{id}/stop"),
}
NAME_NO_PROJECT = {
    *("GET /api/projects", "GET /api/keys", "DELETE /api/keys/{id}", "DELETE /api/holds/{id}"),
    *("DELETE /api/session", "PUT /api/session/password", "POST /v1/conversations"),
    *("GET /v1/responses/{id}", "DELETE /v1/responses/{id}"),
    *("POST /v1/responses/{id}/cancel", "GET /v1/responses/{id}/input_items"),
}


@pytest.fixture
async def routes(http):
    """Each route, and the names of the parameters that it takes."""
    paths = ok(await http.get("/openapi.json"))["paths"]
    found = {
        f"{method.upper()} {path}": {
            p["name"] for p in each.get("parameters", ()) if p["in"] == "query"
        }
        for path in paths
        for method, each in paths[path].items()
    }
    return dict(sorted(found.items(), key=lambda item: item[0] == "DELETE /api/session"))


def call(client, route, takes, headers, user="ada", project="shop", body=None):
    """Names the user and the project in each place where a route might look for them."""
    method, template = route.split()
    conversation = f"{user}:{project}:first"
    names = {"id": conversation, "project": project, "user": user, "turn": "t", "message": 1}
    query = {"project": project, "user": user, "projectId": project, "userId": user}
    if body:
        query |= {"sessionId": "first", "q": "Hi"}
    return client.request(
        method,
        template.format(**names, name="org/model", item="i", index=0),
        params={k: v for k, v in (query | {"dry_run": True}).items() if k in takes},
        headers=headers | {"X-Conversation-Id": conversation},
        json=(body or {}).get(route, {"unknown": 1}),
    )


def bodies(user, project):
    question = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    return {
        "POST /api/chat": {"id": f"{user}:{project}:first", "messages": [question]},
        "POST /v1/responses": {"input": "Hi"},
        "POST /v1/responses/compact": {"input": "Hi"},
        **dict.fromkeys(
            ("POST /v1/chat/completions", "POST /v1/messages", "POST /v1/messages/count_tokens"),
            said("Hi") | {"model": "m"},
        ),
        "POST /api/holds": {"project": project},
        "POST /api/tokens": {"user": user, "project": project},
        "POST /api/keys": {"name": "wider", "roles": ["admin"], "projects": [project]},
        "PUT /api/projects/{project}": {},
    }


async def test_the_table_lists_every_route_and_opens_only_these(routes):
    def having(test):
        return {r.replace("/api/conversations/{id}", "…") for r in routes if test(RULES[r].roles)}

    assert set(routes) - RULES.keys() == set()
    assert having(lambda roles: not roles) == OPEN
    assert having(lambda roles: "user" in roles) == FOR_BROWSERS
    for reader in ("auditor", "analyst"):
        allowed = having(lambda roles, reader=reader: reader in roles)
        assert {route for route in allowed if route[:3] != "GET"} == {"DELETE /api/session"}


async def test_each_route_admits_exactly_the_roles_of_its_rule(http, browser, routes):
    client, owner = await browser(http), await register(await browser(http))
    ok(await owner.put("/api/projects/eves", json={}))
    callers = [(None, {}), (None, bearer("wrong")), (None, {"Authorization": KEY})]
    callers += [(role, await key(http, role)) for role in ROLES]
    callers += [("user", await token(http))]
    callers += [("user", {"Cookie": f"chatledger_token={await make_token(http)}"})]

    for route in [route for route in routes if route not in OPEN]:
        rule = RULES[route]
        for role, headers in callers:
            status = (await call(client, route, routes[route], headers)).status_code
            if role is None or ("Cookie" in headers and not rule.cookies):
                assert status == 401, route
            elif role not in rule.roles or route == "PUT /api/session/password":
                assert status == 403, (route, role)
            else:
                assert status not in (401, 403, 500), (route, role)
        status = (
            await call(client, route, routes[route], session_of(owner), project="eves")
        ).status_code
        refused = rule.reach is ScopeSource.LEDGER or not rule.cookies
        assert (status in (401, 403)) == refused, route


async def test_nothing_out_of_scope_is_reached_or_shown_to_exist(http, browser, routes):
    client, owner = await browser(http), await register(await browser(http))
    for theirs in ("ada:bank", "bob:shop"):
        ok(await http.post(f"/api/conversations/{theirs}:first/messages", json=said("secret")))
    ok(await http.put("/api/projects/bank", json={"system_prompt": "secret"}))
    await key(http, "producer", projects=["idle"])
    adas = await token(http)
    tries = [
        (await key(http, *ROLES, projects=["shop"]), ("ada", "bank"), ("ada", "idle")),
        (session_of(owner), ("ada", "bank"), ("ada", "idle")),
        (adas, ("ada", "bank"), ("ada", "idle")),
        (adas, ("bob", "shop"), ("nobody", "shop")),
    ]

    for route in set(routes) - OPEN - NAME_NO_PROJECT:
        for headers, real, absent in tries:
            one, other = [
                await call(client, route, routes[route], headers, *at, bodies(*at))
                for at in (real, absent)
            ]
            assert one.status_code in (401, 403), route
            assert one.text == other.text, route


async def test_lists_hold_only_the_credentials_own(http):
    for each in ("ada:shop", "bob:shop", "ada:bank"):
        ok(await http.post(f"/api/conversations/{each}:first/messages", json=said("Hi")))
        ok(await http.put(f"/api/projects/{each[4:]}", json={}))
    shops = await key(http, "auditor", projects=["shop"])

    async def listed(headers, query=""):
        page = ok(await http.get(f"/api/conversations?{query}", headers=headers))
        return {item["id"][:8] for item in page["items"]}

    assert await listed(await token(http)) == {"ada:shop"}
    assert await listed(shops, "project=bank&project=shop") == {"ada:shop", "bob:shop"}
    for path in ("/api/projects", "/api/events", "/api/export?format=jsonl&table=messages"):
        response = await http.get(path, headers=shops)
        assert "shop" in response.text
        assert "bank" not in response.text
    problem(await http.get("/api/export?conversation=ada:bank:first", headers=shops), 403)
    two = await key(http, "auditor", projects=["shop", "other"])
    assert "`project`" in problem(await http.get("/api/conversations", headers=two), 403)["detail"]
    problem(await http.get("/no/such/route", headers=shops), 403)


async def test_the_reference_needs_no_key_and_no_script(http, browser):
    client = await browser(http)
    page, document = await client.get("/docs"), await client.get("/openapi.json")

    assert "POST /api/tokens" in page.text
    assert "<code>expires_at</code><td>answer" in page.text
    assert "<code>snippet</code><td>each item" in page.text
    assert "<script" not in page.text
    named = set(re.findall(r"#/components/schemas/(\w+)", document.text))
    assert "MemoryPolicy" in named
    assert named <= document.json()["components"]["schemas"].keys()
