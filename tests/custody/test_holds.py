"""A hold stands until it is released, whatever else happens."""

import asyncio
import json

import pytest
from sqlalchemy import text

import chatledger
from chatledger.errors import Conflict, Erased, Held, NotFound
from chatledger.store.maintenance import MaintenanceRun
from tests.access.callers import key, ok
from tests.custody.test_commands import call, two_conversations  # noqa: F401
from tests.custody.test_leftovers import damage
from tests.custody.traces import MARKER, files_holding
from tests.gateway.client import KEY, gateway_over
from tests.log.ledgers import forge
from tests.rig.waiting import eventually


async def start(ledger, *names):
    for name in names:
        await ledger.conversation(name).add("Hi")


async def flags(ledger):
    return {item["id"]: item["held"] for item in (await ledger.conversations()).items}


async def expire(ledger):
    """One round of a retention that keeps nothing of `shop`."""
    before = (await ledger.projects.get("shop")).model_dump(exclude_unset=True)
    settings = before | {"retention_days": 1e-9}
    projects = {"shop": await ledger.projects.put("shop", settings, confirm=True)}
    await ledger._parts.retention.enforce(projects, run := MaintenanceRun())
    assert run.errors == {}
    await ledger.projects.put("shop", before)


@pytest.mark.parametrize("whose", [{"user": "eve"}, {"project": "shop"}], ids=["user", "project"])
async def test_a_standing_hold_covers_later_conversations(clear, whose):
    await start(clear, "eve:shop:1", "bob:bank:1")
    assert await clear.hold(**whose, reason="case 7") == 1
    await start(clear, "eve:shop:2")

    with pytest.raises(Held):
        await clear.erase("eve:shop:2")
    with pytest.raises(Conflict, match="held through"):
        await clear.release("eve:shop:2")
    await expire(clear)
    assert await flags(clear) == {"eve:shop:1": True, "eve:shop:2": True, "bob:bank:1": False}
    assert (await clear.describe("eve:shop:2"))["held"] is True

    assert await clear.release(**whose) == 2
    assert not any((await flags(clear)).values())
    await expire(clear)
    assert list(await flags(clear)) == ["bob:bank:1"]


async def test_a_projects_hold_keeps_the_corrections_to_its_profiles(clear):
    await clear.correct_profile(project="shop", user="eve", add=["Lives in Oslo"])
    await clear.hold(project="shop")

    with pytest.raises(Held):
        await clear.erase(user="eve")


async def test_each_case_has_its_own_hold_and_the_register_outlives_erasure(ledger):
    user, chat = MARKER, f"{MARKER}:shop:1"
    await start(ledger, chat)
    first = await ledger.place_hold(chat, reason="case 1")
    await ledger.hold(chat, reason="case 2")
    assert (await ledger.place_hold(chat, reason="case 1"))["id"] == first["id"]

    with pytest.raises(Conflict, match=r"case 1.*case 2"):
        await ledger.release(chat)
    assert await ledger.release(hold=first["id"], reason="settled") == 0
    with pytest.raises(Held):
        await ledger.erase(chat)
    assert [each["conversation"] for each in await ledger.holds(chat, standing=True)] == [chat]
    assert await ledger.release(chat) == 1
    await ledger.erase(user=user)

    register = await ledger.holds(user=user)
    assert [(each["reason"], each["release_reason"]) for each in register] == [
        ("case 1", "settled"),
        ("case 2", None),
    ]
    assert user not in json.dumps(register)
    assert files_holding(user) == []
    assert (await ledger.verify()).problems == []


async def test_a_hold_from_before_the_register_is_a_case_of_its_own(clear):
    await start(clear, "eve:shop:1")
    await forge(
        clear.conversation("eve:shop:1"),
        {"type": "conversation.held", "reason": "an old case"},
        time="2026-01-01T00:00:00Z",
    )
    assert [each["reason"] for each in await clear.holds()] == ["an old case"]

    await clear.hold(user="eve", reason="a new case")
    assert await clear.release(user="eve") == 0

    with pytest.raises(Held):
        await clear.erase("eve:shop:1")
    assert await clear.release("eve:shop:1") == 1
    await clear.erase("eve:shop:1")
    assert [each["reason"] for each in await clear.holds()] == ["an old case", "a new case"]


async def test_what_a_held_prompt_recalled_is_kept(clear):
    await clear.conversation("eve:shop:tea").add("My tea is oolong")
    await clear.conversation("eve:shop:other").add("Goodbye")
    await clear.projects.put("shop", {"memory": {"recall": 1}})
    await clear.catch_up()
    chat = clear.conversation("eve:shop:asks")
    await (await chat.send("Which tea is mine?")).ending()
    await clear.archive(chat.id)
    await clear.hold(chat.id)

    with pytest.raises(Held, match="recalled"):
        await clear.erase("eve:shop:tea")
    await expire(clear)

    assert set(await flags(clear)) == {"eve:shop:tea", chat.id}
    [prompt] = [each async for each in chat.prompts()]
    assert "oolong" in json.dumps(prompt.body)
    await clear.release(chat.id)
    await clear.erase("eve:shop:tea")


async def test_the_source_of_a_fact_in_a_held_prompt_is_kept(ledger, provider):
    await ledger.projects.put("shop", {"memory": {"profile": True}})
    provider.queue("Noted")
    provider.queue('{"facts": [{"text": "Drinks tea", "sources": [1]}]}')
    source, chat = ledger.conversation("eve:shop:1"), ledger.conversation("eve:shop:2")
    await (await source.send("I drink tea")).ending()
    await eventually(lambda: has_facts(ledger))
    provider.queue("Tea")
    provider.queue('{"facts": []}')
    await (await chat.send("What do I drink?")).ending()
    await ledger.hold(chat.id)

    with pytest.raises(Held, match="recalled"):
        await ledger.erase(source.id)


async def has_facts(ledger):
    return (await ledger.profile(project="shop", user="eve")).items


TARGETS = [{"conversation": "eve:shop:1"}, {"user": "eve"}, {"project": "shop"}]


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: next(iter(target)))
async def test_a_hold_that_comes_just_before_the_tombstone_wins(clear, monkeypatch, target):
    await start(clear, "eve:shop:1")
    log, append_tombstone = clear._parts.log, clear._parts.log.append_tombstone

    async def after_a_hold(*arguments):
        assert await clear.hold(**target) == 1
        return await append_tombstone(*arguments)

    monkeypatch.setattr(log, "append_tombstone", after_a_hold)
    with pytest.raises(Held, match="just now"):
        await clear.erase("eve:shop:1")

    assert await flags(clear) == {"eve:shop:1": True}
    assert (await clear.verify()).problems == []


async def test_a_hold_that_races_with_an_erasure_is_refused_or_keeps_what_it_counted(clear):
    async def hold_after(seconds, user):
        await asyncio.sleep(seconds)  # It varies the interleaving, and any outcome is checked.
        return await clear.hold(user=user)

    for number in range(8):
        user = f"user{number}"
        await start(clear, f"{user}:shop:1", f"{user}:shop:2")
        erased, held = await asyncio.gather(
            clear.erase(user=user), hold_after(number * 0.004, user), return_exceptions=True
        )
        left = len((await clear.conversations(user=user)).items)
        if isinstance(held, int):
            assert held == left > 0
            assert isinstance(erased, Held)
        else:
            assert isinstance(held, Erased | NotFound)
            assert (left, await clear.holds(user=user, standing=True)) == (0, [])


@pytest.mark.usefixtures("two_conversations")
def test_a_name_that_matches_nothing_is_an_error_unless_held_in_advance():
    for command in (("erase", "--yes"), ("erase", "--dry-run"), ("hold",), ("release",)):
        with pytest.raises(NotFound, match="nothing matched"):
            call(*command, "--user", "Ada")
    with pytest.raises(NotFound, match="nothing matched"):
        call("hold", "--project", "Shop")
    assert call("holds").stdout == "no holds\n"

    call("hold", "--user", "eve", "--in-advance")
    call("hold", "--project", "shop", "--reason", "case 7")
    call("release", "--user", "eve")

    first, second = call("holds").stdout.splitlines()
    assert "released  user with the key" in first
    assert "standing  project shop" in second
    assert call("release", "--hold", second.split()[0]).stdout == "released 2 conversations\n"


async def test_the_register_over_http_keeps_to_a_keys_projects(nats_url):
    async with (
        chatledger.connect(nats_url=nats_url, admin_key=KEY) as ledger,
        gateway_over(ledger) as http,
    ):
        await start(ledger, "eve:shop:1", "eve:bank:1")
        shops = await key(http, "admin", projects=["shop"])
        eves = ok(await http.post("/api/holds", json={"user": "eve"}))
        own = ok(await http.post("/api/holds", json={"project": "shop"}, headers=shops))

        assert (eves["conversations"], own["newly_held"]) == (2, 0)
        page = ok(await http.get("/api/holds?limit=1"))
        rest = ok(await http.get("/api/holds", params={"cursor": page["next"]}))
        assert [each["id"] for each in page["items"] + rest["items"]] == [eves["id"], own["id"]]
        assert ok(await http.get("/api/holds", headers=shops))["items"] == rest["items"]
        refused = await http.post("/api/holds", json={"user": "eve"}, headers=shops)
        assert refused.status_code == 403
        assert (await http.delete(f"/api/holds/{eves['id']}", headers=shops)).status_code == 404
        assert ok(await http.delete(f"/api/holds/{eves['id']}")) == {"released": 1}
        assert ok(await http.delete(f"/api/holds/{own['id']}", headers=shops)) == {"released": 1}


async def test_sql_shows_what_a_standing_hold_covers(database_url, nats_url):
    async with chatledger.connect(nats_url=nats_url, database_url=database_url) as ledger:

        async def held():
            query = text("SELECT conversation FROM chat_conversations WHERE held")
            return await ledger._parts.views.read_fresh(
                "history", lambda sql, _: set(sql.scalars(query))
            )

        await ledger.hold(user="eve", in_advance=True)
        await ledger.hold(project="bank", in_advance=True)
        await start(ledger, "eve:shop:1", "bob:bank:1", "bob:shop:1")
        assert await held() == {"eve:shop:1", "bob:bank:1"}

        await ledger.release(user="eve")
        assert await held() == {"bob:bank:1"}
        assert (await ledger.verify()).problems == []


async def test_a_damaged_conversation_can_be_held_and_released(clear):
    await start(clear, "eve:shop:1", "bob:shop:1")
    await clear.hold("bob:shop:1")
    for name in ("eve:shop:1", "bob:shop:1"):
        await damage(clear, clear.conversation(name))
    clear._parts.loader.forget_all()

    assert await clear.hold("eve:shop:1") == 1
    with pytest.raises(Held):
        await clear.erase(user="eve")
    assert await clear.release("eve:shop:1") == 1
    await clear.erase(user="eve")

    with pytest.raises(Held):
        await clear.erase(user="bob")
    assert await clear.release("bob:shop:1") == 1
    assert await clear.holds(user="bob", standing=True) == []
    await clear.erase(user="bob")
