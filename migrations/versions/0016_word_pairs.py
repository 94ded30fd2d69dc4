"""PostgreSQL indexes each pair of neighbouring words, so that a phrase fetches few rows."""

from alembic import op

revision = "0016"
down_revision = "0015"

# A pair is one of 65,536 numbers, since an index of every different pair would be far larger.
PAIRS = """
    CREATE OR REPLACE FUNCTION search_pairs(spelled text) RETURNS bigint[]
    LANGUAGE sql IMMUTABLE PARALLEL SAFE COST 1000 AS $$
        SELECT array(
            SELECT hashtextextended(word || ' ' || next, 0) & 65535
            FROM string_to_array(btrim(spelled), ' ') words,
                unnest(words, words[2:]) pairs(word, next)
            WHERE next IS NOT NULL)
    $$
"""


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(PAIRS)
        op.execute(
            "CREATE INDEX search_by_pair ON history_words USING gin (search_pairs(shown || hidden))"
        )
