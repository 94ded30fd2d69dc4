"""The recall view: each user's messages and profile. Terms and vectors are derived later."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection, select

from chatledger.domain.events import Ending, MessageAdded, ProfileUpdated
from chatledger.domain.ids import (
    PROFILES,
    RESERVED_PROJECTS,
    ConversationId,
    check_name,
    check_project,
    corrected_project,
    key_of,
)
from chatledger.domain.messages import text_of
from chatledger.domain.values import encode
from chatledger.log.commit import START, Commit, Position
from chatledger.log.log import Log
from chatledger.recall.tables import conversations, messages, profile_changes
from chatledger.recall.text_index import MAX_TEXT_CHARS
from chatledger.views.sql.bulk import Row, insert, upsert
from chatledger.views.sql.column_values import json_value, time_value
from chatledger.views.view import rows_of

RECALL = "recall"
_MAX_NAME_CHARS = 64


@dataclass(frozen=True, slots=True)
class Scope:
    """One user in one project. Every search and every profile is confined to one scope."""

    user: str
    project: str

    def __post_init__(self) -> None:
        check_name(self.user, "user")
        check_project(self.project)

    @property
    def key(self) -> str:
        """Stands for the scope in tables and caches."""
        return scope_key(self.user, self.project)

    @classmethod
    def of(cls, conversation: ConversationId) -> Self:
        """The scope of a user's conversation."""
        return cls(conversation.user, conversation.project)


def scope_key(user: str, project: str) -> str:
    """A project holds no colon, so no two scopes have the same spelling."""
    return key_of(f"{user}:{project}")


def scope_key_of(conversation: ConversationId) -> str:
    """The record of a profile's corrections belongs to the project that it corrects."""
    corrects = conversation.project == PROFILES
    project = corrected_project(conversation) if corrects else conversation.project
    return scope_key(conversation.user, project)


@dataclass(slots=True)
class RecallProjection:
    """A conversation's row."""

    conversation: str
    position: Position
    row: Row
    unsaved_messages: list[Row] = field(default_factory=list)
    unsaved_changes: list[Row] = field(default_factory=list)
    unsaved_withdrawals: list[tuple[int, int]] = field(default_factory=list)
    """Each takes out the messages that came after an id and before a version."""
    was_removed: bool = False
    """Its facts are yet to leave the profile."""
    weight: int = 1500

    async def apply(self, commit: Commit, log: Log) -> None:
        """Note the commit's messages, withdrawals and changes to the profile."""
        for version, event in enumerate(commit.events, commit.first_version):
            match event.type:
                case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
                    self._add_message(commit, event, version)
                case "profile.updated" if event.facts or event.retracts:
                    self._add_change(commit, event, version)
                case "memory.cleared" if event.reason == "requested":
                    self._withdraw_after(0, version)
                case "conversation.removed":
                    self._withdraw_after(0, version)
                    self.was_removed = True
                case "head.moved" if event.reason in ("pop", "rollback"):
                    self._withdraw_after(event.to, version)
        self.position = commit.position

    def _withdraw_after(self, message_id: int, version: int) -> None:
        self.unsaved_withdrawals.append((message_id, version))
        self.row["withdrawals"] += 1

    def _add_message(self, commit: Commit, event: MessageAdded | Ending, version: int) -> None:
        if event.message is None or (role := event.message["role"]) not in ("user", "assistant"):
            return
        text = text_of(event.message)[:MAX_TEXT_CHARS]
        if not text.strip() or self.conversation.rsplit(":", 2)[1] in RESERVED_PROJECTS:
            return
        if event.id is None or not 0 < event.id <= version:
            raise commit.damaged(f"is impossible: message {event.id} does not follow the head")
        imported_at = event.created_at if event.type == "message.added" else None
        name = event.message.get("name")
        speaker = encode(name[:_MAX_NAME_CHARS]).decode() if isinstance(name, str) else None
        self.unsaved_messages.append(
            {
                **self._key(version),
                "place": self.row["message_count"],
                "id": event.id,
                "role": role,
                "created_at": time_value(imported_at or commit.time),
                "text_key": key_of(role + text),
                "text": encode(text).decode(),
                "speaker": speaker,
            }
        )
        self.row["message_count"] += 1

    def _add_change(self, commit: Commit, event: ProfileUpdated, version: int) -> None:
        if (body := json_value(event.model_dump(include={"facts", "retracts"}))) is None:
            raise commit.damaged("holds an impossibly large change to a profile")
        self.unsaved_changes.append(
            {
                **self._key(version),
                "conversation": self.conversation,
                "scope_key": self.row["scope_key"],
                "created_at": time_value(commit.time),
                "body": body,
            }
        )

    def _key(self, version: int) -> Row:
        generation, key = self.row["generation"], self.row["conversation_key"]
        return {"generation": generation, "conversation_key": key, "version": version}


class RecallView:
    """Keeps the `recall_` tables, but for the vectors."""

    name = RECALL
    gather_seconds = 2.0
    on_demand = True
    tables = (conversations, messages, profile_changes)

    def start(self, generation: int, key: str, first: Commit) -> RecallProjection:
        """The projection of a conversation that the view has not met."""
        row = {
            "generation": generation,
            "conversation_key": key,
            "conversation": first.conversation,
            "partition_number": int(first.subject.split(".")[1]),
            "scope_key": scope_key_of(ConversationId.parse(first.conversation)),
            "message_count": 0,
            "withdrawals": 0,
        }
        return RecallProjection(first.conversation, START, row)

    def load(
        self, sql: Connection, generation: int, keys: Collection[str]
    ) -> dict[str, RecallProjection]:
        """The saved projections of those conversations, by key."""
        rows = sql.execute(select(conversations).where(rows_of(conversations, generation, keys)))
        return {
            row.conversation_key: RecallProjection(
                row.conversation, Position(row.version, row.seq, row.digest), row._asdict()
            )
            for row in rows
        }

    def save(self, sql: Connection, projections: Collection[RecallProjection]) -> None:
        """Write what each projection has gathered since it was last saved."""
        upsert(sql, conversations, [each.row | each.position._asdict() for each in projections])
        insert(sql, messages, [row for each in projections for row in each.unsaved_messages])
        insert(sql, profile_changes, [row for each in projections for row in each.unsaved_changes])
        for projection in projections:
            _withdraw(sql, projection)
            projection.unsaved_withdrawals.clear()
            projection.unsaved_messages.clear()
            projection.unsaved_changes.clear()


def _withdraw(sql: Connection, projection: RecallProjection) -> None:
    """What the model was told to forget must not come back by way of another conversation."""
    row, m = projection.row, messages.c
    if projection.was_removed:
        facts = rows_of(profile_changes, row["generation"], [row["conversation_key"]])
        sql.execute(profile_changes.delete().where(facts))
        projection.was_removed = False
    for after, version in projection.unsaved_withdrawals:
        ours = rows_of(messages, row["generation"], [row["conversation_key"]])
        sql.execute(messages.delete().where(ours, m.id > after, m.version < version))
