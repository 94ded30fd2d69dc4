"""Finding recorded reads by what was read, or by whom. The reads themselves stay in the log."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select

from chatledger.domain.ids import key_of
from chatledger.domain.values import Json
from chatledger.views.sql.tables import conversations, reads

ANYONE = "anyone"
"""The target of a range that names neither a conversation nor a user."""
_AT_ONCE = 500


class IndexedRead(NamedTuple):
    """Where a read is in its record of admin events."""

    version: int
    seq: int


def by_reader(name: str) -> str:
    """The target for an actor or a credential."""
    return f"read by {name}"


def target_keys(actor: str, details: Json) -> set[str]:
    """The keys under which a `ledger.read` event is found."""
    targets = {by_reader(name) for name in (actor, details.get("credential")) if name}
    if (opened := details.get("range")) is not None:
        targets.add(opened.get("conversation_key") or opened.get("user_key") or ANYONE)
    return {key_of(str(each)) for each in (*targets, *details.get("conversations", ()))}


def indexed_through(sql: Connection, generation: int, record_key: str) -> int:
    """The version up to which a record's reads are in the index."""
    query = select(conversations.c.version)
    return sql.scalar(query.filter_by(generation=generation, conversation_key=record_key)) or 0


def latest_reads(
    sql: Connection,
    generation: int,
    record_key: str,
    targets: Collection[str],
    last: int,
    limit: int,
) -> list[IndexedRead]:
    """The newest reads with any of these targets, up to version `last`."""
    r, named = reads.c, [key_of(each) for each in targets if each != ANYONE]
    query = select(r.version, r.seq).filter_by(generation=generation, conversation_key=record_key)
    query = query.where(r.version <= last).distinct().order_by(r.version.desc()).limit(limit)
    # Alone, the commonest target is read in the key's order, with no sort.
    groups = [[key_of(ANYONE)]] if ANYONE in targets else []
    groups += [named[start : start + _AT_ONCE] for start in range(0, len(named), _AT_ONCE)]
    found = {row for group in groups for row in sql.execute(query.where(r.target_key.in_(group)))}
    return sorted(map(IndexedRead._make, found), reverse=True)[:limit]
