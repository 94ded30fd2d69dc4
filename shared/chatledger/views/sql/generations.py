"""Generations and checkpoints. A view's rows are whichever generation its pointer names."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, Table, bindparam, select

from chatledger.domain.ids import new_id
from chatledger.errors import ViewUnavailable
from chatledger.log.commit import Damaged
from chatledger.views.sql.bulk import Row, insert
from chatledger.views.sql.column_values import text_value
from chatledger.views.sql.tables import checkpoints, generations, quarantine

_CONVERSATIONS_SWEPT_AT_ONCE = 200

_POINTER = select(generations.c.generation, generations.c.epoch, generations.c.database_id).where(
    generations.c.view_name == bindparam("view")
)
_POINTERS = select(generations.c.view_name, generations.c.generation, generations.c.epoch)
_CHECKPOINTS = select(
    checkpoints.c.partition_number, checkpoints.c.seq, checkpoints.c.digest
).where(checkpoints.c.view_name == bindparam("view"), checkpoints.c.generation == bindparam("of"))


class GenerationPointer(NamedTuple):
    """Which generation is served, and which log it was made from."""

    generation: int
    epoch: str
    database_id: str


class Checkpoint(NamedTuple):
    """The last record of a partition that a generation has taken in."""

    seq: int = 0
    digest: str = ""


class CheckpointMoved(ViewUnavailable):
    """Another worker, or a rebuild, has moved the checkpoint or the pointer."""


def pointer(sql: Connection, view: str) -> GenerationPointer | None:
    """The view's pointer, unless the view has never been started."""
    row = sql.execute(_POINTER, {"view": view}).first()
    return GenerationPointer(*row) if row else None


def served(sql: Connection, view: str, epoch: str) -> GenerationPointer:
    """The view's pointer, if its rows come from the log with this epoch."""
    found = pointer(sql, view)
    if found is None or found.epoch != epoch:
        raise CheckpointMoved(f"the {view} view is not from this log, and will be rebuilt")
    return found


def served_from(sql: Connection, log_epoch: str) -> dict[str, int]:
    """The served generation of each view that was made from this log, under whichever key."""
    rows = sql.execute(_POINTERS)
    return {view: generation for view, generation, epoch in rows if epoch.startswith(log_epoch)}


def read_checkpoints(sql: Connection, view: str, generation: int) -> dict[int, Checkpoint]:
    """The checkpoint of each partition."""
    rows = sql.execute(_CHECKPOINTS, {"view": view, "of": generation})
    return {partition: Checkpoint(seq, digest) for partition, seq, digest in rows}


def advance(
    sql: Connection, view: str, generation: int, partition: int, old: int, new: Checkpoint
) -> None:
    """Move a checkpoint from `old`. If it is elsewhere, the whole transaction is undone."""
    unmoved = checkpoints.update().filter_by(
        view_name=view, generation=generation, partition_number=partition, seq=old
    )
    if sql.execute(unmoved.values(new._asdict())).rowcount != 1:
        raise CheckpointMoved(f"another worker has moved the {view} view")


def create_generation(sql: Connection, view: str, partitions: Iterable[int]) -> int:
    """Make a new, empty generation that nobody is served yet."""
    ours = generations.c.view_name == view
    taken = sql.execute(
        generations.update().where(ours).values(last_allotted=generations.c.last_allotted + 1)
    )
    if not taken.rowcount:
        first = {"database_id": new_id(), "epoch": "", "generation": 0, "last_allotted": 1}
        insert(sql, generations, [{"view_name": view, **first}])
    generation: int = sql.execute(select(generations.c.last_allotted).where(ours)).scalar_one()
    start = {"view_name": view, "generation": generation, **Checkpoint()._asdict()}
    insert(sql, checkpoints, [start | {"partition_number": number} for number in partitions])
    return generation


def serve_generation(sql: Connection, view: str, generation: int, epoch: str) -> None:
    """Serve `generation`. Older ones lose their checkpoints, which stops whoever fills them."""
    older = (generations.c.view_name == view) & (generations.c.generation < generation)
    flipped = generations.update().where(older).values(generation=generation, epoch=epoch)
    if not sql.execute(flipped).rowcount:
        raise CheckpointMoved(f"a later rebuild of the {view} view has finished first")
    for table in (checkpoints, quarantine):
        stale = (table.c.view_name == view) & (table.c.generation < generation)
        sql.execute(table.delete().where(stale))


def quarantine_row(
    view: str, generation: int, key: str, conversation: str | None, damage: Damaged
) -> Row:
    """The row that stops a generation at a damaged commit. `conversation` is its id, if known."""
    return {
        "view_name": view,
        "generation": generation,
        "conversation_key": key,
        "conversation": conversation,
        "subject": text_value(damage.subject),
        "seq": damage.seq,
        "cause": text_value(damage.cause, 1000),
    }


def sweep_some(sql: Connection, tables: Iterable[Table], below: int) -> bool:
    """Delete some rows of generations below this one. Returns whether there may be more."""
    for table in tables:
        oldest = select(table.c.generation).where(table.c.generation < below).limit(1)
        if (generation := sql.scalar(oldest)) is not None:
            some = select(table.c.conversation_key).where(table.c.generation == generation)
            keys = sql.scalars(some.distinct().limit(_CONVERSATIONS_SWEPT_AT_ONCE)).all()
            old = table.delete().filter_by(generation=generation)
            sql.execute(old.where(table.c.conversation_key.in_(keys)))
            return True
    return False
