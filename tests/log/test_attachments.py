import base64
import json
import random
import zipfile
from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.api.internals import load
from chatledger.audit.bundle_reader import verify_bundle
from chatledger.domain import decide
from chatledger.domain.attachments import detached, references
from chatledger.errors import Erased, InvalidInput, NotFound, Quarantined
from chatledger.log.address import BLOB_STREAM, blobs_address
from chatledger.log.attachments import AttachmentStore
from chatledger.log.secure_delete import shred_paced
from tests.audit.second_verifier import read_bundle
from tests.rig.turns import proxy


def picture(seed, size=600_000):
    return random.Random(seed).randbytes(size)


def question(seed, size=600_000):
    url = "data:image/png;base64," + base64.b64encode(picture(seed, size)).decode()
    parts = [
        {"type": "text", "text": "And this?"},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    return {"role": "user", "content": parts}


async def ask(chat, message):
    events = [event async for event in chat.reply(message)]
    assert events[-1].type == "turn.completed"
    return events


async def chunks(ledger, chat):
    address = blobs_address(chat.conversation.key)
    return [chunk async for chunk in ledger._parts.log.records(address)]


async def first_content(chat):
    return (await chat.history()).items[0]["content"]


@pytest.fixture(params=[None, "a master key of some length"], ids=["clear", "encrypted"])
async def ledger(request, nats_url, provider):
    async with chatledger.connect(
        nats_url=nats_url,
        openai_base_url=provider.url,
        model="scripted",
        encryption_key=request.param,
    ) as connected:
        yield connected


@pytest.fixture
def reads(monkeypatch):
    seen, read = [], AttachmentStore.read

    async def counted(self, reference):
        seen.append(reference)
        return await read(self, reference)

    monkeypatch.setattr(AttachmentStore, "read", counted)
    return seen


async def test_an_image_comes_back_whole_wherever_a_message_is_sent_or_shown(
    ledger, chat, provider
):
    asked = question(1)
    events = await ask(chat, asked)
    await ask(chat, "Look again")

    assert [request.body["messages"][0] for request in provider.requests] == [asked, asked]
    assert [(p.body, p.verified) async for p in chat.prompts()] == [
        (request.body, True) for request in provider.requests
    ]
    assert next(e for e in events if e.type == "message.added").data["message"] == asked
    assert await first_content(chat) == (await chat.replay()).messages[0]["content"]
    assert await first_content(chat) == asked["content"]
    assert (await chat.window()).messages[0] == asked
    async with chat.turn("Mine") as turn:
        assert turn.messages[0] == asked
    await ledger.export("messages.jsonl", table="messages")
    assert json.loads(Path("messages.jsonl").read_text().splitlines()[0])["message"] == asked
    assert (await chat.verify()).ok
    assert (await ledger.verify()).problems == []


async def test_loading_listing_and_switching_read_no_attachment(ledger, chat, reads):
    await chat.add([question(1), {"role": "assistant", "content": "A cat"}, question(2)])
    await chat.switch(1)
    await ledger.catch_up()
    ledger._parts.loader.forget_all()

    state = await load(chat, whole_tree=True)
    page = await chat.history(attachments="links")
    await chat.replay(attachments="links")
    assert [event async for event in chat.events(attachments="links")]
    await ledger.rebuild()

    assert reads == []
    assert state.memory.weight < 20_000
    link = "/api/conversations/ada%3Ashop%3Afirst/messages/3/attachments/1"
    assert page.items[2]["content"][1] == {
        "type": "image_url",
        "image_url": {"url": link},
        "attachment": {"url": link, "media_type": "image/png"},
    }
    assert await chat.attachment(3, 1) == (picture(2), "image/png", None)
    assert len(reads) == 1
    for missing in [(3, 0), (3, 2), (3, -1), (0, 1), (4, 1)]:
        with pytest.raises(NotFound):
            await chat.attachment(*missing)


async def test_a_fork_keeps_its_images_when_its_source_is_erased(ledger, chat):
    await chat.add(question(1))
    fork = await chat.fork("second")
    await ledger.erase(chat.id)
    with pytest.raises(Erased):
        await chat.add(question(2))

    assert await chunks(ledger, chat) == []
    assert await first_content(fork) == question(1)["content"]


async def test_a_client_that_resends_its_history_stores_each_image_once(ledger, chat, provider):
    history = [question(1)]
    for _ in range(2):
        response = await proxy(chat, {"model": "scripted", "messages": history})
        async for _ in response.frames():
            pass
        assert provider.requests[-1].body["messages"] == history
        answer = (await chat.history()).items[-1]["content"]
        history = [*history, {"role": "assistant", "content": answer}, question(1)]

    assert len((await chat.history(branch="all")).items) == 4
    assert len(await chunks(ledger, chat)) == 2


async def test_images_go_into_archives_backups_and_bundles(ledger, chat):
    await ask(chat, question(1))
    await ledger.archive(chat.id, to="cold")
    assert await chunks(ledger, chat) == []
    await ask(chat, question(2))
    await ledger.backup("all.zip")
    made = await ledger.export_bundle("bundle.zip")

    assert verify_bundle("bundle.zip").problems == []
    assert chat.id in read_bundle("bundle.zip", made["public_key"])
    Path("cold").rename("lost")
    elsewhere = ledger._parts.settings.model_copy(
        update={"data_dir": Path("new"), "nats_url": None}
    )
    await restore("all.zip", erasures=[], settings=elsewhere)
    async with chatledger.connect(elsewhere) as restored:
        window = await restored.conversation(chat.id).window()
        assert window.messages[::2] == [question(1), question(2)]
        await restored.erase(chat.id)
    assert list(Path("new").rglob("*.gz")) == []


async def test_a_bundle_with_a_changed_image_fails(ledger, chat):
    await chat.add(question(1))
    await ledger.export_bundle("good.zip", conversation=chat.id)
    with zipfile.ZipFile("good.zip") as good, zipfile.ZipFile("bad.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, b"other" if name.startswith("attachments/") else good.read(name))

    [problem] = verify_bundle("bad.zip").problems
    assert "does not match its hash" in problem.cause


async def test_a_lost_image_is_loud_and_its_words_are_saved(ledger, chat):
    await chat.add(question(1))
    lost = (await chunks(ledger, chat))[0]
    await shred_paced(ledger._parts.log.connection, BLOB_STREAM, [lost.seq])

    with pytest.raises(Quarantined, match="attachment that is missing"):
        await chat.window()
    assert not (await chat.verify()).ok
    assert chat.id in [problem.conversation for problem in (await ledger.verify()).problems]
    with pytest.raises(chatledger.LedgerError):
        await ledger.backup("all.zip")
    [saved] = (await ledger.accept_loss("saved")).files
    assert "And this?\\n[lost: image]" in saved.path.read_text()


async def test_a_commit_that_holds_its_image_inline_still_works(chat, provider, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(decide, "detached", lambda value, found: value)
        await chat.add([question(1), {"role": "assistant", "content": "A cat"}])
    history = [question(1), {"role": "assistant", "content": "A cat"}, question(2)]

    response = await proxy(chat, {"model": "scripted", "messages": history})
    async for _ in response.frames():
        pass

    page = await chat.history(branch="all", attachments="links")
    assert len(page.items) == 4
    assert len(json.dumps(page.items)) < 3000
    assert (await chat.attachment(1, 1)).data == picture(1)
    assert [prompt.body async for prompt in chat.prompts()] == [provider.requests[0].body]


async def test_a_caller_cannot_send_a_reference_but_may_write_of_one(chat):
    stored = detached(question(1))
    with pytest.raises(InvalidInput, match="reference to an attachment"):
        await chat.add(stored)

    await chat.add(text := references(stored)[0])
    assert await first_content(chat) == text
