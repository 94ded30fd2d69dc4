from pathlib import Path

from tests.custody.traces import everything, talk


async def test_an_archived_conversation_reads_verifies_rebuilds_and_continues(ledger):
    chat = ledger.conversation("ada:shop:1")
    for place in (None, "elsewhere"):
        await talk(chat)
        events, history, window = await everything(chat)

        assert (await ledger.archive(idle_days=0, to=place))["conversations"] == 1

        log = ledger.runtime.log
        left = [await log.open(r) async for r in log.records(log.address(chat.conversation))]
        assert all(commit.archive for commit in left)
        assert (await ledger.verify()).problems == []
        await ledger.rebuild()
        ledger.runtime.loader.forget_all()
        now = await everything(chat)
        assert (now[0][:-1], now[1], now[2]) == (events, history, window)
        for after in range(len(events)):
            assert (await anext(chat.events(after))).version == after + 1
    assert await ledger.archive(idle_days=0) == {"conversations": 0, "commits": 0}


async def test_a_changed_archive_fails_verify_by_name(ledger):
    chat = ledger.conversation("ada:shop:1")
    await chat.add("Hi")
    await ledger.archive(chat.id)
    (file,) = Path(".chatledger/archive").rglob("*.gz")
    file.write_bytes(file.read_bytes() + b"\0")

    (problem,) = (await ledger.verify()).problems
    assert problem.conversation == chat.id
    assert "archive" in problem.cause
