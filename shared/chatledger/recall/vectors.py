"""Stored vectors: in pgvector where PostgreSQL has it, and as plain bytes anywhere else."""

import struct
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, Float, Table, cast, func, null, select

from chatledger.domain.values import encode
from chatledger.recall.embedder import Vector
from chatledger.recall.tables import (
    IndexedMessage,
    PgVector,
    TextId,
    messages,
    pgvectors,
    vectors,
)
from chatledger.recall.transcript import MessageRef
from chatledger.views.sql.bulk import upsert
from chatledger.views.sql.tables import is_encrypted
from chatledger.views.view import rows_of


def save_vectors(
    sql: Connection,
    generation: int,
    embedder: str,
    made: Sequence[tuple[IndexedMessage, list[Vector]]],
) -> None:
    """Store each message's vectors, unless it has been erased or redacted meanwhile."""
    table, keys = _table(sql), {message.ref.conversation for message, _ in made}
    m, texts = messages.c, {message.text_id.text for message, _ in made}
    present = select(m.conversation_key, m.text_key).where(m.text_key.in_(texts))
    alive = {
        TextId(*row) for row in sql.execute(present.where(rows_of(messages, generation, keys)))
    }
    rows = [
        {
            "conversation_key": message.text_id.conversation,
            "embedder_key": embedder,
            "text_key": message.text_id.text,
            "passage": number,
            "scope_key": message.scope_key,
            "embedding": _as_array(vector) if table is pgvectors else _as_bytes(vector),
        }
        # One order for all writers, so that two who store the same rows cannot deadlock.
        for message, of_message in sorted(made, key=lambda each: each[0].text_id)
        if message.text_id in alive
        for number, vector in enumerate(of_message)
    ]
    upsert(sql, table, rows)


def load_vectors(
    sql: Connection, embedder: str, texts: Collection[TextId]
) -> list[tuple[TextId, bytes | None]]:
    """The stored passages of these texts. Under pgvector, their vectors stay in the database."""
    table = _table(sql)
    v = table.c
    query = select(v.conversation_key, v.text_key, v.embedding if table is vectors else null())
    query = query.where(
        v.conversation_key.in_({text.conversation for text in texts}), v.embedder_key == embedder
    )
    # An index would be probed for every pair of the two lists, so this one is only a filter.
    query = query.where((v.text_key + "").in_({text.text for text in texts}))
    return [(TextId(key, text), vector) for key, text, vector in sql.execute(query).all()]


def lacking_vectors(
    sql: Connection, generation: int, embedder: str, keys: Collection[str]
) -> list[MessageRef]:
    """The messages of these conversations that this embedder has yet to see."""
    v, m = _table(sql).c, messages.c
    stored = select(v.passage).where(
        v.conversation_key == m.conversation_key,
        v.embedder_key == embedder,
        v.text_key == m.text_key,
    )
    query = select(m.conversation_key, m.place, m.role)
    rows = sql.execute(query.where(rows_of(messages, generation, keys), ~stored.exists()))
    return [MessageRef(key, place, role == "user") for key, place, role in rows]


def nearest_in_pgvector(
    sql: Connection, embedder: str, scope_key: str, query: Vector, limit: int, excluding: str
) -> list[tuple[TextId, float]]:
    """An exact scan of one scope. An approximate index would filter by scope too late."""
    if _table(sql) is not pgvectors:
        return []
    v = pgvectors.c
    distance = v.embedding.op("<#>", return_type=Float)(cast(_as_array(query), PgVector()))
    scan = select(v.conversation_key, v.text_key, distance.label("distance")).where(
        v.scope_key == scope_key,
        v.embedder_key == embedder,
        v.conversation_key != excluding,
        func.vector_dims(v.embedding) == len(query),
    )
    rows = sql.execute(scan.order_by("distance").limit(limit))
    return [(TextId(key, text), -negated) for key, text, negated in rows]


def erase_vectors(sql: Connection, keys: Collection[str]) -> None:
    """Delete every embedder's vectors of these conversations."""
    for table in (vectors, pgvectors) if _has_pgvector(sql) else (vectors,):
        sql.execute(table.delete().where(table.c.conversation_key.in_(keys)))


def _table(sql: Connection) -> Table:
    """A vector gives away much of its text, and pgvector could not compare encrypted ones."""
    return pgvectors if not is_encrypted(sql.dialect) and _has_pgvector(sql) else vectors


def _has_pgvector(sql: Connection) -> bool:
    postgresql = sql.dialect.name == "postgresql"
    return postgresql and bool(sql.scalar(select(func.to_regclass(pgvectors.name))))


def _as_array(vector: Vector) -> str:
    return encode(vector).decode()


def _as_bytes(vector: Vector) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)
