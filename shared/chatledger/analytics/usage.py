"""Usage and cost over time, from history."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import (
    Connection,
    Select,
    String,
    TableClause,
    case,
    cast,
    func,
    literal_column,
    select,
)

from chatledger.analytics.calls import TOKENS, chores, turns
from chatledger.domain.events import ENDINGS
from chatledger.domain.ids import check_project
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput
from chatledger.views.cells import time_cell, time_text

Bucket = Literal["hour", "day"]

_TIME_PREFIX = {"hour": len("2027-01-02 09"), "day": len("2027-01-02")}
_COUNTS = ("turns", *ENDINGS, "timeouts", *TOKENS)


@dataclass(frozen=True, slots=True)
class UsageQuery:
    """A call counts where it began. `since` is inclusive and `until` is not."""

    project: str | None
    since: datetime | None
    until: datetime | None
    bucket: Bucket

    def __post_init__(self) -> None:
        if self.bucket not in _TIME_PREFIX:
            raise InvalidInput(f"bucket must be 'hour' or 'day', not {self.bucket!r}")
        if self.project is not None:
            check_project(self.project)

    def sums(self, calls: TableClause, generation: int) -> Select[Any]:
        """Tokens and cost in each bucket that has a call."""
        c, length = calls.c, literal_column(str(_TIME_PREFIX[self.bucket]), String)
        start = func.substr(cast(c.created_at, String), literal_column("1"), length).label("start")
        sums = (func.sum(c[name]).label(name) for name in (*TOKENS, "cost"))
        query = select(start, *sums).where(c.generation == generation).group_by(start)
        if self.project is not None:
            query = query.where(c.project == self.project)
        if self.since is not None:
            query = query.where(c.created_at >= time_cell(self.since))
        if self.until is not None:
            query = query.where(c.created_at < time_cell(self.until))
        return query


def read_usage(sql: Connection, generation: int, query: UsageQuery) -> Json:
    """`items`, oldest first, and their `totals`."""
    t = turns.c
    of_turns = query.sums(turns, generation).add_columns(
        func.count().label("turns"),
        *(func.count(case((t.status == status, 1))).label(status) for status in ENDINGS),
        func.count(case((t.reason == "timeout", 1))).label("timeouts"),
        func.count(t.first_token_ms).label("streamed"),
        func.sum(t.first_token_ms).label("waited_ms"),
    )
    of_chores = query.sums(chores, generation).add_columns(
        func.sum(chores.c.cost).label("chore_cost")
    )
    buckets: defaultdict[str, Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for row in (*sql.execute(of_turns), *sql.execute(of_chores)):
        sums = {name: value for name, value in row._asdict().items() if value is not None}
        buckets[sums.pop("start")].update(sums)
        totals.update(sums)
    items = [
        {"start": time_text(datetime.fromisoformat(start)), **_figures(sums)}
        for start, sums in sorted(buckets.items())
    ]
    return {"items": items, "totals": _figures(totals)}


def _figures(sums: Counter[str]) -> Json:
    return {name: int(sums[name]) for name in _COUNTS} | {
        "first_token_ms": int(sums["waited_ms"]) / sums["streamed"] if sums["streamed"] else None,
        "cost": sums.get("cost"),
        "chore_cost": sums.get("chore_cost"),
    }
