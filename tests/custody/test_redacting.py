"""A redacted text is in no file, row or answer, and its conversation goes on."""

import asyncio
import base64
import json
from pathlib import Path

import pytest
from redis import Redis

import chatledger
from chatledger import restore
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.audit.seal import Seal
from chatledger.custody import redaction, shredder
from chatledger.custody.holds import HoldRegister
from chatledger.domain.events import ConversationRedacted
from chatledger.domain.values import encode
from chatledger.errors import Held, InvalidInput, NotFound
from chatledger.log.address import partition_address
from chatledger.log.archive import Segments
from chatledger.log.commit import CommitBody
from chatledger.log.signing import Signer, signed_marker
from chatledger.store.maintenance import MaintenanceRun
from tests.audit import second_verifier
from tests.custody.test_backup import LIST, elsewhere
from tests.custody.traces import MARKER, Crash, crash_at, everything, files_holding, talk
from tests.log.test_attachments import question
from tests.rig.waiting import eventually


async def stored(ledger):
    """Every commit that the log can give, decrypted and with markers unpacked."""
    log = ledger._parts.log
    found = []
    for partition in log.partitions:
        async for record in log.records(partition_address(partition)):
            commit = await log.open(record)
            found += [commit, *[each async for each in log.archived(commit)]]
    return repr([(each.events, each.packed) for each in found])


async def assert_gone(ledger, chat, text=MARKER, folder=".chatledger"):
    shown = [await everything(chat), await chat.replay(), [p async for p in chat.prompts()]]
    assert text not in repr(shown) + await stored(ledger)
    assert files_holding(text, folder) == []
    assert (await ledger.verify()).problems == []


async def test_a_text_leaves_every_copy_and_the_conversation_goes_on(ledger, provider):
    chat = ledger.conversation("ada:shop:1")
    await chat.add("Hello")
    await talk(chat)
    await ledger.archive(chat.id)
    await talk(chat)
    await ledger.seal("seal.json")
    await ledger.catch_up()
    assert MARKER in await stored(ledger)
    before = [(e.version, e.type, e.time) async for e in chat.events()]

    receipt = await ledger.redact(chat.id, text=MARKER, reason="a password")

    await assert_gone(ledger, chat)
    *events, last = [event async for event in chat.events()]
    assert [(e.version, e.type, e.time) for e in events] == before
    assert (last.type, last.data["messages"]) == ("conversation.redacted", receipt.messages)
    assert (await chat.history()).items[1]["content"] == "say [redacted]"
    assert (await ledger.recall(project="shop", user="ada", q=MARKER)).items == []
    assert (await (await chat.send("And now?")).ending()).status == "completed"
    assert [(p.redacted, p.verified) async for p in chat.prompts()][1:] == [(1, 0), (0, 1)]
    await ledger.redact(chat.id, text="And now")
    await ledger.archive(chat.id)
    await ledger.rebuild()
    await assert_gone(ledger, chat, "And now")
    verdict = await ledger.verify(seal=(seal := Seal.read("seal.json")))
    assert verdict.problems == []
    assert sum("by library (a password)" in note.cause for note in verdict.notes) == 1
    await ledger.export_bundle("all.zip", conversation=chat.id)
    offline = verify_bundle("all.zip", seal=seal)
    assert (offline.problems, len(offline.notes)) == ([], 2)
    read = second_verifier.read_bundle("all.zip", seal.public_key)[chat.id]
    assert len(read) > len(before)
    assert MARKER not in repr(read)


async def test_a_redaction_that_the_ledger_did_not_sign_is_damage(clear):
    chat, log = clear.conversation("ada:shop:1"), clear._parts.log
    await chat.add(MARKER)
    address = log.address(chat.conversation)
    [(stored, last)] = [link async for link in log.read_as_stored(address)]
    event = ConversationRedacted(redaction="r", versions=[1], messages=[1])
    body = CommitBody(conversation=chat.id, time=last.time, actor="eve", events=[event])
    body = signed_marker(Signer(b"e" * 32), last.position, body, [stored])
    await log.append(address, last.position, body, 0)

    assert any("forged redaction" in each.cause for each in (await clear.verify()).problems)


async def test_a_message_goes_with_its_deltas_and_attachments(ledger):
    chat, data = ledger.conversation("ada:shop:1"), base64.b64encode(b"picture" * 9000).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    await chat.add({"role": "user", "content": [{"type": "text", "text": MARKER}, image]})
    await (await chat.send("Go on")).ending()

    await ledger.redact(chat.id, message_id=1)
    await ledger.redact(chat.id, message_id=3)

    contents = [each["content"] for each in (await chat.history()).items]
    assert contents == ["[redacted]", "Go on", "[redacted]"]
    assert "".join([event.text async for event in chat.events()]) == ""
    await assert_gone(ledger, chat)
    await assert_gone(ledger, chat, data[:200])


async def test_a_text_is_found_in_tool_arguments_and_in_files(clear):
    chat, secret = clear.conversation("ada:shop:1"), 'pä"ss-word'
    data = base64.b64encode(f"key={secret}".encode() * 5000).decode()
    file = {"type": "file", "file": {"filename": "a", "file_data": f"data:a/b;base64,{data}"}}
    function = {"name": "log_in", "arguments": json.dumps({"with": secret})}
    await chat.add({"role": "user", "content": [file]})
    await chat.add({"role": "assistant", "tool_calls": [{"id": "c", "function": function}]})

    await clear.redact(chat.id, text=secret)

    first, second = (await chat.history()).items
    assert first["content"] == [{"type": "text", "text": "[redacted]"}]
    assert "redacted" in json.loads(second["tool_calls"][0]["function"]["arguments"])["with"]
    await assert_gone(clear, chat, "ss-word")
    assert files_holding(data[:200]) == []


async def test_a_streaming_answer_is_cancelled_and_its_split_text_goes(clear):
    chat = clear.conversation("ada:shop:1")

    async def answer():
        for piece in ("It is xq7-", "zebra-", "marker, I think"):
            yield piece
            await said.get()
        await asyncio.Event().wait()

    said, seen = asyncio.Queue(), ""
    async with chat.turn("What is it?") as turn:
        async for piece in turn.stream(answer()):
            said.put_nowait(None)
            if (seen := seen + piece).endswith("think"):
                await clear.redact(chat.id, text=MARKER)
    text = "".join([event.text async for event in chat.events()])
    assert text == "It is [redacted], I think"
    assert (await chat.history()).items[-1]["status"] == "cancelled"
    await assert_gone(clear, chat, "xq7-")


async def test_the_beginning_of_a_text_goes_where_an_answer_was_cut(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add(MARKER)
    await chat.add("This only begins like it: xq7-")

    async def answer():
        yield "It is xq7-"
        yield "zebra-mark"
        await asyncio.Event().wait()

    seen = ""
    async with chat.turn("What is it?") as turn:
        async for piece in turn.stream(answer()):
            if (seen := seen + piece).endswith("mark"):
                await clear.redact(chat.id, text=MARKER)

    _, other, _, cut = (await chat.history()).items
    assert other["content"] == "This only begins like it: xq7-"
    assert cut["content"] == "".join([e.text async for e in chat.events()])
    assert cut["content"] == "It is [redacted]"
    await assert_gone(clear, chat, "zebra")


async def test_a_restore_redacts_what_a_backup_caught_of_a_streaming_text(clear):
    chat, backed_up = clear.conversation("ada:shop:1"), asyncio.Event()

    async def answer():
        yield "It is xq7-zebra"
        await backed_up.wait()
        yield "-marker"

    async with chat.turn("What is it?") as turn:
        async for _ in turn.stream(answer()):
            if not backed_up.is_set():
                await clear.backup("midway.zip")
                backed_up.set()
    await clear.redact(chat.id, text=MARKER)

    settings = elsewhere(clear).model_copy(update={"data_dir": Path("new")})
    await restore("midway.zip", erasures=[LIST], settings=settings)
    async with chatledger.connect(settings) as new:
        await assert_gone(new, restored := new.conversation(chat.id), "zebra", folder="new")
        assert (await restored.history()).items[-1]["content"] == "It is [redacted]"


async def test_no_hash_of_the_text_stays_here_or_where_it_was_recalled(clear):
    await clear.projects.put("shop", {"memory": {"recall": True}})
    chat, other = clear.conversation("ada:shop:1"), clear.conversation("ada:shop:2")
    await (await chat.send("my zebra password is hunter2")).ending()
    await clear.catch_up()
    await (await other.send("what is my zebra password?")).ending()
    assert "hunter2" in repr([each async for each in other.prompts()])
    hashes = [
        event.data[name]
        for each, names in ((chat, ("sha256", "fingerprint")), (other, ("sha256",)))
        async for event in each.events()
        for name in names
        if name in event.data
    ]

    receipt = await clear.redact(chat.id, text="hunter2")

    assert (len(hashes), receipt.quoted_in) == (3, [other.conversation.key])
    for trace in ("hunter2", *hashes):
        assert files_holding(trace) == [], trace
        assert trace not in await stored(clear)
    await assert_gone(clear, other, "hunter2")


async def test_a_project_hold_just_before_the_marker_stops_it(clear, monkeypatch):
    chat, append = clear.conversation("ada:shop:1"), redaction.Redactor._append_marker
    await chat.add(MARKER)

    async def hold_first(*arguments):
        await clear.hold(project="shop")
        return await append(*arguments)

    monkeypatch.setattr(redaction.Redactor, "_append_marker", hold_first)
    with pytest.raises(Held):
        await clear.redact(chat.id, text=MARKER)
    assert (await chat.history()).items[0]["content"] == MARKER


async def test_a_hold_and_bad_requests_change_nothing(clear):
    chat = clear.conversation("ada:shop:1")
    await chat.add(MARKER)
    for fault in ({}, {"text": "ab"}, {"text": MARKER, "reason": MARKER}, {"message_id": "1"}):
        with pytest.raises(InvalidInput):
            await clear.redact(chat.id, **fault)
    for missing in ({"text": "not there"}, {"message_id": 2}):
        with pytest.raises(NotFound):
            await clear.redact(chat.id, **missing)
    await clear.hold(project="shop")
    with pytest.raises(Held):
        await clear.redact(chat.id, text=MARKER)
    assert [event.data["message"]["content"] async for event in chat.events()] == [MARKER]


@pytest.mark.parametrize(
    "step",
    [(redaction.Redactor, "_append_marker"), (redaction, "shred_blob"), (shredder, "scrub_views")],
    ids=lambda step: step[1],
)
async def test_an_interrupted_redaction_is_finished(clear, monkeypatch, step):
    chat = clear.conversation("ada:shop:1")
    await talk(chat)
    crash_at(monkeypatch, *step)
    with pytest.raises(Crash):
        await clear.redact(chat.id, text=MARKER)

    await clear._parts.redactor.resume(MaintenanceRun())

    await assert_gone(clear, chat)


def stall_at(monkeypatch, owner, name):
    """Hold up the next call of a coroutine function. Returns two events: it has come, it may go."""
    real, reached, released = getattr(owner, name), asyncio.Event(), asyncio.Event()

    async def stalled(*arguments, **options):
        if not reached.is_set():
            reached.set()
            await released.wait()
        return await real(*arguments, **options)

    monkeypatch.setattr(owner, name, stalled)
    return reached, released


async def finish_elsewhere(ledger):
    """What a process does that gets no answer from the one at work."""
    redactor = ledger._parts.redactor
    for running in await redactor._unfinished():
        await redactor._finish(running)


@pytest.mark.parametrize("is_marked", [True, False], ids=["marked", "only written"])
@pytest.mark.parametrize(
    "step", [(redaction, "shred_paced"), (Segments, "delete")], ids=lambda step: step[1]
)
async def test_a_redaction_that_was_overtaken_leaves_a_later_archive_alone(
    clear, monkeypatch, step, is_marked
):
    chat = clear.conversation("ada:shop:1")
    await chat.add(question(1))
    await talk(chat)
    await clear.archive(chat.id)
    stalled, go_on = stall_at(monkeypatch, *step)
    slow = asyncio.create_task(clear.redact(chat.id, text=MARKER))
    await stalled.wait()
    await finish_elsewhere(clear)
    written, mark = stall_at(monkeypatch, clear._parts.writer, "execute")
    archiving = asyncio.create_task(clear.archive(chat.id))
    await written.wait()
    if is_marked:
        mark.set()
        await archiving

    go_on.set()
    await slow
    mark.set()
    await archiving

    await assert_gone(clear, chat)
    assert len(list(Path(".chatledger/archive").rglob("*.gz"))) == 2


async def test_a_refusal_keeps_the_order_of_a_redaction_that_has_its_marker(clear, monkeypatch):
    chat = clear.conversation("ada:shop:1")
    await talk(chat)
    await clear.archive(chat.id)
    crash_at(monkeypatch, redaction.Redactor, "_mark")
    with pytest.raises(Crash):
        await clear.redact(chat.id, text=MARKER)
    stalled, go_on = stall_at(monkeypatch, HoldRegister, "require_none")
    slow = asyncio.create_task(finish_elsewhere(clear))
    await stalled.wait()
    crash_at(monkeypatch, redaction, "shred_paced")
    with pytest.raises(Crash):
        await finish_elsewhere(clear)
    await clear.hold(user="ada")

    go_on.set()
    with pytest.raises(Held):
        await slow
    await clear._parts.redactor.resume(MaintenanceRun())

    await assert_gone(clear, chat)


async def test_a_restore_redacts_again_and_feeds_are_told(ledger):
    chat = ledger.conversation("ada:shop:1")
    await talk(chat)
    await ledger.backup("before.zip")
    Path("receipt.json").write_bytes(encode(await ledger.redact(chat.id, text=MARKER)))
    await ledger.backup("after.zip")
    assert await ledger.check_receipts("receipt.json") == 1
    with pytest.raises(InvalidInput, match="receipt cannot repeat"):
        await restore("before.zip", erasures=["receipt.json"], settings=elsewhere(ledger))
    assert MARKER not in Path(LIST).read_text()
    fed = [each async for each in ledger.feed("all", follow=False)]
    assert fed == [event async for event in chat.events()]

    for name in ("before", "after"):
        settings = elsewhere(ledger).model_copy(update={"data_dir": Path(name)})
        await restore(f"{name}.zip", erasures=[LIST], settings=settings)
        async with chatledger.connect(settings) as new:
            await assert_gone(new, restored := new.conversation(chat.id), folder=name)
            assert (await restored.history()).items == (await chat.history()).items


@pytest.mark.needs("redis")
async def test_the_snapshot_in_redis_goes(nats_url, redis):
    async with chatledger.connect(nats_url=nats_url, redis_url=redis.url) as ledger:
        with Redis.from_url(redis.url) as cache:

            def is_cached():
                return any(b"xq7-in-redis" in (cache.get(key) or b"") for key in cache.scan_iter())

            await ledger.conversation("ada:shop:1").add("xq7-in-redis")
            await eventually(is_cached)
            await ledger.redact("ada:shop:1", text="xq7-in-redis")
            assert not is_cached()
