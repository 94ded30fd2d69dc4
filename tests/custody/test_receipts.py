"""A dry run names what would go, and a receipt can be had again."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import chatledger
from chatledger.custody import shredder
from chatledger.domain.values import encode
from chatledger.errors import Conflict, NotFound
from tests.audit import second_verifier
from tests.custody.traces import Crash, crash_at
from tests.gateway.client import KEY, gateway_over
from tests.rig.commands import run

ID = "ada:shop:1"


async def test_a_dry_run_has_the_ids_and_the_receipt_has_none(clear):
    for name in (ID, "ada:bank:2"):
        await clear.conversation(name).add("Hi")
    would = await clear.erase(user="ada", dry_run=True)

    assert {each.id for each in would.conversations} == {ID, "ada:bank:2"}
    assert all(
        each.key == clear.conversation(each.id).conversation.key for each in would.conversations
    )
    assert f"{ID}  shop  1 commit" in run("erase", "--user", "ada", "--dry-run").stdout
    assert b"ada:" not in encode(await clear.erase(user="ada"))


async def test_each_redactions_receipt_is_issued_again_also_from_an_archive(ledger):
    await ledger.conversation(ID).add("first secret, second secret")
    with pytest.raises(NotFound, match="no erasure or redaction"):
        await ledger.receipt(ID)
    first = await ledger.acting_as("zoë").redact(ID, text="first", reason="ticket 1")
    second = await ledger.redact(ID, text="second")
    await ledger.archive(ID)

    again = [await ledger.receipt(ID, redaction=first.id), await ledger.receipt(ID)]

    for then, now in zip((first, second), again, strict=True):
        assert now == replace(
            then, quoted_in=None, elsewhere=None, copies=None, signature=now.signature
        )
    Path("receipts.jsonl").write_bytes(b"\n".join(map(encode, again)))
    assert await ledger.check_receipts("receipts.jsonl") == 1
    with pytest.raises(NotFound, match="no such redaction"):
        await ledger.receipt(ID, redaction="other")
    await ledger.erase(ID)
    assert len((await ledger.receipt(ID)).conversations) == 1


async def test_a_redaction_that_has_not_finished_has_no_receipt(clear, monkeypatch):
    await clear.conversation(ID).add("a secret")
    crash_at(monkeypatch, shredder, "erase_from_views")
    with pytest.raises(Crash):
        await clear.redact(ID, text="secret")
    with pytest.raises(Conflict, match="not finished"):
        await clear.receipt(ID)


async def test_http_and_the_command_line_give_the_same_receipts():
    async with chatledger.connect(admin_key=KEY) as ledger, gateway_over(ledger) as http:
        await ledger.conversation(ID).add("first secret, second secret")
        first, second = [await ledger.redact(ID, text=text) for text in ("first", "second")]
        path = f"/api/conversations/{ID}/receipt"
        latest, chosen = await http.get(path), await http.get(path, params={"redaction": first.id})

        assert (chosen.json()["id"], latest.json()["id"]) == (first.id, second.id)
        second_verifier.check_receipt(latest.text, second.signer)
        assert json.loads(run("receipt", ID).stdout) == latest.json()
        assert json.loads(run("receipt", ID, "--redaction", first.id).stdout) == chosen.json()
