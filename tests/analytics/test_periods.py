"""`since` and `until` mean the same in the list, a bundle and an export."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from chatledger.domain.events import MessageAdded
from chatledger.errors import InvalidInput


def month(number):
    return datetime(2020, number, 1, tzinfo=UTC)


class Imported:
    def __init__(self, *months):
        self.months = months

    def decide(self, decision):
        for parent, number in enumerate(self.months):
            message = {"role": "assistant" if parent % 2 else "user", "content": "Hi"}
            decision.emit(
                MessageAdded(
                    id=parent + 1, parent=parent, message=message, created_at=month(number)
                )
            )


async def test_each_selects_the_conversations_that_have_a_message_in_the_period(ledger):
    await ledger.conversation("ada:shop:old")._execute(Imported(1, 5))
    await ledger.conversation("ada:shop:new").add("Hi")

    for period, sessions in [
        ({"since": month(1), "until": month(2)}, {"old"}),
        ({"since": month(2), "until": month(5)}, set()),
        ({"until": month(2)}, {"old"}),
        ({"since": month(5)}, {"old", "new"}),
        ({"since": month(6)}, {"new"}),
    ]:
        query, expected = period | {"project": "shop"}, {f"ada:shop:{each}" for each in sessions}
        assert {item["id"] for item in (await ledger.conversations(**query)).items} == expected
        assert (await ledger.export_bundle("out.zip", **query))["conversations"] == len(expected)
        for table in ("events", "messages"):
            await ledger.export("out.jsonl", table=table, **query)
            rows = map(json.loads, Path("out.jsonl").read_text().splitlines())
            assert {row["conversation"] for row in rows} == expected


async def test_a_period_never_cuts_an_exported_conversation(ledger):
    await ledger.conversation("ada:shop:old")._execute(Imported(1, 2, 3, 4))

    await ledger.export("out.jsonl", table="conversations", since=month(2), until=month(3))

    assert len(json.loads(Path("out.jsonl").read_text())["messages"]) == 4


async def test_an_export_has_the_format_that_its_name_says(ledger, chat):
    await chat.add("Hi")

    for name, start in [("a.CSV", b"\xef\xbb\xbfconv"), ("a.parquet", b"PAR1"), ("a", b"{")]:
        await ledger.export(name)
        assert Path(name).read_bytes().startswith(start)
    for name, query in [("b.csv", {"format": "jsonl"}), ("b.xlsx", {}), ("b.csv.gz", {})]:
        with pytest.raises(InvalidInput, match="file"):
            await ledger.export(name, **query)
        assert not Path(name).exists()
