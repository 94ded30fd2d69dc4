"""A large archive leaves no text in the log's files, even after an interrupted purge."""

import pytest

from chatledger.custody import archiving
from chatledger.errors import ArchiveUnavailable
from chatledger.log.secure_delete import purge
from tests.custody.traces import MARKER, Crash, crash_at, files_holding


@pytest.fixture
async def stocked(clear):
    """Three blocks of conversations to archive, with one that stays among them."""
    for number in range(40):
        chat = clear.conversation(f"ada:shop:{number}")
        for _ in range(5):
            await chat.add({"role": "user", "content": MARKER, "metadata": {"x": "x" * 100_000}})
        if number == 4:
            await chat.add(MARKER * 20_000)
        if number % 10 == 1:
            await clear.conversation("bob:bank:1").add("Hi")
    return clear


async def test_a_large_archive_leaves_no_text(stocked):
    assert await stocked.archive(idle_days=0, project="shop") == {
        "conversations": 40,
        "commits": 201,
    }

    assert files_holding(MARKER, ".chatledger/nats") == []
    assert (await stocked.verify()).problems == []


async def interrupt_a_purge(ledger, monkeypatch):
    """Leave what release 0.2.0 did: some conversations purged, and a note that names the rest."""
    crash_at(monkeypatch, archiving, "_shred")
    with pytest.raises(Crash):
        await ledger.archive(idle_days=0, project="shop")
    log = ledger._parts.log
    addresses = [log.address(ledger.conversation(f"ada:shop:{n}").conversation) for n in range(40)]
    for address in addresses[3:6]:
        await purge(log.connection, address, (await log.head(address)).seq - 1)
    held_back = [address.subject for address in addresses[:3] + addresses[6:]]
    await ledger._parts.vault.put("purge", "0", {"lease": "gone", "held_back": held_back})


async def test_an_erasure_does_not_end_before_an_interrupted_purge_has(stocked, monkeypatch):
    await interrupt_a_purge(stocked, monkeypatch)
    with pytest.raises(ArchiveUnavailable, match="interrupted `archive`"):
        await stocked.erase("ada:shop:4")

    await stocked.archive("ada:shop:6")  # Any archive finishes it.

    await stocked.erase("ada:shop:4")
    assert files_holding(MARKER, ".chatledger/nats") == []
