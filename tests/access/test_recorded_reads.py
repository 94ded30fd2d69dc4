"""Who read what."""

import asyncio

import pytest

import chatledger
from chatledger.audit import reads
from chatledger.core import Core
from chatledger.domain.ids import key_of
from chatledger.errors import Quarantined, ViewUnavailable
from chatledger.log.log import Log
from chatledger.views.reader import ViewReader
from chatledger_services.gateway.app import RULES
from tests.access.callers import bearer, key, make_key, ok, token
from tests.access.test_every_route import routes  # noqa: F401
from tests.audit.conftest import patient_turns  # noqa: F401
from tests.audit.story import ask
from tests.gateway.client import CHAT, problem, said

ID = "ada:shop:first"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,c2VzYW1l"}}
SHOW_NO_TEXT = {
    *("GET …/turns", "GET …/usage", "GET …/verify", "GET /api/usage", "GET /api/reads"),
    *("GET /api/holds", "GET /api/keys", "GET /api/projects", "GET /api/projects/{project}"),
    *(
        "GET /api/status",
        "GET /metrics",
        "GET …/receipt",
        "GET /v1/models",
        "GET /v1/models/{name}",
    ),
}
"""Any other GET route must record a read, so a new one fails here until it does."""
WRITES_THAT_SHOW_TEXT = {
    "PATCH …/metadata": {"values": {}},
    "PATCH /api/profile": {"add": ["Likes tea"]},
    "POST /api/tokens": {"user": "ada", "project": "shop"},
    "POST /v1/responses/{id}/cancel": {},
    "POST /v1/conversations/{id}": {},
    "DELETE /v1/conversations/{id}/items/{item}": {},
    "POST …/pop": {},
}


async def recorded(http, **query):
    return ok(await http.get("/api/reads", params=query))["items"]


async def test_no_route_shows_text_and_leaves_no_trace(http, routes):  # noqa: F811
    question = {"role": "user", "content": [IMAGE, {"type": "text", "text": "open sesame"}]}
    ok(await http.post(f"{CHAT}/messages", json={"messages": [question]}))
    ask_ = {"input": "sesame", "model": "scripted", "conversation": ID}
    response = ok(await http.post("/v1/responses", json=ask_))["id"]
    turn = ok(await http.post(f"{CHAT}/turns", json=said("sesame")))["turn_id"]
    item = ok(await http.get(f"/v1/conversations/{ID}/items"))["data"][0]["id"]
    query = {"project": "shop", "user": "ada", "q": "sesame"}
    query |= {"projectId": "shop", "userId": "ada", "sessionId": "first"}
    short = {route.replace("/api/conversations/{id}", "…"): route for route in routes}
    gets = [name for name, route in short.items() if name[:3] == "GET" and RULES[route].roles]

    for name in [*gets, *WRITES_THAT_SHOW_TEXT]:
        made, route = await make_key(http, "admin"), short[name]
        method, path = route.split()
        named = response if "responses" in path else ID
        answer = await http.request(
            method,
            path.format(id=named, project="shop", message=1, index=0, item=item, name="m"),
            params={k: v for k, v in query.items() if k in routes[route]},
            headers=bearer(made["key"])
            | ({"Last-Event-ID": f"{turn}.0"} if "stream" in path else {}),
            json=WRITES_THAT_SHOW_TEXT.get(name),
        )
        found = await recorded(http, conversation=ID, actor=f"key-{made['id']}")
        if name in SHOW_NO_TEXT:
            assert ("sesame" in answer.text, found) == (False, []), name
        else:
            assert [each["via"] for each in found] == [route], (name, answer.text)


async def test_a_caller_and_a_conversation_are_recorded_once_a_minute(http, monkeypatch):
    for each in (ID, "bob:shop:first"):
        ok(await http.post(f"/api/conversations/{each}/messages", json=said("Hi")))
    auditor, namesake = await key(http, "auditor"), await key(http, "analyst")

    await asyncio.gather(*(http.get(f"{CHAT}/messages", headers=auditor) for _ in range(5)))
    ok(await http.get("/api/conversations", headers=auditor))
    ok(await http.get(CHAT, headers=namesake))
    monkeypatch.setattr(reads, "QUIET_SECONDS", 0)
    ok(await http.get(f"{CHAT}/window", headers=auditor))

    found = await recorded(http)
    assert [[each["id"][:3] for each in read["conversations"]] for read in found] == [
        *(["ada"], ["ada"], ["bob", "ada"], ["ada"])
    ]
    assert await recorded(http, user="bob") == found[2:3]
    assert await recorded(http, since=found[1]["time"], until=found[0]["time"]) == found[1:2]
    first = ok(await http.get("/api/reads?limit=3"))
    assert first["items"] + await recorded(http, cursor=first["next"]) == found
    problem(await http.get("/api/reads?cursor=x"), 400)
    ok(await http.delete("/api/users/bob"))
    (erased,) = await recorded(http, conversation="bob:shop:first")
    assert erased["conversations"][0] == {"key": key_of("bob:shop:first"), "id": None}


async def test_a_feed_is_recorded_as_a_range_and_again_if_it_goes_back(http):
    ok(await http.post(f"{CHAT}/messages", json=said("Hi")))
    cursors = [ok(await http.get("/api/events?project=shop"))["next"]]
    analyst = await key(http, "analyst")

    for _ in range(3):
        ok(await http.post(f"{CHAT}/messages", json=said("Hi")))
        query = {"project": "shop", "cursor": cursors[-1]}
        cursors.append(ok(await http.get("/api/events", params=query, headers=analyst))["next"])
    ok(await http.get("/api/events?project=shop", headers=analyst))

    assert [each["range"] for each in await recorded(http, actor="app", user="ada")] == [
        {"project": "shop"},
        {"project": "shop", "cursor": cursors[0]},
    ]
    assert await recorded(http, conversation="ada:bank:first") == []


@pytest.mark.parametrize("path", ["prompts", "replay", "bundle"])
async def test_recalled_text_counts_as_a_read_of_its_source(http, ledger, path):
    await ledger.conversation("ada:shop:old").add("My tea is oolong")
    await ledger.projects.put("shop", {"memory": {"recall": True}})
    await ledger.recall(project="shop", user="ada", q="tea")
    await ask(ledger.conversation(ID), "Which tea is mine?")

    assert (await http.get(f"{CHAT}/{path}")).is_success

    assert len(await recorded(http, conversation="ada:shop:old")) == 1


async def test_a_read_that_cannot_be_recorded_is_refused_and_chat_goes_on(http, monkeypatch):
    producer, auditor = await key(http, "producer"), await key(http, "auditor")
    browser = await token(http, headers=producer)

    async def refuse(*_, **__):
        raise Quarantined("the record of acts is damaged")

    with monkeypatch.context() as patch:
        patch.setattr(Core, "record_act", refuse)
        for headers in (producer, browser, None):
            ok(await http.post(f"{CHAT}/turns", json=said("sesame"), headers=headers))
        for path in (f"{CHAT}/messages", "/api/conversations"):
            for headers in (producer, browser):
                assert "sesame" in (await http.get(path, headers=headers)).text
            refusal = problem(await http.get(path, headers=auditor), 503)
            assert refusal["code"] == "read_not_recorded"

    ok(await http.get(f"{CHAT}/messages", headers=auditor))
    assert len(await recorded(http)) == 1


async def test_the_usage_role_sees_usage_and_nothing_else(http):
    ok(await http.post(f"{CHAT}/turns", json=said("sesame")))
    usage = await key(http, "usage")

    assert ok(await http.get("/api/usage", headers=usage))["totals"]["turns"] == 1
    problem(await http.get(CHAT, headers=usage), 403)
    allowed = {route for route, rule in RULES.items() if "usage" in rule.roles}
    short = {route.replace("/api/conversations/{id}", "…") for route in allowed}
    assert short - SHOW_NO_TEXT == {"DELETE /api/session"}


async def test_the_library_lists_a_users_reads_on_every_database(nats_url, database_url):
    async with chatledger.connect(nats_url=nats_url, database_url=database_url) as ledger:
        for each in (ID, "bob:shop:first"):
            await ledger.conversation(each).add("Hi")
            await ledger._parts.read_log.record(reads.Reader("tool", "its page"), [key_of(each)])

        (read,) = (await ledger.reads(user="ada")).items

    assert (read.actor, [each.id for each in read.conversations]) == ("tool", [ID])


async def test_reads_are_found_without_opening_the_others(nats_url, database_url, monkeypatch):
    opened, open_record = [], Log.open

    def counted(log, record, *args, **kwargs):
        opened.append(record.seq)
        return open_record(log, record, *args, **kwargs)

    async def down(*_):
        raise ViewUnavailable("the database is down")

    async def readers(**query):
        first = await ledger.reads(limit=2, **query)
        rest = await ledger.reads(cursor=first.next, **query) if first.next else None
        return [read.actor for read in (*first.items, *(rest.items if rest else ()))]

    async def read(actor, what):
        await ledger._parts.read_log.record(reads.Reader(actor, "its page"), what)

    monkeypatch.setattr(reads, "_LOOKED_UP", 2)
    async with chatledger.connect(nats_url=nats_url, database_url=database_url) as ledger:
        await ledger.conversation(ID).add("Hi")
        await read("listed", [key_of(ID)])
        for actor, *whose in (("all",), ("hers", None, "ada"), ("his", None, "bob")):
            await read(actor, reads.ReadRange.of(*whose))
        await read("one", reads.ReadRange.of(conversation=ID))
        for number in range(50):
            await read("other", [key_of(f"bob:shop:{number}")])
        await ledger.catch_up()
        await read("latest", [key_of(ID)])
        hers = ["latest", "one", "hers", "all", "listed"]
        monkeypatch.setattr(Log, "open", counted)

        assert await readers(conversation=ID) == await readers(user="ada") == hers
        assert await readers(actor="his") == ["his"]
        assert len(set(opened)) < 12
        monkeypatch.setattr(ViewReader, "read_stale", down)
        assert await readers(conversation=ID) == hers
