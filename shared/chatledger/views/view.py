"""What the projector needs from a view."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol, TypeVar

from sqlalchemy import ColumnElement, Connection, Table

from chatledger.log.commit import Commit, Position
from chatledger.log.log import Log
from chatledger.support.caches import HasWeight


class Projection(HasWeight, Protocol):
    """One conversation in one view, with the rows that it has not yet saved."""

    conversation: str
    position: Position

    async def apply(self, commit: Commit, log: Log) -> None:
        """Take in the next commit. How commits are batched must not change the rows."""


P = TypeVar("P", bound=Projection)


class View(Protocol[P]):
    """A set of tables that is a function of the log."""

    name: str
    gather_seconds: float
    """How long commits gather between its consumer's transactions, unless a reader is waiting."""
    on_demand: bool
    """Whether it stays empty, and costs nothing, until somebody first reads it."""

    @property
    def tables(self) -> Sequence[Table]:
        """Each starts with `generation` and `conversation_key`. The first names conversations."""

    def start(self, generation: int, key: str, first: Commit) -> P:
        """The projection of a conversation that this generation has not seen."""

    def load(self, sql: Connection, generation: int, keys: Collection[str]) -> dict[str, P]:
        """The projections of those conversations that it has seen."""

    def save(self, sql: Connection, projections: Collection[P]) -> None:
        """Write what has changed."""


AnyView = View[Any]


def projected_together(views: Sequence[AnyView]) -> list[list[AnyView]]:
    """Those that can share one reading of the log. One that starts late must hold up no other."""
    groups = [[view for view in views if not view.on_demand]]
    return [*filter(None, groups), *([view] for view in views if view.on_demand)]


def rows_of(table: Table, generation: int, keys: Collection[str]) -> ColumnElement[bool]:
    """Selects the rows of some conversations."""
    return (table.c.generation == generation) & table.c.conversation_key.in_(keys)
