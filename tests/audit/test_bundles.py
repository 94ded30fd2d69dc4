import asyncio
import json
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

import chatledger
from chatledger.audit import bundle_reader
from chatledger.audit.bundle import chain_name
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.domain.ids import key_of
from chatledger.errors import InvalidInput, NotFound, Quarantined
from tests.audit.forging import edited, rechained, tamper
from tests.audit.second_verifier import read_bundle
from tests.audit.story import LARGE, MASTER
from tests.rig.servers import NatsServer

CHAT = "ada:shop:first"
CHAIN = chain_name(key_of(CHAT))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A bundle of a ledger that is gone, and its public key."""
    folder = tmp_path_factory.mktemp("bundle")

    async def export(url):
        async with chatledger.connect(nats_url=url, data_dir=folder) as ledger:
            for text in ("tea", LARGE, "no tea"):
                await ledger.conversation(CHAT).add(text)
        keys = {"encryption_key": MASTER, "signing_key": "s" * 32}
        async with chatledger.connect(nats_url=url, data_dir=folder, **keys) as it:
            secret = it.conversation("bob:bank:secret")
            for text in (LARGE, "PIN"):
                await secret.add(text)
                await it.archive(secret.id)
            await it.conversation("eve:shop:gone").add("Forget me")
            await it.erase("eve:shop:gone")
            return await it.export_bundle(folder / "all.zip")

    with NatsServer() as server:
        return folder / "all.zip", asyncio.run(export(server.url))["public_key"]


def repacked(path, name, change, method=ZIP_DEFLATED):
    with ZipFile(path) as old, ZipFile("changed.zip", "w", method) as new:
        members = {each: old.read(each) for each in old.namelist()}
        members[name] = b"".join(change(members.get(name, b"").splitlines(keepends=True)))
        for each, data in members.items():
            new.writestr(each, data)
    return "changed.zip"


def flipped(line, field):
    stored = json.loads(line)
    stored[field] = b64encode(b64decode(stored[field]).replace(b"tea", b"gin", 1)).decode()
    return json.dumps(stored).encode() + b"\n"


def test_it_verifies_with_no_server_and_leaves_no_data_dir(exported, command):
    path, key = exported
    assert command("verify", str(path), "--public-key", key).endswith(
        f"erased: {key_of('eve:shop:gone')}\nok: verified 3 conversations and 8 commits\n"
    )
    assert "not the expected key" in command("verify", str(path), "--public-key", "00", code=1)
    assert list(Path().iterdir()) == []
    assert path.stat().st_mode & 0o077 == 0


def test_a_second_verifier_reads_blobs_archives_ciphertext_and_tombstones(exported):
    events = read_bundle(*exported)
    said = [each["message"]["content"] for each in events["bob:bank:secret"] if "message" in each]
    assert said == [LARGE, "PIN"]
    assert events[CHAT][1]["message"]["content"] == LARGE
    assert [each["type"] for each in events[key_of("eve:shop:gone")]] == ["conversation.erased"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: [r[0], r[1], flipped(r[2], "body")], "line 3 does not match its checksum"),
        (lambda r: [r[0], flipped(r[1], "blob"), r[2]], "line 2 names a blob that does not match"),
        (lambda r: [r[0], r[2]], "line 2 starts at version 3"),
        (lambda r: [r[1], r[0], r[2]], "line 1 starts at version 2"),
        (lambda r: r[:2], "ends at version 2, not at 3"),
        (lambda r: [], "ends at version 0"),
        (lambda r: [b'{"x":' * 100_000], "line 1 is not a stored commit"),
    ],
)
def test_a_changed_chain_is_named(exported, change, cause):
    path = repacked(exported[0], CHAIN, change)
    (problem,) = verify_bundle(path).problems
    assert problem.conversation == CHAT
    assert cause in problem.cause
    with pytest.raises((AssertionError, RecursionError)):
        read_bundle(path, exported[1])


def test_a_changed_manifest_and_a_stray_member_are_named(exported):
    for name, named in (("manifest.json", "the manifest"), ("../more", "../more")):
        path = repacked(exported[0], name, lambda lines: [*lines, b" "])
        assert [problem.conversation for problem in verify_bundle(path).problems] == [named]


def test_limits_and_other_files_are_refused(exported, monkeypatch):
    Path("cut.zip").write_bytes(exported[0].read_bytes()[:-30])
    for path in ("cut.zip", repacked(exported[0], CHAIN, list, ZIP_BZIP2)):
        with pytest.raises(InvalidInput, match="is not a bundle"):
            verify_bundle(path)
    monkeypatch.setattr(bundle_reader, "MAX_LINE_BYTES", 100_000)
    assert "longer than 100,000 bytes" in verify_bundle(exported[0]).problems[0].cause
    monkeypatch.setattr(bundle_reader, "MAX_MANIFEST_BYTES", 100)
    with pytest.raises(InvalidInput, match="larger than 100 bytes"):
        verify_bundle(exported[0])


async def test_conversations_are_chosen_by_id_user_project_and_time(ledger):
    async def chosen(**conditions):
        key = (await ledger.export_bundle("b.zip", **conditions))["public_key"]
        return sorted(read_bundle("b.zip", key))

    await ledger.conversation("ada:shop:1").add("Hi")
    noon = datetime.now(UTC)
    for conversation in ("ada:bank:1", "bob:shop:1"):
        await ledger.conversation(conversation).add("Hi")

    assert await chosen(until=noon) == ["ada:shop:1"]
    assert await chosen(user="ada") == ["ada:bank:1", "ada:shop:1"]
    assert await chosen(project="shop", since=noon.replace(tzinfo=None)) == ["bob:shop:1"]
    assert await chosen(conversation="ada:bank:1") == ["ada:bank:1"]
    assert await chosen(conversation="ada:bank:1", project="shop") == []
    assert "ledger:_acts:all" in await chosen()
    with pytest.raises(NotFound):
        await chosen(conversation="ada:bank:2")


async def test_a_seal_shows_a_rewrite_before_the_export_and_damage_stops_one(
    ledger, chat, nats_url
):
    await chat.add("tea")
    seal = await ledger.seal("seal.json")
    await tamper(nats_url, chat, lambda records: rechained([edited(records[0])]))
    await ledger.export_bundle("b.zip", conversation=chat.id)
    assert verify_bundle("b.zip").problems == []
    assert "rewritten" in verify_bundle("b.zip", seal=seal).problems[0].cause

    await tamper(nats_url, chat, lambda records: [edited(records[0], b"gin", b"rum")])
    Path("out").mkdir()
    with pytest.raises(Quarantined):
        await ledger.export_bundle("out/b.zip")
    assert list(Path("out").iterdir()) == []
