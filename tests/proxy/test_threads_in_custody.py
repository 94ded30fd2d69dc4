"""A conversation and its threads are one thing to lists, search, evidence and custody."""

import json
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import pytest

import chatledger
from chatledger.audit.bundle_reader import open_bundle
from chatledger.errors import Erased, Held, InvalidInput
from chatledger.store.maintenance import MaintenanceRun
from chatledger.views.history.monitoring import Cutoffs
from tests.access.callers import ok, token
from tests.audit.story import MASTER
from tests.gateway.client import CHAT, KEY, gateway_over, threads_of
from tests.proxy.test_storing_once import user
from tests.proxy.test_which_conversation import FIRST, SIDE, answer, send

NAME = "ada:shop:first"
AGENT = FIRST | {"X-Claude-Code-Session-Id": "first", "X-Claude-Code-Agent-Id": "counter"}

on_each_database = pytest.mark.usefixtures("on_database")


@pytest.fixture
def on_database(database_url, monkeypatch):
    if database_url:
        monkeypatch.setenv("CHATLEDGER_DATABASE_URL", database_url)


@pytest.fixture
async def ledger(nats_url, provider):
    settings = {"nats_url": nats_url, "openai_base_url": provider.url, "admin_key": KEY}
    async with chatledger.connect(**settings, model="scripted", serving=True) as connected:
        yield connected


@pytest.fixture
async def http(ledger):
    async with gateway_over(ledger) as client:
        yield client


@pytest.fixture
async def later(http):
    """A time after a conversation's own turn, and before its side call and its sub-agent."""
    await send(http, [user("herons")], FIRST)
    between = datetime.now(UTC)
    await send(http, [user("Tag herons with aubergine")], FIRST | SIDE)
    await send(http, [user("Count swans and herons")], AGENT)
    return between


async def family(http):
    return {NAME, *(each["id"] for each in await threads_of(http))}


async def listed(ledger, **query):
    return {each["id"] for each in (await ledger.conversations(**query)).items}


async def bundled(ledger, **selection):
    await ledger.export_bundle("bundle.zip", **selection)
    with open_bundle("bundle.zip") as bundle:
        names = {chat.entry.conversation for chat in bundle.conversations()}
    Path("bundle.zip").unlink()
    return names


async def run_retention(ledger):
    """A round of retention, with a period that everything in the shop has outlived."""
    project = await ledger.projects.put("shop", {"retention_days": 1e-9}, confirm=True)
    await ledger.catch_up()
    await ledger._parts.retention.enforce({"shop": project}, run := MaintenanceRun())
    assert run.errors == {}
    await ledger.projects.put("shop", {})


async def assert_found_by_search(ledger, http):
    side, agent = [each["id"] for each in await threads_of(http)]

    async def found(word, **options):
        hits = (await ledger.search(word, user="ada", **options)).items
        return {hit["conversation"] for hit in hits}

    assert await found("aubergine") == {side}
    assert await found("herons") == {NAME, agent}
    assert await found("herons", threads=True) == {NAME, side, agent}
    for word in ("aubergine", "swans"):
        assert await listed(ledger, text=word, user="ada") == {NAME}
    assert await listed(ledger, text="swans", user="ada", threads=True) == {agent}


@on_each_database
async def test_what_a_thread_said_finds_its_conversation(ledger, http, later):
    assert await listed(ledger) == await listed(ledger, since=later) == {NAME}
    assert await listed(ledger, since=datetime.now(UTC)) == set()
    assert await listed(ledger, threads=True) == await family(http)
    assert await listed(ledger, threads=True, until=later) == {NAME}
    await assert_found_by_search(ledger, http)
    for period in ({"since": later}, {"until": later}):
        assert await bundled(ledger, user="ada", **period) == await family(http)
    assert await bundled(ledger, conversation=NAME) == await family(http)
    assert (await ledger.verify()).problems == []


class TestEncrypted:
    @pytest.fixture(autouse=True)
    def encrypted(self, clean_environment, monkeypatch):
        monkeypatch.setenv("CHATLEDGER_ENCRYPTION_KEY", MASTER)

    @pytest.mark.usefixtures("later")
    async def test_search_finds_the_same(self, ledger, http):
        await assert_found_by_search(ledger, http)


@on_each_database
async def test_retention_keeps_all_while_a_thread_is_in_use_and_then_erases_all(ledger, http):
    await send(http, [user("herons")], FIRST)
    await send(http, [user("swans")], AGENT)
    await ledger.conversation("ada:shop:idle").add("Hi")
    between = datetime.now(UTC)
    await send(http, [user("swans"), answer("re: swans"), user("geese")], AGENT)

    whole = await family(http)
    overdue = await ledger._parts.retention._overdue("shop", Cutoffs(between))
    assert [str(each) for each in overdue] == ["ada:shop:idle"]

    await run_retention(ledger)
    assert await listed(ledger, threads=True) == set()
    for name in whole:
        assert (await ledger.receipt(name)).conversations


@on_each_database
@pytest.mark.usefixtures("later")
async def test_a_hold_and_then_an_erasure_reach_every_thread(ledger, http):
    await ledger.hold(NAME)
    await send(http, [user("Opened under the hold")], FIRST | SIDE)
    whole = await family(http)

    assert [each["held"] for each in await threads_of(http)] == [True] * 3
    for target in ({"conversation": NAME}, {"user": "ada"}):
        with pytest.raises(Held):
            await ledger.erase(**target)
    await run_retention(ledger)
    assert await listed(ledger, threads=True) == whole

    await ledger.release(NAME)
    with pytest.raises(InvalidInput, match="only with its conversation"):
        await ledger.erase(max(whole))
    assert len((await ledger.erase(NAME)).conversations) == 4

    assert await listed(ledger, threads=True) == set()
    assert (await ledger.search("swans", threads=True)).items == []
    for name in whole:
        with pytest.raises(Erased):
            await ledger.conversation(name).add("Hi")
    for headers in (FIRST | SIDE, AGENT, AGENT | {"X-Claude-Code-Agent-Id": "new"}):
        assert await status_of(http, headers) == 410


@pytest.mark.usefixtures("later")
async def test_a_hold_on_a_thread_holds_its_conversation(ledger, http):
    await ledger.hold(max(await family(http)))

    with pytest.raises(Held):
        await ledger.erase(NAME)


async def status_of(http, headers):
    body = {"model": "m", "messages": [user("More")]}
    return (await http.post("/v1/chat/completions", json=body, headers=headers)).status_code


@pytest.mark.parametrize(("act", "flag"), [("close", "closed"), ("remove", "removed")])
@pytest.mark.usefixtures("later")
async def test_closing_and_removing_reach_every_thread(ledger, http, provider, act, flag):
    ok(await http.post(f"{CHAT}/{act}"))

    rows = (await ledger.conversations(threads=True, removed=None)).items
    assert [row[flag] for row in rows] == [True] * 3
    assert bool((await ledger.search("swans")).items) == (act == "close")
    refused = await status_of(http, FIRST)
    for headers in (FIRST | SIDE, AGENT, AGENT | {"X-Claude-Code-Agent-Id": "new"}):
        assert await status_of(http, headers) == refused >= 400
    assert len(provider.requests) == 3


@pytest.mark.usefixtures("later")
async def test_a_browser_token_sees_no_thread(http):
    ada = await token(http)

    for query in ({}, {"threads": True}):
        page = await http.get("/api/conversations", params=query, headers=ada)
        assert [each["id"] for each in ok(page)["items"]] == [NAME]
        for path, words in (
            ("/api/search", {"q": "swans"}),
            ("/api/conversations", {"text": "swans"}),
        ):
            assert ok(await http.get(path, params=query | words, headers=ada))["items"] == []
    paths = [f"{CHAT}/threads"]
    for thread in await threads_of(http):
        paths += [f"{thread['path']}{part}" for part in ("", "/messages", "/events", "/window")]
    statuses = {path: (await http.get(path, headers=ada)).status_code for path in paths}
    assert set(statuses.values()) <= {403, 404}, statuses
    assert "~~" not in (await http.get(f"{CHAT}/events", headers=ada)).text


@on_each_database
async def test_a_persons_sessions_are_one_users_also_those_under_an_earlier_id(ledger, http):
    def spelled(session, account=""):
        return json.dumps({"device_id": "laptop", "account_uuid": account, "session_id": session})

    async def ask(session, user_id):
        headers = {"X-Claude-Code-Session-Id": session}
        return await send(http, [user(f"Fix {session}")], headers, metadata={"user_id": user_id})

    assert await ask("s1", spelled("s1")) == "laptop:default:s1"
    assert await ask("s2", "user_1a_account__session_2b") == "1a:default:s2"
    assert await ask("s3", spelled("s3", "acc")) == "acc:default:s3"
    earlier = f"{spelled('s0')}:default:s0"
    await send(http, [user("Fix s0")], {"X-Conversation-Id": quote(earlier)})
    await send(http, [user("Tag s0")], {"X-Conversation-Id": quote(earlier)} | SIDE)

    assert len(await bundled(ledger, user="laptop")) == 3
    await ledger.export_report("report.html", user="laptop")
    assert "Fix s0" in Path("report.html").read_text()
    await ledger.hold(user="laptop")
    with pytest.raises(Held):
        await ledger.erase(earlier)
    await ledger.release(user="laptop")
    await ledger.erase(user="laptop")
    assert await listed(ledger, threads=True) == {"1a:default:s2", "acc:default:s3"}
