from pathlib import Path

import pytest

import chatledger
from chatledger import restore
from chatledger.domain.values import encode
from chatledger.views.history import erased_usage
from tests.analytics.shop import BIG, MINI, PRICES, talk


@pytest.fixture
async def chat(ledger):
    await ledger.projects.put("shop", {"prices": PRICES})
    chat = ledger.conversation("ada:shop:private")
    await talk(chat)
    await ledger.archive(chat.id)
    await talk(chat, "big-mini")
    return chat


@pytest.mark.parametrize(
    ("backup", "listed"),
    [
        ("before.zip", ".chatledger/erasures.jsonl"),
        ("after.zip", ".chatledger/erasures.jsonl"),
        ("before.zip", "receipt.json"),
    ],
)
async def test_the_totals_of_an_erased_conversation_outlive_a_restore(ledger, chat, backup, listed):
    before = await ledger.usage(group_by="model")
    assert before["totals"]["cost"] == pytest.approx(BIG + MINI)
    await ledger.backup("before.zip")
    Path("receipt.json").write_bytes(encode(await ledger.erase(chat.id)))
    await ledger.backup("after.zip")

    settings = ledger._parts.settings.model_copy(update={"data_dir": Path("new")})
    await restore(backup, erasures=[listed], settings=settings)

    async with chatledger.connect(settings) as restored:
        assert await restored.usage(group_by="model") == before
        assert (await restored.verify()).problems == []


async def test_the_tombstone_holds_only_sums(ledger, chat):
    await ledger.erase(chat.id)
    tombstone = await ledger._parts.log.head(ledger._parts.log.address(chat.conversation))
    [event] = (await ledger._parts.log.open(tombstone)).events
    assert [(each.model, each.counts["turns"]) for each in event.usage] == [
        ("big-1", 1),
        ("big-mini", 1),
    ]
    assert {f"{each.start:%T.%f}" for each in event.usage} == {"00:00:00.000000"}
    assert b'"ada' not in tombstone.body
    assert b"private" not in tombstone.body


async def test_sums_too_large_for_a_tombstone_lose_detail_but_no_tokens(ledger, chat, monkeypatch):
    monkeypatch.setattr(erased_usage, "_MOST_BYTES", 300)
    await ledger.erase(chat.id)
    [all_models] = (await ledger.usage(group_by="model"))["groups"]
    assert (all_models["model"], all_models["prompt_tokens"]) == (None, 2000)
