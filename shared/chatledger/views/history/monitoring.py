"""What an operator asks of the views: open turns, idle conversations, and quarantine."""

from collections.abc import Collection, Set
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self, TypedDict, cast

from sqlalchemy import ColumnElement, Connection, false, or_, select

from chatledger.domain.holds import HoldTarget, targets_covering
from chatledger.domain.ids import (
    ADMIN_EVENTS,
    PROFILES,
    PROJECTS,
    RESERVED_PROJECTS,
    ConversationId,
    check_project,
    key_of,
)
from chatledger.domain.projects import Project
from chatledger.log.commit import Damaged
from chatledger.views.sql.column_values import time_value
from chatledger.views.sql.tables import aliases, conversations, messages, quarantine, turns
from chatledger.views.view import same_conversation

_threads = conversations.alias("threads")


class OpenTurnRow(NamedTuple):
    """A turn that history shows as queued or running."""

    conversation: str
    turn_id: str
    owner: str


def open_turns(sql: Connection, generation: int) -> list[OpenTurnRow]:
    """Every open turn."""
    c, t = conversations.c, turns.c
    busy = select(c.conversation_key).where(c.generation == generation, c.open_turns > 0)
    query = select(c.conversation, t.turn_id, t.owner).where(
        t.generation == generation,
        t.conversation_key.in_(busy.correlate(None)),
        t.ended_at.is_(None),
        c.generation == generation,
        c.conversation_key == t.conversation_key,
    )
    return [OpenTurnRow(*row) for row in sql.execute(query)]


class Cutoffs(NamedTuple):
    """A conversation is overdue if its last message is before `idle`, or its removal `removed`."""

    idle: datetime | None
    removed: datetime | None = None

    @classmethod
    def of(cls, project: Project, now: datetime) -> Self:
        """What a project's settings come to."""
        periods = project.retention_days, project.erase_removed_after_days
        return cls(*(None if days is None else now - timedelta(days=days) for days in periods))

    def condition(self) -> ColumnElement[bool]:
        """Selects the overdue conversations. One is in use while any of its threads is."""
        c, m, either = conversations.c, messages.c, list[ColumnElement[bool]]()
        t = _threads.c
        in_use = select(t.root_key).where(
            t.generation == c.generation, t.root_key == c.conversation_key
        )
        if self.idle is not None:
            # A write from a clock that is behind drags `updated_at` back, but no earlier message.
            lately = m.created_at.between(time_value(self.idle), time_value(datetime.now(UTC)))
            recent = select(m.id).where(same_conversation(messages, conversations), lately)
            active = in_use.where(t.updated_at >= time_value(self.idle))
            either.append(
                (c.updated_at < time_value(self.idle)) & ~recent.exists() & ~active.exists()
            )
        if self.removed is not None:
            either.append(c.removed_at < time_value(self.removed))
        is_idle = ~in_use.where(t.open_turns > 0).exists()
        return or_(false(), *either) & (c.root_key == c.conversation_key) & is_idle


def is_overdue(sql: Connection, generation: int, key: str, cutoffs: Cutoffs) -> bool:
    """Whether a conversation is past a cutoff, and has no open turn."""
    c = conversations.c
    query = select(c.conversation_key).filter_by(generation=generation, conversation_key=key)
    return sql.scalar(query.where(cutoffs.condition())) is not None


def idle_conversations(
    sql: Connection,
    generation: int,
    before: datetime,
    *,
    project: str | None = None,
) -> list[ConversationId]:
    """The conversations with no open turn whose last message is older than `before`."""
    c = conversations.c
    query = select(c.conversation).where(
        c.generation == generation,
        c.project.not_in(RESERVED_PROJECTS)
        if project is None
        else c.project == check_project(project),
        c.updated_at < time_value(before),
        c.open_turns == 0,
    )
    return [*map(ConversationId.parse, sql.scalars(query))]


def conversations_under(
    sql: Connection, generation: int, target: HoldTarget
) -> list[ConversationId]:
    """All that is recorded within `target`, corrections to profiles included."""
    c, within = conversations.c, list[ColumnElement[bool]]()
    if target.conversation is not None:
        within = [c.root_key == target.conversation]
    elif target.user is not None:
        within = [c.user_key == target.user]
    elif target.project is not None:
        within = [c.project.in_((target.project, PROFILES))]
    found = [
        each
        for each in _with_damaged(sql, generation, *within)
        if each.project not in (PROJECTS, ADMIN_EVENTS)
        and target in targets_covering(HoldTarget.of(each))
    ]
    if target.user is not None and target.conversation is None:
        found += aliased_to(sql, generation, target.user)
    return found


def threads_of(sql: Connection, generation: int, keys: Collection[str]) -> list[ConversationId]:
    """The threads of the conversations with these keys."""
    c = conversations.c
    query = select(c.conversation).where(c.generation == generation, c.root_key.in_(keys))
    return [*map(ConversationId.parse, sql.scalars(query.where(c.root_key != c.conversation_key)))]


def forks_of(sql: Connection, generation: int, source: ConversationId) -> list[ConversationId]:
    """The forks of a conversation or of its threads, and theirs in turn, all with their threads."""
    c, found, roots = conversations.c, list[ConversationId](), {source.key}
    query = select(c.conversation).filter_by(generation=generation, user_key=key_of(source.user))
    keys = [source.key, *(each.key for each in threads_of(sql, generation, roots))]
    while keys:
        named = map(ConversationId.parse, sql.scalars(query.where(c.source.in_(keys))))
        forks = [each for each in named if each.key not in roots]
        roots.update(each.key for each in forks)
        forks += threads_of(sql, generation, [each.key for each in forks])
        found, keys = found + forks, [each.key for each in forks]
    return found


def marked_as_held(sql: Connection, generation: int) -> list[ConversationId]:
    """The conversations whose last notice is `conversation.held`, and the damaged ones."""
    return _with_damaged(sql, generation, conversations.c.held)


def _with_damaged(
    sql: Connection, generation: int, *wanted: ColumnElement[bool]
) -> list[ConversationId]:
    """The conversations that are `wanted`, and those in quarantine, which may have no row."""
    query = select(conversations.c.conversation).filter_by(generation=generation)
    names = sql.scalars(query.where(*wanted)).all()
    damaged = filter(None, (each["conversation"] for each in quarantined(sql, generation)))
    return [*map(ConversationId.parse, dict.fromkeys([*names, *damaged]))]


def aliases_among(sql: Connection, generation: int, user_keys: Set[str]) -> dict[str, str]:
    """The keys of the conversations that have one of these users as an alias, and that user's."""
    return {each.key: key for key in user_keys for each in aliased_to(sql, generation, key)}


def aliased_to(sql: Connection, generation: int, user_key: str) -> list[ConversationId]:
    """The conversations under another id whose requests name this user, with their threads."""
    c, a, t = conversations.c, aliases.c, _threads.c
    query = select(t.conversation).where(
        a.generation == generation,
        a.user_key.between(user_key, user_key),  # With `=`, SQLite scans the primary key.
        same_conversation(aliases, conversations),
        t.generation == generation,
        t.root_key == c.root_key,
    )
    return [*map(ConversationId.parse, dict.fromkeys(sql.scalars(query.order_by(a.user_key))))]


class StoppedConversation(TypedDict):
    """A conversation at which a view has stopped."""

    conversation: str | None
    subject: str
    seq: int
    cause: str


def quarantined(
    sql: Connection, generation: int, view: str = "history"
) -> list[StoppedConversation]:
    """The conversations at which this view has stopped."""
    c = quarantine.c
    query = select(c.conversation, c.subject, c.seq, c.cause)
    query = query.where(c.view_name == view, c.generation == generation).order_by(c.subject)
    return [cast(StoppedConversation, row._asdict()) for row in sql.execute(query)]


def require_not_quarantined(sql: Connection, generation: int, subject: str) -> None:
    """Raise `Damaged` if the history view has stopped at the subject."""
    c, keys = quarantine.c, [subject.rpartition(".")[2], key_of(subject)]
    query = select(c.seq, c.cause).filter_by(view_name="history", generation=generation)
    if row := sql.execute(query.where(c.conversation_key.in_(keys), c.subject == subject)).first():
        raise Damaged(subject, *row)


def project_names(sql: Connection, generation: int) -> list[str]:
    """Every project that has ever been configured."""
    found = _with_damaged(sql, generation, conversations.c.project == PROJECTS)
    return sorted(each.session for each in found if each.project == PROJECTS)
