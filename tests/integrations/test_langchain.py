"""`LedgerMiddleware`, in real agents that are called both ways."""

import asyncio

import httpx2
import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    after_agent,
    after_model,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from chatledger.errors import InvalidInput, TurnEnded
from chatledger.integrations.langchain import LedgerMiddleware
from tests.rig.provider import USAGE, Gate, Status, ToolCall
from tests.rig.strict import Strict
from tests.rig.waiting import eventually
from tests.turns.reading import endings, events_of, remembered, streamed

OSLO = ToolCall("weather", '{"city": "Oslo"}')
both_ways = pytest.mark.parametrize("way", ["sync", "async"])
either_place = pytest.mark.parametrize("place", ["first", "last"])
ADDRESS, REDACTED = "ada@example.com", "[REDACTED_EMAIL]"


@tool
def weather(city: str) -> str:
    """Tell the weather."""
    if city == "Atlantis":
        raise LookupError("no such city")
    return f"Sun in {city}"


@tool(return_direct=True)
def goodbye() -> str:
    """End the chat."""
    return "Bye"


@pytest.fixture
async def build(provider):
    with httpx2.Client() as client:
        async with httpx2.AsyncClient() as async_client:
            model = ChatOpenAI(
                model="scripted",
                base_url=provider.url,
                api_key="secret-key",
                max_retries=0,
                http_client=client,
                http_async_client=async_client,
            )

            def build(source, *others, place="last", tools=(weather, goodbye), **more):
                middleware = [*others, LedgerMiddleware(source)][:: 1 if place == "last" else -1]
                return create_agent(model, tools, middleware=middleware, **more)

            yield build


async def last_state(agent, given):
    stream = agent.astream(given, stream_mode=["messages", "values"])
    return [item async for mode, item in stream if mode == "values"][-1]


def run(agent, question, way="async", config=None):
    given = {"messages": [question]} if isinstance(question, str) else question
    if way == "streamed":
        return last_state(agent, given)
    if way == "sync":
        return asyncio.to_thread(agent.invoke, given, config)
    return agent.ainvoke(given, config)


@both_ways
async def test_a_run_is_one_turn_and_the_next_remembers_it(build, chat, sync_ledger, provider, way):
    source = sync_ledger.conversation(chat.id) if way == "sync" else chat
    agent = build(source, system_prompt="Be brief")
    provider.queue(OSLO, ToolCall("weather", '{"city": "Rome"}', "call_2"))
    provider.queue("Sunny")
    await run(agent, "Weather?", way)
    await run(agent, "Thanks", way)

    said = ["Weather?", None, "Sun in Oslo", "Sun in Rome", "Sunny", "Thanks"]
    body = provider.requests[-1].body
    assert [message["content"] for message in body["messages"]] == ["Be brief", *said]
    assert await remembered(chat) == [*said, "re: Thanks"]
    assert await endings(chat) == [("completed", None, "Sunny"), ("completed", None, "re: Thanks")]
    events = [event async for event in chat.events()]
    assert [event.data["usage"] for event in events if "usage" in event.data] == [USAGE] * 3
    declared = [event.data for event in events if event.data.get("source") == "declared"]
    assert declared[0]["params"] == {"model": "scripted", "tools": body["tools"]}
    assert declared[-1]["messages"][1:] == [[1, 6]]
    assert "secret-key" not in str(events)


@both_ways
async def test_a_token_is_in_the_log_before_the_agent_shows_it(build, chat, provider, way):
    provider.queue("Hel", gate := Gate(), "lo")
    agent, given = build(chat), {"messages": ["Hi"]}
    if way == "sync":
        tokens = agent.stream(given, stream_mode="messages")
        first, _ = await asyncio.to_thread(next, tokens)
    else:
        tokens = agent.astream(given, stream_mode="messages")
        first, _ = await anext(tokens)
    assert [event.text for event in await events_of(chat, "turn.delta")] == [first.text] == ["Hel"]
    gate.open()
    _ = await asyncio.to_thread(list, tokens) if way == "sync" else [t async for t in tokens]
    [ending] = await events_of(chat, "turn.completed")
    assert (ending.data["message"]["content"], ending.data["usage"]) == ("Hello", USAGE)
    assert provider.requests[0].body["stream_options"] == {"include_usage": True}


@both_ways
async def test_an_error_of_the_model_or_a_tool_fails_the_turn(build, chat, provider, way):
    provider.queue(Status(400))
    provider.queue(ToolCall("weather", '{"city": "Atlantis"}'))
    for error in (openai.BadRequestError, LookupError):
        with pytest.raises(error):
            await run(build(chat), "Hi", way)
    assert await endings(chat) == [("failed", "error", ""), ("failed", "error", None)]


async def test_a_cancelled_task_cancels_the_turn(build, chat, provider):
    provider.queue(gate := Gate())
    running = asyncio.create_task(run(build(chat), "Hi"))
    await eventually(lambda: gate.arrivals)
    running.cancel()
    assert await eventually(lambda: endings(chat)) == [("cancelled", "abandoned", "")]


async def test_a_cancel_from_elsewhere_stops_the_agent(build, chat, provider):
    provider.queue("Hel", gate := Gate(), "lo", OSLO)
    tokens = build(chat).astream({"messages": ["Hi"]}, stream_mode="messages")
    await anext(tokens)
    await streamed(chat, "Hel")
    await chat.cancel()
    gate.open()
    with pytest.raises(TurnEnded):
        await anext(tokens)
    assert await endings(chat) == [("cancelled", "requested", "Hel")]


async def test_a_retry_does_not_ask_twice(build, chat, provider):
    for step in (Status(500), OSLO, Status(500), "Sunny"):
        provider.queue(step)
    await run(build(chat, ModelRetryMiddleware(initial_delay=0, jitter=False)), "Hi")
    assert await remembered(chat) == ["Hi", None, "Sun in Oslo", "Sunny"]


async def test_a_tool_can_have_the_last_word(build, chat, provider):
    provider.queue(ToolCall("goodbye"))
    await run(build(chat), "Hi")
    assert await remembered(chat) == ["Hi", None, "Bye"]
    assert len(await endings(chat)) == 1


async def test_a_graph_that_stops_between_steps_frees_the_conversation(
    build, open_ledger, conversation, provider
):
    chat = (await open_ledger(lease_seconds=0.2)).conversation(conversation)
    provider.default = lambda _: [OSLO]
    with pytest.raises(GraphRecursionError):
        await run(build(chat), "Hi", config={"recursion_limit": 2})
    assert await eventually(lambda: endings(chat))


async def test_a_thread_is_a_conversation_and_goes_on_after_an_approval(
    build, open_ledger, conversation, provider
):
    ledger, config = await open_ledger(lease_seconds=0.2), {"thread_id": conversation}
    chat, approval = ledger.conversation(conversation), HumanInTheLoopMiddleware({"weather": True})
    agent = build(ledger, approval, checkpointer=InMemorySaver())
    provider.queue(OSLO)
    await run(agent, "Hi", config=config)
    await eventually(lambda: endings(chat))
    await run(agent, Command(resume={"decisions": [{"type": "approve"}]}), config=config)
    await run(agent, "Thanks", config=config)
    assert await remembered(chat) == ["Hi", None, "Sun in Oslo", "re: Hi", "Thanks", "re: Thanks"]
    with pytest.raises(InvalidInput, match="thread_id"):
        await run(build(ledger), "Hi")


def redacted(state, _):
    last = state["messages"][-1]
    return {"messages": [last.model_copy(update={"content": last.text.replace(ADDRESS, REDACTED)})]}


REWRITERS = {
    "pii": lambda: PIIMiddleware("email", apply_to_output=True),
    "after_model": lambda: after_model(redacted),
    "after_agent": lambda: after_agent(redacted),
}


@either_place
@pytest.mark.parametrize("way", ["sync", "async", "streamed"])
@pytest.mark.parametrize("rewriter", REWRITERS)
async def test_memory_holds_the_answer_that_the_caller_got(
    build, chat, provider, rewriter, way, place
):
    agent = build(chat, REWRITERS[rewriter](), place=place)
    provider.queue("Write to ", ADDRESS)
    got = (await run(agent, "Whom?", way))["messages"][-1].content
    assert got == f"Write to {REDACTED}"
    assert await endings(chat) == [("completed", None, got)]
    await run(agent, "Thanks", way)

    assert [m["content"] for m in provider.requests[-1].body["messages"]] == [
        "Whom?",
        got,
        "Thanks",
    ]
    history = (await chat.history(branch="all")).items
    assert [m["content"] for m in history] == ["Whom?", got, "Thanks", "re: Thanks"]
    events = [event async for event in chat.events()]
    assert [event.data["usage"] for event in events if "usage" in event.data] == [USAGE] * 2
    if way != "streamed" or rewriter == "pii":  # Otherwise the caller saw it among the tokens.
        assert ADDRESS not in str(events)


@either_place
async def test_words_before_a_tool_call_are_rewritten_too(build, chat, provider, place):
    provider.queue(ADDRESS, OSLO, ToolCall("weather", '{"city": "Rome"}', "call_2"))
    await run(build(chat, after_model(redacted), place=place), "Hi", "streamed")
    assert await remembered(chat) == ["Hi", REDACTED, "Sun in Oslo", "Sun in Rome", "re: Hi"]


@either_place
@both_ways
async def test_a_blocked_answer_fails_its_turn_and_is_not_kept(build, chat, provider, place, way):
    provider.queue(ADDRESS)
    guard = PIIMiddleware("email", strategy="block", apply_to_output=True)
    with pytest.raises(PIIDetectionError):
        await run(build(chat, guard, place=place), "Hi", way)
    assert await endings(chat) == [("failed", "error", "")]
    assert ADDRESS not in str([event async for event in chat.events()])


@either_place
async def test_redacted_input_is_neither_stored_nor_sent(build, chat, provider, place):
    provider.queue(ToolCall("weather", '{"city": "bob@example.org"}'))
    guard = PIIMiddleware("email", apply_to_tool_results=True)
    await run(build(chat, guard, place=place), f"I am {ADDRESS}")
    assert (await remembered(chat))[:3] == [f"I am {REDACTED}", None, f"Sun in {REDACTED}"]
    assert ADDRESS not in str(provider.requests)


@either_place
async def test_a_request_that_middleware_rebuilt_is_what_the_model_gets(
    build, chat, provider, place
):
    @wrap_model_call
    async def redact(request, handler):
        messages = [type(m)(m.text.replace(ADDRESS, REDACTED)) for m in request.messages]
        return await handler(request.override(messages=messages))

    for question in (ADDRESS, "Thanks"):
        await run(build(chat, redact, place=place), question)
    assert provider.requests[-1].body["messages"][0]["content"] == REDACTED
    assert ADDRESS not in str(provider.requests)


async def test_an_answer_that_middleware_gives_itself_is_recorded(build, chat, provider):
    @before_model(can_jump_to=["end"])
    def decline(state, runtime):
        return {"messages": [AIMessage("Not here")], "jump_to": "end"}

    await run(build(chat, decline), "Hi")
    assert await remembered(chat) == ["Hi", "Not here"]


async def test_middleware_can_send_an_answer_back_to_the_model(build, chat, provider):
    @after_model(can_jump_to=["model"])
    def insist(state, runtime):
        if len(state["messages"]) == 2:
            return {"messages": [HumanMessage("Again")], "jump_to": "model"}
        return None

    await run(build(chat, insist), "Hi")
    assert await remembered(chat) == ["Hi", "re: Hi", "Again", "re: Again"]


async def test_an_answer_is_kept_when_the_caller_stops_reading_at_it(build, chat, provider):
    updates = build(chat).astream({"messages": ["Hi"]}, stream_mode="updates")
    await anext(updates)
    await updates.aclose()
    assert await endings(chat) == [("completed", None, "re: Hi")]


@both_ways
@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
async def test_a_failed_question_that_is_retried_reaches_the_model_once(
    build, chat, provider, way, checkpointer
):
    provider.strict = True
    agent = build(chat, checkpointer=checkpointer and checkpointer())
    for _ in range(2):
        provider.queue(Status(503))
        with pytest.raises(openai.InternalServerError):
            await run(agent, "Hi", way, {"thread_id": "t"})
    await run(agent, "Hi", way, {"thread_id": "t"})
    assert [r.body["messages"] for r in provider.requests] == [
        [{"role": "user", "content": "Hi"}]
    ] * 3


async def test_a_refused_image_is_not_sent_again(build, chat, provider):
    provider.strict = Strict(images=False)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    with pytest.raises(openai.BadRequestError):
        await run(build(chat), {"messages": [HumanMessage([image])]})
    assert "Never mind" in (await run(build(chat), "Never mind"))["messages"][-1].text


async def test_a_call_that_is_rewritten_after_its_approval_is_remembered_so(build, chat, provider):
    approval, config = HumanInTheLoopMiddleware({"weather": True}), {"thread_id": "t"}
    agent = build(chat, after_model(redacted), approval, checkpointer=InMemorySaver())
    provider.queue(ADDRESS, OSLO)
    await run(agent, "Hi", config=config)
    await run(agent, Command(resume={"decisions": [{"type": "approve"}]}), config=config)
    assert await remembered(chat) == ["Hi", REDACTED, "Sun in Oslo", "re: Hi"]
    assert ADDRESS not in str(provider.requests[-1].body)


@pytest.mark.parametrize("where", ["same", "another"])
@both_ways
async def test_an_agent_calls_a_sub_agent(build, ledger, sync_ledger, chat, provider, way, where):
    source = sync_ledger if way == "sync" else ledger
    config = {"configurable": {"thread_id": f"{chat.id}-sub"}} if where == "another" else None
    sub_agent, task = build(source), {"messages": ["Look up Oslo"]}

    async def delegate():
        return (await sub_agent.ainvoke(task, config))["messages"][-1].text

    expert = StructuredTool.from_function(
        lambda: sub_agent.invoke(task, config)["messages"][-1].text, delegate, "expert", "Ask."
    )
    for script in (ToolCall("expert"), OSLO, "Sunny there", "It is sunny"):
        provider.queue(script)
    agent = build(source, tools=[expert])
    async with asyncio.timeout(20):
        await run(agent, "Weather?", way, {"configurable": {"thread_id": chat.id}})

    said = [message["content"] for message in (await chat.history()).items]
    assert said == ["Weather?", None, "Sunny there", "It is sunny"]
    assert provider.requests[1].body["messages"] == [{"role": "user", "content": "Look up Oslo"}]
    aside = [ledger.conversation(each["id"]) for each in (await ledger.threads(chat.id)).items]
    if where == "same":
        (thread,) = aside
        said = [message["content"] for message in (await thread.history()).items]
        assert (said[:2], said[3:]) == (["Look up Oslo", None], ["Sunny there"])
        assert (await ledger.usage(conversation=chat.id))["totals"]["calls"] == 4
        assert (await chat.verify()).ok
    else:
        own = (await ledger.conversation(f"{chat.id}-sub").history()).items
        assert (aside, len(own)) == ([], 4)
