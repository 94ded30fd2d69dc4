import json

import httpx
import pytest

from chatledger.analytics.export import Export
from chatledger_services.gateway.auth import middleware
from tests.access.callers import bearer, key, make_key, ok, token
from tests.gateway.client import CHAT, follow, problem, said
from tests.rig.commands import run


async def test_revoking_ends_a_key_its_tokens_and_its_streams_on_another_gateway(start_gateway):
    here, there = await start_gateway(), await start_gateway()
    made = await make_key(here, "producer")
    apps = bearer(made["key"])
    adas = await token(there, headers=apps)

    async with follow(there, apps) as stream:
        ok(await here.delete(f"/api/keys/{made['id']}"))
        assert (await stream.rest())[-1].json["code"] == "unauthorized"

    for headers in (apps, adas):
        problem(await there.get(f"{CHAT}/events", headers=headers), 401)


async def test_revoking_a_key_breaks_off_its_download(http, monkeypatch):
    made, chunks = await make_key(http, "analyst"), Export.chunks
    ok(await http.post(f"{CHAT}/messages", json=said("a secret")))

    async def after_the_revocation(export):
        ok(await http.delete(f"/api/keys/{made['id']}"))
        async for chunk in chunks(export):
            yield chunk

    monkeypatch.setattr(Export, "chunks", after_the_revocation)
    monkeypatch.setattr(middleware, "_RECHECK_SECONDS", 0)
    async with http.stream("GET", "/api/export", headers=bearer(made["key"])) as download:
        assert download.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):
            await anext(download.aiter_bytes())


async def test_a_limited_admin_makes_sees_and_revokes_only_keys_within_its_projects(http):
    wide, shops = await make_key(http, "admin"), await key(http, "admin", projects=["shop"])

    for projects in (None, ["shop", "bank"]):
        body = {"name": "wider", "roles": ["producer"], "projects": projects}
        problem(await http.post("/api/keys", json=body, headers=shops), 403)
    problem(await http.delete(f"/api/keys/{wide['id']}", headers=shops), 404)
    [listed] = ok(await http.get("/api/keys", headers=shops))["items"]
    assert {*listed} == {"id", "name", "roles", "projects", "user", "created_at", "last_used_at"}


async def test_a_key_is_the_actor_and_gives_v1_its_project_with_no_database(start_gateway):
    http = await start_gateway(database_url="sqlite:////dev/null/views.db")
    shops = await key(http, "producer", projects=["shop"])

    answer = await http.post("/v1/chat/completions", json=said("Hi"), headers=shops)

    named = answer.headers["X-Conversation-Id"]
    assert named.startswith("anonymous:shop:")
    events = ok(await http.get(f"/api/conversations/{named}/events"))["items"]
    assert {event["actor"] for event in events} == {"app"}


async def test_a_key_made_on_the_command_line_works_and_is_stored_hashed(http, ledger, nats_url):
    made = json.loads(run("keys", "create", "billing", "--json", "--nats-url", nats_url).stdout)

    ok(await http.post(f"{CHAT}/messages", json=said("Hi"), headers=bearer(made["key"])))
    stored = await ledger._parts.vault.get("apikey", made["id"])
    assert made["key"][-48:] not in str(stored)


async def test_a_key_cannot_pass_for_one_of_the_ledgers_own_actors(http):
    for name in ("retention", "cli:root"):
        problem(await http.post("/api/keys", json={"name": name, "roles": ["admin"]}), 400)


async def test_a_usage_key_scrapes_metrics_and_reads_no_text(http):
    ok(await http.post(f"{CHAT}/turns", json={"content": "Hi"}))
    prometheus = await key(http, "usage")

    page = (await http.get("/metrics", headers=prometheus)).raise_for_status().text

    assert "chatledger_turns_total" in page
    assert "shop" not in page
    for path in (f"{CHAT}/messages", "/api/status"):
        problem(await http.get(path, headers=prometheus), 403)
