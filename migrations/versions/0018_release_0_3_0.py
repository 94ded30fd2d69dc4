"""Release 0.3.0: threads, and a memory view that holds its own text in snapshots.

The views are rebuilt. Until then their old rows stay, since they may be the last copy of a
project's settings or of the holds, if the log has lost those.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0018"
down_revision = "0017"

SERVED = "(SELECT generation FROM view_generations WHERE view_name = 'history')"
CONVERSATIONS = f"""
    SELECT c.conversation, c.user_id, c.project, c.session_id, c.conversation_key, c.title,
        c.preview, c.message_count, c.created_at, c.updated_at, c.closed_at,
        (c.held OR EXISTS (
            SELECT 1 FROM history_holds h
            WHERE h.generation = c.generation
                AND h.target IN (c.project, c.user_key, c.root_key)
                AND h.target = CASE h.scope
                    WHEN 'project' THEN c.project WHEN 'user' THEN c.user_key ELSE c.root_key END
        )) AS held,
        c.root_key, c.purpose
    FROM history_conversations c
    WHERE c.generation = {SERVED} AND SUBSTR(c.project, 1, 1) <> '_'
"""  # noqa: S608 (made of constants)


def upgrade() -> None:
    op.execute("DELETE FROM view_checkpoints")
    _add_threads()
    _create(
        "memory_heads",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.Column("snapshot_due_in", sa.BigInteger(), nullable=False),
    )
    _create(
        "memory_snapshots",
        sa.Column("part", sa.Integer(), primary_key=True),
        sa.Column("text", sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql"), nullable=False),
    )
    if sa.inspect(op.get_bind()).has_table("memory_states"):  # MySQL may be running this again.
        op.execute("DELETE FROM memory_heads")
        op.execute("DELETE FROM memory_snapshots")
        op.execute(
            "INSERT INTO memory_heads SELECT generation, conversation_key, conversation, "
            "version, seq, digest, 0 FROM memory_states"
        )
        op.execute(
            "INSERT INTO memory_snapshots SELECT generation, conversation_key, 0, state "
            "FROM memory_states WHERE state IS NOT NULL"
        )
        op.drop_table("memory_states")


def _add_threads() -> None:
    for column in (
        sa.Column("root_key", sa.String(32)),
        sa.Column("purpose", sa.String(32)),
        sa.Column("is_side", sa.Boolean()),
        sa.Column("source", sa.Text()),
        sa.Column("follows", sa.Integer()),
    ):
        op.add_column("history_conversations", column)
    op.execute("UPDATE history_conversations SET root_key = conversation_key")
    op.create_index(
        "history_conversations_by_root", "history_conversations", ["generation", "root_key"]
    )
    time = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
    _create(
        "history_exchanges",
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("asked_key", sa.String(32), nullable=False),
        sa.Column("answer_key", sa.String(32)),
        sa.Column("message_id", sa.Integer()),
        sa.Column("created_at", time, nullable=False),
    )
    op.create_index(
        "history_exchanges_by_key", "history_exchanges", ["generation", "asked_key", "answer_key"]
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW IF EXISTS chat_conversations")
        op.execute(f"CREATE VIEW chat_conversations AS {CONVERSATIONS}")
    else:  # Replacing a view keeps its grants, and the views that analysts have built on it.
        op.execute(f"CREATE OR REPLACE VIEW chat_conversations AS {CONVERSATIONS}")


def _create(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("generation", sa.Integer(), primary_key=True),
        sa.Column("conversation_key", sa.String(32), primary_key=True),
        *columns,
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
