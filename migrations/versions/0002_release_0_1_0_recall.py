"""The tables of the recall view, and its vectors."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0002"
down_revision = "0001"

Key = sa.String(32)
LongText = sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql")
Time = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
MYSQL: dict[str, Any] = {"mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}


class PgVector(sa.types.UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "vector"


def upgrade() -> None:
    _create_view()
    _create_vectors("recall_vectors", sa.LargeBinary())
    if (sql := op.get_bind()).dialect.name == "postgresql":
        # The extension may be missing, or not ours to create. The embedded index then serves.
        with suppress(sa.exc.DBAPIError), sql.begin_nested():
            op.execute("CREATE EXTENSION IF NOT EXISTS vector")
            _create_vectors("recall_pgvectors", PgVector())
            op.create_index(
                "recall_pgvectors_by_scope", "recall_pgvectors", ["scope_key", "embedder_key"]
            )


def _create_view() -> None:
    op.create_table(
        "recall_conversations",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", Key, nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.Column("partition_number", sa.Integer(), nullable=False),
        sa.Column("scope_key", Key, nullable=False),
        sa.Column("message_count", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key"),
        sa.Index("recall_conversations_by_scope", "generation", "scope_key"),
        sa.Index("recall_conversations_by_seq", "generation", "partition_number", "seq"),
        **MYSQL,
    )
    op.create_table(
        "recall_messages",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", Key, nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("text_key", Key, nullable=False),
        sa.Column("text", LongText, nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "place"),
        **MYSQL,
    )
    op.create_table(
        "recall_profile_changes",
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("conversation_key", Key, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("scope_key", Key, nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("body", LongText, nullable=False),
        sa.PrimaryKeyConstraint("generation", "conversation_key", "version"),
        sa.Index("recall_profile_changes_by_scope", "generation", "scope_key", "created_at"),
        **MYSQL,
    )


def _create_vectors(name: str, vector: sa.types.TypeEngine[Any]) -> None:
    op.create_table(
        name,
        sa.Column("conversation_key", Key, nullable=False),
        sa.Column("embedder_key", Key, nullable=False),
        sa.Column("text_key", Key, nullable=False),
        sa.Column("passage", sa.Integer(), nullable=False),
        sa.Column("scope_key", Key, nullable=False),
        sa.Column("embedding", vector, nullable=False),
        sa.PrimaryKeyConstraint("conversation_key", "embedder_key", "text_key", "passage"),
        **MYSQL,
    )
