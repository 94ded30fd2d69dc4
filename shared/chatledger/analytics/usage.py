"""Usage and cost, by period or by turn. The SQL views that they come from define cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict, get_args

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    FromClause,
    Integer,
    Select,
    String,
    Table,
    TableClause,
    bindparam,
    case,
    cast,
    column,
    func,
    literal_column,
    select,
    table,
)

from chatledger.domain.events import ENDINGS, Status
from chatledger.domain.ids import check_project, key_of, parse_conversation, user_id
from chatledger.domain.usage import TOKENS, undated
from chatledger.domain.values import Timestamp
from chatledger.errors import InvalidInput
from chatledger.views.history.costs import TURN
from chatledger.views.history.queries import with_threads
from chatledger.views.pages import Page, check_limit, number_in
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import time_text, time_value
from chatledger.views.sql.tables import TURN_COUNTS, calls, conversations, erased_usage, turns

Bucket = Literal["hour", "day"]
GroupBy = Literal["project", "model", "user"]
Sums = Counter[str]

_TIME_PREFIX = {"hour": len("2027-01-02 09"), "day": len("2027-01-02")}


def _priced(name: str, rows: Table, *counts: str) -> TableClause:
    columns = (column(each.name, each.type) for each in rows.columns if each.name != "error")
    return table(name, *columns, column("cost", Double), *(column(n, Integer) for n in counts))


priced_turns = _priced("history_priced_turns", turns, "unpriced_calls")
priced_calls = _priced("history_priced_calls", calls)
priced_erased = _priced("history_priced_erased_usage", erased_usage)


@dataclass(frozen=True, slots=True)
class UsageQuery:
    """A turn or a call counts where it began. `since` is inclusive and `until` is not."""

    project: str | None = None
    user: str | None = None
    conversation: str | None = None
    model: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    bucket: Bucket = "day"
    group_by: GroupBy | None = None

    def __post_init__(self) -> None:
        if self.bucket not in _TIME_PREFIX:
            raise InvalidInput(f"bucket must be 'hour' or 'day', not {self.bucket!r}")
        if self.group_by not in (None, *get_args(GroupBy)):
            raise InvalidInput(
                f"group_by must be 'project', 'model' or 'user', not {self.group_by!r}"
            )
        if self.project is not None:
            check_project(self.project)
        if self.conversation is not None:
            parse_conversation(self.conversation)
        if self.user is not None:
            user_id(self.user)


class UsageTotals(TypedDict):
    """Turns, outcomes, tokens and cost."""

    turns: int
    completed: int
    cancelled: int
    failed: int
    timeouts: int
    calls: int
    unpriced_calls: int
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    first_token_ms: float | None
    cost: float | None
    chore_cost: float | None


class _Group(TypedDict, total=False):
    project: str | None
    model: str | None
    user: str | None


class UsageGroup(_Group, UsageTotals):
    """The totals of one value of `group_by`, which stands under that name."""


class UsageBucket(UsageGroup):
    """The totals of an hour or a day."""

    start: Timestamp


class Usage(TypedDict):
    """Usage over time."""

    items: list[UsageBucket]
    totals: UsageTotals
    groups: NotRequired[list[UsageGroup]]


def read_usage(sql: Connection, generation: int, query: UsageQuery) -> Usage:
    """`items`, oldest first, and their `totals`. With `group_by`, also `groups`, dearest first."""
    items: defaultdict[tuple[str, str | None], Sums] = defaultdict(Counter)
    groups: defaultdict[str | None, Sums] = defaultdict(Counter)
    totals: Sums = Counter()
    for statement in _statements(generation, query):
        for row in sql.execute(statement):
            sums = {name: value for name, value in row._asdict().items() if value is not None}
            start, model = sums.pop("start"), sums.pop("model", None)
            owner = sums.pop("owner", None)
            if query.model is None or query.model in (model, model and undated(model)):
                group = model if query.group_by == "model" else owner
                for each in (items[start, group], groups[group], totals):
                    each.update(sums)

    def named(group: str | None) -> _Group:
        name = _Group()
        if query.group_by:
            name[query.group_by] = group
        return name

    usage: Usage = {
        "items": [
            {"start": time_text(datetime.fromisoformat(start)), **named(group), **_figures(sums)}
            for (start, group), sums in sorted(
                items.items(), key=lambda i: (i[0][0], i[0][1] or "")
            )
        ],
        "totals": _figures(totals),
    }
    if query.group_by:
        dearest = sorted(groups, key=lambda group: (-groups[group]["cost"], group or ""))
        usage["groups"] = [{**named(group), **_figures(groups[group])} for group in dearest]
    return usage


class TurnSummary(TypedDict):
    """A turn, with its timings, tokens and cost."""

    turn_id: str
    version: int
    status: Literal["queued", "streaming"] | Status
    reason: str | None
    model: str | None
    created_at: Timestamp
    first_token_ms: int | None
    duration_ms: int | None
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    cost: float | None
    unpriced_calls: int | None


def turn_page(
    sql: Connection, generation: int, key: str, limit: int, cursor: str | None
) -> Page[TurnSummary]:
    """A page of one conversation's turns, oldest first."""
    c, after = priced_turns.c, 0 if cursor is None else number_in(cursor)
    query = select(priced_turns).where(c.generation == generation, c.conversation_key == key)
    query = query.where(c.version > after).order_by(c.version).limit(check_limit(limit) + 1)
    rows = [row._asdict() for row in sql.execute(query)]
    items = [_turn_summary(row) for row in rows[:limit]]
    return Page(items, str(rows[limit - 1]["version"]) if len(rows) > limit else None)


def calls_in(
    sql: Connection, generation: int, rows: TableClause, spans: Iterable[tuple[str, int, int]]
) -> list[Row]:
    """The rows that began in each span: a conversation's key, and a first and a last version."""
    query = select(rows).where(
        rows.c.generation == generation,
        rows.c.conversation_key == bindparam("key"),
        rows.c.version.between(bindparam("first"), bindparam("last")),
    )
    return [
        row._asdict()
        for key, first, last in spans
        for row in sql.execute(query, {"key": key, "first": first, "last": last})
    ]


def _statements(generation: int, query: UsageQuery) -> Iterator[Select[Any]]:
    t = turns.c
    yield _selection(turns, generation, query).add_columns(
        func.count().label("turns"),
        *(func.count(case((t.status == status, 1))).label(status) for status in ENDINGS),
        func.count(case((t.reason == "timeout", 1))).label("timeouts"),
        func.count(t.first_token_ms).label("streamed"),
        func.sum(t.first_token_ms).label("waited_ms"),
    )
    yield _selection(priced_calls, generation, query).add_columns(*_spending(priced_calls))
    if query.user is None and query.conversation is None:
        of_turns = (func.sum(priced_erased.c[name]).label(name) for name in TURN_COUNTS)
        yield _selection(priced_erased, generation, query).add_columns(
            *of_turns, *_spending(priced_erased)
        )


def _selection(rows: FromClause, generation: int, query: UsageQuery) -> Select[Any]:
    """The rows that the query asks for, grouped by `start`, `model` and `owner`."""
    c, length = rows.c, literal_column(str(_TIME_PREFIX[query.bucket]), String)
    start = func.substr(cast(c.created_at, String), literal_column("1"), length)
    keys = [start.label("start"), c.model]
    conditions = [c.generation == generation]
    if rows is not priced_erased and (query.user is not None or query.group_by == "user"):
        whose = conversations.c
        rows = rows.join(
            conversations,
            (whose.generation == c.generation) & (whose.conversation_key == c.conversation_key),
        )
        if query.user is not None:
            conditions.append(whose.user_key == key_of(user_id(query.user)))
        if query.group_by == "user":
            keys.append(whose.user_id.label("owner"))
    if query.group_by == "project":
        keys.append(c.project.label("owner"))
    if query.project is not None:
        conditions.append(c.project == query.project)
    if query.conversation is not None:
        conditions.append(c.conversation_key.in_(with_threads(generation, query.conversation)))
    if query.since is not None:
        conditions.append(c.created_at >= time_value(query.since))
    if query.until is not None:
        conditions.append(c.created_at < time_value(query.until))
    return select(*keys).select_from(rows).where(*conditions).group_by(*keys)


def _spending(priced: FromClause) -> list[ColumnElement[Any]]:
    c = priced.c
    return [
        *(func.sum(c[name]).label(name) for name in ("calls", *TOKENS, "cost")),
        func.sum(case((c.cost.is_(None), c.calls))).label("unpriced_calls"),
        func.sum(case((c.purpose != TURN, c.cost))).label("chore_cost"),
    ]


def _turn_summary(row: Row) -> TurnSummary:
    shown = {name: row[name] for name in TurnSummary.__annotations__}
    return msgspec.convert(shown | {"created_at": time_text(row["created_at"])}, TurnSummary)


def _figures(sums: Sums) -> UsageTotals:
    streamed = int(sums["streamed"])
    figures = {name: int(sums[name]) for name in UsageTotals.__annotations__} | {
        "first_token_ms": int(sums["waited_ms"]) / streamed if streamed else None,
        "cost": sums.get("cost"),
        "chore_cost": sums.get("chore_cost"),
    }
    return msgspec.convert(figures, UsageTotals)
