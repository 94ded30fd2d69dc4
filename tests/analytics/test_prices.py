"""Which price a call gets, and what the totals say of it, on each database."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text

from chatledger import Chat
from chatledger.domain.deltas import CallMetadata
from chatledger.domain.ids import project_record
from chatledger.errors import InvalidInput
from tests.log.ledgers import connect, forge
from tests.rig.provider import chunk

MILLION = {"prompt_tokens": 1_000_000, "completion_tokens": 0}


@pytest.fixture
async def ledger(nats_url, database_url):
    async with connect(nats_url, database_url=database_url, partitions=1) as ledger:
        yield ledger
        assert (await ledger.verify()).problems == []


@pytest.fixture
def chat(ledger):
    return ledger.conversation("ada:shop:1")


async def price(ledger, prices):
    await ledger.projects.put("shop", {"prices": {k: {"input": v} for k, v in prices.items()}})


async def call(chat, *models, usage=MILLION):
    for model in models:
        async with chat.turn("Hi") as turn:
            await turn.complete("Hello", model=model, usage=usage)


async def costs(ledger):
    return [turn["cost"] for turn in (await ledger.turns("ada:shop:1")).items]


async def select(ledger, query):
    await ledger.catch_up()
    return await ledger._parts.store.database.read(lambda sql: sql.execute(text(query)).all())


async def stream(turn, delta, **facts):
    async for _ in turn.stream([chunk(delta, **facts)]):
        pass


async def test_a_name_matches_itself_its_dated_versions_and_by_pattern(ledger, chat):
    prices = {"gpt-4o": 1, "gpt-4o-2024-05-13": 2, "通义*": 3, "*:free": 0, "a*a": 4, "o_%": 5}
    await price(ledger, prices | {"通义": 6})
    expected = {
        "gpt-4o": 1,
        "gpt-4o-2024-08-06": 1,
        "gpt-4o-2024-05-13": 2,
        "gpt-4o-mini": None,
        "gpt-4o-mini-2024-07-18": None,
        "GPT-4o": None,
        "通义-max": 3,
        "通义": 6,
        "通义:free": 0,
        "aa": 4,
        "a": None,
        "o1x": None,
    }
    await call(chat, *expected)
    assert await costs(ledger) == [*expected.values()]
    with pytest.raises(InvalidInput, match="one `\\*`"):
        await price(ledger, {"*gpt*": 1})


async def test_each_call_of_a_turn_has_its_own_price(ledger, chat):
    await price(ledger, {"big": 10, "small": 1})
    asks = {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}]}
    async with chat.turn("Hi") as turn:
        for facts in ({"model": "big", "usage": MILLION}, {"model": "big"}):
            await turn.request({"model": "big", "messages": turn.messages})
            await stream(turn, asks, **facts)
            await ledger.rebuild(["history"])  # The open call must come back from its row.
            await turn.add({"role": "tool", "tool_call_id": "c", "content": "done"})
        await stream(turn, {"content": "Hello"}, model="small", usage=MILLION)

    [turn] = (await ledger.turns(chat.id)).items
    assert (turn["cost"], turn["unpriced_calls"]) == (11, 1)
    groups = (await ledger.usage(group_by="model"))["groups"]
    figures = [
        (each["model"], each["cost"], each["calls"], each["unpriced_calls"]) for each in groups
    ]
    assert figures == [("big", 10, 2, 1), ("small", 1, 1, 0)]
    assert await select(ledger, "SELECT cost, unpriced_calls FROM chat_turns") == [(11, 1)]
    each = await select(ledger, "SELECT model, cost FROM chat_calls ORDER BY version")
    assert each == [("big", 10), ("big", None), ("small", 1)]
    daily = "SELECT turns, calls, unpriced_calls, cost FROM chat_daily_usage"
    assert await select(ledger, daily) == [(1, 3, 1, 11)]


async def test_a_first_price_covers_the_past_and_a_correction_is_backdated(ledger, chat):
    await price(ledger, {"big": 100})
    await call(chat, "big", "late")
    middle = datetime.now(UTC)
    await call(chat, "big")
    assert await costs(ledger) == [100, None, 100]
    await price(ledger, {"big": 100, "late": 1})
    await price(ledger, {"big": 20, "late": 2})
    assert await costs(ledger) == [100, 1, 100]

    await ledger.projects.correct_price("shop", "big", {"input": 10}, since=middle)
    await call(chat, "big")
    assert await costs(ledger) == [100, 1, 10, 10]
    project = await ledger.projects.correct_price("shop", "big", {"input": 5}, until=middle)
    await call(chat, "big", "late")
    assert await costs(ledger) == [5, 1, 10, 10, 10, 2]
    assert project.prices["big"].input == 10

    with pytest.raises(InvalidInput, match="future"):
        await ledger.projects.correct_price(
            "shop", "big", {"input": 1}, since=middle + timedelta(days=1)
        )


async def test_calls_from_before_exact_names_keep_their_price_until_it_is_corrected(ledger, chat):
    old = {"time": "2020-01-01T00:00:00Z"}
    settings = {"type": "project.set", "settings": {"prices": {"gpt-4o": {"input": 10}}}}
    await forge(Chat(ledger._parts, project_record("shop"), "someone"), settings, **old)
    turn = {"turn_id": "t", "owner": "o", "fingerprint": "f"}
    request = {"source": "sent", "assembler": 1, "sha256": "x", "messages": []}
    ending = {"type": "turn.completed", "model": "gpt-4o-mini", "usage": MILLION}
    events = ({"type": "turn.started"}, {"type": "model.requested"} | request, ending)
    await forge(chat, *(event | turn for event in events), **old)
    await call(chat, "gpt-4o-mini")
    assert await costs(ledger) == [10, None]

    await price(ledger, {"gpt-4o": 10, "gpt-4o-mini": 1})
    assert await costs(ledger) == [10, 1]
    await ledger.projects.correct_price("shop", "gpt-4o-mini", {"input": 2})
    assert await costs(ledger) == [2, 2]


async def test_thinking_and_cache_writes_are_priced(ledger, chat):
    amounts = {"input": 1e6, "output": 2e6, "cached": 3e6, "cache_write": 4e6}
    await ledger.projects.put("shop", {"prices": {"*": amounts}})
    anthropic = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 1000}
    await call(chat, "m", usage={"input_tokens": 1, "output_tokens": 10} | anthropic)
    await call(chat, "m", usage={"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 11})
    assert await costs(ledger) == [4321, 21]


async def test_usage_is_grouped_and_filtered(ledger, chat):
    await price(ledger, {"big": 10, "small": 1})
    await call(chat, "big-2024-01-31", "small")
    await call(ledger.conversation("Ada:shop:1"), "small")
    await call(ledger.conversation("ada:other:1"), "big")

    async def by(group_by, **query):
        groups = (await ledger.usage(group_by=group_by, **query))["groups"]
        return [(each[group_by], each["cost"], each["unpriced_calls"]) for each in groups]

    assert await by("project") == [("shop", 12, 0), ("other", None, 1)]
    assert await by("user") == [("ada", 11, 1), ("Ada", 1, 0)]
    assert await by("user", model="big", project="shop") == [("ada", 10, 0)]
    assert await by("model", user="Ada") == [("small", 1, 0)]
    with pytest.raises(InvalidInput, match="group_by"):
        await ledger.usage(group_by="session")


async def test_erasure_leaves_the_totals_under_no_user(ledger, chat):
    await price(ledger, {"big": 10})
    await call(chat, "big", "unpriced")
    await price(ledger, {"big": 20})
    await call(chat, "big")
    async with chat.turn("Hi") as turn:
        await stream(turn, {"content": "Hel"}, model="big")
        await chat.cancel()
    before = await ledger.usage(group_by="model")
    daily = await select(ledger, "SELECT * FROM chat_daily_usage")
    assert (before["totals"]["cost"], before["totals"]["unpriced_calls"]) == (30, 2)

    await ledger.erase(chat.id)

    assert await ledger.usage(group_by="model") == before
    await ledger.rebuild(["history"])
    assert await ledger.usage(group_by="model") == before
    assert await select(ledger, "SELECT * FROM chat_daily_usage") == daily
    [nobody] = (await ledger.usage(group_by="user"))["groups"]
    assert nobody == {"user": None} | before["totals"]
    assert (await ledger.usage(user="ada"))["items"] == []
    by_user = "SELECT user_id, SUM(cost) FROM chat_calls GROUP BY user_id"
    assert await select(ledger, by_user) == [(None, 30)]
    await ledger.projects.correct_price("shop", "big", {"input": 1})
    assert (await ledger.usage())["totals"]["cost"] == 2


async def test_a_side_call_is_a_priced_chore(ledger, chat):
    await ledger.projects.put("shop", {"prices": {"big": {"input": 10, "output": 0}}})
    owner = chat._parts.turns.prepare_side_call(
        chat.conversation, chat.actor, {"model": "big"}, [{"role": "user", "content": "Title?"}]
    )
    await owner.admit()
    await owner.end(call=CallMetadata("big", MILLION))
    assert (await ledger.usage())["totals"]["chore_cost"] == 10
    assert await select(ledger, "SELECT purpose, cost FROM chat_chores") == [("side", 10)]
