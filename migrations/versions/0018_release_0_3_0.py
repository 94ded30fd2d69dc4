"""Release 0.3.0: the memory view holds its own text, in snapshots that are written seldom.

The view is rebuilt. Until then its old rows stay, since they may be the last copy of a project's
settings or of the holds, if the log has lost those.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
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
        op.execute("DELETE FROM view_checkpoints WHERE view_name = 'memory'")
        op.drop_table("memory_states")


def _create(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("generation", sa.Integer(), primary_key=True),
        sa.Column("conversation_key", sa.String(32), primary_key=True),
        *columns,
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
