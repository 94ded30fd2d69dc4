"""The history rows that costs are worked out from: each model call, and each price over time.

The SQL views give a call the price of the most specific name that was in force,
and of that name the latest row. That SQL is in the migration `0017_release_0_2_0`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from chatledger.domain.events import (
    STATUS_OF,
    Ending,
    Event,
    MessageAdded,
    ModelFailed,
    PriceCorrected,
    ProfileUpdated,
    ProjectDeleted,
    ProjectSet,
    SideEnded,
    SummaryCreated,
)
from chatledger.domain.projects import Price, Project
from chatledger.domain.usage import PRICING, TOKENS, token_counts, undated
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import text_value, time_value

TURN = "turn"
"""The purpose of a call that is not a background job."""

CallEndEvent = MessageAdded | Ending | SummaryCreated | ProfileUpdated | ModelFailed | SideEnded
_ALWAYS, _FOR_EVER = datetime(1000, 1, 1), datetime(9999, 12, 31)  # noqa: DTZ001 (as stored)
_UNKNOWN: Row = dict.fromkeys((*TOKENS, "status", "ended_version", "model", "undated_model"))
_undated = lru_cache(maxsize=256)(undated)
_HIGHEST = 1e100
"""Above any real price, and so low that no database overflows when it sums costs."""


@dataclass(slots=True)
class CallRows:
    """Follows one conversation's calls. `account` holds the columns that they all share.

    A turn's request counts as a call once it has an outcome. Until then `calls` is 0, and the next
    request takes its place: the caller may declare another, or never send the one it was handed.
    """

    account: Row
    purpose: str = TURN
    """That of its turns' calls. A side call's thread has its own."""
    open: dict[str, Row] = field(default_factory=dict)
    """The calls that events may still add to, by their turn's id, or else their purpose."""
    unsaved: dict[int, Row] = field(default_factory=dict)

    def apply(self, event: Event, version: int, time: datetime) -> None:
        """Take in the conversation's next event."""
        match event.type:
            case "thread.started" if event.side:
                self.purpose = text_value(event.purpose, 32)
            case "model.requested":
                if event.probe and (failed := self.open.get(slot_of(None, event.turn_id))):
                    failed.update(calls=1, status="failed", ended_version=version)
                call = self._begin(event.purpose, event.call or event.turn_id, version, time)
                call.update(model_columns(event.model), pricing=event.pricing or 1)
                if event.probe:  # It may be billed, and is broken off before any usage comes.
                    call.update(calls=1, status="cancelled", ended_version=version)
                    self._close(slot_of(None, event.turn_id))
            case "message.added" if event.message.get("role") == "assistant":
                self._note_answer(event, version, time)
            case "turn.completed" | "turn.cancelled" | "turn.failed":
                self._note_answer(event, version, time)
            case "side.delta" if side := self.open.get(slot_of(None, event.call)):
                if not side["calls"]:  # It is billed, even if its process dies before the end.
                    side["calls"] = 1
                    self.unsaved[side["version"]] = side
            case "side.ended" if side := self.open.get(slot_of(None, event.call)):
                self._settle(side, event, event.status, version)
                self._close(slot_of(None, event.call))
            case "summary.created":
                self._end_job("summary", event, version, time)
            case "profile.updated" if event.through is not None:  # Or a person has corrected it.
                self._end_job("profile", event, version, time)
            case "model.failed":
                self._end_job(event.purpose, event, version, time)

    def _begin(self, purpose: str | None, turn_id: str | None, version: int, time: datetime) -> Row:
        earlier = self.open.get(slot := slot_of(purpose, turn_id))
        if earlier and not earlier["calls"]:
            call = earlier
        else:
            self._close(slot)
            call = self.open[slot] = self.account | {
                **_UNKNOWN,
                "version": version,
                "turn_id": turn_id,
                "purpose": purpose or self.purpose,
                "pricing": PRICING,
                "calls": int(turn_id is None),
                "is_open": True,
            }
        call["created_at"] = time
        self.unsaved[call["version"]] = call
        return call

    def _note_answer(self, event: MessageAdded | Ending, version: int, time: datetime) -> None:
        if (call := self.open.get(slot := slot_of(None, event.turn_id))) is None:
            if not (event.usage and event.turn_id):  # A turn's input, or a turn still queued.
                return
            call = self._begin(None, event.turn_id, version, time)
        elif event.usage and any(call[name] is not None for name in TOKENS):  # With no new request.
            same = {name: call[name] for name in ("model", "undated_model", "pricing")}
            call = self._begin(None, event.turn_id, version, time)
            call.update(same)
        status = STATUS_OF.get(event.type, "completed")
        if event.usage or (not call["calls"] and (event.message or status != "completed")):
            self._settle(call, event, status, version)
        if event.type != "message.added":
            self._close(slot)

    def _end_job(self, purpose: str, event: CallEndEvent, version: int, time: datetime) -> None:
        call = self.open.get(purpose) or self._begin(purpose, None, version, time)
        self._settle(
            call, event, "failed" if event.type == "model.failed" else "completed", version
        )
        self._close(purpose)

    def _settle(self, call: Row, event: CallEndEvent, status: str, version: int) -> None:
        call.update(calls=1, status=status, ended_version=version)
        if event.usage:
            call.update(token_counts(event.usage))
        if event.model:
            call.update(model_columns(event.model))
        self.unsaved[call["version"]] = call

    def _close(self, purpose: str) -> None:
        if call := self.open.pop(purpose, None):
            call["is_open"] = False
            self.unsaved[call["version"]] = call


def slot_of(purpose: str | None, turn_id: str | None) -> str:
    """A call's place among the open ones."""
    return f"{TURN} {turn_id}" if turn_id or not purpose else purpose


def model_columns(model: str | None) -> Row:
    """The names by which a call finds its price."""
    name = text_value(model, 256) if model else None
    return {"model": name, "undated_model": name and _undated(name)}


def reprice(rows: list[Row], event: Event, origin: Row, time: datetime) -> None:
    """Add an event of a project's record to its `rows`. `origin` has the event's version."""
    if event.type == "price.corrected":
        rows.append(origin | _correction(rows, event, time))
    elif event.type == "project.set" or event.type == "project.deleted":
        rows += [origin | row for row in _replace_prices(rows, event, time)]


def _replace_prices(
    rows: list[Row], event: ProjectSet | ProjectDeleted, time: datetime
) -> list[Row]:
    listed = event.settings.get("prices", {}) if event.type == "project.set" else {}
    known = Project.stored({"prices": listed}).prices
    wanted = [_columns(name, price) for name, price in known.items()]
    current = [row for row in rows if row["valid_until"] == _FOR_EVER]
    if len(current) == len(wanted) and all(
        any(price.items() <= row.items() for row in current) for price in wanted
    ):
        return []
    start = time if rows else _ALWAYS
    # A wrong clock may have dated the change before this one later. It had happened by now.
    ahead = {row["valid_from"] for row in current if row["valid_from"] > time}
    for row in rows:
        row.update({end: time for end in ("valid_from", "valid_until") if row[end] in ahead})
    for row in current:
        row["valid_until"] = start
    pricing = (event.pricing if event.type == "project.set" else None) or 1
    period = {"valid_from": start, "valid_until": _FOR_EVER, "pricing": pricing}
    return [price | period | {"place": place} for place, price in enumerate(wanted)]


def _correction(rows: list[Row], event: PriceCorrected, time: datetime) -> Row:
    price = _columns(event.model, Price.stored(event.price))
    # It reaches every call that had this name's price, also those that had it by prefix.
    rules = (row["pricing"] for row in rows if row["name"] == price["name"])
    return price | {
        "place": 0,
        "pricing": min(rules, default=PRICING),
        "valid_from": max(time_value(event.since), _ALWAYS) if event.since else _ALWAYS,
        "valid_until": max(time_value(event.until), _ALWAYS) if event.until else time,
    }


def _columns(name: str, price: Price) -> Row:
    name = text_value(name, 1000)
    prefix, star, suffix = name.partition("*")
    amounts = {
        "input_price": price.input,
        "cached_price": price.input if price.cached is None else price.cached,
        "cache_write_price": price.input if price.cache_write is None else price.cache_write,
        "output_price": price.output,
    }
    return {
        "name": name,
        "prefix": prefix,
        "suffix": suffix if star else None,
        "specificity": 2 * len(prefix + suffix) + (not star),
        **{column: min(abs(float(amount)), _HIGHEST) for column, amount in amounts.items()},
    }
