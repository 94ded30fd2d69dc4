"""Side calls and JSON-string user ids, as release 0.2.0 stored them, are within reach."""

from datetime import timedelta
from pathlib import Path

import pytest

import chatledger
from chatledger.audit.bundle_reader import open_bundle
from chatledger.errors import Held
from chatledger.views.history.monitoring import Cutoffs

CHAT = "cy:priced:chat"


@pytest.fixture(params=["0.2.0/plain", "0.2.0/encrypted"])
async def ledger(request, unpack):
    unpack(request.param)
    async with chatledger.connect() as connected:
        yield connected


async def test_a_side_call_counts_for_search_dated_evidence_and_retention(ledger):
    events = [event async for event in ledger.conversation(CHAT).events()]
    last_turn = max(event.time for event in events if event.type == "turn.completed")
    since = last_turn + timedelta(microseconds=1)
    assert events[-1].type == "side.ended"

    hits = (await ledger.search("aubergine", user="cy")).items
    assert sorted((hit["conversation"], hit["role"]) for hit in hits) == [
        (CHAT, "assistant"),
        (CHAT, "user"),
    ]
    assert CHAT in [each["id"] for each in (await ledger.conversations(since=since)).items]
    await ledger.export_bundle("dated.zip", user="cy", since=since)
    with open_bundle("dated.zip") as bundle:
        assert CHAT in [chat.entry.conversation for chat in bundle.conversations()]
    for cutoff, is_overdue in [(since, False), (events[-1].time + timedelta(seconds=1), True)]:
        overdue = await ledger._parts.retention._overdue("priced", Cutoffs(cutoff))
        assert (CHAT in map(str, overdue)) == is_overdue


async def test_a_json_string_user_id_is_reached_by_its_person(ledger):
    listed = (await ledger.conversations(limit=500)).items
    (name,) = (each["id"] for each in listed if "device_id" in each["user"])

    await ledger.export_report("report.html", user="d1")
    assert "Fix it" in Path("report.html").read_text()
    await ledger.hold(user="d1")
    with pytest.raises(Held):
        await ledger.erase(name)
    await ledger.release(user="d1")
    await ledger.erase(user="d1")
    assert (await ledger.receipt(name)).conversations
