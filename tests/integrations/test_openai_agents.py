"""`LedgerSession`. The tests that take `session` also run on the SDK's own `SQLiteSession`."""

import asyncio
from contextlib import closing

import openai
import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    function_tool,
)

from chatledger.api.internals import load
from chatledger.domain.memory import MAX_RECENT
from chatledger.errors import InvalidInput
from chatledger.integrations.openai_agents import LedgerSession
from tests.rig.provider import ToolCall
from tests.rig.waiting import eventually


def user(text):
    return {"role": "user", "content": text}


def call(call_id):
    return {"type": "function_call", "id": "fc", "call_id": call_id, "name": "f", "arguments": "{}"}


def output(call_id):
    return {"type": "function_call_output", "call_id": call_id, "output": f"of {call_id}"}


def answer(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "m", "status": "completed", "role": "assistant"} | {
        "content": [part]
    }


REASONING = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}
ITEMS = [
    {"role": "developer", "content": "Be brief"},
    output("no call"),
    user([{"type": "input_text", "text": "\0\u2028张"}, {"type": "input_image", "file_id": "f"}]),
    REASONING,
    answer("Looking"),
    call("a"),
    call("b"),
    output("b"),
    output("a") | {"output": [{"type": "input_image", "image_url": "data:,", "detail": "low"}]},
    {"type": "web_search_call", "id": "ws", "status": "completed"},
    {"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}},
    {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot"}},
    user("") | {"metadata": {"pinned": True}},
    {"role": "assistant", "content": ""},
    {"role": "assistant", "content": "Plain"},
    {"id": "a reference"},
    {},
]


@pytest.fixture(params=["sqlite", "async", "sync"])
async def session(request, open_ledger, conversation):
    if request.param == "sqlite":
        with closing(SQLiteSession(conversation)) as peer:
            yield peer
    else:
        sync = request.param == "sync"
        ledger = request.getfixturevalue("sync_ledger") if sync else await open_ledger()
        yield LedgerSession(ledger.conversation(conversation))


async def test_every_kind_of_item_comes_back_whole_and_pops_singly(session):
    await session.add_items(ITEMS)
    for left in reversed(range(len(ITEMS))):
        assert await session.get_items() == ITEMS[: left + 1]
        assert await session.pop_item() == ITEMS[left]
    assert await session.pop_item() is None


async def test_a_limit_counts_the_latest_items(session):
    await session.add_items([])
    for item in ITEMS:
        await session.add_items([item])
    for limit in range(1, len(ITEMS) + 2):
        assert await session.get_items(limit) == ITEMS[-limit:]
    assert (await session.get_items(0), await session.get_items(-1)) == ([], ITEMS)
    session.session_settings = SessionSettings(limit=2)
    assert await session.get_items() == ITEMS[-2:]


async def test_all_items_since_the_last_clear_come_back_however_many(session):
    await session.add_items([user("old")])
    await session.clear_session()
    assert await session.pop_item() is None
    items = [user(str(n)) for n in range(MAX_RECENT + 100)]
    await session.add_items(items)
    assert await session.get_items(-1) == items
    for limit in (5, MAX_RECENT + 50):
        assert await session.get_items(limit) == items[-limit:]


async def test_other_threads_and_loops_add_copies_in_whole_batches(session):
    batches = [[call(str(n)), output(str(n))] for n in range(6)]
    await asyncio.gather(*(asyncio.to_thread(asyncio.run, session.add_items(b)) for b in batches))
    (await session.get_items())[0].clear()
    items = await asyncio.to_thread(asyncio.run, session.get_items())
    assert sorted((items[n : n + 2] for n in range(0, 12, 2)), key=str) == batches


async def test_a_runner_remembers_its_tool_calls(session, provider):
    @function_tool
    def weather(city: str) -> str:
        return f"Sun in {city}"

    provider.queue(
        ToolCall("weather", '{"city":"Oslo"}'), ToolCall("weather", '{"city":"Rome"}', "call_2")
    )
    provider.queue("Sunny")
    async with openai.AsyncOpenAI(base_url=provider.url, api_key="none") as client:
        agent = Agent("a", tools=[weather], model=OpenAIChatCompletionsModel("m", client))
        for question in ("Weather?", "Thanks"):
            config = RunConfig(tracing_disabled=True)
            await Runner.run(agent, question, session=session, run_config=config)
    sent = [message.get("content") for message in provider.requests[-1].body["messages"]]
    assert sent == ["Weather?", None, "Sun in Oslo", "Sun in Rome", "Sunny", "Thanks"]


async def test_items_make_a_valid_window_and_a_readable_history(chat):
    items = [user("Go"), REASONING, call("a"), call("b"), output("a"), output("b"), answer("Done")]
    await LedgerSession(chat).add_items(items)
    window, said = (await chat.window()).messages, ["Go", None, "of a", "of b", "Done"]
    assert [message["content"] for message in window] == said
    assert [each["id"] for each in window[1]["tool_calls"]] == ["a", "b"]
    assert [message["content"] for message in (await chat.history()).items] == said


async def test_messages_that_came_another_way_are_items_too(chat, provider):
    provider.queue("Looking", ToolCall("f", id="a"))
    await (await chat.send("Go")).ending()
    await chat.add({"role": "tool", "tool_call_id": "a", "content": "of a"})
    assert await LedgerSession(chat).get_items() == [
        user("Go"),
        {"role": "assistant", "content": "Looking"},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
        output("a"),
    ]


@pytest.mark.parametrize("bad", ["text", {"content": object()}])
async def test_a_bad_item_stores_nothing(chat, bad):
    with pytest.raises(InvalidInput):
        await LedgerSession(chat).add_items([user("Hi"), bad])
    assert (await chat.window()).version == 0


async def test_settings_may_be_a_dictionary(chat):
    await (session := LedgerSession(chat, {"limit": 1})).add_items([user("a"), user("b")])
    assert await session.get_items() == [user("b")]


def exchanges(count):
    return [item for n in range(count) for item in (user(f"q{n}"), answer(f"a{n}"))]


async def test_the_session_is_the_window_of_the_projects_policy(ledger, chat):
    await ledger.projects.put(
        chat.conversation.project, {"system_prompt": "{{unset}}", "memory": {"max_turns": 2}}
    )
    await (session := LedgerSession(chat)).add_items(items := exchanges(5))
    assert await session.get_items() == items[-4:]
    assert await session.get_items(-1) == items


async def test_a_summary_takes_the_place_of_old_items(ledger, chat, provider):
    summary = {"after": 4, "keep": 2, "always": True}
    await ledger.projects.put(chat.conversation.project, {"memory": {"summary": summary}})
    provider.queue("They counted.")
    await (session := LedgerSession(chat)).add_items(items := exchanges(3))

    async def summarised():
        return (await load(chat)).memory.summary

    await eventually(summarised)
    first, *rest = await session.get_items()
    assert (first["role"], first["content"][-13:], rest) == ("system", "They counted.", items[-2:])


async def test_items_that_log_format_1_kept_come_back_whole(chat):
    kept = [REASONING, answer("Hello")]
    stored = {"role": "assistant", "content": "Hello", "metadata": {"openai_agents_items": kept}}
    await chat.add([user("Hi"), stored])
    session = LedgerSession(chat)
    assert await session.get_items() == [user("Hi"), *kept]
    assert await session.pop_item() == kept[1]
    assert await session.get_items() == [user("Hi"), REASONING]


async def test_a_compaction_by_clear_and_add_repeats_nothing_in_history(chat):
    await (session := LedgerSession(chat)).add_items(exchanges(2))
    compacted = [user("q0"), user("q1"), {"type": "compaction", "encrypted_content": "sealed"}]
    await session.clear_session()
    await session.add_items(compacted)
    assert await session.get_items() == compacted
    said = [message["content"] for message in (await chat.history()).items]
    assert said == ["q0", "a0", "q1", "a1", "[compaction]"]
