"""Who spoke a recalled message, and how often some were withdrawn. The view is built again."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    speaker = sa.Column("speaker", sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql"))
    withdrawals = sa.Column("withdrawals", sa.Integer(), nullable=False, server_default="0")
    op.add_column("recall_messages", speaker)
    op.add_column("recall_conversations", withdrawals)
    op.execute("DELETE FROM view_checkpoints WHERE view_name = 'recall'")
