"""Large input takes bounded memory, and none of it outlives its request."""

import asyncio
import gc
import hashlib
import tempfile
import tracemalloc
import weakref
from functools import partial

import pytest

from chatledger.domain.values import encode, storable
from chatledger.models import remote
from chatledger.turns.owner import TurnOwner
from chatledger_services.gateway import serve as collector
from chatledger_services.gateway.http import bodies
from tests.gateway.client import CHAT, problem, said
from tests.rig.provider import Gate
from tests.rig.waiting import eventually

LARGE = bodies.SMALL_BYTES + 1000
IMAGE = [{"type": "image_url", "image_url": {"url": "data:" + "a" * LARGE}}]


@pytest.fixture
def room_for_one(monkeypatch):
    monkeypatch.setattr(bodies, "CAPACITY_BYTES", LARGE)


@pytest.fixture
def no_automatic_collection():
    gc.disable()
    yield
    gc.enable()


async def test_a_huge_body_makes_others_wait_but_no_small_one(
    http, provider, monkeypatch, room_for_one
):
    monkeypatch.setattr(bodies, "_HUGE_BYTES", LARGE)
    monkeypatch.setattr(bodies, "_WAIT_SECONDS", 0.1)
    provider.queue(gate := Gate(), "A cat")
    first = asyncio.create_task(http.post(f"{CHAT}/turns", json={"content": IMAGE}))
    await eventually(lambda: gate.arrivals)

    problem(await http.post(f"{CHAT}2/messages", json=said(IMAGE)), 503)
    assert (await http.post(f"{CHAT}3/messages", json=said("Hi"))).is_success
    monkeypatch.setattr(bodies, "_WAIT_SECONDS", 20)
    second = asyncio.create_task(http.post(f"{CHAT}2/messages", json=said(IMAGE)))
    gate.open()

    assert (await first).is_success
    assert (await second).json() == {"version": 1}
    assert (await http.get(f"{CHAT}2/messages")).json()["items"][0]["content"] == IMAGE


async def test_turns_with_images_wait_for_their_models_side_by_side(http, provider, room_for_one):
    gate = Gate()
    provider.default = lambda _: [gate, "A cat"]
    turns = asyncio.gather(*(http.post(f"{CHAT}{n}/turns", json={"content": IMAGE}) for n in "123"))

    await eventually(lambda: gate.arrivals == 3)
    gate.open()
    assert [turn.json()["status"] for turn in await turns] == ["completed"] * 3


async def test_a_slow_upload_holds_up_nobody_and_is_not_readable_on_disk(
    http, monkeypatch, room_for_one
):
    go_on, body = asyncio.Event(), encode(said(IMAGE, IMAGE))

    async def slowly():
        yield body[:-1]
        await go_on.wait()
        yield body[-1:]

    with tempfile.NamedTemporaryFile() as spool:
        with monkeypatch.context() as patched:
            patched.setattr(bodies, "TemporaryFile", partial(open, spool.name, "w+b"))
            slow = asyncio.create_task(http.post(f"{CHAT}/messages", content=slowly()))
            assert b"aaaaaaaa" not in await eventually(spool.read)
        assert (await http.post(f"{CHAT}2/messages", json=said(IMAGE))).is_success
        go_on.set()
        assert (await slow).json() == {"version": 2}


async def test_very_many_values_are_refused_unparsed_but_text_may_hold_any_marks(http):
    token = await http.post("/api/tokens", json={"user": "ada", "project": "shop"})
    browser = {"Authorization": f"Bearer {token.json()['token']}"}
    many, marks = encode(said([{}] * 500_000)), said('{",[\\' * 100_000)

    tracemalloc.start()
    refused = await http.post(f"{CHAT}/messages", content=many, headers=browser)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert "brackets" in problem(refused, 413)["detail"]
    assert peak < 8 * len(many)
    assert (await http.post(f"{CHAT}/messages", json=marks, headers=browser)).is_success


@pytest.mark.parametrize("stream", [False, True])
async def test_a_finished_turn_is_freed_with_no_collection(http, stream, no_automatic_collection):
    gc.collect()
    body = said(IMAGE) | {"model": "m", "stream": stream}
    assert (await http.post("/v1/chat/completions", json=body)).is_success
    assert (await http.post(f"{CHAT}/turns", json={"content": IMAGE, "stream": stream})).is_success

    await eventually(lambda: not any(type(each) is TurnOwner for each in gc.get_objects()))


async def test_a_cycle_that_holds_megabytes_is_collected(monkeypatch, no_automatic_collection):
    class Failure:
        pass

    monkeypatch.setattr(gc, "freeze", lambda: None)
    collecting = asyncio.create_task(collector.collect_on_growth())
    await asyncio.sleep(0)
    failure = Failure()
    failure.cycle, failure.request = failure, b"x" * 80 * 2**20
    alive = weakref.ref(failure)
    del failure

    await eventually(lambda: alive() is None)
    collecting.cancel()


def test_checking_a_large_value_copies_its_structure_but_not_its_text():
    copy = storable({"parts": tuple(IMAGE)}, "it")

    assert copy == {"parts": IMAGE}
    assert copy["parts"][0] is not IMAGE[0]
    assert copy["parts"][0]["image_url"]["url"] is IMAGE[0]["image_url"]["url"]


async def test_a_request_with_many_images_is_encoded_one_at_a_time():
    body = {"model": "m", **said(*[IMAGE] * 20)}
    whole, sent = encode(body), hashlib.sha256()

    tracemalloc.start()
    pieces, length = remote._content(body)
    async for piece in pieces:
        sent.update(piece)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (length, sent.digest()) == (len(whole), hashlib.sha256(whole).digest())
    assert peak < length / 4
