"""Only the ledger can erase. Each test writes to its own NATS server, past the ledger."""

from base64 import b64decode
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZipFile

import pytest
from sqlalchemy import func, select

import chatledger
from chatledger import restore
from chatledger.access.authenticator import Authenticator
from chatledger.access.grant import ADMIN
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.custody.orders import ERASURES, unfinished
from chatledger.domain.events import ConversationErased
from chatledger.domain.values import decode, encode
from chatledger.errors import Conflict, Erased, Held, InvalidInput, Misconfigured, Quarantined
from chatledger.log.commit import CommitBody, Record, write_body, write_header
from chatledger.log.signers import ROSTER
from chatledger.log.signing import Signer, signed_tombstone
from chatledger.settings import load_settings
from chatledger.views.sql.tables import messages
from tests.audit.forging import tamper
from tests.audit.second_verifier import read_bundle, read_receipt
from tests.audit.test_tampering import causes, talked

SHARED, NEWER = "a" * 64, "b" * 64
STRANGER = Signer(b"\1" * 32)


def unsigned(key, after, reason="requested"):
    event = ConversationErased(reason=reason)
    return CommitBody(conversation=key, time=datetime.now(UTC), actor="admin", events=[event])


def signed_by(signer):
    return lambda key, after: signed_tombstone(signer, key, after, ConversationErased(), "admin")


async def forge(nats_url, chat, make=unsigned, *, alone=False):
    """Append a tombstone that chains. `alone` deletes the commits too, as an erasure does."""
    log = chat._parts.log
    address = log.address(chat.conversation)
    after = (await log.open(await log.head(address))).position
    body = write_body(make(address.key, after))
    tombstone = Record(address.subject, 0, write_header(after, body), body)
    await tamper(nats_url, chat, lambda records: [*([] if alone else records), tombstone])


async def stored_messages(ledger, chat):
    query = select(func.count()).where(messages.c.conversation_key == chat.conversation.key)
    return await ledger._parts.store.database.read(lambda sql: sql.scalar(query))


async def enrol(ledger, signer):
    """What anyone on NATS can do to the roster."""
    value, revision = await ledger._parts.vault.get(*ROSTER)
    keys = [*value["keys"], signer.public_key]
    await ledger._parts.vault.put(*ROSTER, value | {"keys": keys}, revision)


@pytest.mark.parametrize("alone", [False, True], ids=["appended", "alone"])
async def test_a_forged_tombstone_fails_every_check_and_erases_nothing(ledger, nats_url, alone):
    chats = await talked(ledger, "erased", "unsigned", "restored", "stranger", "copied")
    erased = chats.pop("erased")
    for chat in chats.values():
        await ledger.hold(chat.id)
    seal = await ledger.seal("seal.json")
    await ledger.erase(erased.id)
    log = ledger._parts.log
    true = await log.open(await log.head(log.address(erased.conversation)))
    forgeries = {
        "unsigned": unsigned,
        "restored": lambda key, after: unsigned(key, after, "restored"),
        "stranger": signed_by(STRANGER),
        "copied": lambda key, _: CommitBody(
            conversation=key, time=true.time, actor=true.actor, events=true.events
        ),
    }
    for name, chat in chats.items():
        await forge(nats_url, chat, forgeries[name], alone=alone)

    for verdict in (await ledger.verify(), await ledger.verify(seal=seal)):
        found = causes(verdict.problems)
        assert all("forged tombstone" in found[chat.id] for chat in chats.values())
        assert erased.conversation.key not in found
    assert not (await ledger.status())["healthy"]
    for chat in chats.values():
        assert await stored_messages(ledger, chat) == 3
        assert not (await chat.verify()).ok
        with pytest.raises(Quarantined):
            await ledger.export_bundle("bundle.zip", conversation=chat.id)
        with pytest.raises(Quarantined):
            await chat.history()
        with pytest.raises(Held):
            await ledger.erase(chat.id)


async def test_a_rebuild_keeps_the_last_copy_of_what_a_forgery_removed(ledger, nats_url):
    (chat,) = (await talked(ledger, "1")).values()
    await forge(nats_url, chat, alone=True)
    with pytest.raises(chatledger.LedgerError, match="kept"):
        await ledger.rebuild()
    assert await stored_messages(ledger, chat) >= 3


async def test_a_forgery_can_be_erased_properly_or_left_behind_by_a_restore(ledger, nats_url):
    chats = await talked(ledger, "gone", "kept")
    for chat in chats.values():
        await forge(nats_url, chat)
    await ledger.erase(chats["gone"].id)
    assert causes((await ledger.verify()).problems).keys() == {chats["kept"].id}
    assert await stored_messages(ledger, chats["gone"]) == 0

    assert (await ledger.backup("all.zip")).forged == 1
    await restore("all.zip", erasures=[], settings=load_settings(data_dir="new"))
    async with chatledger.connect(data_dir="new") as new:
        assert len((await new.conversation(chats["kept"].id).history()).items) == 3
        assert (await new.verify()).problems == []


async def test_an_order_that_the_ledger_did_not_sign_is_not_carried_out(ledger):
    chats = await talked(ledger, "gone", "kept")
    listed = [{"project": "shop", "key": chats["kept"].conversation.key}]
    order = {"id": "1", "actor": "admin", "reason": "requested", "conversations": listed}
    await ledger._parts.vault.put(ERASURES, "1", order)
    await ledger._parts.vault.put(ERASURES, "2", STRANGER.sign_json("order", order))

    assert await unfinished(ledger._parts) == []
    assert (await ledger.erase(chats["gone"].id)).resumed == []
    assert await stored_messages(ledger, chats["kept"]) == 3


async def test_no_change_to_the_vault_makes_a_new_tombstone_an_old_one(nats_url):
    async with chatledger.connect(nats_url=nats_url) as ledger:
        (chat,) = (await talked(ledger, "1")).values()
        seal = await ledger.seal("seal.json")
        await forge(nats_url, chat)
        await ledger._parts.vault.delete(*ROSTER)
    # A new machine can only take the ledger for one that is being upgraded. The seal knows better.
    async with chatledger.connect(nats_url=nats_url, data_dir="new") as ledger:
        assert "forged tombstone" in str((await ledger.verify(seal=seal)).problems)
    async with chatledger.connect(nats_url=nats_url) as ledger:
        assert "forged tombstone" in causes((await ledger.verify()).problems)[chat.id]


@pytest.mark.parametrize("closes", [False, True], ids=["joined", "closed"])
async def test_a_key_that_enrolled_itself_erases_nothing(ledger, nats_url, closes):
    chat = (await talked(ledger, "sealed"))["sealed"]
    seal = await ledger.seal("seal.json")
    await enrol(ledger, STRANGER)
    if closes:
        roster, revision = await ledger._parts.vault.get(*ROSTER)
        await ledger._parts.vault.put(*ROSTER, STRANGER.sign_json("signers", roster), revision)
    await forge(nats_url, chat, signed_by(STRANGER))
    assert "forged tombstone" in causes((await ledger.verify()).problems)[chat.id]
    assert await stored_messages(ledger, chat) == 3
    async with chatledger.connect(nats_url=nats_url, signing_key="", data_dir="new") as keyless:
        verdict = await keyless.verify(seal=seal, public_key=seal.public_key)
        assert STRANGER.public_key in str(verdict.problems)


async def test_a_retired_key_signs_nothing_more_also_after_a_restore(nats_url):
    old_key = Signer.from_secret(SHARED, "")
    async with chatledger.connect(nats_url=nats_url, signing_key=SHARED) as ledger:
        chats = await talked(ledger, "before", "after", "forged")
        seal = await ledger.seal("seal.json")
        await ledger.erase(chats["before"].id)
    async with chatledger.connect(nats_url=nats_url, signing_key=NEWER) as ledger:
        with pytest.raises(Misconfigured, match="rotate-key --signing"):
            await ledger.erase(chats["after"].id)
        public_key = await ledger.rotate_signing_key()
        assert (await ledger.erase(chats["after"].id)).signer == public_key
        assert (await ledger.verify(seal=seal)).problems == []
        await ledger.backup("all.zip")

        await forge(nats_url, ledger.conversation(chats["forged"].id), signed_by(old_key))
        assert causes((await ledger.verify()).problems).keys() == {chats["forged"].id}

    await restore("all.zip", erasures=[], settings=load_settings(data_dir="new"))
    async with chatledger.connect(data_dir="new") as new:
        assert (await new.verify(seal=seal)).problems == []
        assert old_key.public_key not in new._parts.log.signers.roster.keys
        with pytest.raises(Erased):
            await new.conversation(chats["before"].id).add("again")


async def test_a_short_key_is_refused(nats_url):
    with pytest.raises(Misconfigured, match=r"CHATLEDGER_SIGNING_KEY.*32 characters"):
        async with chatledger.connect(nats_url=nats_url, signing_key="secret"):
            pass


async def test_tombstones_and_receipts_verify_with_no_code_of_the_product(ledger):
    chats = await talked(ledger, "gone", "kept")
    seal = await ledger.seal("seal.json")
    receipt = encode(await ledger.acting_as("zoë").erase(chats["gone"].id))
    await ledger.export_bundle("all.zip", project="shop")

    key = chats["gone"].conversation.key
    assert read_receipt(receipt, seal.public_key) == [key]
    assert read_bundle("all.zip", seal.public_key)[key][0]["signer"] == seal.public_key
    assert verify_bundle("all.zip", seal=seal).problems == []

    Path("receipt.json").write_bytes(receipt)
    assert await ledger.check_receipts("receipt.json") == 1
    Path("receipt.json").write_bytes(encode(STRANGER.sign_json("receipt", decode(receipt))))
    with pytest.raises(InvalidInput, match=f"signed by {STRANGER.public_key}"):
        await ledger.check_receipts("receipt.json")
    untrue = decode(receipt.replace(key.encode(), chats["kept"].conversation.key.encode()))
    signer = await ledger._parts.log.signers.signer()
    Path("receipt.json").write_bytes(encode(signer.sign_json("receipt", untrue)))
    with pytest.raises(Conflict, match="has not erased"):
        await ledger.check_receipts("receipt.json")


async def test_a_backup_holds_nothing_that_logs_in_or_signs():
    async with chatledger.connect() as ledger:
        authority = Authenticator(ledger)
        cookie = await authority.log_in(ADMIN)
        seal = await ledger.seal("seal.json")
        await ledger.backup("all.zip")
        login_secret = (await ledger._parts.vault.get("secret", "logins")).value["secret"]
    with ZipFile("all.zip") as backup:
        pages = [backup.read(name) for name in backup.namelist() if name.endswith(".jsonl")]
    copies = [decode(line) for page in pages for line in page.splitlines()]
    assert {c["subject"].split(".")[1] for c in copies if "vault" in c["subject"]} == {"signers"}
    text = b"".join(b64decode(copy["body"]) for copy in copies).decode()
    assert login_secret not in text
    assert Path(".chatledger/signing.key").read_text().strip() not in text

    await restore("all.zip", erasures=[], settings=load_settings(data_dir="new"))
    async with chatledger.connect(data_dir="new") as new:
        assert await Authenticator(new).authenticate_session(cookie) is None
        assert (await new.verify(seal=seal)).problems == []
        assert (await new.seal("later.json")).public_key != seal.public_key
