"""Release 0.1.0 put its secrets into every backup. After the upgrade they are worth nothing."""

import time
from base64 import b64decode
from zipfile import ZipFile

import jwt
import pytest

import chatledger
from chatledger import restore
from chatledger.access.authenticator import Authenticator
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.audit.seal import Seal, make_seal
from chatledger.domain.values import decode
from chatledger.log.commit import Damaged, Record, write_body, write_header
from chatledger.log.signing import Signer
from chatledger.settings import load_settings
from tests.audit.test_signed_erasures import signed_by, unsigned


def secrets_in(path):
    with ZipFile(path) as backup:
        pages = [backup.read(name) for name in backup.namelist() if name.startswith("vault/")]
    copies = (decode(line) for page in pages for line in page.splitlines())
    items = {copy["subject"].split(".")[1]: decode(b64decode(copy["body"])) for copy in copies}
    return {kind: item["secret"] for kind, item in items.items() if "secret" in item}


@pytest.mark.parametrize("data_dir", [".chatledger", "restored"])
async def test_an_old_backup_lets_nobody_log_in_seal_or_erase(released, data_dir):
    if data_dir == "restored":
        await restore(
            "backup.zip", erasures=["receipt.json"], settings=load_settings(data_dir=data_dir)
        )
    secrets = secrets_in("backup.zip")
    exposed = Signer(bytes.fromhex(secrets["signing"]))
    assert exposed.public_key == released["public_key"]
    claims = {"sub": "ada", "project": "shop", "holder": None, "session": None}
    token = jwt.encode(claims | {"aud": "token", "exp": time.time() + 60}, secrets["secret"])

    async with chatledger.connect(data_dir=data_dir) as ledger:
        authority, log = Authenticator(ledger), ledger._parts.log
        assert await authority.authenticate_token(token) is None
        assert await authority.authenticate_session(released["cookie"]) is None

        forged = await make_seal(log, exposed, None)
        await ledger._parts.record_act(
            ledger.actor, "ledger.sealed", {"signature": forged.signature}
        )
        for public_key in (None, exposed.public_key):
            (problem,) = (await ledger.verify(seal=forged, public_key=public_key)).problems
            assert "retired key" in problem.cause

        key = (await ledger.export_bundle("new.zip", user="ada"))["public_key"]
        both = f"{key},{exposed.public_key}"
        assert verify_bundle("new.zip", seal=Seal.read("seal.json"), public_key=both).problems == []
        assert verify_bundle("new.zip", public_key=exposed.public_key).problems != []
        await ledger.backup("new-backup.zip")
        assert secrets_in("new-backup.zip") == {}

        address = log.address(ledger.conversation("bob:priced:1").conversation)
        after = (await log.open(await log.head(address))).position
        for make in (unsigned, signed_by(exposed)):
            body = write_body(make(address.key, after))
            seq = await log.length(address.partition) + 1
            with pytest.raises(Damaged, match="forged"):
                await log.open(Record(address.subject, seq, write_header(after, body), body))
