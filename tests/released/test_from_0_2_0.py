"""What release 0.2.0 stored opens whole, and goes on."""

import shutil

import pytest

import chatledger
from chatledger.access.authenticator import Authenticator
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.audit.seal import Seal
from chatledger.errors import Erased, Held
from chatledger.settings import load_settings
from tests.audit.second_verifier import read_bundle
from tests.audit.story import ask, events_of, until
from tests.gateway.client import KEY, gateway_over
from tests.released.conftest import PASSWORD, assert_shown_as_then

HELD = ["bob:priced:held", "eve:priced:1", "fay:frozen:1"]


@pytest.fixture(params=["0.2.0/plain", "0.2.0/encrypted"])
def released(request, unpack, monkeypatch, provider):
    monkeypatch.setenv("CHATLEDGER_ADMIN_KEY", KEY)
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__ANTHROPIC__BASE_URL", provider.url)
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__NATIVE__BASE_URL", provider.url)
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__NATIVE__API", "responses")
    monkeypatch.setenv("CHATLEDGER_PROVIDERS__NATIVE__MODEL", "scripted")
    provider.skip_ids(100)
    return unpack(request.param)


async def assert_whole(ledger, released):
    await assert_shown_as_then(ledger, released["conversations"])
    for name, then in released["conversations"].items():
        costs = [turn["cost"] for turn in (await ledger.turns(name)).items]
        assert costs == pytest.approx(then["costs"])
    totals = (await ledger.usage())["totals"]
    for name in ("cost", "chore_cost", "prompt_tokens", "completion_tokens", "cached_tokens"):
        assert totals[name] == pytest.approx(released["usage"][name])
    assert await ledger.holds() == released["holds"]
    assert (await ledger.verify(seal=Seal.read("seal.json"))).problems == []
    assert (await ledger.search("oolong", user="ada")).items
    assert not (await ledger.search("swordfish", user="bob")).items

    for name in ("bob:priced:gone", "bob:priced:later"):
        with pytest.raises(Erased):
            await ledger.conversation(name).add("again")
    for name in HELD:
        with pytest.raises(Held):
            await ledger.erase(name)
    authority = Authenticator(ledger)
    assert (await authority.authenticate_key(released["key"])).name == "gateway"
    assert (await authority.accounts.check("grace", PASSWORD))["name"] == "grace"

    async with gateway_over(ledger) as http:
        for path, (status, body) in released["fetched"].items():
            response = await http.get(path)
            assert response.status_code == status
            assert status == 404 or response.json() == body


async def assert_goes_on(ledger, released, provider):
    async with gateway_over(ledger) as http:
        await assert_responses_go_on(http, released, provider)
        await assert_a_resent_history_goes_on(ledger, http, released)
    for name in released["conversations"].keys() - {"bob:priced:removed"}:
        chat = ledger.conversation(name)
        before = (await chat.history()).items[-1]["content"]
        await ask(chat, question := f"And now, {name}?")
        (sent,) = (r.body for r in provider.requests if r.last_user_text.endswith(question))
        assert repr(before)[1:-1] in str(sent["messages"])
        assert (await chat.verify()).ok
    await ledger.release(user="eve")
    await ledger.erase(user="eve")
    await ledger.erase("bob:priced:cold")
    assert (await ledger.verify(seal=Seal.read("seal.json"))).problems == []


async def assert_responses_go_on(http, released, provider):
    """Each stored response can be continued, also that of a side call."""
    stored = [body for _, body in released["fetched"].values() if body.get("object") == "response"]
    answered = [each for each in stored if each["output"][-1]["type"] == "message"]
    assert len(answered) == 4
    for then in answered:
        asked = {"model": "scripted", "previous_response_id": then["id"], "input": "Go on"}
        assert (await http.post("/v1/responses", json=asked)).status_code == 200
        assert then["output"][-1]["content"][0]["text"] in str(provider.requests[-1].body)


async def assert_a_resent_history_goes_on(ledger, http, released):
    name = "cy:priced:anthropic"
    resent = released["conversations"][name]["requests"][-1] | {"stream": False}
    more = [{"role": "assistant", "content": "Hello there"}, {"role": "user", "content": "Thanks"}]
    resent["messages"] = resent["messages"] + more
    response = await http.post("/v1/messages", json=resent, headers={"X-Conversation-Id": name})
    assert response.status_code == 200
    history = (await ledger.conversation(name).history(branch="all")).items
    assert len(history) == len(released["conversations"][name]["history"]) + 2


async def test_a_data_dir_opens_whole_rebuilds_and_goes_on(released, provider):
    async with chatledger.connect() as ledger:
        await assert_whole(ledger, released)
        await ledger.rebuild()
        await assert_whole(ledger, released)
        await assert_goes_on(ledger, released, provider)
        assert (await ledger.status())["healthy"]


async def test_an_answer_whose_process_had_died_ends_with_its_text(released):
    async with chatledger.connect(lease_seconds=0.5) as ledger:
        await until(chat := ledger.conversation("dan:priced:crashed"), "turn.failed")
        assert (await events_of(chat))[-1]["data"]["message"]["content"] == "one two three"
        assert (await ledger.verify()).problems == []


async def test_a_backup_restores_whole_and_goes_on(released, provider):
    lists, settings = [".chatledger/erasures.jsonl"], load_settings(data_dir="new")
    await chatledger.restore("backup.zip", erasures=lists, settings=settings)
    async with chatledger.connect(data_dir="new") as ledger:
        await assert_whole(ledger, released)
        await assert_goes_on(ledger, released, provider)


def test_a_bundle_verifies_against_its_key_and_its_seal(released):
    key = released["public_key"]
    assert verify_bundle("bundle.zip", seal=Seal.read("seal.json"), public_key=key).problems == []
    events = read_bundle("bundle.zip", key)
    for name, then in released["conversations"].items():
        assert [each["type"] for each in events[name]] == [each["type"] for each in then["events"]]


async def test_an_upgrade_keeps_the_holds_of_a_log_that_was_lost(unpack):
    released = unpack("0.2.0/plain")
    for number in range(2):
        shutil.rmtree(f".chatledger/nats/jetstream/$G/streams/CHAT_{number}")
    async with chatledger.connect() as ledger:
        await ledger.accept_loss("saved")
        standing = {each["id"] for each in released["holds"] if not each["released_at"]}
        assert {each["id"] for each in await ledger.holds()} == standing
