"""An erasure that stops at any step is finished by the next, or by any serving process."""

import asyncio

import pytest

import chatledger
from chatledger.custody import erasure, shredder
from chatledger.custody.erasure import Eraser
from chatledger.custody.restore_list import erasure_list
from chatledger.errors import Unavailable
from chatledger.log import secure_delete as shred
from chatledger.log.connection import Refused
from tests.custody.traces import MARKER, Crash, crash_at, files_holding, read_list, talk
from tests.rig.waiting import eventually

STEPS = [
    (Eraser, "_append_tombstone", 1),
    (shredder, "erase_from_views", 0),
    (shredder, "shred_inventory", 0),
    (shred, "shred", 2),
    (shredder, "scrub_views", 0),
    (shredder, "erase_from_caches", 0),
]


async def test_a_second_erase_finishes_the_first_wherever_it_stopped(clear, monkeypatch):
    for number, step in enumerate(STEPS):
        user = f"user{number}"
        for session in "12":
            await clear.conversation(f"{user}:shop:{session}").add(MARKER)
            await clear.archive(f"{user}:shop:{session}")
            await clear.conversation(f"{user}:shop:{session}").add(MARKER)
        crash_at(monkeypatch, *step)
        with pytest.raises(Crash):
            await clear.erase(user=user)

        receipt = await clear.erase(user=user)

        assert len(receipt.conversations + receipt.resumed) == 2, step
        assert files_holding(MARKER) == [], step
    assert len(read_list(erasure_list(clear._parts.settings))) == 2 * len(STEPS)
    assert (await clear.verify()).problems == []


async def test_a_serving_process_finishes_even_those_that_have_no_tombstone_yet(clear, monkeypatch):
    for session in "12":
        await talk(clear.conversation(f"ada:shop:{session}"))
    crash_at(monkeypatch, Eraser, "_append_tombstone", 1)
    with pytest.raises(Crash):
        await clear.erase(user="ada")

    async def is_finished():
        return not await erasure.unfinished(clear._parts)

    async with chatledger.connect(serving=True, lease_seconds=0.1):
        await eventually(is_finished)
    assert files_holding(MARKER) == []


async def test_retention_erases_what_is_old_and_not_held(clear):
    await clear.projects.put("shop", {"retention_days": 1e-9})
    for name in ("ada:shop:old", "ada:shop:held", "ada:bank:other"):
        await clear.conversation(name).add(MARKER if name.endswith("old") else "Hi")
    await clear.hold("ada:shop:held")

    async with chatledger.connect(serving=True, lease_seconds=0.1):
        await eventually(lambda: not files_holding(MARKER))

    left = {item["id"] for item in (await clear.conversations()).items}
    assert left == {"ada:shop:held", "ada:bank:other"}
    (event,) = [event async for event in clear.conversation("ada:shop:old").events()]
    assert (event.actor, event.data["reason"]) == ("retention", "retention")


async def test_an_erasure_that_nats_refuses_says_to_run_it_again(clear, monkeypatch):
    async def refuse(*_):
        raise Refused({"description": "no space left on device"})

    await clear.conversation("ada:shop:1").add(MARKER)
    monkeypatch.setattr(shredder, "erase_from_log", refuse)
    with pytest.raises(Unavailable, match=r"no space left.*run it again"):
        await clear.erase("ada:shop:1")


@pytest.mark.parametrize("first_dies", [False, True])
@pytest.mark.parametrize("named", [{"conversation": "ada:shop:1"}, {"user": "ada"}], ids=str)
async def test_a_retry_waits_for_the_erasure_under_way(clear, monkeypatch, named, first_dies):
    await clear.conversation("ada:shop:1").add(MARKER)
    real, runs, joins, go_on = shredder.erase_from_log, [], [], asyncio.Event()
    join = Eraser._join

    async def slow(*arguments):
        runs.append(None)
        await go_on.wait()
        if first_dies and len(runs) == 1:
            raise Unavailable("it stopped")
        return await real(*arguments)

    monkeypatch.setattr(shredder, "erase_from_log", slow)
    monkeypatch.setattr(Eraser, "_join", lambda *given: joins.append(None) or join(*given))
    async with chatledger.connect(lease_seconds=60) as other:
        first = asyncio.create_task(clear.erase(**named))
        await eventually(lambda: runs)
        retry = asyncio.create_task(other.erase(**named))
        await eventually(lambda: joins)
        go_on.set()
        receipt = await retry
        assert files_holding(MARKER) == []
        await asyncio.gather(first, return_exceptions=first_dies)

    assert len(receipt.conversations + receipt.resumed) == 1
    assert len(runs) == 1 + first_dies
