"""What all views share: a projection of each conversation, and how it is loaded and saved."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, Executable, Table, select

from chatledger.log.commit import START, Commit, Position
from chatledger.log.log import Log
from chatledger.views.sql.bulk import Row, insert, upsert


class Projection(ABC):
    """One conversation in one view: its `row` of the first table, and what is yet to be saved."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.key = {name: row[name] for name in ("generation", "conversation_key")}
        self.conversation: str = row["conversation"]
        self.position = Position(row["version"], row["seq"], row["digest"])
        self.added: defaultdict[Table, list[Row]] = defaultdict(list)
        self.changed: defaultdict[Table, dict[Hashable, Row]] = defaultdict(dict)
        """Rows that may be stored already, each under what tells it from the others."""
        self.emptied: set[Table] = set()
        self.statements: list[Executable] = []
        """They run in this order, after the rows are written."""

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive between saves."""
        return 2000

    @abstractmethod
    async def apply(self, commit: Commit, log: Log) -> None:
        """Take in the commit after `position`. Batching must not change the rows."""

    def prepare_save(self) -> None:
        """Work out the rows and columns that are not kept current with every commit."""
        self.row |= self.position._asdict()

    def add(self, table: Table, **columns: Any) -> None:
        """Give the conversation a new row in `table`."""
        columns |= self.key
        self.added[table].append(columns)

    def empty(self, table: Table) -> None:
        """Drop the conversation's rows in `table`, stored or added."""
        self.emptied.add(table)
        self.added.pop(table, None)


P = TypeVar("P", bound=Projection)


class View(ABC, Generic[P]):
    """A set of tables that is a function of the log."""

    name: str
    tables: Sequence[Table]
    """Each is a `view_table`, and the first a `head_table`."""
    projection: type[P]
    on_demand = False
    """Whether it stays empty, and costs nothing, until somebody first reads it."""

    @abstractmethod
    def first_columns(self, first: Commit) -> Row:
        """The view's own columns in the row of a new conversation, where they are not null."""

    def start(self, generation: int, key: str, first: Commit) -> P:
        """The projection of a conversation that this generation has not seen."""
        row: Row = dict.fromkeys(self.tables[0].c.keys()) | START._asdict()
        row.update(generation=generation, conversation_key=key, conversation=first.conversation)
        return self.projection(row | self.first_columns(first))

    def load(self, sql: Connection, generation: int, keys: Collection[str]) -> dict[str, P]:
        """The projections of those conversations that it has seen, by key."""
        rows = sql.execute(select(self.tables[0]).where(rows_of(self.tables[0], generation, keys)))
        return {row.conversation_key: self.projection(row._asdict()) for row in rows}

    def save(self, sql: Connection, generation: int, projections: Collection[P]) -> None:
        """Write what each projection has gathered since it was last saved."""
        for each in projections:
            each.prepare_save()
        upsert(sql, self.tables[0], [each.row for each in projections])
        for table in self.tables[1:]:
            if keys := [p.key["conversation_key"] for p in projections if table in p.emptied]:
                sql.execute(table.delete().where(rows_of(table, generation, keys)))
            insert(sql, table, [row for p in projections for row in p.added.pop(table, ())])
            changed = (each.changed.pop(table, {}) for each in projections)
            upsert(sql, table, [row for rows in changed for row in rows.values()])
        for each in projections:
            for statement in each.statements:
                sql.execute(statement)
            each.emptied, each.statements = set(), []


AnyView = View[Any]


def projected_together(views: Sequence[AnyView]) -> list[list[AnyView]]:
    """Those that can share one reading of the log. One that starts late must hold up no other."""
    groups = [[view for view in views if not view.on_demand]]
    return [*filter(None, groups), *([view] for view in views if view.on_demand)]


def rows_of(table: Table, generation: int, keys: Collection[str]) -> ColumnElement[bool]:
    """Selects the rows of some conversations."""
    return (table.c.generation == generation) & table.c.conversation_key.in_(keys)


def same_conversation(first: Table, second: Table) -> ColumnElement[bool]:
    """Joins two tables of one view."""
    a, b = first.c, second.c
    return (a.generation == b.generation) & (a.conversation_key == b.conversation_key)
