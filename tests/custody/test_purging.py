"""A large archive purges what it can, and still leaves no text in the log's files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatledger.custody import purging
from chatledger.custody.purging import BLOCK_BYTES, held_back
from chatledger.errors import ArchiveUnavailable
from chatledger.log import secure_delete
from tests.custody.traces import MARKER, Crash, crash_at, files_holding

SIZES = st.sampled_from([300, 20_000, 130_000, 1_000_000, 3_000_000])


@given(st.lists(st.tuples(st.booleans(), SIZES), max_size=40))
def test_wherever_a_block_begins_its_purged_bytes_get_compacted(records):
    subjects = ["" if stays else str(place) for place, (stays, _) in enumerate(records)]
    sizes = [size for _, size in records]
    kept = held_back(subjects, sizes)

    for end in range(1, len(records) + 1):
        for start in range(end):
            block = list(zip(subjects[start:end], sizes[start:end], strict=True))
            if sum(sizes[start:end]) <= BLOCK_BYTES and {*subjects[start:end]} - kept - {""}:
                assert end < len(records), "the last block is never compacted"
                staying = sum(size for subject, size in block if not subject)
                assert not staying or sum(size for each, size in block if each in kept) > staying


@pytest.fixture
async def stocked(clear, monkeypatch):
    """Three blocks of conversations to archive, with one that stays among them."""
    monkeypatch.setattr(purging, "FEWEST_RECORDS", 50)
    monkeypatch.setattr(purging, "SWEEP_SECONDS", 0)  # Blocks this large are compacted at once.
    for number in range(40):
        chat = clear.conversation(f"ada:shop:{number}")
        for _ in range(5):
            await chat.add({"role": "user", "content": MARKER, "metadata": {"x": "x" * 100_000}})
        if number == 4:
            await chat.add(MARKER * 20_000)
        if number % 10 == 1:
            await clear.conversation("bob:bank:1").add("Hi")
    return clear


async def test_a_large_archive_overwrites_few_commits_and_leaves_no_text(stocked, monkeypatch):
    overwritten, real = [], secure_delete.shred

    async def counted(*arguments, **options):
        overwritten.append(arguments)
        await real(*arguments, **options)

    monkeypatch.setattr(secure_delete, "shred", counted)

    assert await stocked.archive(idle_days=0, project="shop") == {
        "conversations": 40,
        "commits": 201,
    }

    assert len(overwritten) < 120
    assert files_holding(MARKER, ".chatledger/nats") == []
    assert (await stocked.verify()).problems == []


async def test_an_erasure_does_not_end_before_an_interrupted_purge_has(stocked, monkeypatch):
    crash_at(monkeypatch, secure_delete, "shred")
    with pytest.raises(Crash):
        await stocked.archive(idle_days=0, project="shop")
    with pytest.raises(ArchiveUnavailable, match="interrupted `archive`"):
        await stocked.erase("ada:shop:4")

    await stocked.archive("ada:shop:6")  # Any archive finishes it.

    await stocked.erase("ada:shop:4")
    assert files_holding(MARKER, ".chatledger/nats") == []
