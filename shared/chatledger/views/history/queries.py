"""Selecting a page of conversations, or of one conversation's messages, from the history view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NotRequired, TypedDict

from sqlalchemy import ColumnElement, Connection, Select, and_, bindparam, case, exists, select

from chatledger.domain.events import ENDINGS, Status
from chatledger.domain.ids import ConversationId, parent_of, parse_conversation, session_id
from chatledger.domain.tree import branch_ranges
from chatledger.domain.values import Json, Timestamp
from chatledger.domain.words import TextQuery
from chatledger.errors import InvalidInput, NotFound
from chatledger.log.encryption import Keyring
from chatledger.views.history.search import Search, within
from chatledger.views.history.view import label_keys, read_forks, read_labels
from chatledger.views.pages import Page, bad_cursor, check_limit, number_in
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import time_text, time_value
from chatledger.views.sql.tables import (
    conversations,
    feedback,
    labels,
    messages,
    quarantine,
    scores,
    turns,
)
from chatledger.views.view import same_conversation


@dataclass(frozen=True, slots=True)
class ConversationQuery:
    """`since` and `until` select the conversations that have a message in that period.

    `text` is a search of messages and titles. `outcome` is how any one turn ended. Unless
    `threads` are listed too, what is true of a thread selects its parent.
    """

    project: str | None = None
    user: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    text: str | None = None
    limit: int = 50
    cursor: str | None = None
    outcome: Status | None = None
    session: str | None = None
    metadata: Json = field(default_factory=dict)
    removed: bool | None = None
    """Only those that are removed, only the others, or with None both."""
    shown_only: bool = False
    threads: bool = False
    parent: ConversationId | None = None
    """Only this conversation's threads."""

    def conditions(
        self, sql: Connection, generation: int, keyring: Keyring | None
    ) -> Iterator[ColumnElement[bool]]:
        """The query as SQL."""
        c = conversations.c
        text = TextQuery.parse(self.text or "", unfinished=True)
        search = Search(text, self.project, self.user, self.removed, self.shown_only, self.threads)
        yield from search.scope()
        if self.parent is not None:
            yield (c.root_key == self.parent.key) & (c.conversation_key != self.parent.key)
        elif not self.threads:
            yield c.purpose.is_(None)
        listed = select(c.conversation_key if self.threads else c.root_key).correlate(None)
        listed = listed.where(c.generation == generation, *search.scope())
        if self.since is not None or self.until is not None:
            yield c.conversation_key.in_(listed.where(_has_message_in(self.since, self.until)))
        if self.text:
            yield search.finds_conversation(sql, generation)
        if self.outcome is not None:
            yield c.conversation_key.in_(listed.where(_has_turn(self.outcome)))
        if self.session is not None:
            yield c.session_id == session_id(self.session)
        for label in label_keys(keyring, self.metadata):
            labelled = select(labels.c.conversation_key).filter_by(
                generation=generation, label_key=label
            )
            yield c.conversation_key.in_(labelled)
        if self.cursor is not None:
            time, key = _read_cursor(self.cursor)
            yield (c.updated_at <= time) & ((c.updated_at < time) | (c.conversation_key < key))


class ConversationSummary(TypedDict):
    """A conversation as a whole. A browser token is not shown `held` or `metadata`."""

    id: str
    user: str
    project: str
    session: str
    parent: str | None
    purpose: str | None
    """These two are set for a thread."""
    follows: NotRequired[int]
    """The message of the parent, or else of `source`, that a thread comes after."""
    source: NotRequired[str]
    """The conversation whose history a thread's one call began with."""
    title: str | None
    preview: str | None
    version: int
    message_count: int
    open_turns: int
    closed: bool
    removed: bool
    held: NotRequired[bool]
    metadata: NotRequired[dict[str, str | float | bool]]
    damage: NotRequired[str]
    created_at: Timestamp
    updated_at: Timestamp


def conversation_page(
    sql: Connection, generation: int, query: ConversationQuery, keyring: Keyring | None
) -> Page[ConversationSummary]:
    """One page of the conversations that match."""
    c, limit = conversations.c, check_limit(query.limit)
    statement = select(conversations).where(
        c.generation == generation, *query.conditions(sql, generation, keyring)
    )
    statement = statement.order_by(c.updated_at.desc(), c.conversation_key.desc())
    rows = [row._asdict() for row in sql.execute(statement.limit(limit + 1))]
    damage = {} if query.shown_only else _damage(sql, generation, rows)
    items = [conversation_item(row, damage.get(row["conversation_key"])) for row in rows[:limit]]
    return Page(items, _write_cursor(rows[limit - 1]) if len(rows) > limit else None)


def _damage(sql: Connection, generation: int, rows: Sequence[Row]) -> dict[str, str]:
    """The `damage` field of those of these conversations that are in quarantine, by key."""
    q = quarantine.c
    query = select(q.conversation_key, q.seq, q.cause).where(
        q.view_name == "history",
        q.generation == generation,
        q.conversation_key.in_([row["conversation_key"] for row in rows]),
    )
    found = sql.execute(query)
    return {key: f"the commit at sequence {seq} {cause}" for key, seq, cause in found}


def conversation_item(row: Row, damage: str | None = None) -> ConversationSummary:
    """A conversation as interfaces show it."""
    item: ConversationSummary = {
        "id": row["conversation"],
        "user": row["user_id"],
        "project": row["project"],
        "session": row["session_id"],
        "parent": parent_of(row["conversation"]),
        "purpose": row["purpose"],
        "title": row["title"],
        "preview": row["preview"],
        "version": row["version"],
        "message_count": row["message_count"],
        "open_turns": row["open_turns"],
        "closed": row["closed_at"] is not None,
        "removed": row["removed_at"] is not None,
        "held": row["held"],
        "metadata": read_labels(row),
        "created_at": time_text(row["created_at"]),
        "updated_at": time_text(row["updated_at"]),
    }
    if row["follows"] is not None:
        item["follows"] = row["follows"]
    if row["source"] and item["parent"]:
        item["source"] = row["source"]
    return item | {"damage": damage} if damage else item


def with_threads(generation: int, conversation: str) -> Select[str]:
    """The keys of a conversation and of its threads."""
    c, named = conversations.c, parse_conversation(conversation)
    own = c.root_key if named.root == named else c.conversation_key
    keys = select(c.conversation_key).where(c.generation == generation, own == named.key)
    return keys.correlate(None)


def _has_message_in(since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    """The conversation's own times rule most out, without a look at their messages."""
    c, said = conversations.c, within(messages.c.created_at, since, until)
    overlaps = *within(c.updated_at, since, None), *within(c.created_at, None, until)
    return and_(*overlaps, exists().where(same_conversation(messages, conversations), *said))


def _has_turn(outcome: Status) -> ColumnElement[bool]:
    if outcome not in ENDINGS:
        raise InvalidInput(f"outcome must be one of {', '.join(ENDINGS)}, not {outcome!r}")
    return exists().where(same_conversation(turns, conversations), turns.c.status == outcome)


def _write_cursor(row: Row) -> str:
    return f"{row['updated_at'].isoformat()}_{row['conversation_key']}"


def _read_cursor(cursor: str) -> tuple[datetime, str]:
    time, _, key = cursor.partition("_")
    try:
        return time_value(datetime.fromisoformat(time)), bytes.fromhex(key).hex()
    except (ValueError, OverflowError):
        raise bad_cursor(cursor) from None


Order = Literal["asc", "desc"]
Branch = Literal["active", "all"] | int

_SCORED = exists().where(
    scores.c.generation == bindparam("generation"), scores.c.conversation_key == bindparam("key")
)
_CONVERSATION = select(conversations, _SCORED.label("scored")).filter_by(
    generation=bindparam("generation"), conversation_key=bindparam("key")
)
_PLAIN_TEXT = case((messages.c.body == "", messages.c.text)).label("text")
_ITS_FEEDBACK = same_conversation(feedback, messages) & (feedback.c.message_id == messages.c.id)
_MESSAGES = (
    select(*(column for column in messages.columns if column.name != "text"))
    .add_columns(_PLAIN_TEXT, feedback.c.rating, feedback.c.comment)
    .outerjoin(feedback, _ITS_FEEDBACK)
    .where(
        messages.c.generation == bindparam("generation"),
        messages.c.conversation_key == bindparam("key"),
        messages.c.id.between(bindparam("first"), bindparam("last")),
        messages.c.created_at >= bindparam("since"),
        messages.c.created_at < bindparam("until"),
    )
    .limit(bindparam("limit"))
)
_IN_ORDER = {
    "asc": _MESSAGES.order_by(messages.c.id),
    "desc": _MESSAGES.order_by(messages.c.id.desc()),
}
_EARLIEST, _LATEST = datetime(1000, 1, 1), datetime(9999, 12, 31)  # noqa: DTZ001 (as stored)


@dataclass(frozen=True, slots=True)
class MessageQuery:
    """`since` is inclusive and `until` is not. A `branch` number is the message it ends at.

    `only` gives some ids, in order, to take in place of the branch's.
    """

    limit: int
    cursor: str | None
    order: Order
    since: datetime | None
    until: datetime | None
    branch: Branch
    only: Sequence[int] = ()

    def __post_init__(self) -> None:
        check_limit(self.limit)
        if self.order not in _IN_ORDER:
            raise InvalidInput(f"order must be 'asc' or 'desc', not {self.order!r}")
        if self.branch not in ("active", "all") and type(self.branch) is not int:
            raise InvalidInput(f"branch must be 'active', 'all' or a message id: {self.branch!r}")
        self.ids()

    def ids(self) -> range:
        """The message ids that lie past the cursor."""
        if self.cursor is None:
            return range(1, 2**31)
        passed = number_in(self.cursor)
        return range(passed + 1, 2**31) if self.order == "asc" else range(1, passed)

    def period(self) -> tuple[datetime, datetime]:
        """`since` and `until`, as times are stored."""
        return time_value(self.since or _EARLIEST), time_value(self.until or _LATEST)


def conversation_row(sql: Connection, generation: int, key: str) -> Row | None:
    """A conversation's row, with its forks parsed."""
    row = sql.execute(_CONVERSATION, {"generation": generation, "key": key}).first()
    return row._asdict() | {"forks": read_forks(row.forks)} if row else None


def answering_turns(sql: Connection, generation: int, key: str) -> dict[int, str]:
    """The turn that ended with each of a conversation's answers, by the message's id."""
    m = messages.c
    ends = select(turns.c.ended_version).filter_by(generation=generation, conversation_key=key)
    query = select(m.id, m.turn_id).filter_by(generation=generation, conversation_key=key)
    rows = sql.execute(query.where(m.version.in_(ends)))
    return {row.id: row.turn_id for row in rows}


def message_rows(sql: Connection, conversation: Row, query: MessageQuery) -> list[Row]:
    """The page's rows, and one more if there is one."""
    ids, (since, until) = query.ids(), query.period()
    fixed = {
        "generation": conversation["generation"],
        "key": conversation["conversation_key"],
        "since": since,
        "until": until,
    }
    ranges = [(number, number) for number in query.only] or _ranges(conversation, query.branch)
    rows: list[Row] = []
    for first, last in ranges if query.order == "asc" else reversed(ranges):
        within = {"first": max(first, ids.start), "last": min(last, ids.stop - 1)}
        if within["first"] <= within["last"] and len(rows) <= query.limit:
            within["limit"] = query.limit + 1 - len(rows)
            result = sql.execute(_IN_ORDER[query.order], fixed | within)
            names = list(result.keys())
            rows += [dict(zip(names, row, strict=True)) for row in result.all()]
    return _with_scores(sql, fixed, rows) if rows and conversation["scored"] else rows


def _with_scores(sql: Connection, fixed: Row, rows: list[Row]) -> list[Row]:
    by_id = {row["id"]: row for row in rows}
    query = select(scores).filter_by(generation=fixed["generation"], conversation_key=fixed["key"])
    for score in sql.execute(query.where(scores.c.message_id.between(min(by_id), max(by_id)))):
        given = {"rating": score.rating, "comment": score.comment}
        by_id.get(score.message_id, {}).setdefault("scores", {})[score.name] = given
    return rows


def _ranges(conversation: Row, branch: Branch) -> list[tuple[int, int]]:
    if branch == "all":
        return [(1, conversation["message_count"])]
    head = conversation["head_id"] if branch == "active" else branch
    if not 0 <= head <= conversation["message_count"]:
        raise NotFound(f"{conversation['conversation']} has no message {head}")
    return branch_ranges(conversation["forks"], head)
