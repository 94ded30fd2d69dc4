"""A ledger has one signing key, which its own NATS requires and a restore or a move keeps."""

import stat
from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.errors import Misconfigured
from chatledger.log.signers import ROSTER
from chatledger.log.signing import Signer
from chatledger.settings import load_settings
from tests.audit.test_signed_erasures import forge, signed_by
from tests.audit.test_tampering import causes
from tests.rig.commands import run

pytestmark = pytest.mark.usefixtures("no_signing_key")

HOW = r"CHATLEDGER_SIGNING_KEY=\$\(openssl rand -hex 32\)"
ID = "ada:shop:1"
OLD_KEY = ".chatledger/signing.key"


@pytest.mark.parametrize("command", ["up", "serve gateway", "serve history"])
def test_no_service_starts_on_your_own_nats_without_a_key(nats_url, command):
    refused = run(*command.split(), "--port", 0, "--nats-url", nats_url, code=1)
    assert "CHATLEDGER_SIGNING_KEY=$(openssl rand -hex 32)" in refused.stderr


async def test_a_program_without_a_key_chats_and_holds_but_signs_nothing(nats_url):
    async with chatledger.connect(nats_url=nats_url) as ledger:
        await ledger.conversation(ID).add("a secret")
        await ledger.backup("all.zip")
        for signing in (
            lambda: ledger.erase(ID),
            lambda: ledger.redact(ID, text="secret"),
            lambda: ledger.seal("seal.json"),
            lambda: ledger.export_bundle("bundle.zip", conversation=ID),
            ledger.rotate_signing_key,
            lambda: restore("all.zip", erasures=[], settings=ledger.settings),
        ):
            with pytest.raises(Misconfigured, match=HOW):
                await signing()
        assert await ledger.hold(ID) == 1
        assert (await ledger.conversation(ID).history()).items[0]["content"] == "a secret"
        assert (await ledger.verify()).problems == []
    assert not Path(".chatledger/signing.key").exists()


async def test_the_keys_that_machines_once_enrolled_sign_no_more_and_stay_valid(nats_url):
    own, settings = "o" * 32, load_settings(nats_url=nats_url, data_dir="old")
    async with chatledger.connect(nats_url=nats_url, signing_key=own, data_dir="gone") as ledger:
        for session in ("before", "after", "forged"):
            await ledger.conversation(f"ada:shop:{session}").add("Hi")
        seal = await ledger.seal("seal.json")
        await ledger.erase("ada:shop:before")
        roster, revision = await ledger._parts.vault.get(*ROSTER)
        as_in_0_2_0 = roster | {"signer": None, "signature": None}
        await ledger._parts.vault.put(*ROSTER, as_in_0_2_0, revision)
    Path("old").mkdir()
    Path("old/signing.key").write_text(own)

    async with chatledger.connect(settings) as old:
        with pytest.raises(Misconfigured, match=HOW):
            await old.erase("ada:shop:after")
        await old.backup("all.zip")
        async with chatledger.connect(nats_url=nats_url, signing_key_file="shared.key") as new:
            await new.erase("ada:shop:after")
            assert (await new.verify(seal=seal)).problems == []
            with pytest.raises(Misconfigured, match=HOW):
                await old.erase("ada:shop:forged")
            forged = new.conversation("ada:shop:forged")
            await forge(nats_url, forged, signed_by(Signer.from_secret(own, "")))
            assert causes((await new.verify()).problems).keys() == {forged.id}
    assert stat.S_IMODE(Path("shared.key").stat().st_mode) == 0o600

    await restore(
        "all.zip", erasures=["gone/erasures.jsonl"], settings=load_settings(data_dir="new")
    )
    async with chatledger.connect(data_dir="new") as restored:
        assert (await restored.verify(seal=seal)).problems == []
        assert restored._parts.log.signers.roster.barred == {seal.public_key}


@pytest.fixture
async def pinned():
    """The public key of an embedded ledger that has been backed up."""
    async with chatledger.connect() as ledger:
        await ledger.conversation(ID).add("Hi")
        await ledger.backup("all.zip")
        return (await ledger.seal("seal.json")).public_key


async def bundle_key(**settings):
    async with chatledger.connect(data_dir="new", **settings) as new:
        return (await new.export_bundle("bundle.zip", conversation=ID))["public_key"]


@pytest.mark.parametrize("is_embedded", [True, False])
async def test_a_restore_takes_the_old_key_along(pinned, nats_url, is_embedded):
    where = {} if is_embedded else {"nats_url": nats_url}
    flags = ["--data-dir", "new", *([] if is_embedded else ["--nats-url", nats_url])]
    said = run("restore", "all.zip", "--no-erasures", "--signing-key", OLD_KEY, *flags).stdout

    assert "new signing key" not in said
    assert await bundle_key(serving=True, **where) == pinned
    assert stat.S_IMODE(Path("new/signing.key").stat().st_mode) == 0o600


async def test_a_restore_says_that_its_key_is_new_and_its_advice_brings_the_old_one_back(pinned):
    said = run("restore", "all.zip", "--no-erasures", "--data-dir", "new").stdout

    assert f"a new signing key, whose public key is {await bundle_key()}" in said
    assert pinned not in said
    assert await bundle_key(signing_key=Path(OLD_KEY).read_text()) == pinned


@pytest.mark.usefixtures("pinned")
async def test_a_restore_refuses_a_key_file_that_it_cannot_use():
    Path("short.key").write_text("secret")
    for file, given, cause in [
        ("absent.key", None, "cannot read absent.key"),
        ("short.key", None, "at least 32 characters"),
        (OLD_KEY, "n" * 32, "CHATLEDGER_SIGNING_KEY holds another signing key"),
    ]:
        settings = load_settings(data_dir="new", signing_key=given)
        with pytest.raises(chatledger.LedgerError, match=cause):
            await restore("all.zip", erasures=[], settings=settings, signing_key_file=file)
    assert not Path("new").exists()


async def test_a_move_to_another_data_dir_takes_the_key_along(pinned, nats_url):
    run("move", ".chatledger", "--nats-url", nats_url, "--data-dir", "new")
    assert await bundle_key(nats_url=nats_url) == pinned
