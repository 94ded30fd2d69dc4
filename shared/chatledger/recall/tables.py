"""The tables of the recall view and of its vectors, and the queries that read the view.

Text is stored as JSON, which every database keeps exactly, so a quotation equals its source.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    or_,
    select,
)
from sqlalchemy.types import TypeEngine, UserDefinedType

from chatledger.domain.commands.profiles import ProfileChange
from chatledger.domain.events import ProfileUpdated
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import decode
from chatledger.recall.transcript import MessageRef
from chatledger.views.sql.tables import (
    EncryptedBytes,
    EncryptedText,
    Key,
    Name,
    Time,
    head_table,
    table,
    view_table,
)
from chatledger.views.view import same_conversation

_CHANGES_READ = 500
"""Of the model's changes to a profile, and again of people's: the newest this many count."""


class PgVector(UserDefinedType[str]):
    """pgvector's type, of any length. It is written as a JSON array."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        """The type's name in DDL."""
        return "vector"


def _passage_columns(vector: TypeEngine[Any]) -> list[Column[Any]]:
    return [
        Column("conversation_key", Key, primary_key=True),
        Column("embedder_key", Key, primary_key=True),
        Column("text_key", Key, primary_key=True),
        Column("passage", Integer, primary_key=True),
        Column("scope_key", Key, nullable=False),
        Column("embedding", vector, nullable=False),
    ]


conversations = head_table(
    "recall_conversations",
    Column("partition_number", Integer, nullable=False),
    Column("scope_key", Key, nullable=False),
    Column("message_count", Integer, nullable=False),
    Column("withdrawals", Integer, nullable=False, server_default="0"),
    Index("recall_conversations_by_scope", "generation", "scope_key"),
    Index("recall_conversations_by_seq", "generation", "partition_number", "seq"),
)


messages = view_table(
    "recall_messages",
    Column("place", Integer, primary_key=True),
    Column("id", Integer, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("role", Name, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("text_key", Key, nullable=False),
    Column("text", EncryptedText, nullable=False),
    Column("speaker", EncryptedText),
)


profile_changes = view_table(
    "recall_profile_changes",
    Column("version", BigInteger, primary_key=True),
    Column("conversation", Text, nullable=False),
    Column("scope_key", Key, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("body", EncryptedText, nullable=False),
    Index("recall_profile_changes_by_scope", "generation", "scope_key", "created_at"),
)


vectors = table("recall_vectors", *_passage_columns(EncryptedBytes()))
"""It has no generation: a vector is named by its text, so it outlives a rebuild."""


pgvectors = Table("recall_pgvectors", MetaData(), *_passage_columns(PgVector()))
"""Takes the place of `vectors`, and exists only where PostgreSQL has the extension."""


class TextId(NamedTuple):
    """What vectors are stored under. Equal messages of one conversation share it."""

    conversation: str
    text: str


class IndexedMessage(NamedTuple):
    """An indexed message."""

    ref: MessageRef
    text_id: TextId
    scope_key: str
    conversation: str
    id: int
    version: int
    created_at: datetime
    text: str
    speaker: str
    """The message's `name`, if it has one."""


class Counts(NamedTuple):
    """How many messages a conversation has ever had indexed, and how often some were withdrawn."""

    messages: int = 0
    withdrawals: int = 0


def message_counts(sql: Connection, generation: int, scope_key: str) -> dict[str, Counts]:
    """The counts of each of a scope's conversations, by its key."""
    c = conversations.c
    query = select(c.conversation_key, c.message_count, c.withdrawals)
    rows = sql.execute(query.where(c.generation == generation, c.scope_key == scope_key))
    return {key: Counts(count, withdrawals) for key, count, withdrawals in rows.all() if count}


def messages_from(
    sql: Connection, generation: int, places: Mapping[str, int]
) -> list[IndexedMessage]:
    """The messages of some conversations, from a place in each to its end."""
    m = messages.c
    wanted = [(m.conversation_key == key) & (m.place >= place) for key, place in places.items()]
    return _messages(sql, generation, places, wanted)


def messages_at(
    sql: Connection, generation: int, refs: Sequence[MessageRef]
) -> list[IndexedMessage]:
    """Those of the messages that the view holds."""
    m = messages.c
    wanted = [(m.conversation_key == ref.conversation) & (m.place == ref.position) for ref in refs]
    return _messages(sql, generation, {ref.conversation for ref in refs}, wanted)


def changed_since(
    sql: Connection, generation: int, partition: int, seq: int, limit: int
) -> dict[str, int]:
    """The next conversations whose last commit is past `seq`, with its sequence."""
    c = conversations.c
    query = select(c.conversation_key, c.seq).order_by(c.seq).limit(limit)
    ours = (c.generation == generation) & (c.partition_number == partition)
    return dict(sql.execute(query.where(ours, c.seq > seq)).all())


def changes_of(
    sql: Connection, generation: int, scope_key: str, first_record: str
) -> list[ProfileChange]:
    """The changes to a scope's profile. Its corrections' ids begin with `first_record`."""
    c = profile_changes.c
    query = select(profile_changes).where(c.generation == generation, c.scope_key == scope_key)
    query = query.order_by(c.created_at.desc(), c.version.desc()).limit(_CHANGES_READ)
    by_person = c.conversation.startswith(first_record, autoescape=True)
    remembered, changes = _ids_left_by_withdrawals(sql, generation, scope_key), []
    for row in (row for kind in (by_person, ~by_person) for row in sql.execute(query.where(kind))):
        where, left = ConversationId.parse(row.conversation), remembered.get(row.conversation_key)
        event = ProfileUpdated.model_validate_json(row.body)
        changes.append(ProfileChange(row.created_at, where, row.version, event, left))
    return changes


def _ids_left_by_withdrawals(sql: Connection, generation: int, scope: str) -> dict[str, set[int]]:
    """The ids of the messages that remain, in each conversation that has forgotten some."""
    c, left = conversations.c, defaultdict[str, set[int]](set)
    joined = conversations.outerjoin(messages, same_conversation(messages, conversations))
    query = select(c.conversation_key, messages.c.id).select_from(joined)
    query = query.where(c.generation == generation, c.scope_key == scope, c.withdrawals > 0)
    for key, number in sql.execute(query):
        left[key].add(number)
    return left


def _messages(
    sql: Connection, generation: int, keys: Collection[str], wanted: Sequence[ColumnElement[bool]]
) -> list[IndexedMessage]:
    c, m = conversations.c, messages.c
    query = select(messages, c.conversation, c.scope_key).where(
        m.generation == generation,
        m.conversation_key.in_(keys),
        or_(false(), *wanted),
        c.generation == generation,
        c.conversation_key == m.conversation_key,
    )
    found = (
        IndexedMessage(
            MessageRef(row.conversation_key, row.place, row.role == "user"),
            TextId(row.conversation_key, row.text_key),
            row.scope_key,
            row.conversation,
            row.id,
            row.version,
            row.created_at,
            decode(row.text),
            decode(row.speaker) if row.speaker else "",
        )
        for row in sql.execute(query).all()
    )
    return sorted(found)
