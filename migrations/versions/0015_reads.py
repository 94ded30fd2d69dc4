"""The index of recorded reads. History is built again for it, and memory for new fields."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "history_reads",
        sa.Column("generation", sa.Integer(), primary_key=True),
        sa.Column("conversation_key", sa.String(32), primary_key=True),
        sa.Column("target_key", sa.String(32), primary_key=True),
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    op.execute("DELETE FROM view_checkpoints WHERE view_name IN ('memory', 'history')")
