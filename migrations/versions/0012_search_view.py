"""The index of words leaves history for a view of its own, which the first search fills."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "search_conversations",
        sa.Column("generation", sa.Integer(), primary_key=True),
        sa.Column("conversation_key", sa.String(32), primary_key=True),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.Column("last_id", sa.Integer(), nullable=False),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.execute("DELETE FROM history_words")
