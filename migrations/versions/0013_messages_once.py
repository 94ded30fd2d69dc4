"""A message is stored once: not again for memory, nor as JSON if it is only a role and a text."""

# ruff: noqa: S608 (every part of these statements is a constant)

from alembic import op

revision = "0013"
down_revision = "0012"

PLAIN = {
    "sqlite": """'{"role":' || json_quote(r.role) || ',"content":' || json_quote(r.text) || '}'""",
    "postgresql": """'{"role":' || to_json(r.role) || ',"content":' || to_json(r.text) || '}'""",
    "mysql": """CONCAT('{"role":', JSON_QUOTE(r.role), ',"content":', JSON_QUOTE(r.text), '}')""",
}


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    view = f"""
        VIEW chat_messages AS
        SELECT c.conversation, c.user_id, c.project,
            r.id, r.parent_id, r.turn_id, r.role, r.status, r.created_at, r.text,
            CASE WHEN r.body = '' THEN {PLAIN[dialect]} ELSE r.body END AS body
        FROM history_messages r JOIN history_conversations c
            ON c.generation = r.generation AND c.conversation_key = r.conversation_key
        WHERE r.generation = (SELECT generation FROM view_generations WHERE view_name = 'history')
    """
    if dialect == "sqlite":
        op.execute("DROP VIEW chat_messages")
        op.execute(f"CREATE {view}")
    else:  # This keeps what analysts have been granted.
        op.execute(f"CREATE OR REPLACE {view}")
    op.drop_table("memory_messages")
    op.execute("DELETE FROM view_checkpoints WHERE view_name IN ('memory', 'history')")
