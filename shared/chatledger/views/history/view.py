"""The history view: conversations, turns and messages, for the product and for analysts.

It stores no delta. An answer gets its row when it is whole, or when its turn ends.
"""

from collections.abc import Collection
from datetime import datetime

import msgspec
from sqlalchemy import Connection, select

from chatledger.domain.clients import own_words, person_in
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
    ThreadOpened,
    ThreadStarted,
    TurnEnding,
)
from chatledger.domain.holds import Hold
from chatledger.domain.ids import ANONYMOUS, PROJECTS, ConversationId, key_of
from chatledger.domain.messages import text_of
from chatledger.domain.side_calls import said_aside
from chatledger.domain.values import Json, decode, encode
from chatledger.log.commit import Commit
from chatledger.log.encryption import Keyring, blind
from chatledger.log.log import Log
from chatledger.views.history.costs import TURN, CallRows, reprice, slot_of
from chatledger.views.history.exchanges import next_branch_key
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
    exchanges,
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
    metadata = params.get("metadata")
    person = person_in(str(metadata.get("user_id") or "")) if isinstance(metadata, dict) else None
    label, *people = (
        name and str(name).replace("/", "%2F")
        for name in (params.get("user"), params.get("safety_identifier"), person)
    )
    names = {*people, label} if user in (ANONYMOUS, *people) else {*people}
    return {key_of(name) for name in {*names, person_in(user)} - {user} if name}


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
        purpose = row["purpose"] if row["is_side"] else TURN
        self.turns, self.calls = TurnRows(account), CallRows(account, purpose)

    @property
    def weight(self) -> int:
        return 2000 + 100 * len(self.forks) + 1000 * (len(self.turns.open) + len(self.prices))

    async def apply(self, commit: Commit, log: Log) -> None:
        time = time_value(commit.time)
        row = self.row
        for name in ("created_at", "updated_at"):  # A later one was dated by a wrong clock.
            row[name] = min(row[name], time)
        for version, event in enumerate(commit.events, commit.first_version):
            asked, row["branch_key"] = row["branch_key"], next_branch_key(row, event, log.keyring)
            if event.turn_id is not None:
                self._note_exchange(event, self._note_turn(commit, event, version, time), asked)
            self.calls.apply(event, version, time)
            self._index(commit, event, version)
            match event.type:
                case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
                    self._add_message(commit, event, version, time)
                case "thread.opened" | "thread.started":
                    self._note_thread(event, time)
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

    def _note_thread(self, event: ThreadOpened | ThreadStarted, time: datetime) -> None:
        """A conversation that only a side call has begun stays out of lists, as a thread does."""
        row, purpose = self.row, text_value(event.purpose, 32)
        row["updated_at"] = time
        if event.type == "thread.started":
            row.update(purpose=purpose, is_side=bool(event.side), follows=min(abs(event.at), 2**30))
            row["source"] = event.source and text_value(event.source, 1000)
        elif event.history and not row["message_count"]:
            row["purpose"] = purpose

    def _note_exchange(self, event: Event, turn: Row, asked: str | None) -> None:
        """Index a proxied turn when it starts, and again with its answer."""
        key, keys = self.row["branch_key"], None
        if event.type == "turn.started" and key:
            keys = {"asked_key": key, "answer_key": None, "message_id": None}
        elif isinstance(event, TurnEnding) and event.message and asked:
            keys = {"asked_key": asked, "answer_key": key, "message_id": event.id}
        if keys:
            place = {"version": turn["version"], "created_at": turn["created_at"]}
            self.changed[exchanges][turn["version"]] = self.key | place | keys

    def _note_turn(self, commit: Commit, event: Event, version: int, time: datetime) -> Row:
        if (turn := self.turns.apply(event, version, commit.actor, time)) is None:
            raise commit.damaged(f"is impossible: turn {event.turn_id!r} writes, but is not open")
        self._note_ids(event, turn["version"])
        if self.row["is_side"] and turn["ended_at"]:  # Its call is a chore, and counts only once.
            self.statements.append(turns.delete().filter_by(**self.key, version=turn["version"]))
        return turn

    def _index(self, commit: Commit, event: Event, version: int) -> None:
        """Note what is looked up later, beside turns and messages."""
        given = event.params if event.type == "model.requested" else None
        if (params := given if isinstance(given, dict) else {}) or version == 1:
            for alias in _aliases_in(params, self.row["user_id"]):
                self.changed[aliases][alias] = self.key | {"user_key": alias}
        if said := said_aside(event):
            time, text = time_value(commit.time), text_value(text_of(said))
            self.row["updated_at"] = max(self.row["updated_at"], time)
            place = {"id": -version, "parent_id": 0, "version": version, "created_at": time}
            shown = {"role": said["role"], "text": text, "body": body_value(said, text)}
            unset = dict.fromkeys(("turn_id", "finish_reason", "choices"))
            self.add(messages, status="completed", **place, **shown, **unset)
        if (call := vars(event).get("call")) and (side := self.calls.open.get(slot_of(None, call))):
            self._note_ids(event, side["version"])
        elif event.type == "conversation.forked":
            self.row["source"] = text_value(event.source, 32)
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
        if row["root_key"] == row["conversation_key"]:
            row["purpose"] = None
        # A sub-agent may begin with a copy of its parent's history, and then its task comes last.
        is_task = row["purpose"] is not None and commit.first_version == 1
        if message["role"] == "user" and (not row["preview"] or is_task):
            row["preview"] = text_value(own_words(message), _PREVIEW_LENGTH) or row["preview"] or ""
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
        exchanges,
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
            "root_key": conversation.root.key,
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
