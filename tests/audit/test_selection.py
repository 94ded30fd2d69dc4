"""A bundle says what was asked for, so that a part cannot pass for the whole."""

import asyncio
import json
from datetime import UTC, datetime
from zipfile import ZipFile

import pytest

import chatledger
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.domain.ids import key_of
from tests.audit.test_bundles import repacked
from tests.log.ledgers import head_of
from tests.released.conftest import unpack  # noqa: F401

NOTHING = dict.fromkeys(("conversation", "user", "project", "since", "until"))


async def selection(ledger, **conditions):
    await ledger.export_bundle("b.zip", **conditions)
    with ZipFile("b.zip") as bundle:
        return json.loads(bundle.read("manifest.json"))["selection"]


async def test_the_manifest_states_the_conditions_and_the_place_in_the_log(ledger, chat):
    await chat.add("Hi")
    head = await head_of(chat)
    stated = await selection(ledger, conversation=chat.id)
    assert stated.pop("as_of") == {f"CHAT_{n}": 0 for n in range(4)} | {
        f"CHAT_{head.subject.split('.')[1]}": head.seq
    }
    assert stated == NOTHING | {"conversation": chat.id, "erased": []}

    since = datetime(2020, 1, 1)  # noqa: DTZ001
    stated = await selection(ledger, user="ada", project="shop", since=since)
    asked = {"user": "ada", "project": "shop", "since": "2020-01-01T00:00:00Z"}
    assert stated.items() >= (NOTHING | asked).items()
    assert verify_bundle("b.zip").selection.since == since.replace(tzinfo=UTC)

    changed = repacked("b.zip", "manifest.json", lambda it: [it[0].replace(b'"shop"', b"null")])
    assert [problem.conversation for problem in verify_bundle(changed).problems] == ["the manifest"]


async def test_it_lists_the_matching_conversations_that_are_erased(ledger):
    async def erased(**conditions):
        keys = (await selection(ledger, **conditions))["erased"]
        return sorted({key_of(each): each for each in ids}[key] for key in keys)

    ids = ["ada:bank:1", "ada:shop:1", "bob:shop:1", "ada:shop:kept"]
    for each in ids:
        await ledger.conversation(each).add("Hi")
    before = datetime.now(UTC)
    await ledger.erase(ids[0])
    between = datetime.now(UTC)
    await ledger.erase(ids[1])
    await ledger.erase(user="bob")

    assert await erased() == ids[:3]
    assert await erased(user="ada") == await erased(user="ada", until=before) == ids[:2]
    assert await erased(user="ada", project="shop") == [ids[1]]
    assert await erased(project="shop") == await erased(since=between) == ids[1:3]
    assert await erased(user="bob") == await erased(conversation=ids[2]) == [ids[2]]
    assert await erased(user="ada", conversation=ids[3]) == await erased(user="eve") == []


def test_verify_prints_it(nats_url, command, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)

    async def converse():
        async with chatledger.connect() as ledger:
            for session in "123":
                await ledger.conversation(f"ada:shop:{session}").add("Hi")
            await ledger.erase("ada:shop:3")

    def verified(*conditions):
        command("export", "-o", "b.zip", *conditions)
        return command("verify", "b.zip").splitlines()

    asyncio.run(converse())
    stated, as_of, erased, *_ = verified("--user", "ada", "--until", "2100-01-01")
    assert stated == "selection: user 'ada', until '2100-01-01T00:00:00Z'"
    assert as_of.startswith("as of: CHAT_0 at ")
    assert erased == f"erased: {key_of('ada:shop:3')}"
    assert verified("--conversation", "ada:shop:1")[0] == "selection: conversation 'ada:shop:1'"
    assert verified()[0] == "selection: the whole ledger"


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_earlier_releases_bundle_says_that_it_states_none(unpack, command, release):  # noqa: F811
    key = unpack(f"{release}/plain")["public_key"]
    first, *_, last = command("verify", "bundle.zip", "--public-key", key).splitlines()
    assert "states no selection" in first
    assert last.startswith("ok: verified")
