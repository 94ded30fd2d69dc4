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
        async with chatledger.connect(nats_url=nats_url, signing_key_file="shared.key") as new:
            await new.erase("ada:shop:after")
            assert (await new.verify(seal=seal)).problems == []
            with pytest.raises(Misconfigured, match=HOW):
                await old.erase("ada:shop:forged")
            forged = new.conversation("ada:shop:forged")
            await forge(nats_url, forged, signed_by(Signer.from_secret(own, "")))
            assert causes((await new.verify()).problems).keys() == {forged.id}
    assert stat.S_IMODE(Path("shared.key").stat().st_mode) == 0o600
