"""The history view: conversations, turns and messages, for the product and for analysts.

It stores no delta. An answer gets its row when it is whole, or when its turn ends.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, delete, select

from chatledger.domain.commands.application import label_text
from chatledger.domain.events import (
    STATUS_OF,
    Ending,
    Event,
    FeedbackGiven,
    FeedbackScored,
    HoldPlaced,
    HoldReleased,
    MessageAdded,
    TurnQueued,
    TurnStarted,
)
from chatledger.domain.holds import Hold
from chatledger.domain.ids import ANONYMOUS, PROJECTS, ConversationId, key_of
from chatledger.domain.messages import text_of
from chatledger.domain.usage import token_counts
from chatledger.domain.values import Json, decode, encode
from chatledger.log.commit import START, Commit, Position
from chatledger.log.encryption import Keyring, blind
from chatledger.log.log import Log
from chatledger.views.history.branch_index import next_branch_key
from chatledger.views.history.costs import SIDE, CallRows, reprice, slot_of
from chatledger.views.history.issued_ids import ids_in
from chatledger.views.history.read_index import target_keys
from chatledger.views.sql.bulk import Row, insert, upsert
from chatledger.views.sql.column_values import body_value, json_value, text_value, time_value
from chatledger.views.sql.tables import (
    aliases,
    calls,
    conversations,
    erased_usage,
    feedback,
    holds,
    issued_ids,
    labels,
    messages,
    prices,
    reads,
    scores,
    turns,
)
from chatledger.views.view import rows_of


def save_holds(sql: Connection, register: Row, events: list[HoldPlaced | HoldReleased]) -> None:
    """Apply the register's events, in order."""
    for event in events:
        key = {name: register[name] for name in ("generation", "conversation_key")}
        sql.execute(delete(holds).filter_by(**key, hold=event.hold))
        if isinstance(event, HoldPlaced):
            target = Hold.placed(event).target
            name = target.conversation or target.user or target.project
            insert(sql, holds, [key | {"hold": event.hold, "scope": target.scope, "target": name}])


_MILLISECOND = timedelta(milliseconds=1)
_BLANK: Row = dict.fromkeys(column.name for column in turns.columns if not column.primary_key)


def new_turn(event: TurnQueued | TurnStarted, version: int, commit: Commit, time: datetime) -> Row:
    """The row of a turn at its first event."""
    return _BLANK | {
        "version": version,
        "turn_id": event.turn_id,
        "owner": event.owner,
        "actor": commit.actor,
        "status": "queued",
        "created_at": time,
    }


def advance_turn(turn: Row, event: Event, version: int, time: datetime) -> bool:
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


def _aliases_in(params: Json, user: str) -> set[str]:
    """The keys of the other ids that a request gives for its conversation's user.

    A `user` who is not the conversation's is the caller's own label, such as its product's name.
    """
    given = (params.get("user"), params.get("safety_identifier"))
    names = {str(name).replace("/", "%2F") for name in given if name}
    return {key_of(name) for name in names - {user}} if user in {ANONYMOUS, *names} else set()


def label_keys(keyring: Keyring | None, values: Json) -> list[str]:
    """The keys by which a conversation with this metadata is found."""
    pairs = (encode([name, label_text(value)]).decode() for name, value in values.items())
    return sorted(blind(keyring, pair) for pair in pairs)


def read_labels(row: Row) -> Json:
    """The metadata in a conversation's row."""
    values: Json = decode(row["labels"] or "{}")
    return values


_PREVIEW_LENGTH = 160


@dataclass(slots=True)
class HistoryProjection:
    """A conversation's row, and its open turns."""

    conversation: str
    position: Position
    row: Row
    forks: dict[int, int] = field(default_factory=dict)
    open_turns: dict[str, Row] = field(default_factory=dict)
    unsaved_turns: dict[int, Row] = field(default_factory=dict)
    unsaved_messages: list[Row] = field(default_factory=list)
    unsaved_feedback: dict[tuple[int, str | None], Row] = field(default_factory=dict)
    unsaved_holds: list[HoldPlaced | HoldReleased] = field(default_factory=list)
    unsaved_ids: dict[str, Row] = field(default_factory=dict)
    unsaved_reads: list[Row] = field(default_factory=list)
    unsaved_aliases: set[str] = field(default_factory=set)
    unsaved_labels: list[str] | None = None
    prices: list[Row] = field(default_factory=list)
    """Every price that a project has had, if this is that project's record."""
    calls: CallRows = field(init=False)

    def __post_init__(self) -> None:
        self.calls = CallRows(self._account())

    @property
    def weight(self) -> int:
        return 2000 + 100 * len(self.forks) + 1000 * (len(self.open_turns) + len(self.prices))

    async def apply(self, commit: Commit, log: Log) -> None:
        time = time_value(commit.time)
        row = self.row
        for name in ("created_at", "updated_at"):  # A later one was dated by a wrong clock.
            row[name] = min(row[name], time)
        for version, event in enumerate(commit.events, commit.first_version):
            if (turn_id := event.turn_id) is not None:
                self._note_turn(commit, event, turn_id, version, time)
            self.calls.apply(event, version, time)
            self._index(commit, event, version)
            row["branch_key"] = next_branch_key(row, event, log.keyring)
            match event.type:
                case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
                    self._add_message(commit, event, version, time)
                case "model.requested" if isinstance(event.params, dict):
                    self.unsaved_aliases |= _aliases_in(event.params, row["user_id"])
                case "head.moved":
                    self.row["head_id"] = event.to
                case "title.set":
                    self.row["title"] = text_value(event.title, 1000)
                case "conversation.held" | "conversation.released":
                    self.row["held"] = event.type == "conversation.held"
                case "hold.placed" | "hold.released":
                    self.unsaved_holds.append(event)
                case "conversation.closed":
                    self.row["closed_at"] = time
                case "conversation.removed":
                    self.row["removed_at"] = time
                case "metadata.set":
                    self._set_labels(event.values, log.keyring)
                case "feedback.given" | "feedback.scored":
                    self._note_feedback(commit, event, time)
                case _ if row["project"] == PROJECTS:
                    origin = self._key() | {"version": version, "project": self.row["session_id"]}
                    reprice(self.prices, event, origin, time)
        self.position = commit.position

    def take_aliases(self) -> list[Row]:
        """The rows of the aliases that have been seen since the last call."""
        keys, self.unsaved_aliases = self.unsaved_aliases, set()
        return [self._key() | {"user_key": key} for key in sorted(keys)]

    def save_labels(self, sql: Connection) -> None:
        """Replace the rows by which it is found, if its metadata has changed."""
        if (keys := self.unsaved_labels) is not None:
            sql.execute(delete(labels).filter_by(**self._key()))
            insert(sql, labels, [self._key() | {"label_key": key} for key in keys])
            self.unsaved_labels = None

    def _set_labels(self, changes: Json, keyring: Keyring | None) -> None:
        values = {k: v for k, v in (read_labels(self.row) | changes).items() if v is not None}
        self.row["labels"] = json_value(values)
        self.unsaved_labels = label_keys(keyring, values)

    def _note_turn(
        self, commit: Commit, event: Event, turn_id: str, version: int, time: datetime
    ) -> None:
        if (turn := self.open_turns.get(turn_id)) is None:
            if not (event.type == "turn.started" or event.type == "turn.queued"):
                raise commit.damaged(f"is impossible: turn {turn_id!r} writes, but is not open")
            turn = new_turn(event, version, commit, time) | self.calls.account
            self.open_turns[turn_id] = turn
        self._note_ids(event, turn["version"])
        if advance_turn(turn, event, version, time):
            self.unsaved_turns[turn["version"]] = turn
        if turn["ended_at"] is not None:
            del self.open_turns[turn_id]

    def _index(self, commit: Commit, event: Event, version: int) -> None:
        """Note what is looked up later, of the events that belong to no turn."""
        if (call := vars(event).get("call")) and (side := self.calls.open.get(slot_of(SIDE, call))):
            self._note_ids(event, side["version"])
        elif event.type == "response.deleted":
            self._note_ids(event, version)
        elif event.type == "ledger.read":
            place = self._key() | {"version": version, "seq": commit.position.seq}
            keys = target_keys(commit.actor, event.details)
            self.unsaved_reads += [place | {"target_key": key} for key in keys]

    def _note_ids(self, event: Event, began_at: int) -> None:
        for issued in ids_in(event):
            key = key_of(issued)
            place = {"version": began_at, "message_id": getattr(event, "id", None)}
            self.unsaved_ids[key] = self._key() | {"id_key": key} | place

    def _add_message(
        self, commit: Commit, event: MessageAdded | Ending, version: int, time: datetime
    ) -> None:
        if (message := event.message) is None:
            return
        row, number = self.row, self.row["message_count"] + 1
        if (event.id, event.parent) != (number, row["head_id"]):
            raise commit.damaged(f"is impossible: message {event.id} does not follow the head")
        if event.type == "message.added" and event.created_at is not None:
            time = time_value(event.created_at)
        if event.parent != number - 1:
            self.forks[number] = row["head_id"]
        row["head_id"] = row["message_count"] = number
        if time < row["created_at"]:
            row["created_at"] = time
        if time > row["updated_at"] or number == 1:
            row["updated_at"] = time
        text, finish = text_value(text_of(message)), event.finish_reason
        if row["preview"] is None and message["role"] == "user":
            row["preview"] = text[:_PREVIEW_LENGTH]
        self.unsaved_messages.append(
            {
                "generation": row["generation"],
                "conversation_key": row["conversation_key"],
                "id": number,
                "parent_id": event.parent,
                "version": version,
                "turn_id": event.turn_id,
                "role": message["role"],
                "status": STATUS_OF.get(event.type, "completed"),
                "created_at": time,
                "text": text,
                "body": body_value(message, text),
                "finish_reason": text_value(finish, 256) if finish else None,
                "choices": json_value(event.choices) if event.choices else None,
            }
        )

    def _note_feedback(
        self, commit: Commit, event: FeedbackGiven | FeedbackScored, time: datetime
    ) -> None:
        if not 1 <= event.id <= self.row["message_count"]:
            raise commit.damaged("is impossible: it gives feedback on no message")
        name = event.name if event.type == "feedback.scored" else None
        self.unsaved_feedback[event.id, name] = self._key() | {
            "message_id": event.id,
            "name": name,
            "rating": event.rating,
            "comment": event.comment and text_value(event.comment),
            "actor": commit.actor,
            "created_at": time,
        }

    def _account(self) -> Row:
        """A call's row repeats its project, so that usage needs no join to be priced."""
        return self._key() | {"project": self.row["project"]}

    def _key(self) -> Row:
        row = self.row
        return {"generation": row["generation"], "conversation_key": row["conversation_key"]}


class HistoryView:
    """Keeps the `history_` tables."""

    name = "history"
    gather_seconds = 0.25
    on_demand = False
    tables = (
        conversations,
        turns,
        calls,
        erased_usage,
        messages,
        feedback,
        scores,
        prices,
        holds,
        aliases,
        labels,
        issued_ids,
        reads,
    )

    def start(self, generation: int, key: str, first: Commit) -> HistoryProjection:
        conversation, time = ConversationId.parse(first.conversation), time_value(first.time)
        row = {
            "generation": generation,
            "conversation_key": key,
            "conversation": first.conversation,
            "user_key": key_of(conversation.user),
            "user_id": conversation.user,
            "project": conversation.project,
            "session_id": conversation.session,
            "title": None,
            "preview": None,
            "head_id": 0,
            "message_count": 0,
            "created_at": time,
            "updated_at": time,
            "closed_at": None,
            "held": False,
            "removed_at": None,
            "labels": None,
            "branch_key": None,
        }
        return HistoryProjection(first.conversation, START, row)

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, HistoryProjection]:
        rows = sql.execute(select(conversations).where(rows_of(conversations, generation, keys)))
        found = {
            row.conversation_key: HistoryProjection(
                row.conversation,
                Position(row.version, row.seq, row.digest),
                row._asdict(),
                read_forks(row.forks),
            )
            for row in rows
        }
        if busy := [key for key, projection in found.items() if projection.row["open_turns"]]:
            still_open = rows_of(turns, generation, busy) & turns.c.ended_at.is_(None)
            for turn in sql.execute(select(turns).where(still_open)):
                found[turn.conversation_key].open_turns[turn.turn_id] = turn._asdict()
        for call in sql.execute(
            select(calls).where(rows_of(calls, generation, found), calls.c.is_open)
        ):
            slot = slot_of(call.purpose, call.turn_id)
            found[call.conversation_key].calls.open[slot] = call._asdict()
        if projects := [key for key, each in found.items() if each.row["project"] == PROJECTS]:
            listed = select(prices).where(rows_of(prices, generation, projects))
            for price in sql.execute(listed.order_by(prices.c.version, prices.c.place)):
                found[price.conversation_key].prices.append(price._asdict())
        return found

    def save(self, sql: Connection, projections: Collection[HistoryProjection]) -> None:
        upsert(sql, conversations, [_conversation_row(each) for each in projections])
        upsert(sql, turns, [row for each in projections for row in each.unsaved_turns.values()])
        upsert(sql, calls, [row for each in projections for row in each.calls.unsaved.values()])
        insert(sql, messages, [row for each in projections for row in each.unsaved_messages])
        given = [row for each in projections for row in each.unsaved_feedback.values()]
        upsert(sql, feedback, [row for row in given if row["name"] is None])
        upsert(sql, scores, [row for row in given if row["name"] is not None])
        upsert(sql, issued_ids, [row for each in projections for row in each.unsaved_ids.values()])
        insert(sql, reads, [row for each in projections for row in each.unsaved_reads])
        upsert(sql, prices, [row for each in projections for row in each.prices])
        upsert(sql, aliases, [row for each in projections for row in each.take_aliases()])
        for projection in projections:
            save_holds(sql, projection.row, projection.unsaved_holds)
            projection.save_labels(sql)
            projection.unsaved_holds.clear()
            projection.unsaved_feedback.clear()
            projection.unsaved_turns.clear()
            projection.unsaved_ids.clear()
            projection.unsaved_reads.clear()
            projection.calls.unsaved.clear()
            projection.unsaved_messages.clear()


def read_forks(cell: str) -> dict[int, int]:
    """The `forks` column of a conversation."""
    return msgspec.json.decode(cell, type=dict[int, int])


def _conversation_row(projection: HistoryProjection) -> Row:
    return projection.row | {
        **projection.position._asdict(),
        "forks": encode(projection.forks).decode(),
        "open_turns": len(projection.open_turns),
    }
