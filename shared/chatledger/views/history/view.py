"""The history view: conversations, turns and messages, for the product and for analysts.

It stores no delta. An answer gets its row when it is whole, or when its turn ends.
"""

from collections.abc import Collection
from datetime import datetime

import msgspec
from sqlalchemy import Connection, select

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
)
from chatledger.domain.holds import Hold
from chatledger.domain.ids import ANONYMOUS, PROJECTS, ConversationId, key_of
from chatledger.domain.messages import text_of
from chatledger.domain.values import Json, decode, encode
from chatledger.log.commit import Commit
from chatledger.log.encryption import Keyring, blind
from chatledger.log.log import Log
from chatledger.views.history.branch_index import next_branch_key
from chatledger.views.history.costs import SIDE, CallRows, reprice, slot_of
from chatledger.views.history.issued_ids import ids_in
from chatledger.views.history.read_index import target_keys
from chatledger.views.history.turn_rows import TurnRows
from chatledger.views.sql.bulk import Row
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
from chatledger.views.view import Projection, View, rows_of

_PREVIEW_LENGTH = 160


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


class HistoryProjection(Projection):
    """A conversation's row, and its open turns and calls."""

    def __init__(self, row: Row) -> None:
        super().__init__(row)
        self.forks = read_forks(row["forks"])
        self.prices: list[Row] = []
        """Every price that a project has had, if this is that project's record."""
        # A call's row repeats its project, so that usage needs no join to be priced.
        account = self.key | {"project": row["project"]}
        self.turns, self.calls = TurnRows(account), CallRows(account)

    @property
    def weight(self) -> int:
        return 2000 + 100 * len(self.forks) + 1000 * (len(self.turns.open) + len(self.prices))

    async def apply(self, commit: Commit, log: Log) -> None:
        time = time_value(commit.time)
        row = self.row
        for name in ("created_at", "updated_at"):  # A later one was dated by a wrong clock.
            row[name] = min(row[name], time)
        for version, event in enumerate(commit.events, commit.first_version):
            if event.turn_id is not None:
                self._note_turn(commit, event, version, time)
            self.calls.apply(event, version, time)
            self._index(commit, event, version)
            row["branch_key"] = next_branch_key(row, event, log.keyring)
            match event.type:
                case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
                    self._add_message(commit, event, version, time)
                case "model.requested" if isinstance(event.params, dict):
                    for alias in _aliases_in(event.params, row["user_id"]):
                        self.changed[aliases][alias] = self.key | {"user_key": alias}
                case "head.moved":
                    self.row["head_id"] = event.to
                case "title.set":
                    self.row["title"] = text_value(event.title, 1000)
                case "conversation.held" | "conversation.released":
                    self.row["held"] = event.type == "conversation.held"
                case "hold.placed" | "hold.released":
                    self._note_hold(event)
                case "conversation.closed":
                    self.row["closed_at"] = time
                case "conversation.removed":
                    self.row["removed_at"] = time
                case "metadata.set":
                    self._set_labels(event.values, log.keyring)
                case "feedback.given" | "feedback.scored":
                    self._note_feedback(commit, event, time)
                case _ if row["project"] == PROJECTS:
                    origin = self.key | {"version": version, "project": self.row["session_id"]}
                    reprice(self.prices, event, origin, time)

    def prepare_save(self) -> None:
        super().prepare_save()
        self.row.update(forks=encode(self.forks).decode(), open_turns=len(self.turns.open))
        self.changed[prices].update(enumerate(self.prices))
        for table, unsaved in ((turns, self.turns.unsaved), (calls, self.calls.unsaved)):
            self.changed[table].update(unsaved.items())
            unsaved.clear()

    def _note_hold(self, event: HoldPlaced | HoldReleased) -> None:
        key = self.key | {"hold": event.hold}
        self.statements.append(holds.delete().filter_by(**key))
        if isinstance(event, HoldPlaced):
            target = Hold.placed(event).target
            name = target.conversation or target.user or target.project
            self.statements.append(holds.insert().values(**key, scope=target.scope, target=name))

    def _set_labels(self, changes: Json, keyring: Keyring | None) -> None:
        values = {k: v for k, v in (read_labels(self.row) | changes).items() if v is not None}
        self.row["labels"] = json_value(values)
        self.empty(labels)
        for key in label_keys(keyring, values):
            self.add(labels, label_key=key)

    def _note_turn(self, commit: Commit, event: Event, version: int, time: datetime) -> None:
        if (turn := self.turns.apply(event, version, commit.actor, time)) is None:
            raise commit.damaged(f"is impossible: turn {event.turn_id!r} writes, but is not open")
        self._note_ids(event, turn["version"])

    def _index(self, commit: Commit, event: Event, version: int) -> None:
        """Note what is looked up later, of the events that belong to no turn."""
        if (call := vars(event).get("call")) and (side := self.calls.open.get(slot_of(SIDE, call))):
            self._note_ids(event, side["version"])
        elif event.type == "response.deleted":
            self._note_ids(event, version)
        elif event.type == "ledger.read":
            for key in target_keys(commit.actor, event.details):
                self.add(reads, target_key=key, version=version, seq=commit.position.seq)

    def _note_ids(self, event: Event, began_at: int) -> None:
        for key in map(key_of, ids_in(event)):
            place = {"id_key": key, "version": began_at, "message_id": getattr(event, "id", None)}
            self.changed[issued_ids][key] = self.key | place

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
        self.add(
            messages,
            id=number,
            parent_id=event.parent,
            version=version,
            turn_id=event.turn_id,
            role=message["role"],
            status=STATUS_OF.get(event.type, "completed"),
            created_at=time,
            text=text,
            body=body_value(message, text),
            finish_reason=text_value(finish, 256) if finish else None,
            choices=json_value(event.choices) if event.choices else None,
        )

    def _note_feedback(
        self, commit: Commit, event: FeedbackGiven | FeedbackScored, time: datetime
    ) -> None:
        if not 1 <= event.id <= self.row["message_count"]:
            raise commit.damaged("is impossible: it gives feedback on no message")
        name = event.name if event.type == "feedback.scored" else None
        self.changed[feedback if name is None else scores][event.id, name] = self.key | {
            "message_id": event.id,
            "name": name,
            "rating": event.rating,
            "comment": event.comment and text_value(event.comment),
            "actor": commit.actor,
            "created_at": time,
        }


class HistoryView(View[HistoryProjection]):
    """Keeps the `history_` tables."""

    name = "history"
    projection = HistoryProjection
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

    def first_columns(self, first: Commit) -> Row:
        conversation, time = ConversationId.parse(first.conversation), time_value(first.time)
        return {
            "user_key": key_of(conversation.user),
            "user_id": conversation.user,
            "project": conversation.project,
            "session_id": conversation.session,
            "head_id": 0,
            "message_count": 0,
            "forks": "{}",
            "created_at": time,
            "updated_at": time,
            "held": False,
        }

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, HistoryProjection]:
        found = super().load(sql, generation, keys)
        if busy := [key for key, projection in found.items() if projection.row["open_turns"]]:
            still_open = rows_of(turns, generation, busy) & turns.c.ended_at.is_(None)
            for turn in sql.execute(select(turns).where(still_open)):
                found[turn.conversation_key].turns.open[turn.turn_id] = turn._asdict()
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


def read_forks(cell: str) -> dict[int, int]:
    """The `forks` column of a conversation."""
    return msgspec.json.decode(cell, type=dict[int, int])
