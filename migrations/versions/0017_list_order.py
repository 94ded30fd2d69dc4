"""A user's or a project's conversations are indexed in the whole order of their list.

Else SQLite prefers the index by time, and passes everyone else's conversations.
"""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    for name, column in {"user": "user_key", "project": "project"}.items():
        index = f"history_conversations_by_{name}"
        op.drop_index(index, "history_conversations")
        op.create_index(
            index, "history_conversations", ["generation", column, "updated_at", "conversation_key"]
        )
