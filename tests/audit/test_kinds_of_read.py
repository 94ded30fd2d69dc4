"""Each thing that a reader does is a read of its own, and an erasure hides none."""

import asyncio
import json

import chatledger
from chatledger.domain.ids import key_of
from tests.access.callers import key, ok
from tests.gateway.client import CHAT, said

ID = "ada:shop:first"


async def actions(http, **query):
    items = ok(await http.get("/api/reads", params=query))["items"]
    return [each["action"] for each in reversed(items)]


async def test_listing_searching_opening_and_exporting_are_told_apart(http):
    ok(await http.post(f"{CHAT}/messages", json=said("sesame")))
    auditor = await key(http, "auditor")

    for path in (
        *("/api/conversations", "/api/conversations?user=ada", "/api/conversations?text=sesame"),
        *("/api/search?q=sesame", f"{CHAT}/messages", f"{CHAT}/replay", "/api/events"),
        *(f"{CHAT}/bundle", f"{CHAT}/bundle", "/api/report?user=ada", "/api/export?user=ada"),
    ):
        assert (await http.get(path, headers=auditor)).is_success

    done = ["listed", "searched", "opened", "followed", *["exported"] * 4]
    assert await actions(http, conversation=ID) == done


async def test_an_erased_users_readers_are_found_and_her_id_is_nowhere(http, ledger):
    adaline, other = "adaline:shop:1", "bob:shop:1"
    for each in (adaline, other):
        ok(await http.post(f"/api/conversations/{each}/messages", json=said("Hi")))
    call = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    aliased = await http.post(
        "/v1/chat/completions", json=call | {"user": "app", "safety_identifier": "adaline"}
    )
    for each in (adaline, other, aliased.headers["X-Conversation-Id"]):
        ok(await http.get(f"/api/conversations/{each}/messages"))
    assert await actions(http, user="adaline") == ["opened"] * 2

    ok(await http.delete("/api/users/adaline"))
    await ledger.rebuild()

    assert await actions(http, user="adaline") == ["opened"] * 2
    [read] = (await ledger.reads(adaline, user="adaline")).items
    assert [(each.key, each.id) for each in read.conversations] == [(key_of(adaline), None)]
    assert await actions(http, user="bob") == ["opened"]
    kept = [event async for event in ledger.record("ledger:_acts:all").events()]
    kept += [item async for item in ledger._parts.vault.items("*")]
    assert key_of(adaline) in repr(kept)
    assert "adaline" not in repr(kept)


def test_the_commands_name_their_reads(nats_url, command, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)

    async def converse():
        async with chatledger.connect() as ledger:
            await ledger.conversation(ID).add("sesame")
            as_0_2_0 = {"via": "GET /", "credential": None, "conversations": [key_of(ID)]}
            await ledger._parts.record_act("old", "ledger.read", as_0_2_0)

    asyncio.run(converse())
    for line in (
        *("conversations", "search sesame", f"replay {ID}", "export -o b.zip --user ada"),
        *("tail --no-follow", f"erase {ID} --yes"),
    ):
        command(*line.split())

    done = ["followed", "exported", "opened", "searched", "listed", "read"]
    assert [line.split("  ")[2] for line in command("reads", "--user", "ada").splitlines()] == done
    assert [each["action"] for each in json.loads(command("reads", "--json"))["items"]] == done
