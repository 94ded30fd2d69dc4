from pathlib import Path

from chatledger.audit.bundle_reader import verify_bundle
from chatledger.log.secure_delete import shred
from tests.gateway.client import CHAT
from tests.log.ledgers import ID


async def test_an_auditor_replays_verifies_and_downloads(http, provider):
    for text in ("One", "Two", "Three"):
        await http.post(f"{CHAT}/turns", json={"content": text})

    first = (await http.get(f"{CHAT}/prompts", params={"limit": 2})).json()
    rest = (await http.get(f"{CHAT}/prompts", params={"cursor": first["next"]})).json()
    prompts = first["items"] + rest["items"]
    assert [each["body"] for each in prompts] == [each.body for each in provider.requests]
    assert prompts[0].keys() == {"version", "time", "turn_id", "source", "body", "verified"}
    assert rest["next"] is None

    then = (await http.get(f"{CHAT}/replay", params={"at": prompts[1]["time"]})).json()
    assert [each["content"] for each in then["messages"]] == ["One", "re: One", "Two"]
    assert then["request"] == prompts[1]
    assert (await http.get(f"{CHAT}/replay?at=noon")).json()["code"] == "invalid_input"

    check = (await http.get(f"{CHAT}/verify")).json()
    Path("b.zip").write_bytes((await http.get(f"{CHAT}/bundle")).content)
    verdict = verify_bundle("b.zip")
    assert (check["ok"], verdict.problems, verdict.commits) == (True, [], check["commits"])
    for route in ("replay", "prompts", "verify", "bundle"):
        assert (await http.get(f"{CHAT}-not/{route}")).status_code == 404


async def test_a_conversation_whose_last_turn_was_deleted_is_broken(http, ledger, provider):
    await http.post(f"{CHAT}/turns", json={"content": "One"})
    log = ledger._parts.log
    address = log.address(ledger.conversation(ID).conversation)
    kept = (await log.head(address)).seq
    await http.post(f"{CHAT}/turns", json={"content": "Two"})
    await http.get(f"{CHAT}/messages")
    for record in [each async for each in log.records(address) if each.seq > kept]:
        await shred(log.connection, address.stream, record.seq)

    check = (await http.get(f"{CHAT}/verify")).json()
    assert (check["ok"], "lost from the log" in check["cause"]) == (False, True)
    assert (await http.get(f"{CHAT}/bundle")).json()["code"] == "quarantined"
