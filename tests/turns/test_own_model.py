"""Turns whose model the caller runs."""

import asyncio
import threading

import openai
import pytest

from chatledger.errors import InvalidInput, TurnEnded, UnpairedToolResult
from tests.rig.provider import USAGE, Gate, ToolCall
from tests.rig.waiting import eventually
from tests.turns.reading import endings, events_of, remembered, streamed


@pytest.fixture
async def sdk(provider):
    async with openai.AsyncOpenAI(base_url=provider.url, api_key="none") as client:
        yield lambda turn, stream=True: client.chat.completions.create(
            model="scripted", messages=turn.messages, stream=stream
        )


async def says(*texts, then=None):
    for text in texts:
        yield text
    if then is not None:
        raise then


async def read(turn, source):
    return "".join([text async for text in turn.stream(source)])


@pytest.mark.parametrize("source", [says, list, iter, str])
async def test_text_comes_from_an_iterable_of_either_kind(chat, source):
    async with chat.turn("Hi") as turn:
        assert turn.messages == [{"role": "user", "content": "Hi"}]
        assert await read(turn, source("ab")) == "ab"
        assert turn.status == "streaming"
    assert (turn.status, turn.message["content"]) == ("completed", "ab")
    assert await remembered(chat) == ["Hi", "ab"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("awaited", [True, False])
async def test_what_the_sdk_returns_is_recorded_with_its_usage(chat, sdk, awaited, stream):
    async with chat.turn("Hi") as turn:
        call = sdk(turn, stream)
        assert await read(turn, await call if awaited else call) == "re: Hi"
    [ending] = await events_of(chat, "turn.completed")
    assert (ending.data["usage"], ending.data["model"]) == (USAGE, "scripted")


async def test_silent_blocking_models_do_not_hold_up_another(ledger, chat):
    release, waiting = threading.Event(), []

    def silent():
        waiting.append(True)
        release.wait()
        yield "late"

    async def ask(chat, source):
        async with chat.turn("Hi") as turn:
            return await read(turn, source)

    async with asyncio.TaskGroup() as group:
        try:
            for n in range(40):  # More than any default thread pool has threads.
                group.create_task(ask(ledger.conversation(f"{chat.id}-{n}"), silent()))
            await eventually(lambda: len(waiting) == 40)
            assert await ask(chat, iter(["prompt"])) == "prompt"
        finally:
            release.set()


async def test_a_source_that_never_awaits_still_streams(chat):
    async def endless():
        while True:
            yield "a"

    async with chat.turn("Hi") as turn:
        async for _ in turn.stream(endless()):
            break
    assert turn.status == "cancelled"


async def test_a_tool_loop_is_one_turn_and_a_call_is_durable_before_it_runs(chat, sdk, provider):
    provider.queue(ToolCall("a"), ToolCall("b", id="call_2"))
    provider.queue("Done")
    async with chat.turn("Go") as turn:
        await read(turn, sdk(turn))
        for call in turn.tool_calls:
            assert call["id"] in str(await events_of(chat, "turn.delta"))
            await turn.add({"role": "tool", "tool_call_id": call["id"], "content": call["id"]})
        assert await read(turn, sdk(turn)) == "Done"
        assert turn.tool_calls == []
    sent = provider.requests[1].body["messages"]
    assert [message["content"] for message in sent] == ["Go", None, "call_1", "call_2"]
    assert await endings(chat) == [("completed", None, "Done")]
    assert (await events_of(chat, "message.added"))[1].data["usage"] == USAGE


async def test_a_refused_write_leaves_the_turn_usable(chat):
    async with chat.turn("Hi") as turn:
        with pytest.raises(UnpairedToolResult):
            await turn.add({"role": "tool", "tool_call_id": "nobody", "content": "x"})
        with pytest.raises(InvalidInput, match="assistant"):
            await turn.complete({"role": "user", "content": "x"})
        with pytest.raises(InvalidInput, match="messages"):
            await turn.request({"model": "m"})
        await turn.complete("Hello")
    assert await remembered(chat) == ["Hi", "Hello"]


async def test_a_declared_request_is_recorded_beside_the_one_handed_over(chat):
    system = {"role": "system", "content": "Be brief"}
    async with chat.turn("Hi") as turn:
        await turn.request({"model": "mine", "messages": [system, *turn.messages]})
    handed, declared = (event.data for event in await events_of(chat, "model.requested"))
    assert (handed["source"], declared["source"]) == ("handed_over", "declared")
    assert (declared["params"], declared["messages"]) == ({"model": "mine"}, [system, [1, 1]])


async def test_complete_takes_the_sdks_message(chat, sdk):
    async with chat.turn("Hi") as turn:
        answer = await sdk(turn, stream=False)
        await turn.complete(answer.choices[0].message, model=answer.model, usage=answer.usage)
        with pytest.raises(TurnEnded):
            await turn.complete("again")
    [ending] = await events_of(chat, "turn.completed")
    assert ending.data["message"] == {"role": "assistant", "content": "re: Hi"}
    assert ending.data["usage"] == USAGE


async def test_complete_adds_usage_to_what_was_streamed(chat):
    async with chat.turn("Hi") as turn:
        await read(turn, ["Hello"])
        await turn.complete(model="mine", usage=USAGE)
    [ending] = await events_of(chat, "turn.completed")
    assert (ending.data["model"], ending.data["usage"]) == ("mine", USAGE)


async def test_break_cancels_and_hangs_up(chat, sdk, provider):
    provider.queue("Hel", Gate())
    async with chat.turn("Hi") as turn:
        async for _ in turn.stream(sdk(turn)):
            break
    assert await endings(chat) == [("cancelled", "abandoned", "Hel")]
    await eventually(lambda: provider.requests[0].closed)


async def test_an_error_of_the_model_fails_the_turn_whether_or_not_it_is_caught(chat):
    with pytest.raises(OSError, match="boom"):
        async with chat.turn("Hi") as turn:
            await read(turn, says("Hel", then=OSError("boom")))
    async with chat.turn("Hi") as turn:
        with pytest.raises(OSError, match="boom"):
            await read(turn, says("Hel", then=OSError("boom")))
    assert await endings(chat) == [("failed", "error", "Hel")] * 2


async def test_a_task_cancelled_at_any_step_ends_its_turn(ledger, chat):
    async def ask(chat):
        async with chat.turn("Hi") as turn:
            await read(turn, says("a", "b"))
            await turn.add("And?")

    await ask(chat)
    steps, finished = 0, False
    while not finished:
        task = asyncio.create_task(ask(chat))
        for _ in range(steps):
            await asyncio.sleep(0)
        finished, steps = not task.cancel(), steps + 1 + steps // 8
        await asyncio.wait([task])
        await ledger._parts.turns.close(ledger.settings.drain_seconds)
        await chat.add("Refused if a turn is open")
    assert len(await endings(chat)) == len(await events_of(chat, "turn.started"))
    assert {reason for _, reason, _ in await endings(chat)} == {None, "abandoned"}


async def test_a_task_cancelled_in_the_queue_leaves_it(chat):
    async with chat.turn("First"):
        waiting = asyncio.create_task(chat.turn("Second").__aenter__())
        await eventually(lambda: events_of(chat, "turn.queued"))
        waiting.cancel()
        assert await eventually(lambda: endings(chat)) == [("cancelled", "abandoned", None)]
    assert await remembered(chat) == ["First"]


async def test_a_cancel_from_elsewhere_ends_the_loop_and_later_calls(
    chat, open_chat, sdk, provider
):
    provider.queue("Hel", Gate())
    async with chat.turn("Hi") as turn:
        reading = asyncio.create_task(read(turn, sdk(turn)))
        await streamed(chat, "Hel")
        await (await open_chat()).cancel()
        assert (await reading, turn.status) == ("Hel", "cancelled")
        with pytest.raises(TurnEnded, match="requested"):
            await read(turn, sdk(turn))
    assert await endings(chat) == [("cancelled", "requested", "Hel")]
    [request] = provider.requests
    await eventually(lambda: request.closed)


async def test_a_source_is_given_time_to_close(chat):
    closed = []

    async def source():
        try:
            yield "Hel"
            await asyncio.Event().wait()
        finally:
            await chat.window()
            closed.append(True)

    async with chat.turn("Hi") as turn:
        async for _ in turn.stream(source()):
            await chat.cancel()
    assert closed


async def test_the_question_and_the_window_can_be_changed_by_the_caller(chat):
    question = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
    async with chat.turn(question) as turn:
        question["content"][0]["text"] = "changed"
        turn.messages[0]["content"].clear()
        await turn.complete("Hello")
        turn.message["content"] = "changed"
    assert await remembered(chat) == [[{"type": "text", "text": "Hi"}], "Hello"]
