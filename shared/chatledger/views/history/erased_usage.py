"""What an erased conversation leaves in the totals: summed for its tombstone, and read from it."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from datetime import UTC, datetime

from chatledger.domain.events import ENDINGS, DailyUsage, Event
from chatledger.domain.ids import RESERVED_PROJECTS, key_of, project_record
from chatledger.domain.usage import PRICING, TOKENS
from chatledger.domain.values import encode
from chatledger.log.address import Address
from chatledger.log.commit import Commit
from chatledger.log.inventory import readable_commits
from chatledger.log.log import Log
from chatledger.views.history.costs import TURN, CallRows, model_columns, reprice
from chatledger.views.history.turn_rows import TurnRows
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import text_value, time_value
from chatledger.views.sql.tables import TURN_COUNTS

_MOST_BYTES = 256 * 1024
_PLAUSIBLE = range(2**60)

Group = tuple[datetime, str | None, str, int, bool]
"""When, the model, the purpose, the pricing rule, and whether the provider reported usage."""


async def usage_to_keep(log: Log, address: Address) -> list[DailyUsage] | None:
    """Sum what can be read of a conversation, by day and model.

    A day on which prices changed is split there, so that the sums cost what the calls did.
    """
    if address.project in RESERVED_PROJECTS:
        return None
    counted = [*_counts(*await _turns_and_calls(log, address))]
    changes = await _price_changes(log, address.project) if counted else []

    def day(time: datetime) -> datetime:
        midnight = time.replace(hour=0, minute=0, second=0, microsecond=0)
        return max([midnight, *changes[: bisect_right(changes, time)][-1:]])

    def month(time: datetime) -> datetime:
        return day(time).replace(day=1, hour=0, minute=0, second=0, microsecond=0)

    # A tombstone must fit one message, or nothing could be erased. So years of use lose detail.
    for period, with_models in ((day, True), (month, True), (month, False)):
        sums = _sums(counted, period, with_models=with_models)
        if len(encode([each.model_dump(mode="json") for each in sums])) <= _MOST_BYTES:
            break
    return sums or None


def erased_rows(tombstone: Commit, generation: int) -> list[Row]:
    """A tombstone's rows. Their key is not the conversation's, since all rows with that must go."""
    event = tombstone.events[0]
    usage = event.usage if event.type == "conversation.erased" else None
    account = {
        "generation": generation,
        "conversation_key": key_of(f"erased {tombstone.conversation}"),
        "project": tombstone.subject.split(".")[2][:64],
    }
    return [
        account
        | dict.fromkeys(TOKENS)
        | dict.fromkeys(("calls", *TURN_COUNTS), 0)
        | {
            name: count
            for name in ("calls", *TURN_COUNTS, *TOKENS)
            if (count := each.counts.get(name, -1)) in _PLAUSIBLE
        }
        | model_columns(each.model)
        | {
            "place": place,
            "purpose": text_value(each.purpose, 32),
            "pricing": each.pricing,
            "created_at": time_value(each.start),
        }
        for place, each in enumerate(usage or ())
    ]


async def _turns_and_calls(log: Log, address: Address) -> tuple[list[Row], list[Row]]:
    turns, calls = TurnRows({}), CallRows({})
    async for commit, version, event in _readable_events(log, address):
        turns.apply(event, version, commit.actor, time := time_value(commit.time))
        calls.apply(event, version, time)
    for call in calls.open.values():  # The erasure cuts it off.
        call["calls"] = 1
    counted = [*turns.unsaved.values()] if calls.purpose == TURN else []
    return counted, [call for call in calls.unsaved.values() if call["calls"]]


def _counts(turns: list[Row], calls: list[Row]) -> Iterator[tuple[Group, dict[str, int]]]:
    for call in calls:
        tokens = {name: call[name] for name in TOKENS if call[name] is not None}
        reported = "prompt_tokens" in tokens or "completion_tokens" in tokens
        group = call["created_at"], call["model"], call["purpose"], call["pricing"], reported
        yield group, tokens | {"calls": 1}
    for turn in turns:
        counts = {"turns": 1}
        if turn["status"] in ENDINGS:
            counts[turn["status"]] = 1
        if turn["reason"] == "timeout":
            counts["timeouts"] = 1
        if turn["first_token_ms"] is not None:
            counts.update(streamed=1, waited_ms=turn["first_token_ms"])
        yield (turn["created_at"], turn["model"], TURN, PRICING, True), counts


def _sums(
    counted: Sequence[tuple[Group, dict[str, int]]],
    period: Callable[[datetime], datetime],
    *,
    with_models: bool,
) -> list[DailyUsage]:
    groups: defaultdict[Group, Counter[str]] = defaultdict(Counter)
    for (time, model, purpose, pricing, reported), counts in counted:
        named = model if with_models else None
        groups[period(time), named, purpose, pricing, reported].update(counts)
    return [
        DailyUsage(
            start=start.replace(tzinfo=UTC),
            model=model,
            purpose=purpose,
            pricing=pricing,
            counts=counts,
        )
        for (start, model, purpose, pricing, _), counts in groups.items()
    ]


async def _price_changes(log: Log, project: str) -> list[datetime]:
    rows: list[Row] = []
    async for commit, _, event in _readable_events(log, log.address(project_record(project))):
        reprice(rows, event, {}, time_value(commit.time))
    return sorted({row[end] for row in rows for end in ("valid_from", "valid_until")})


async def _readable_events(log: Log, address: Address) -> AsyncGenerator[tuple[Commit, int, Event]]:
    """Damage must not shield a conversation from erasure, so what cannot be read is left out."""
    seen = 0
    async for commit in readable_commits(log, address):
        if commit.start_version > seen:
            seen = commit.position.version
            for version, event in enumerate(commit.events, commit.first_version):
                yield commit, version, event
