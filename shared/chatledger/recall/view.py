"""The recall view: each user's messages and profile. Terms and vectors are derived later."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import ColumnElement

from chatledger.domain.events import Ending, MessageAdded, ProfileUpdated
from chatledger.domain.ids import (
    PROFILES,
    RESERVED_PROJECTS,
    ConversationId,
    check_name,
    check_project,
    corrected_project,
    key_of,
    parent_of,
)
from chatledger.domain.messages import text_of
from chatledger.domain.values import encode
from chatledger.log.commit import Commit
from chatledger.log.log import Log
from chatledger.recall.tables import conversations, messages, profile_changes
from chatledger.recall.text_index import MAX_TEXT_CHARS
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import json_value, time_value
from chatledger.views.view import Projection, View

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


class RecallProjection(Projection):
    """One conversation's messages, and its changes to the profile."""

    async def apply(self, commit: Commit, log: Log) -> None:
        """Note the commit's messages, withdrawals and changes to the profile."""
        if parent_of(self.conversation):  # What a sub-agent or a title call says is no memory.
            return
        for version, event in enumerate(commit.events, commit.first_version):
            match event.type:
                case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
                    self._add_message(commit, event, version)
                case "profile.updated" if event.facts or event.retracts:
                    self._add_change(commit, event, version)
                case "memory.cleared" if event.reason == "requested":
                    self._withdraw(messages.c.id > 0, version)
                case "conversation.removed":
                    self._withdraw(messages.c.id > 0, version)
                    self.statements.append(profile_changes.delete().filter_by(**self.key))
                case "head.moved" if event.reason in ("pop", "rollback"):
                    self._withdraw(messages.c.id > event.to, version)
                case "messages.withdrawn" if event.reason == "deleted" and any(event.ids):
                    self._withdraw(messages.c.id.in_(event.ids), version)

    def _withdraw(self, which: ColumnElement[bool], version: int) -> None:
        """Drop messages that the model was told to forget. Facts last only while their rows do."""
        withdrawn = which & (messages.c.version < version)
        self.statements.append(messages.delete().filter_by(**self.key).where(withdrawn))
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
        self.add(
            messages,
            place=self.row["message_count"],
            id=event.id,
            version=version,
            role=role,
            created_at=time_value(imported_at or commit.time),
            text_key=key_of(role + text),
            text=encode(text).decode(),
            speaker=speaker,
        )
        self.row["message_count"] += 1

    def _add_change(self, commit: Commit, event: ProfileUpdated, version: int) -> None:
        if (body := json_value(event.model_dump(include={"facts", "retracts"}))) is None:
            raise commit.damaged("holds an impossibly large change to a profile")
        self.add(
            profile_changes,
            version=version,
            conversation=self.conversation,
            scope_key=self.row["scope_key"],
            created_at=time_value(commit.time),
            body=body,
        )


class RecallView(View[RecallProjection]):
    """Keeps the `recall_` tables, but for the vectors."""

    name = RECALL
    tables = (conversations, messages, profile_changes)
    projection = RecallProjection
    on_demand = True

    def first_columns(self, first: Commit) -> Row:
        """The record of a profile's corrections belongs to the project that it corrects."""
        whose = ConversationId.parse(first.conversation)
        project = corrected_project(whose) if whose.project == PROFILES else whose.project
        return {
            "partition_number": int(first.subject.split(".")[1]),
            "scope_key": scope_key(whose.user, project),
            "message_count": 0,
            "withdrawals": 0,
        }
