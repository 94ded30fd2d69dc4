"""A search of every file, row and route finds no redacted text, whichever way it came in."""

import json
from functools import reduce

import pytest
from sqlalchemy import MetaData, select

import chatledger
from chatledger.recall.tables import pgvectors, vectors
from tests.access.callers import ok
from tests.audit import second_verifier
from tests.custody.conftest import MASTER
from tests.custody.test_commands import call, two_conversations
from tests.custody.test_redacting import stored
from tests.custody.traces import files_holding
from tests.gateway.client import CHAT, KEY, gateway_over
from tests.recall.conftest import embeddings
from tests.rig.provider import reply_to
from tests.rig.waiting import eventually

__all__ = ["embeddings", "two_conversations"]

SECRET, ID = "xq7zebra xq7marker", "ada:shop:first"
"""Two words, which the provider streams in two deltas, and an index keeps apart."""


def model(request):
    if "New messages" in request.last_user_text:
        return [json.dumps({"facts": [{"text": f"Uses {SECRET}", "sources": [1]}]})]
    return ["Welcome"] if request.last_user_text.endswith("Thanks") else reply_to(request)


def rows(sql):
    tables = MetaData()
    tables.reflect(sql, only=lambda name, _: name not in (pgvectors.name, "search_fts"))
    return repr([sql.execute(select(table)).all() for table in tables.tables.values()])


def vector_keys(sql):
    tables = (pgvectors, vectors) if sql.dialect.has_table(sql, pgvectors.name) else (vectors,)
    return {key for table in tables for key in sql.scalars(select(table.c.text_key))}


async def answers(http, response):
    """What each route that can be read says, by its path."""
    names = {"{message}": "1", "{index}": "0", "{project}": "shop"}
    query = {"project": "shop", "user": "ada", "q": "password", "branch": "all"}
    said = {}
    for route, operations in ok(await http.get("/openapi.json"))["paths"].items():
        names["{id}"] = response if route.startswith("/v1/responses") else ID
        path = reduce(lambda path, name: path.replace(*name), names.items(), route)
        if "get" in operations and "{" not in path and "stream" not in path:
            known = {each["name"] for each in operations["get"].get("parameters", ())}
            params = {name: value for name, value in query.items() if name in known}
            said[path] = (await http.get(path, params=params)).text
    return said


@pytest.mark.parametrize("master", [None, MASTER], ids=["clear", "encrypted"])
@pytest.mark.parametrize("database_url", ["sqlite", "postgresql", "mysql"], indirect=True)
@pytest.mark.usefixtures("embeddings")
async def test_no_file_row_or_route_has_redacted_or_erased_text(provider, database_url, master):
    provider.default = model
    settings = {"database_url": database_url, "encryption_key": master, "admin_key": KEY}
    settings |= {
        "providers": {"own": {"base_url": provider.url}},
        "model": "m",
        "partitions": 1,
    }
    async with (
        chatledger.connect(**settings) as ledger,
        chatledger.connect(**settings) as second,
        gateway_over(ledger) as http,
    ):
        chat, database, here = ledger.conversation(ID), ledger._parts.store.database, {}
        here["X-Conversation-Id"] = ID
        memory = {"profile": True, "summary": {"after": 3, "keep": 1}}
        await ledger.projects.put("shop", {"memory": memory, "provider": "own", "model": "m"})
        for question in (f"{SECRET} is my password", f"{SECRET} is it, yes"):
            await (await chat.send(question)).ending()

        async def is_remembered():
            types = {event.type async for event in chat.events()}
            await ledger.catch_up()
            is_embedded = await database.read(vector_keys)
            return is_embedded and types >= {"summary.created", "profile.updated"}

        with ledger._parts.recall.embedding(None):
            await eventually(is_remembered, timeout=15)
        asked = {"model": "m", "input": f"{SECRET} again", "instructions": f"Know {SECRET}"}
        response = ok(await http.post("/v1/responses", json=asked, headers=here))["id"]
        side = {"model": "m", "messages": [{"role": "user", "content": SECRET}]}
        headers = here | {"X-Chatledger-Side": "true"}
        await http.post("/v1/chat/completions", json=side | {"stream": True}, headers=headers)
        ok(await http.patch(f"{CHAT}/metadata", json={"values": {"note": SECRET}}))
        ok(await http.post(f"{CHAT}/feedback", json={"message_id": 2, "comment": SECRET}))
        await chat.set_state({SECRET: SECRET})
        await chat.set_title(SECRET)
        await second.conversation(ID).window()
        before = [path for path, text in (await answers(http, response)).items() if "xq7" in text]
        embedded = await database.read(vector_keys)
        assert {f"{CHAT}/prompts", "/api/profile", f"/v1/responses/{response}"} <= {*before}
        assert master or "/api/search" in before

        receipt = await http.post(f"{CHAT}/redact", json={"text": SECRET, "reason": "case 7"})

        assert ok(receipt)["messages"][0] == 1
        second_verifier.check_receipt(receipt.text, ok(receipt)["signer"])
        assert not embedded & await database.read(vector_keys)
        after = await answers(http, response)
        assert [path for path, text in after.items() if "xq7" in text] == []
        assert [path for path in before if "[redacted]" not in after[path]] == []
        assert "xq7" not in await database.read(rows) + await stored(ledger)
        assert "xq7" not in repr(await second.conversation(ID).window())
        assert files_holding("xq7zebra") == files_holding("xq7marker") == []
        assert (await (await chat.send("Go on")).ending()).status == "completed"
        assert "xq7" not in repr(provider.requests[-1].body)
        assert (await chat.verify()).ok
        assert (await ledger.verify()).problems == []

        await chat.add(f"{SECRET} once more, with a zq9walrus")
        await http.post("/v1/chat/completions", json=side | {"user": "zq9walrus"}, headers=headers)
        await ledger.catch_up()
        assert "xq7" not in await database.read(rows) + repr(await chat.history())
        assert "zq9walrus" in await stored(ledger)
        await ledger.erase(ID)
        left = await database.read(rows) + await stored(ledger)
        assert ("zq9walrus" in left, ID in left, "xq7" in left) == (False, False, False)
        assert files_holding("zq9walrus") == []
        assert (await ledger.verify()).problems == []


async def test_what_a_model_drew_from_a_message_goes_with_it(ledger, provider):
    provider.default = model
    memory = {"profile": True, "summary": {"after": 3, "keep": 1}}
    await ledger.projects.put("shop", {"memory": memory})
    chat = ledger.conversation(ID)
    for question in (f"{SECRET} is my password", "Thanks"):
        await (await chat.send(question)).ending()

    async def is_remembered():
        return {e.type async for e in chat.events()} >= {"summary.created", "profile.updated"}

    await eventually(is_remembered)

    await ledger.redact(ID, message_id=1)

    assert "xq7" not in await stored(ledger)
    assert "Thanks" in repr((await chat.window()).messages)
    assert (await chat.verify()).ok


@pytest.mark.usefixtures("two_conversations")
def test_the_command_takes_the_text_from_a_pipe_and_verify_names_the_redaction():
    with chatledger.connect_sync() as ledger:
        ledger.conversation("ada:shop:1").add(SECRET)
    assert "--yes" in call("redact", "ada:shop:1", typed=SECRET, code=2).stderr

    done = call("redact", "ada:shop:1", "--yes", "--reason", "case 7", typed=f"{SECRET}\r\n")

    assert done.stdout.startswith("redacted 1 event, with 1 message")
    assert "redacted versions 2 (case 7)" in (told := call("replay", "ada:shop:1").stdout)
    assert "xq7" not in told
    assert "versions 2 were redacted at" in call("verify").stdout


def test_the_command_shows_where_a_text_stands_and_redacts_a_user():
    with chatledger.connect_sync() as ledger:
        for name in ("ada:shop:1", "ada:bank:2"):
            ledger.conversation(name).add(SECRET)

    shown = call("redact", "ada:shop:1", "--dry-run", typed=SECRET).stdout.splitlines()
    assert shown[0] == "would redact ada:shop:1"
    assert shown[1].startswith("it also stands in ada:bank:2")
    done = call("redact", "--user", "ada", "--yes", "--json", typed=SECRET)

    assert sorted(json.loads(line)["project"] for line in done.stdout.splitlines()) == [
        "bank",
        "shop",
    ]
    assert files_holding("xq7zebra") == []
