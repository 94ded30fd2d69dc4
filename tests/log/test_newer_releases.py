"""What this release does with what a newer one has stored."""

from pathlib import Path
from unittest.mock import patch

import pytest

from chatledger.api.chat import Chat
from chatledger.custody.erasure import Eraser
from chatledger.domain.ids import project_record
from chatledger.errors import InvalidInput, Quarantined, UpgradeNeeded
from chatledger.log import commit
from chatledger.log.commit import FORMAT
from chatledger.views.history.view import HistoryProjection
from tests.log.ledgers import ID, connect, forge, head_of, texts
from tests.rig.waiting import eventually

NEWER_SETTINGS = {
    "title": "Shop",
    "moderation": {"level": 2},
    "memory": {"max_turns": 3, "decay": 0.5, "summary": {"after": 5, "keep": 2, "style": "terse"}},
    "theme": {"scheme": "sepia", "accent": "#112233"},
    "prices": {"big": {"input": 2, "audio": 40}, "small": {"input": 1, "audio": 10}},
}


def newer_release():
    """Inside the block, this process writes and reads the next format."""
    readable = commit._READABLE | {str(FORMAT + 1)}
    return patch.multiple(commit, FORMAT=FORMAT + 1, _READABLE=readable)


def record(ledger, conversation):
    return Chat(ledger._parts, conversation, "newer")


async def test_a_newer_format_stops_this_release_and_it_destroys_nothing(nats_url):
    async with connect(nats_url, partitions=1) as ledger:
        newer, older = ledger.conversation("eve:shop:newer"), ledger.conversation(ID)
        await older.add("Hi")
        await newer.add("old")
        with newer_release():
            await newer.add("new")
        ledger._parts.loader.forget_all()
        for refused in (
            newer.history,
            newer.verify,
            ledger.consume,
            ledger.rebuild,
            ledger.verify,
            lambda: newer.add("more"),
            lambda: ledger.erase(newer.id),
            lambda: ledger.erase(older.id),
            lambda: ledger.erase(user="ada"),
            lambda: ledger.redact(older.id, message_id=1),
            lambda: ledger.archive(idle_days=0),
            lambda: ledger.archive(newer.id),
            lambda: ledger.accept_loss("saved"),
            lambda: ledger.backup("backup.zip"),
            lambda: ledger.seal("seal.json"),
            lambda: ledger.export("events.jsonl"),
        ):
            with pytest.raises(UpgradeNeeded, match=f"format {FORMAT + 1}"):
                await refused()
        assert [path.name for path in Path().iterdir()] == [".chatledger"]

    async with connect(nats_url, serving=True, lease_seconds=0.3) as service:

        async def says_so():
            return "upgrade_needed" in " ".join((await service.status())["problems"])

        await eventually(says_so)

    with newer_release():
        async with connect(nats_url) as upgraded:
            assert await texts(upgraded.conversation(newer.id)) == ["old", "new"]
            assert await texts(upgraded.conversation(ID)) == ["Hi"]
            assert (await upgraded.verify()).problems == []


@pytest.mark.parametrize(
    "event", [{"type": "message.starred", "id": 1}, {"type": "memory.cleared", "reason": "full"}]
)
async def test_an_event_that_its_format_does_not_have_is_damage(ledger, chat, event):
    await forge(odd := ledger.conversation("eve:shop:odd"), event)
    await chat.add("Hi")
    with pytest.raises(Quarantined):
        await odd.add("more")
    assert await texts(chat) == ["Hi"]


async def test_every_commit_has_this_releases_format(ledger, chat):
    await chat.add("Hi")
    assert (await head_of(chat)).header.startswith(f"{FORMAT} ")


async def test_a_bug_in_a_projection_is_an_error_and_no_quarantine(ledger, chat, monkeypatch):
    await chat.add("Hi")
    with monkeypatch.context() as patch:
        patch.setattr(HistoryProjection, "_add_message", lambda: None)
        for broken in (chat.history, ledger.consume, ledger.rebuild):
            with pytest.raises(TypeError) as caught:
                await broken()
            assert caught.traceback[-1].path.name == "view.py"
    assert await texts(chat) == ["Hi"]
    assert (await ledger.status())["healthy"]


async def test_stored_settings_are_read_leniently_and_input_strictly(ledger):
    shop = record(ledger, project_record("shop"))
    await forge(shop, {"type": "project.set", "settings": NEWER_SETTINGS})
    project = (await ledger.projects.list())["shop"]
    assert (project.title, project.theme.scheme, project.theme.accent) == (
        "Shop",
        "auto",
        "#112233",
    )
    assert (project.memory.summary.keep, project.prices["big"].input) == (2, 2)
    await ledger.conversation(ID).add("Hi")
    assert (await ledger.status())["healthy"]

    with pytest.raises(InvalidInput, match="'moderation' is not a setting"):
        await ledger.projects.put("shop", {"moderation": 1})


async def test_retention_goes_on_past_what_fails_and_status_says_so(nats_url, monkeypatch):
    erase, instant = Eraser.erase, {"retention_days": 1e-9}

    async def erase_but_for_a_bug(eraser, conversations, *args, **kwargs):
        if conversations[0].project == "buggy":
            raise TypeError("a secret")
        return await erase(eraser, conversations, *args, **kwargs)

    async with connect(nats_url) as ledger:

        async def retention_is(failing):
            job = (await ledger.status())["jobs"]["retention"]
            return job["failing"] == failing and job

        async def left():
            return {each["id"] for each in (await ledger.conversations()).items}

        for name in ("buggy", "shop"):
            newer = {"type": "project.set", "settings": instant | {"moderation": True}}
            await forge(record(ledger, project_record(name)), newer)
            await ledger.conversation(f"ada:{name}:1").add("Hi")
        await ledger.projects.put("future", {"title": "Soon"})
        await forge(record(ledger, project_record("future")), {"type": "project.frozen"})
        monkeypatch.setattr(Eraser, "erase", erase_but_for_a_bug)
        async with connect(nats_url, serving=True, lease_seconds=0.3):

            async def has_met_both():
                job = await retention_is(failing=True)
                return job and "buggy" in job["last_error"]["error"] and job

            job = await eventually(has_met_both)
            errors = "project future: quarantined; project buggy: TypeError"
            assert (job["last_success"], job["last_error"]["error"]) == (None, errors)
            status = await ledger.status()
            assert f"the retention job is failing: {errors}" in status["problems"]
            assert status["jobs"]["erasures"]["last_success"]
            assert await left() == {"ada:buggy:1"}
            assert list((await ledger.projects.survey())[1]) == ["future"]


async def test_a_job_that_succeeds_again_is_healthy_and_keeps_its_last_error(nats_url, monkeypatch):
    async with connect(nats_url, serving=True, lease_seconds=0.3) as ledger:

        async def reaper(failing):
            job = (await ledger.status())["jobs"]["reaper"]
            return job["failing"] == failing and job

        with monkeypatch.context() as patch:
            patch.setattr(ledger._parts.turns.host.reaper, "review", None)
            await eventually(lambda: reaper(failing=True))
        job = await eventually(lambda: reaper(failing=False))
        assert job["last_error"]["error"] == "TypeError"
        assert job["last_error"]["time"] < job["last_success"]
        assert (await ledger.status())["healthy"]
