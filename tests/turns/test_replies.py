"""Turns whose model the ledger calls."""

import pytest

from tests.rig.provider import USAGE, Cut, Gate, Reasoning, Status, ToolCall, sse
from tests.rig.waiting import eventually
from tests.turns.reading import endings, events_of, remembered, streamed, summary


async def test_a_delta_is_in_the_log_when_a_reader_sees_it(chat, open_chat, provider):
    elsewhere, gate, seen = await open_chat(), Gate(), ""
    provider.queue("Hel", gate, "lo")
    async for event in chat.reply("Hi"):
        assert event in [each async for each in elsewhere.events()]
        if seen := seen + event.text:
            gate.open()
    assert seen == "Hello"
    assert summary(event) == ("completed", None, "Hello")
    assert (event.data["usage"], event.data["finish_reason"]) == (USAGE, "stop")
    assert await remembered(elsewhere) == ["Hi", "Hello"]


async def test_a_fast_model_makes_deltas_larger(chat, provider):
    words = [f"{n} " for n in range(1000)]
    provider.queue(*words)
    texts = [event.text async for event in chat.reply("Count") if event.text]
    assert "".join(texts) == "".join(words)
    assert len(texts) < len(words) / 2


async def test_reasoning_and_tool_calls_are_deltas_before_they_are_a_message(chat, provider):
    gate = Gate()
    provider.queue(Reasoning("Hm"), ToolCall("a", '{"x":1}'), gate, ToolCall("b", id="call_2"))
    reasoning = ""
    async for event in chat.reply("Go"):
        if event.type == "turn.delta":
            reasoning += event.data.get("reasoning", "")
            if event.data.get("tool_calls"):
                gate.open()
    message = event.data["message"]
    assert reasoning == message["reasoning_content"] == "Hm"
    assert [call["function"] for call in message["tool_calls"]] == [
        {"name": "a", "arguments": '{"x":1}'},
        {"name": "b", "arguments": "{}"},
    ]


@pytest.mark.parametrize(
    ("script", "text", "cause"),
    [
        (["Hel", sse({"error": {"message": "overloaded"}})], "Hel", "overloaded"),
        (["Hel", Cut()], "Hel", ""),
        ([Status(400)], "", "scripted 400"),
    ],
)
async def test_a_provider_error_fails_the_turn_with_its_text(chat, provider, script, text, cause):
    provider.queue(*script)
    ending = await (await chat.send("Hi")).ending()
    assert (ending.status, ending.data["message"]["content"]) == ("failed", text)
    assert cause in ending.data["error"]["message"]


@pytest.mark.parametrize("limit", ["first_token_seconds", "silence_seconds", "turn_seconds"])
async def test_a_silent_model_times_out(open_chat, provider, limit):
    chat = await open_chat(provider_retries=0, **{limit: 0.3})
    said = [] if limit == "first_token_seconds" else ["Hel"]
    provider.queue(*said, Gate())
    ending = await (await chat.send("Hi")).ending()
    assert summary(ending) == ("failed", "timeout", "".join(said))
    await eventually(lambda: provider.requests[0].closed)


@pytest.mark.parametrize("said", ["", "Hel"])
async def test_a_cancel_from_elsewhere_hangs_up_on_a_silent_model(chat, open_chat, provider, said):
    provider.queue(said, gate := Gate())
    reply = await chat.send("Hi")
    await eventually(lambda: gate.arrivals)
    await streamed(chat, said)
    assert await (await open_chat()).cancel() == reply.turn_id
    await eventually(lambda: provider.requests[0].closed)
    assert summary(await reply.ending()) == ("cancelled", "requested", said)
    assert len(await endings(chat)) == 1


async def test_only_a_turn_with_no_reader_anywhere_is_disconnected(open_ledger, provider, chat):
    ledger, gate = await open_ledger(lease_seconds=0.4), Gate()
    provider.default = lambda _: ["Hel", gate, "lo"]
    detached = await ledger.conversation(f"{chat.id}-a").send("Hi", detached=True)
    read = await ledger.conversation(chat.id).send("Hi")
    reader = (await chat.attach(read.turn_id)).events()
    await anext(reader)
    unread = ledger.conversation(f"{chat.id}-b")
    await unread.send("Hi")

    assert await eventually(lambda: endings(unread)) == [("cancelled", "disconnected", "Hel")]
    gate.open()
    assert summary([event async for event in reader][-1]) == ("completed", None, "Hello")
    assert summary(await detached.ending()) == ("completed", None, "Hello")


async def test_drain_lets_a_turn_finish(ledger, chat):
    await chat.send("Hi")
    await ledger._parts.turns.close(ledger.settings.drain_seconds)
    assert await endings(chat) == [("completed", None, "re: Hi")]


async def test_drain_ends_the_turns_that_take_too_long(open_ledger, conversation, provider):
    ledger = await open_ledger(drain_seconds=0.05)
    chat = ledger.conversation(conversation)
    provider.queue("Hel", Gate())
    await chat.send("Hi")
    await chat.send("Queued")
    await streamed(chat, "Hel")
    await ledger._parts.turns.close(ledger.settings.drain_seconds)
    assert set(await endings(chat)) == {
        ("failed", "interrupted", "Hel"),
        ("failed", "interrupted", None),
    }
    await eventually(lambda: provider.requests[0].closed)


async def test_a_reader_resumes_after_a_version(chat):
    reply = await chat.send("Hi")
    events = [event async for event in reply.events()]
    assert [event async for event in reply.events(events[2].version)] == events[3:]
    assert [event async for event in reply.events(events[-1].version)] == []
    assert len(await events_of(chat, "turn.started")) == 1
