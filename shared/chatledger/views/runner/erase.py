"""Removing a conversation's rows, also from where no consumer goes."""

from collections.abc import Collection

from sqlalchemy import Connection, func, select

from chatledger.log.commit import Record
from chatledger.views.sql.bulk import upsert
from chatledger.views.sql.generations import pointer, quarantine_row
from chatledger.views.sql.tables import checkpoints, quarantine
from chatledger.views.view import AnyView

_BEING_ERASED = "has erased the conversation"


def delete_rows(
    sql: Connection, view: AnyView, keys: Collection[str], sparing: Collection[int] = ()
) -> None:
    """From every generation, since an interrupted rebuild leaves one that nobody fills."""
    for table in view.tables:
        bounds = [select(bound(table.c.generation)) for bound in (func.min, func.max)]
        first, last = (sql.scalar(bound) or 0 for bound in bounds)
        every = table.c.generation.in_({*range(first, last + 1)} - {*sparing})  # Uses the key.
        sql.execute(table.delete().where(every, table.c.conversation_key.in_(keys)))


def clear_other_generations(
    sql: Connection, view: AnyView, partition: int, tombstone: Record
) -> None:
    """Empty the generations that are being rebuilt, and bar the conversation from them.

    A rebuild may have read commits before they were shredded, and be about to save their rows.
    Locking its checkpoint puts that save before this, or else after, where it meets the bar.
    """
    served, c = pointer(sql, view.name), checkpoints.c
    behind = select(c.generation).where(
        c.view_name == view.name,
        c.generation > (served.generation if served else 0),
        c.partition_number == partition,
        c.seq < tombstone.seq,
    )
    if generations := sql.scalars(behind.with_for_update()).all():
        bar = tombstone.key, None, tombstone.damaged(_BEING_ERASED)
        upsert(sql, quarantine, [quarantine_row(view.name, each, *bar) for each in generations])
    if tombstone.is_redaction:  # A generation that has passed it has the conversation anew.
        ours = (c.view_name == view.name) & (c.partition_number == partition)
        passed = sql.scalars(select(c.generation).where(ours, c.seq >= tombstone.seq)).all()
        delete_rows(sql, view, [tombstone.key], [*passed, served.generation if served else 0])
    elif generations:
        delete_rows(sql, view, [tombstone.key])


def barred_subjects(sql: Connection, view: AnyView, generation: int) -> dict[str, str]:
    """The subject, by key, of each conversation that this generation must not take in."""
    c = quarantine.c
    query = select(c.conversation_key, c.subject).where(
        c.view_name == view.name, c.generation == generation, c.cause == _BEING_ERASED
    )
    return {row.conversation_key: row.subject for row in sql.execute(query)}
