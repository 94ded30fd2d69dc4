"""The index by which a request that names no conversation finds the one that it goes on with.

An exchange is a message and the model's answer to it. A proxied turn records a hash of the first,
and the index adds one of both, which the client's next request can work out from its own body.
A conversation's `branch_key` is that of the exchange at its head.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from chatledger.domain.alignment import NormalisedMessage, normalise_message
from chatledger.domain.events import Event, TurnEnding
from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import has_content
from chatledger.domain.values import digest
from chatledger.log.encryption import Keyring, blind
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import time_value
from chatledger.views.sql.tables import conversations, exchanges
from chatledger.views.view import same_conversation

_MOST = 32
"""A key that more conversations have than this is a tie."""


class Exchange(NamedTuple):
    """The keys of a message, and of that message with its answer."""

    asked_key: str
    answer_key: str


class Recorded(NamedTuple):
    """Where an exchange stands. `later` is how many messages were added after it."""

    conversation: ConversationId
    answer_key: str | None
    later: int


def asked_key(keyring: Keyring | None, user: str, project: str, question: str) -> str:
    """The index's key for a turn's hash of its question."""
    return blind(keyring, f"{user}:{project}:{question}")


def answer_key(keyring: Keyring | None, asked: str, answer: NormalisedMessage) -> str:
    """The index's key for an exchange."""
    return blind(keyring, asked + digest(answer))


def next_branch_key(row: Row, event: Event, keyring: Keyring | None) -> str | None:
    """A conversation's `branch_key` after an event. Until an answer, it is that of the question."""
    key: str | None = row["branch_key"]
    if event.type == "turn.started" or (event.type == "thread.opened" and event.history):
        return event.history and asked_key(keyring, row["user_id"], row["project"], event.history)
    if key is None:
        return None
    if isinstance(event, TurnEnding) and (answer := event.message) is not None:
        return answer_key(keyring, key, normalise_message(answer)) if has_content(answer) else None
    if event.type == "message.added" and event.turn_id is None:
        return None
    ends = ("head.moved", "memory.cleared", "conversation.closed", "conversation.removed")
    return None if event.type in ends else key


def find_exchanges(
    sql: Connection, generation: int, wanted: Sequence[Exchange], root: ConversationId | None
) -> list[tuple[list[ConversationId], list[Recorded]]]:
    """For each exchange, the conversations that end with it and the places that have it.

    It stops at the first that stands in one conversation alone. `root` confines it to one.
    """
    c, e, found = conversations.c, exchanges.c, []
    within = [c.generation == generation, *([c.root_key == root.key] if root else [])]
    for each in wanted:
        keys = e.asked_key == each.asked_key, e.answer_key == each.answer_key
        places, heads = _recorded(sql, *within, *keys), list[ConversationId]()
        if places:
            at_head = select(c.conversation).where(*within, c.branch_key == each.answer_key)
            heads = [*map(ConversationId.parse, sql.scalars(at_head.limit(_MOST + 1)))]
        found.append((heads if len(heads) <= _MOST else [], places))
        if len({place.conversation.root for place in places}) == 1:
            break
    return found


def find_asked(sql: Connection, generation: int, key: str, since: datetime) -> list[Recorded]:
    """The turns since then that asked a question, the latest first."""
    e = exchanges.c
    asked = e.generation == generation, e.asked_key == key, e.created_at >= time_value(since)
    return _recorded(sql, *asked, order=e.created_at.desc())


def find_awaiting(
    sql: Connection, generation: int, key: str, since: datetime
) -> ConversationId | None:
    """A conversation that a side call has begun since then, and that still lacks this question."""
    c = conversations.c
    query = select(c.conversation).filter_by(generation=generation, branch_key=key, message_count=0)
    found = sql.scalar(query.where(c.created_at >= time_value(since)).limit(1))
    return ConversationId.parse(found) if found else None


def _recorded(
    sql: Connection, *conditions: ColumnElement[bool], order: ColumnElement[Any] | None = None
) -> list[Recorded]:
    """Some of the matches, the latest first. Without `order` they are any, which needs no sort."""
    c, e = conversations.c, exchanges.c
    query = select(e.created_at, c.conversation, e.answer_key, c.message_count - e.message_id)
    query = query.join_from(exchanges, conversations, same_conversation(exchanges, conversations))
    query = query.where(*conditions, c.closed_at.is_(None), c.removed_at.is_(None))
    rows = sorted(
        sql.execute(query.order_by(order).limit(_MOST)), key=lambda row: row[0], reverse=True
    )
    return [Recorded(ConversationId.parse(name), key, later or 0) for _, name, key, later in rows]
