"""Under load, deltas are joined on a shared tick. What must not wait for one does not."""

import asyncio
import time

import pytest

from chatledger.models.sse import FrameParser
from chatledger.support import pacing
from chatledger.support.pacing import tick_seconds
from tests.rig.provider import USAGE, Gate, Pause, chunk, sse
from tests.rig.turns import proxy
from tests.rig.waiting import eventually
from tests.turns.reading import endings, events_of, streamed

ASKED = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
WORDS = [f" w{number}" for number in range(60)]
FOR_EVER = 3600


@pytest.fixture
def ticks(monkeypatch):
    return lambda seconds: monkeypatch.setattr(pacing, "tick_seconds", lambda _: seconds)


async def deltas(chat):
    return [event.text for event in await events_of(chat, "turn.delta")]


async def slowly(words):
    for word in words:
        yield word
        await asyncio.sleep(0.005)


def spaced(words):
    return [step for word in words for step in (word, Pause(0.01))]


def test_a_tick_grows_with_load():
    assert [tick_seconds(n) for n in (1, 20, 100, 200, 10_000)] == [0.04, 0.125, 0.125, 0.25, 0.5]


async def test_a_tick_grows_when_the_last_two_took_long_to_serve():
    pacer, lengths = pacing.Pacer(), []
    for _ in range(3):
        pacer.call_at_tick(lambda: lengths.append(pacer.next_tick() - time.monotonic()))
        pacer.call_at_tick(lambda: time.sleep(0.1))
        pacer.call_at_tick((woken := asyncio.Event()).set)
        await woken.wait()
    assert max(lengths[:2]) < 0.1 < lengths[2]


async def test_neither_the_first_token_nor_the_end_waits_for_a_tick(
    chat, provider, ticks, monkeypatch
):
    ticks(FOR_EVER)
    monkeypatch.setattr(pacing.Pacer, "is_busy", False)
    provider.queue("Hel", gate := Gate(), *spaced(["l", "o", "!"]))
    reply = await chat.send("Hi")
    await streamed(chat, "Hel")
    gate.open()
    await reply.ending()
    assert await deltas(chat) == ["Hel", "lo!"]


async def test_a_paced_stream_reaches_its_client_as_the_provider_sent_it(
    chat, provider, ticks, monkeypatch
):
    reads, feed = [], FrameParser.feed
    monkeypatch.setattr(FrameParser, "feed", lambda *given: reads.append(given) or feed(*given))
    ticks(0.1)
    provider.queue(*spaced(WORDS))
    answer = await proxy(chat, ASKED | {"stream": True})
    groups = [group async for group in answer.frames()]

    sent = b"".join(frame.raw for group in groups for frame in group)
    words = [chunk({"content": word}) for word in WORDS]
    assert sent == sse(
        *words, chunk(finish_reason="stop"), chunk(choices=[], usage=USAGE), "[DONE]"
    )
    assert "".join(recorded := await deltas(chat)) == "".join(WORDS)
    assert len(recorded) < len(WORDS) / 3
    # Ten words come in a tick. Only a socket that was left unread gives many in one read.
    assert len(reads) < len(WORDS) / 3


async def test_a_cancel_hangs_up_on_a_paused_socket(chat, provider, ticks, monkeypatch):
    ticks(FOR_EVER)
    monkeypatch.setattr(pacing.Pace, "should_pause", lambda pace: pace.is_early)
    provider.queue("Hel", first := Gate(), "l", second := Gate())
    await chat.send("Hi")
    await streamed(chat, "Hel")
    first.open()
    await eventually(lambda: second.arrivals)
    await chat.cancel()
    await eventually(lambda: provider.requests[0].closed)
    assert await endings(chat) == [("cancelled", "requested", "Hel")]


async def test_a_pause_is_not_taken_for_the_models_silence(open_chat, provider, ticks):
    ticks(0.6)
    chat = await open_chat(silence_seconds=0.4)
    provider.queue(*spaced(WORDS * 3))
    await (await chat.send("Hi")).ending()
    assert await endings(chat) == [("completed", None, "".join(WORDS * 3))]


@pytest.mark.parametrize("stream", [False, True])
async def test_an_answer_that_comes_whole_is_one_commit_with_no_tail(
    ledger, chat, provider, stream
):
    provider.queue(sse(chunk({"content": "Hello"}, "stop"), "[DONE]") if stream else "Hello")
    answer = await proxy(chat, ASKED | {"stream": stream})
    assert [group async for group in answer.frames()]

    log = ledger._parts.log
    _, last = [commit async for commit in log.read_versions(log.address(chat.conversation))]
    assert [event.type for event in last.events] == ["turn.delta", "turn.completed"]
    assert last.tail_key is None


async def test_an_ending_that_carries_the_last_delta_holds_the_text_once(ledger, chat, provider):
    last = sse(chunk({"content": "!"}, "stop"), "[DONE]")
    provider.queue("Hel", first := Gate(), "lo", second := Gate(), last)
    reply = await chat.send("Hi")
    for text, gate in (("Hel", first), ("Hello", second)):
        await streamed(chat, text)
        gate.open()
    await reply.ending()

    log = ledger._parts.log
    *_, ending = [commit async for commit in log.read_versions(log.address(chat.conversation))]
    assert (ending.events[0].text, ending.packed.items, ending.packed.strings) == ("!", [2], None)
    assert await deltas(chat) == ["Hel", "lo", "!"]


async def test_a_callers_own_stream_is_paced(chat, ticks):
    ticks(FOR_EVER)
    async with chat.turn("Hi") as turn:
        shown = [text async for text in turn.stream(slowly(WORDS))]
    assert shown == await deltas(chat) == [WORDS[0], "".join(WORDS[1:])]


async def test_a_source_that_waits_for_its_reader_is_seldom_held(chat, ticks, monkeypatch):
    ticks(0.05)
    waits, wait = [], pacing.Pace.call_at_tick
    monkeypatch.setattr(pacing.Pace, "call_at_tick", lambda *call: waits.append(1) or wait(*call))
    may_go_on = asyncio.Semaphore(0)

    async def in_lock_step():
        for word in WORDS:
            yield word
            await may_go_on.acquire()

    async with chat.turn("Hi") as turn:
        async for _ in turn.stream(in_lock_step()):
            may_go_on.release()
    assert await deltas(chat) == WORDS
    assert len(waits) <= 4
