"""SQL views for analysts, and the one definition of cost. See docs/analysts.md."""

# ruff: noqa: S608 (every part of these statements is a constant)

from alembic import op

revision = "0003"
down_revision = "0002"

SERVED = "(SELECT generation FROM view_generations WHERE view_name = 'history')"
WHOSE = "c.conversation, c.user_id, c.project"
TOKENS = "r.prompt_tokens, r.completion_tokens, r.cached_tokens"


def upgrade() -> None:
    views = {
        "history_priced_turns": _priced("history_turns"),
        "history_priced_chores": _priced("history_chores"),
        "chat_conversations": CONVERSATIONS,
        "chat_turns": _served(
            "history_priced_turns",
            f"""r.turn_id, r.version, r.actor, r.status, r.reason, r.model, r.created_at,
            r.ended_at, r.first_token_ms, r.duration_ms, {TOKENS}, r.cost""",
        ),
        "chat_chores": _served(
            "history_priced_chores",
            f"r.version, r.purpose, r.status, r.model, r.created_at, {TOKENS}, r.cost",
        ),
        "chat_messages": _served(
            "history_messages",
            "r.id, r.parent_id, r.turn_id, r.role, r.status, r.created_at, r.text, r.body",
        ),
        "chat_feedback": _served(
            "history_feedback", "r.message_id, r.rating, r.comment, r.actor, r.created_at"
        ),
        "chat_daily_usage": DAILY_USAGE,
    }
    for name, query in views.items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _priced(calls: str) -> str:
    """Each call with its cost, by the longest prefix of its model among the prices of its time."""
    return f"""
        SELECT r.*, (
            SELECT (
                CASE WHEN r.prompt_tokens > COALESCE(r.cached_tokens, 0)
                    THEN r.prompt_tokens - COALESCE(r.cached_tokens, 0) ELSE 0 END * p.input_price
                + COALESCE(r.cached_tokens, 0) * p.cached_price
                + COALESCE(r.completion_tokens, 0) * p.output_price
            ) / 1000000
            FROM history_prices p
            WHERE p.generation = r.generation AND p.project = r.project
                AND p.valid_from <= r.created_at AND r.created_at < p.valid_until
                AND p.prefix = SUBSTR(COALESCE(r.model, ''), 1, p.prefix_length)
                AND COALESCE(r.prompt_tokens, r.completion_tokens) IS NOT NULL
            ORDER BY p.prefix_length DESC LIMIT 1
        ) AS cost
        FROM {calls} r
    """


def _served(table: str, columns: str) -> str:
    return f"""
        SELECT {WHOSE}, {columns}
        FROM {table} r JOIN history_conversations c
            ON c.generation = r.generation AND c.conversation_key = r.conversation_key
        WHERE r.generation = {SERVED}
    """


CONVERSATIONS = f"""
    SELECT {WHOSE}, c.session_id, c.conversation_key, c.title, c.preview, c.message_count,
        c.created_at, c.updated_at, c.closed_at, c.held
    FROM history_conversations c
    WHERE c.generation = {SERVED} AND SUBSTR(c.project, 1, 1) <> '_'
"""

DAILY_USAGE = f"""
    SELECT DATE(created_at) AS day, project,
        COUNT(status) AS turns,
        COUNT(CASE WHEN status = 'completed' THEN 1 END) AS completed,
        COUNT(CASE WHEN status = 'cancelled' THEN 1 END) AS cancelled,
        COUNT(CASE WHEN status = 'failed' THEN 1 END) AS failed,
        COUNT(CASE WHEN reason = 'timeout' THEN 1 END) AS timeouts,
        AVG(CASE WHEN status = 'cancelled' THEN 1e0 WHEN status IS NOT NULL THEN 0 END)
            AS cancel_rate,
        AVG(CASE WHEN reason = 'timeout' THEN 1e0 WHEN status IS NOT NULL THEN 0 END)
            AS timeout_rate,
        AVG(first_token_ms) AS first_token_ms,
        COALESCE(SUM(prompt_tokens), 0) AS prompt_tokens,
        COALESCE(SUM(completion_tokens), 0) AS completion_tokens,
        COALESCE(SUM(cached_tokens), 0) AS cached_tokens,
        SUM(cost) AS cost
    FROM (
        SELECT r.created_at, r.project, r.status, r.reason, r.first_token_ms, {TOKENS}, r.cost
        FROM history_priced_turns r WHERE r.generation = {SERVED}
        UNION ALL
        SELECT r.created_at, r.project, NULL, NULL, NULL, {TOKENS}, r.cost
        FROM history_priced_chores r WHERE r.generation = {SERVED}
    ) calls
    GROUP BY DATE(created_at), project
"""
