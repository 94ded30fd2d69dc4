import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sqlalchemy import text

from tests.analytics.shop import BIG, MINI, fill
from tests.log.ledgers import connect

GUIDE = Path(__file__).parents[2] / "docs/analysts.md"


async def test_cost_is_the_same_in_usage_turns_and_sql_and_after_a_rebuild(nats_url, database_url):
    async with connect(nats_url, database_url=database_url, partitions=1) as ledger:

        async def select(query):
            return await ledger._parts.store.database.read(lambda s: s.execute(text(query)).all())

        await fill(ledger)
        usage = await ledger.usage(project="shop", bucket="hour")
        assert usage["totals"] == {
            "turns": 4,
            "completed": 2,
            "cancelled": 1,
            "failed": 1,
            "timeouts": 1,
            "first_token_ms": 250,
            "calls": 5,
            "unpriced_calls": 2,
            "cache_write_tokens": 0,
            "prompt_tokens": 3000,
            "completion_tokens": 300,
            "cached_tokens": 1200,
            "cost": pytest.approx(2 * BIG + MINI),
            "chore_cost": pytest.approx(BIG),
        }
        assert "2030-01-01T00:00:00.000000Z" in [item["start"] for item in usage["items"]]
        nothing = await ledger.usage(until=datetime(2020, 1, 1, tzinfo=UTC))
        assert (nothing["items"], nothing["totals"]["turns"]) == ([], 0)
        assert [t["cost"] for t in (await ledger.turns("ada:shop:1")).items] == pytest.approx(
            [BIG, MINI]
        )

        await ledger.rebuild(["history"])
        assert await ledger.usage(project="shop", bucket="hour") == usage
        *_, daily, complaints = re.findall(r"```sql\n(.*?)```", GUIDE.read_text(), re.DOTALL)
        days = {str(day): [*map(float, figures)] for day, _, *figures in await select(daily)}
        assert days.pop("2030-01-01") == pytest.approx([2, BIG, 0.5, 0.5])
        assert [*days.values()] == [pytest.approx([2, BIG + MINI, 0, 0])]
        assert await select(complaints) == [("ada:shop:1", "Hello", "Too short")]
        for view, count in {"conversations": 2, "turns": 4, "chores": 1, "messages": 4}.items():
            assert await select(f"SELECT COUNT(*) FROM chat_{view}") == [(count,)]
