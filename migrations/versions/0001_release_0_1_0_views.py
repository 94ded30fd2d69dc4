"""The tables of the memory and history views, and their bookkeeping."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

LongText = sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql")
Time = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
MYSQL: dict[str, Any] = {"mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}


def upgrade() -> None:
    op.create_table(
        "history_chores",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("prompt_tokens", sa.BigInteger()),
        sa.Column("completion_tokens", sa.BigInteger()),
        sa.Column("cached_tokens", sa.BigInteger()),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "version"),
        **MYSQL,
    )
    op.create_table(
        "history_conversations",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.Column("user_key", sa.String(32), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("title", LongText),
        sa.Column("preview", LongText),
        sa.Column("head_id", sa.Integer(), nullable=False),
        sa.Column("message_count", sa.Integer(), nullable=False),
        sa.Column("forks", LongText, nullable=False),
        sa.Column("open_turns", sa.Integer(), nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("updated_at", Time, nullable=False),
        sa.Column("closed_at", Time),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key"),
        **MYSQL,
    )
    op.create_index(
        "history_conversations_by_open_turns", "history_conversations", ["generation", "open_turns"]
    )
    op.create_index(
        "history_conversations_by_project",
        "history_conversations",
        ["generation", "project", "updated_at"],
    )
    op.create_index(
        "history_conversations_by_time",
        "history_conversations",
        ["generation", "updated_at", "conversation_key"],
    )
    op.create_index(
        "history_conversations_by_user",
        "history_conversations",
        ["generation", "user_key", "updated_at"],
    )
    op.create_table(
        "history_messages",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("parent_id", sa.Integer(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("turn_id", sa.Text()),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("text", LongText, nullable=False),
        sa.Column("body", LongText),
        sa.Column("choices", LongText),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "id"),
        **MYSQL,
    )
    op.create_table(
        "history_turns",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("error", LongText),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("prompt_tokens", sa.BigInteger()),
        sa.Column("completion_tokens", sa.BigInteger()),
        sa.Column("cached_tokens", sa.BigInteger()),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("started_at", Time),
        sa.Column("first_token_at", Time),
        sa.Column("ended_at", Time),
        sa.Column("ended_version", sa.BigInteger()),
        sa.Column("first_token_ms", sa.BigInteger()),
        sa.Column("duration_ms", sa.BigInteger()),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "version"),
        sa.Index("history_turns_by_time", "generation", "created_at"),
        **MYSQL,
    )
    op.create_table(
        "history_feedback",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("message_id", sa.Integer(), nullable=False),
        sa.Column("rating", sa.Integer()),
        sa.Column("comment", LongText),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "message_id"),
        **MYSQL,
    )
    op.create_table(
        "history_prices",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("prefix", sa.Text(), nullable=False),
        sa.Column("prefix_length", sa.Integer(), nullable=False),
        sa.Column("input_price", sa.Double(), nullable=False),
        sa.Column("cached_price", sa.Double(), nullable=False),
        sa.Column("output_price", sa.Double(), nullable=False),
        sa.Column("valid_from", Time, nullable=False),
        sa.Column("valid_until", Time, nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "version", "place"),
        sa.Index("history_prices_by_project", "generation", "project", "valid_until"),
        **MYSQL,
    )
    op.create_table(
        "memory_messages",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("parent_id", sa.Integer(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("is_generated", sa.Boolean(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("body", LongText),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "id"),
        **MYSQL,
    )
    op.create_table(
        "memory_states",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.Column("state", LongText),
        sa.PrimaryKeyConstraint("generation", "conversation_key"),
        **MYSQL,
    )
    op.create_table(
        "view_checkpoints",
        sa.Column("view_name", sa.String(32), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("partition_number", sa.Integer(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.PrimaryKeyConstraint("view_name", "generation", "partition_number"),
        **MYSQL,
    )
    op.create_table(
        "view_generations",
        sa.Column("view_name", sa.String(32), nullable=False),
        sa.Column("database_id", sa.String(32), nullable=False),
        sa.Column("epoch", sa.String(32), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("last_allotted", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("view_name"),
        **MYSQL,
    )
    op.create_table(
        "view_quarantine",
        sa.Column("view_name", sa.String(32), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", sa.String(32), nullable=False),
        sa.Column("conversation", sa.Text()),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("view_name", "generation", "conversation_key"),
        **MYSQL,
    )
