"""The history row of each turn: its status, timings and tokens."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from chatledger.domain.events import STATUS_OF, Ending, Event, MessageAdded
from chatledger.domain.usage import token_counts
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import text_value
from chatledger.views.sql.tables import turns

_MILLISECOND = timedelta(milliseconds=1)
_BLANK: Row = dict.fromkeys(turns.c.keys())


@dataclass(slots=True)
class TurnRows:
    """Follows one conversation's turns. `account` holds the columns that they all share."""

    account: Row
    open: dict[str | None, Row] = field(default_factory=dict)
    unsaved: dict[int, Row] = field(default_factory=dict)

    def apply(self, event: Event, version: int, actor: str, time: datetime) -> Row | None:
        """Take in the next event. Returns its turn's row, unless it belongs to no open turn."""
        if (turn := self.open.get(event.turn_id)) is None:
            if not (event.type == "turn.queued" or event.type == "turn.started"):
                return None
            turn = self.open[event.turn_id] = _BLANK | self.account
            turn.update(version=version, turn_id=event.turn_id, owner=event.owner, actor=actor)
            turn.update(status="queued", created_at=time)
        if _advance(turn, event, version, time):
            self.unsaved[turn["version"]] = turn
        if turn["ended_at"] is not None:
            del self.open[event.turn_id]
        return turn


def _advance(turn: Row, event: Event, version: int, time: datetime) -> bool:
    """Apply one of the turn's events to its row. Returns whether the row may have changed."""
    match event.type:
        case "turn.delta":
            if turn["first_token_at"] is not None:
                return False
            turn.update(first_token_at=time, first_token_ms=_running_ms(turn, time))
        case "turn.started":
            turn.update(status="streaming", started_at=time)
        case "model.requested":
            _name_model(turn, event.model)
        case "message.added":
            _count_call(turn, event)
        case "turn.completed" | "turn.cancelled" | "turn.failed":
            _count_call(turn, event)
            error = event.error and text_value(str(event.error.get("message")), 2000)
            turn.update(status=STATUS_OF[event.type], reason=event.reason, ended_at=time)
            turn.update(ended_version=version, duration_ms=_running_ms(turn, time))
            turn["error"] = error or None
    return True


def _running_ms(turn: Row, time: datetime) -> int | None:
    """Time in the queue is left out. Another process's clock may be behind the owner's."""
    started: datetime | None = turn["started_at"]
    return None if started is None else max(round((time - started) / _MILLISECOND), 0)


def _count_call(turn: Row, event: MessageAdded | Ending) -> None:
    _name_model(turn, event.model)
    if event.usage:
        for column, count in token_counts(event.usage).items():
            turn[column] = (turn[column] or 0) + count


def _name_model(turn: Row, model: str | None) -> None:
    if model:
        turn["model"] = text_value(model, 256)
