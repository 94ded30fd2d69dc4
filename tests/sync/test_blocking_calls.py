"""The whole library, without `async`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import chatledger
from chatledger.errors import InvalidInput, Misconfigured, VersionConflict
from tests.rig.provider import Gate
from tests.rig.waiting import eventually_sync
from tests.turns.reading import summary


def contents(messages):
    return [message["content"] for message in messages]


def test_every_kind_of_object_blocks(ledger, chat):
    ledger.projects.put("sync", {"system_prompt": "Be brief"})
    assert ledger.projects.get("sync").system_prompt == "Be brief"
    assert "".join(event.text for event in chat.reply("One")) == "re: One"
    assert chat.send("Two").ending().status == "completed"
    with chat.turn("Three") as turn:
        turn.complete(f"{len(turn.messages)} messages")
    assert turn.status == "completed"
    said = ["One", "re: One", "Two", "re: Two", "Three", "5 messages"]
    assert contents(chat.history().items) == contents(chat.fork().window().messages) == said
    ledger.acting_as("bob").conversation(chat.id).clear()
    assert list(chat.events())[-1].actor == "bob"


def test_a_method_that_the_library_gains_needs_no_code_here(chat, monkeypatch):
    async def twice(self, other):
        yield self.id
        yield other

    monkeypatch.setattr(chatledger.Chat, "twice", twice, raising=False)
    name, other = chat.twice(chat)
    assert (name, type(other)) == (chat.id, chatledger.SyncChat)


def test_errors_are_the_librarys_own(ledger, chat):
    with pytest.raises(InvalidInput):
        ledger.conversation("no colons")
    with pytest.raises(VersionConflict):
        chat.add("Hi", expected_version=7)
    with pytest.raises(Misconfigured, match="no_such"), chatledger.connect_sync(no_such=1):
        pass


def test_the_sdks_sync_stream_and_a_generator_that_uses_the_ledger(chat, provider):
    def own():
        yield f"{len(chat.window().messages)} so far"

    with openai.OpenAI(base_url=provider.url, api_key="none") as sdk, chat.turn("Hi") as turn:
        chunks = sdk.chat.completions.create(model="m", messages=turn.messages, stream=True)
        assert "".join(turn.stream(chunks)) == "re: Hi"
    with chat.turn("And?") as turn:
        assert list(turn.stream(own())) == ["3 so far"]


def test_leaving_a_stream_closes_its_generator_and_cancels(chat):
    closed = threading.Event()

    def endless():
        try:
            while True:
                yield "a"
        finally:
            closed.set()

    with chat.turn("Hi") as turn:
        stream = turn.stream(source := endless())
        next(stream)
    assert turn.status == "cancelled"
    assert closed.wait(10)
    eventually_sync(lambda: source.gi_frame is None)


def test_threads_share_one_chat(chat):
    def ask(n):
        with chat.turn(str(n)) as turn:
            turn.complete(f"re: {turn.messages[-1]['content']}")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(ask, range(24)))
    said = contents(chat.history().items)
    assert sorted(map(int, said[::2])) == list(range(24))
    assert said[1::2] == [f"re: {question}" for question in said[::2]]


def test_another_thread_cancels_a_reply(chat, provider):
    provider.queue("Hel", Gate())
    with ThreadPoolExecutor(1) as threads:
        for event in chat.reply("Hi"):
            if event.text:
                threads.submit(chat.cancel)
    assert summary(event) == ("cancelled", "requested", "Hel")


def test_closing_wakes_a_follower_and_refuses_later_calls(ledger, chat):
    chat.add("Hi")
    events = chat.events(follow=True)
    next(events)
    with ThreadPoolExecutor(1) as threads:
        following = threads.submit(next, events)
        eventually_sync(following.running)
        ledger.close()
        assert isinstance(following.exception(), Misconfigured)
    with pytest.raises(Misconfigured, match="closed"):
        chat.window()
    assert "chatledger" not in [thread.name for thread in threading.enumerate()]


def test_a_callback_that_would_deadlock_is_refused(chat, monkeypatch):
    monkeypatch.setattr(chatledger.Chat, "call", lambda _, back: back(), raising=False)
    with pytest.raises(Misconfigured, match="never return"):
        chat.call(chat.window)
