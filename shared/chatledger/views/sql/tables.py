"""The views' tables. Only the migrations create them. Times are UTC.

Rows are keyed by hashes, never by users' text, so no collation can make two ids equal.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Engine,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

from chatledger.log.encryption import Cipher

_CONTEXT = "views"

# A type learns only which dialect it is used with, and every engine has one of its own.
_CIPHERS: WeakKeyDictionary[Dialect, Cipher] = WeakKeyDictionary()


def encrypt_with(engine: Engine, cipher: Cipher) -> None:
    """Encrypt the private columns that go through this engine. Call it before first use."""
    _CIPHERS[engine.dialect] = cipher


def is_encrypted(dialect: Dialect) -> bool:
    """Whether SQL is blind to the private columns."""
    return dialect in _CIPHERS


class EncryptedText(TypeDecorator[str]):
    """Text of up to 16 MB. In a ledger that is not encrypted, it costs nothing."""

    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return mysql.MEDIUMTEXT() if dialect.name == "mysql" else Text()

    def bind_processor(self, dialect: Dialect) -> Callable[[str | None], Any] | None:
        if (cipher := _CIPHERS.get(dialect)) is None:
            return None
        return lambda text: text and b64encode(cipher.seal(text.encode(), _CONTEXT)).decode()

    def result_processor(
        self, dialect: Dialect, coltype: Any
    ) -> Callable[[Any], str | None] | None:
        if (cipher := _CIPHERS.get(dialect)) is None:
            return None

        def read(cell: str | None) -> str | None:
            with suppress(ValueError):
                if cell and (plain := cipher.open(b64decode(cell, validate=True), _CONTEXT)):
                    return plain.decode()
            return cell  # It was changed by hand, which `verify` must be able to see.

        return read


class EncryptedBytes(TypeDecorator[bytes]):
    """Bytes that were derived from users' text."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        cipher = _CIPHERS.get(dialect)
        return cipher.seal(value, _CONTEXT) if cipher and value else value

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        cipher = _CIPHERS.get(dialect)
        return cipher.open(value, _CONTEXT) if cipher and value else value


MAX_VALUE_BYTES = 2**20
"""A larger value stays in the log alone, so that no database's packet limit can stop a view."""

metadata = MetaData()

Key = String(32)
Digest = String(43)
Name = String(32)
LongText = Text().with_variant(mysql.MEDIUMTEXT(), "mysql")
Time = DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")


def table(name: str, *parts: Any) -> Table:
    """A table whose text is UTF-8 and case-sensitive on every database."""
    return Table(name, metadata, *parts, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


def view_table(name: str, *parts: Any) -> Table:
    """A table of a view. Its primary key starts with the generation and the conversation."""
    generation = Column("generation", Integer, primary_key=True)
    return table(name, generation, Column("conversation_key", Key, primary_key=True), *parts)


def head_table(name: str, *parts: Any) -> Table:
    """A view's first table: a row for each conversation, with the last commit that it took in."""
    return view_table(
        name,
        Column("conversation", Text, nullable=False),
        Column("version", BigInteger, nullable=False),
        Column("seq", BigInteger, nullable=False),
        Column("digest", Digest, nullable=False),
        *parts,
    )


def _usage() -> list[Column[Any]]:
    return [
        Column("project", String(64), nullable=False),
        Column("model", Text),
        Column("prompt_tokens", BigInteger),
        Column("completion_tokens", BigInteger),
        Column("cached_tokens", BigInteger),
        Column("cache_write_tokens", BigInteger),
    ]


def _pricing_columns() -> list[Column[Any]]:
    return [
        *_usage(),
        Column("undated_model", Text),
        Column("purpose", Name, nullable=False),
        Column("pricing", Integer, nullable=False),
        Column("calls", BigInteger, nullable=False),
        Column("created_at", Time, nullable=False),
    ]


generations = table(
    "view_generations",
    Column("view_name", Name, primary_key=True),
    Column("database_id", Key, nullable=False),
    Column("epoch", Key, nullable=False),
    Column("generation", Integer, nullable=False),
    Column("last_allotted", Integer, nullable=False),
)

checkpoints = table(
    "view_checkpoints",
    Column("view_name", Name, primary_key=True),
    Column("generation", Integer, primary_key=True),
    Column("partition_number", Integer, primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("digest", Digest, nullable=False),
)

quarantine = table(
    "view_quarantine",
    Column("view_name", Name, primary_key=True),
    Column("generation", Integer, primary_key=True),
    Column("conversation_key", Key, primary_key=True),
    Column("conversation", Text),
    Column("subject", Text, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("cause", Text, nullable=False),
)

memory_heads = head_table("memory_heads", Column("snapshot_due_in", BigInteger, nullable=False))

memory_snapshots = view_table(
    "memory_snapshots",
    Column("part", Integer, primary_key=True),
    Column("text", EncryptedText, nullable=False),
)

_LIST_ORDER = "updated_at", "conversation_key"
conversations = head_table(
    "history_conversations",
    Column("user_key", Key, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("project", String(64), nullable=False),
    Column("session_id", Text, nullable=False),
    Column("title", EncryptedText),
    Column("preview", EncryptedText),
    Column("head_id", Integer, nullable=False),
    Column("message_count", Integer, nullable=False),
    Column("forks", LongText, nullable=False),
    Column("open_turns", Integer, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("updated_at", Time, nullable=False),
    Column("closed_at", Time),
    Column("held", Boolean, nullable=False),
    Column("removed_at", Time),
    Column("labels", EncryptedText),
    Column("branch_key", Key),
    Column("root_key", Key),
    Column("purpose", Name),
    Column("is_side", Boolean),
    Column("source", Text),
    Column("follows", Integer),
    Index("history_conversations_by_root", "generation", "root_key"),
    Index("history_conversations_by_branch", "generation", "branch_key"),
    Index("history_conversations_by_removal", "generation", "removed_at"),
    Index("history_conversations_by_time", "generation", *_LIST_ORDER),
    Index("history_conversations_by_user", "generation", "user_key", *_LIST_ORDER),
    Index("history_conversations_by_project", "generation", "project", *_LIST_ORDER),
    Index("history_conversations_by_open_turns", "generation", "open_turns"),
)
"""`root_key` is a thread's parent's key, and any other's own. Lists skip what has a `purpose`."""

exchanges = view_table(
    "history_exchanges",
    Column("version", BigInteger, primary_key=True),
    Column("asked_key", Key, nullable=False),
    Column("answer_key", Key),
    Column("message_id", Integer),
    Column("created_at", Time, nullable=False),
    Index("history_exchanges_by_key", "generation", "asked_key", "answer_key"),
)

turns = view_table(
    "history_turns",
    Column("version", BigInteger, primary_key=True),
    Column("turn_id", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("status", Name, nullable=False),
    Column("reason", Text),
    Column("error", EncryptedText),
    *_usage(),
    Column("created_at", Time, nullable=False),
    Column("started_at", Time),
    Column("first_token_at", Time),
    Column("ended_at", Time),
    Column("ended_version", BigInteger),
    Column("first_token_ms", BigInteger),
    Column("duration_ms", BigInteger),
    Index("history_turns_by_time", "generation", "created_at"),
)

calls = view_table(
    "history_calls",
    Column("version", BigInteger, primary_key=True),
    Column("turn_id", Text),
    Column("status", Name),
    Column("ended_version", BigInteger),
    Column("is_open", Boolean, nullable=False),
    *_pricing_columns(),
    Index("history_calls_by_time", "generation", "created_at"),
    Index("history_calls_by_purpose", "generation", "purpose", "is_open"),
)

TURN_COUNTS = ("turns", "completed", "cancelled", "failed", "timeouts", "streamed", "waited_ms")

erased_usage = view_table(
    "history_erased_usage",
    Column("place", Integer, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in TURN_COUNTS),
    *_pricing_columns(),
    Index("history_erased_usage_by_time", "generation", "created_at"),
)

messages = view_table(
    "history_messages",
    Column("id", Integer, primary_key=True),
    Column("parent_id", Integer, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("turn_id", Text),
    Column("role", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("text", EncryptedText, nullable=False),
    Column("body", EncryptedText),
    Column("choices", EncryptedText),
    Column("finish_reason", Text),
)
"""`body` is the message as JSON: empty if `role` and `text` are all of it, null if too large.

What a side call of format 2 said has its negated version as its `id`.
"""

feedback = view_table(
    "history_feedback",
    Column("message_id", Integer, primary_key=True),
    Column("rating", Integer),
    Column("comment", EncryptedText),
    Column("actor", Text, nullable=False),
    Column("created_at", Time, nullable=False),
)

scores = view_table(
    "history_scores",
    Column("message_id", Integer, primary_key=True),
    Column("name", String(64), primary_key=True),
    Column("rating", Double),
    Column("comment", EncryptedText),
    Column("actor", Text, nullable=False),
    Column("created_at", Time, nullable=False),
)

search_conversations = head_table(
    "search_conversations", Column("last_id", Integer, nullable=False)
)

search_words = view_table(
    "history_words",
    Column("message_id", Integer, primary_key=True),
    Column("shown", LongText, nullable=False),
    Column("hidden", LongText, nullable=False),
    Column("created_at", Time, nullable=False),
)
"""Each database indexes it in its own way, under names that start with `search_`."""

prices = view_table(
    "history_prices",
    Column("version", BigInteger, primary_key=True),
    Column("place", Integer, primary_key=True),
    Column("project", String(64), nullable=False),
    Column("name", Text, nullable=False),
    Column("prefix", Text, nullable=False),
    Column("suffix", Text),
    Column("specificity", Integer, nullable=False),
    Column("pricing", Integer, nullable=False),
    Column("input_price", Double, nullable=False),
    Column("cached_price", Double, nullable=False),
    Column("cache_write_price", Double, nullable=False),
    Column("output_price", Double, nullable=False),
    Column("valid_from", Time, nullable=False),
    Column("valid_until", Time, nullable=False),
    Index("history_prices_by_project", "generation", "project", "valid_until"),
)

aliases = view_table(
    "history_aliases",
    Column("user_key", Key, primary_key=True),
    Index("history_aliases_by_user", "generation", "user_key"),
)

issued_ids = view_table(
    "history_issued_ids",
    Column("id_key", Key, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("message_id", Integer),
    Index("history_issued_ids_by_id", "generation", "id_key"),
)

reads = view_table(
    "history_reads",
    Column("target_key", Key, primary_key=True),
    Column("version", BigInteger, primary_key=True),
    Column("seq", BigInteger, nullable=False),
)

labels = view_table(
    "history_labels",
    Column("label_key", Key, primary_key=True),
    Index("history_labels_by_label", "generation", "label_key"),
)

holds = view_table(
    "history_holds",
    Column("hold", String(64), primary_key=True),
    Column("scope", Name, nullable=False),
    Column("target", String(64), nullable=False),
    Index("history_holds_by_target", "generation", "target"),
)
