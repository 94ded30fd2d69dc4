"""From the schema of release 0.1.0 to that of 0.2.0, with the one definition of cost.

Only the log knows what the new tables and columns hold, so every view loses its checkpoints and is
built again. Every step can be repeated, since MySQL commits each by itself.
"""

# ruff: noqa: S608 (every part of these statements is a constant)

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0017"
down_revision = "0003"

Key = Name = sa.String(32)
LongText = sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql")
Time = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")

SERVED = "(SELECT generation FROM view_generations WHERE view_name = 'history')"
TOKEN_NAMES = ("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens")
TOKENS = ", ".join(f"r.{name}" for name in TOKEN_NAMES)
TURN_COUNTS = ("turns", "completed", "cancelled", "failed", "timeouts", "streamed", "waited_ms")

INDEXES = {
    ("history_aliases", "user"): ["user_key"],
    ("history_calls", "purpose"): ["purpose", "is_open"],
    ("history_calls", "time"): ["created_at"],
    ("history_conversations", "branch"): ["branch_key"],
    ("history_conversations", "removal"): ["removed_at"],
    # Without the whole order of a list, SQLite prefers the index by time and reads everyone's rows.
    ("history_conversations", "project"): ["project", "updated_at", "conversation_key"],
    ("history_conversations", "user"): ["user_key", "updated_at", "conversation_key"],
    ("history_erased_usage", "time"): ["created_at"],
    ("history_holds", "target"): ["target"],
    ("history_issued_ids", "id"): ["id_key"],
    ("history_labels", "label"): ["label_key"],
    ("history_prices", "project"): ["project", "valid_until"],
}
"""The columns that follow `generation`, by the table and what its index is named for."""

SAME_ROW = """generation = old.generation AND conversation_key = old.conversation_key
    AND message_id = old.message_id"""
SEARCH_BY_TIME = "CREATE INDEX search_by_time ON history_words (generation, created_at)"
SEARCH_INDEX = {
    "sqlite": [
        """CREATE TABLE search_places (
            place INTEGER PRIMARY KEY,
            generation INTEGER, conversation_key TEXT, message_id INTEGER,
            UNIQUE (generation, conversation_key, message_id))""",
        """CREATE VIRTUAL TABLE search_fts
            USING fts5(shown, hidden, content='', columnsize=0, tokenize='ascii')""",
        "INSERT INTO search_fts (search_fts, rank) VALUES ('usermerge', 2)",
        f"""CREATE TRIGGER search_forgets AFTER DELETE ON history_words BEGIN
            INSERT INTO search_fts (search_fts, rowid, shown, hidden)
                SELECT 'delete', place, old.shown, old.hidden FROM search_places WHERE {SAME_ROW};
            DELETE FROM search_places WHERE {SAME_ROW};
        END""",
    ],
    "postgresql": [
        SEARCH_BY_TIME,
        """CREATE INDEX search_lexemes ON history_words
            USING gin (array_to_tsvector(string_to_array(btrim(shown || hidden), ' ')))""",
        # Pairs of neighbouring words let a phrase fetch few rows. Each is hashed to one of 65,536
        # numbers, since an index of every different pair would be far larger.
        """CREATE OR REPLACE FUNCTION search_pairs(spelled text) RETURNS bigint[]
            LANGUAGE sql IMMUTABLE PARALLEL SAFE COST 1000 AS $$
                SELECT array(
                    SELECT hashtextextended(word || ' ' || next, 0) & 65535
                    FROM string_to_array(btrim(spelled), ' ') words,
                        unnest(words, words[2:]) pairs(word, next)
                    WHERE next IS NOT NULL)
            $$""",
        "CREATE INDEX search_by_pair ON history_words USING gin (search_pairs(shown || hidden))",
    ],
    "mysql": [SEARCH_BY_TIME],
}

PLAIN_BODY = {
    "sqlite": """'{"role":' || json_quote(r.role) || ',"content":' || json_quote(r.text) || '}'""",
    "postgresql": """'{"role":' || to_json(r.role) || ',"content":' || to_json(r.text) || '}'""",
    "mysql": """CONCAT('{"role":', JSON_QUOTE(r.role), ',"content":', JSON_QUOTE(r.text), '}')""",
}
"""A message that is only a role and a text is stored without its JSON."""

CONVERSATIONS = f"""
    SELECT c.conversation, c.user_id, c.project, c.session_id, c.conversation_key, c.title,
        c.preview, c.message_count, c.created_at, c.updated_at, c.closed_at,
        (c.held OR EXISTS (
            SELECT 1 FROM history_holds h
            WHERE h.generation = c.generation
                AND h.target IN (c.project, c.user_key, c.conversation_key)
                AND h.target = CASE h.scope
                    WHEN 'project' THEN c.project WHEN 'user' THEN c.user_key
                    ELSE c.conversation_key END
        )) AS held
    FROM history_conversations c
    WHERE c.generation = {SERVED} AND SUBSTR(c.project, 1, 1) <> '_'
"""


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    cost_views = _cost_views(dialect)
    for name in (*reversed(cost_views), "history_priced_chores"):
        op.execute(f"DROP VIEW IF EXISTS {name}")
    op.execute("DELETE FROM view_checkpoints")
    for name in ("history_chores", "history_prices", "memory_messages"):
        op.drop_table(name)
    for name in ("project", "user"):
        op.drop_index(f"history_conversations_by_{name}", "history_conversations")

    _add_columns()
    _create_cost_tables()
    _create_other_tables()
    for (table, name), columns in INDEXES.items():
        op.create_index(f"{table}_by_{name}", table, ["generation", *columns])
    for statement in SEARCH_INDEX[dialect]:
        op.execute(statement)
    for name, query in (cost_views | _other_views(dialect)).items():
        if dialect == "sqlite":
            op.execute(f"DROP VIEW IF EXISTS {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        else:  # Replacing a view keeps its grants, and the views that analysts have built on it.
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")


def _add_columns() -> None:
    op.add_column("history_conversations", sa.Column("removed_at", Time))
    op.add_column("history_conversations", sa.Column("labels", LongText))
    op.add_column("history_conversations", sa.Column("branch_key", Key))
    op.add_column("history_messages", sa.Column("finish_reason", sa.Text()))
    op.add_column("history_turns", sa.Column("cache_write_tokens", sa.BigInteger()))
    op.add_column("recall_messages", sa.Column("speaker", LongText))
    withdrawals = sa.Column("withdrawals", sa.Integer(), nullable=False, server_default="0")
    op.add_column("recall_conversations", withdrawals)


def _create_cost_tables() -> None:
    _create_table(
        "history_calls",
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("turn_id", sa.Text()),
        sa.Column("status", Name),
        sa.Column("ended_version", sa.BigInteger()),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        *_usage(),
    )
    _create_table(
        "history_erased_usage",
        sa.Column("place", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in TURN_COUNTS),
        *_usage(),
    )
    amounts = ("input_price", "cached_price", "cache_write_price", "output_price")
    _create_table(
        "history_prices",
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("place", sa.Integer(), primary_key=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("prefix", sa.Text(), nullable=False),
        sa.Column("suffix", sa.Text()),
        sa.Column("specificity", sa.Integer(), nullable=False),
        sa.Column("pricing", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in amounts),
        sa.Column("valid_from", Time, nullable=False),
        sa.Column("valid_until", Time, nullable=False),
    )


def _create_other_tables() -> None:
    _create_table("history_aliases", sa.Column("user_key", Key, primary_key=True))
    _create_table("history_labels", sa.Column("label_key", Key, primary_key=True))
    _create_table(
        "history_holds",
        sa.Column("hold", sa.String(64), primary_key=True),
        sa.Column("scope", Name, nullable=False),
        sa.Column("target", sa.String(64), nullable=False),
    )
    _create_table(
        "history_issued_ids",
        sa.Column("id_key", Key, primary_key=True),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("message_id", sa.Integer()),
    )
    _create_table(
        "history_reads",
        sa.Column("target_key", Key, primary_key=True),
        sa.Column("version", sa.BigInteger(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), nullable=False),
    )
    _create_table(
        "history_scores",
        sa.Column("message_id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("rating", sa.Double()),
        sa.Column("comment", LongText),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("created_at", Time, nullable=False),
    )
    _create_table(
        "history_words",
        sa.Column("message_id", sa.Integer(), primary_key=True),
        sa.Column("shown", LongText, nullable=False),
        sa.Column("hidden", LongText, nullable=False),
        sa.Column("created_at", Time, nullable=False),
    )
    _create_table(
        "search_conversations",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(43), nullable=False),
        sa.Column("last_id", sa.Integer(), nullable=False),
    )


def _create_table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("generation", sa.Integer(), primary_key=True),
        sa.Column("conversation_key", Key, primary_key=True),
        *columns,
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def _usage() -> list[sa.Column[Any]]:
    return [
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("model", sa.Text()),
        *(sa.Column(name, sa.BigInteger()) for name in TOKEN_NAMES),
        sa.Column("undated_model", sa.Text()),
        sa.Column("purpose", Name, nullable=False),
        sa.Column("pricing", sa.Integer(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("created_at", Time, nullable=False),
    ]


def _other_views(dialect: str) -> dict[str, str]:
    return {
        "chat_conversations": CONVERSATIONS,
        "chat_messages": _served(
            "history_messages",
            f"""r.id, r.parent_id, r.turn_id, r.role, r.status, r.created_at, r.text,
            CASE WHEN r.body = '' THEN {PLAIN_BODY[dialect]} ELSE r.body END AS body""",
        ),
        "chat_scores": _served(
            "history_scores", "r.message_id, r.name, r.rating, r.comment, r.actor, r.created_at"
        ),
    }


def _cost_views(dialect: str) -> dict[str, str]:
    """The views that show a cost. Each comes after those that it reads."""
    cost = _cost("LENGTH" if dialect == "sqlite" else "CHAR_LENGTH")
    of_the_turn = """FROM history_calls r
        WHERE r.generation = t.generation AND r.conversation_key = t.conversation_key
            AND r.version BETWEEN t.version AND COALESCE(t.ended_version, 9000000000000000000)
            AND r.turn_id = t.turn_id AND r.calls > 0"""
    call = f"r.purpose, r.status, r.model, r.created_at, {TOKENS}, r.cost"
    return {
        "history_priced_calls": f"SELECT r.*, {cost} AS cost FROM history_calls r WHERE calls > 0",
        "history_priced_erased_usage": f"SELECT r.*, {cost} AS cost FROM history_erased_usage r",
        "history_priced_turns": f"""
            SELECT t.*, (SELECT SUM({cost}) {of_the_turn}) AS cost,
                (SELECT COUNT(*) {of_the_turn} AND {cost} IS NULL) AS unpriced_calls
            FROM history_turns t""",
        "chat_turns": _served(
            "history_priced_turns",
            """r.turn_id, r.version, r.actor, r.status, r.reason, r.model, r.created_at,
            r.ended_at, r.first_token_ms, r.duration_ms, r.prompt_tokens, r.completion_tokens,
            r.cached_tokens, r.cost, r.cache_write_tokens, r.unpriced_calls""",
        ),
        "chat_chores": _served(
            "history_priced_calls",
            """r.ended_version AS version, r.purpose, r.status, r.model, r.created_at,
            r.prompt_tokens, r.completion_tokens, r.cached_tokens, r.cost, r.cache_write_tokens""",
        )
        + " AND r.purpose <> 'turn' AND r.status IS NOT NULL",
        "chat_calls": f"""
            {_served("history_priced_calls", f"r.version, r.turn_id, r.calls, {call}")}
            UNION ALL
            SELECT NULL, NULL, r.project, NULL, NULL, r.calls, {call.replace("r.status", "NULL")}
            FROM history_priced_erased_usage r WHERE r.generation = {SERVED} AND r.calls > 0""",
        "chat_daily_usage": _daily_usage("SIGNED" if dialect == "mysql" else "BIGINT"),
    }


def _cost(length: str) -> str:
    """What the call `r` costs: at the price of its time, or else at the first that came later."""
    model = "COALESCE(r.model, '')"
    uncached = "r.prompt_tokens - COALESCE(r.cached_tokens, 0) - COALESCE(r.cache_write_tokens, 0)"
    starts = f"p.prefix = SUBSTR({model}, 1, {length}(p.prefix))"
    ends = f"""{length}({model}) >= {length}(p.prefix) + {length}(p.suffix)
        AND p.suffix = SUBSTR({model}, {length}({model}) - {length}(p.suffix) + 1)"""
    named = f"p.name IN (r.model, r.undated_model) OR {starts} AND {ends}"
    priced = f"""
        SELECT (
            CASE WHEN {uncached} > 0 THEN {uncached} ELSE 0 END * p.input_price
            + COALESCE(r.cached_tokens, 0) * p.cached_price
            + COALESCE(r.cache_write_tokens, 0) * p.cache_write_price
            + COALESCE(r.completion_tokens, 0) * p.output_price
        ) / 1000000
        FROM history_prices p
        WHERE p.generation = r.generation AND p.project = r.project
            AND r.created_at < p.valid_until"""
    # Where both the call and the price are older than pricing rule 2, a name is a prefix.
    return f"""
        CASE WHEN COALESCE(r.prompt_tokens, r.completion_tokens) IS NOT NULL THEN COALESCE(
            ({priced} AND p.valid_from <= r.created_at
                AND ({named} OR r.pricing = 1 AND p.pricing = 1 AND p.suffix IS NULL AND {starts})
                ORDER BY p.specificity DESC, p.version DESC, p.place LIMIT 1),
            ({priced} AND ({named})
                ORDER BY p.valid_from, p.specificity DESC, p.version DESC, p.place LIMIT 1)
        ) END"""


def _served(table: str, columns: str) -> str:
    return f"""
        SELECT c.conversation, c.user_id, c.project, {columns}
        FROM {table} r JOIN history_conversations c
            ON c.generation = r.generation AND c.conversation_key = r.conversation_key
        WHERE r.generation = {SERVED}"""


def _daily_usage(integer: str) -> str:
    def totals(*names: str) -> str:
        return ", ".join(f"CAST(COALESCE(SUM({n}), 0) AS {integer}) AS {n}" for n in names)

    return f"""
        SELECT DATE(created_at) AS day, project,
            {totals("turns", "completed", "cancelled", "failed", "timeouts")},
            SUM(cancelled) * 1e0 / NULLIF(SUM(turns), 0) AS cancel_rate,
            SUM(timeouts) * 1e0 / NULLIF(SUM(turns), 0) AS timeout_rate,
            SUM(waited_ms) * 1e0 / NULLIF(SUM(streamed), 0) AS first_token_ms,
            {totals(*TOKEN_NAMES[:3])}, SUM(cost) AS cost, {totals("cache_write_tokens", "calls")},
            CAST(SUM(CASE WHEN cost IS NULL THEN calls ELSE 0 END) AS {integer}) AS unpriced_calls
        FROM (
            SELECT r.created_at, r.project, {", ".join(f"r.{name}" for name in TURN_COUNTS)},
                r.calls, {TOKENS}, r.cost
            FROM history_priced_erased_usage r WHERE r.generation = {SERVED}
            UNION ALL
            SELECT r.created_at, r.project, 0, 0, 0, 0, 0, 0, 0, r.calls, {TOKENS}, r.cost
            FROM history_priced_calls r WHERE r.generation = {SERVED}
            UNION ALL
            SELECT r.created_at, r.project, 1,
                CASE WHEN r.status = 'completed' THEN 1 ELSE 0 END,
                CASE WHEN r.status = 'cancelled' THEN 1 ELSE 0 END,
                CASE WHEN r.status = 'failed' THEN 1 ELSE 0 END,
                CASE WHEN r.reason = 'timeout' THEN 1 ELSE 0 END,
                CASE WHEN r.first_token_ms IS NULL THEN 0 ELSE 1 END, r.first_token_ms,
                0, NULL, NULL, NULL, NULL, NULL
            FROM history_turns r WHERE r.generation = {SERVED}
        ) parts
        GROUP BY DATE(created_at), project
    """
