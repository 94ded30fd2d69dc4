"""The search view: a row of `history_words` for each message and title.

A row spells its words with a space on both sides of each, so `LIKE` can match it anywhere. That
is all MySQL does. PostgreSQL first narrows the rows by GIN indexes of words and of their pairs.
SQLite does so by FTS5, in which a row's number is its time, so that the latest matches come first
without a sort. A trigger takes deleted rows out of FTS5. An encrypted ledger has no rows.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    and_,
    bindparam,
    column,
    func,
    select,
    table,
    text,
)

from chatledger.domain.events import MessageAdded, TurnEnding
from chatledger.domain.ids import ConversationId, key_of
from chatledger.domain.side_calls import said_aside
from chatledger.domain.words import Phrase, TextQuery, searched_text, words
from chatledger.log.commit import Commit
from chatledger.log.log import Log
from chatledger.views.sql.bulk import Row, insert
from chatledger.views.sql.column_values import time_value
from chatledger.views.sql.tables import generations, search_conversations, search_words
from chatledger.views.view import Projection, View

SEARCH = "search"
TITLE = 0
"""The `message_id` of a title's row."""
_MAX_BYTES = 400_000
"""Of each of a row's two columns. Together they must fit in a `tsvector`."""
_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(milliseconds=10)  # noqa: DTZ001 (as stored)
_PER_TICK, _LAST_TICK = 2**24, 2**39 - 2
_KEY = ("generation", "conversation_key", "message_id")

IS_SERVED = (
    search_words.c.generation
    == select(generations.c.generation).where(generations.c.view_name == SEARCH).scalar_subquery()
)
_ROWS = select(*search_words.c["conversation_key", "message_id", "created_at"]).where(IS_SERVED)
_places = table("search_places", column("place"), *map(column, _KEY))
_fts = table("search_fts", column("rowid"), column("search_fts"))
_LAST_PLACE = "SELECT max(place) FROM search_places WHERE place BETWEEN ? AND ?"
_LEXEMES = "array_to_tsvector(string_to_array(btrim(shown || hidden), ' '))"


class SearchProjection(Projection):
    """The words of one conversation."""

    async def apply(self, commit: Commit, log: Log) -> None:
        for version, event in enumerate(() if log.keyring else commit.events, commit.first_version):
            if event.type == "title.set":
                self._add(TITLE, commit.time, event.title, "")
            elif said := said_aside(event):
                self._add(-version, commit.time, "", "\n".join(searched_text(said)))
            elif isinstance(event, MessageAdded | TurnEnding) and event.message is not None:
                if event.id is None or not self.row["last_id"] < event.id <= version:
                    raise commit.damaged(
                        f"is impossible: message {event.id} does not follow the head"
                    )
                imported_at = event.created_at if event.type == "message.added" else None
                self._add(event.id, imported_at or commit.time, *searched_text(event.message))
                self.row["last_id"] = event.id

    def _add(self, message_id: int, time: datetime, shown: str, hidden: str) -> None:
        """`shown` is the text that the conversation's user may see, and `hidden` is the rest."""
        if shown or hidden:
            whose = ConversationId.parse(self.conversation)
            scope = " ".join(_scope_words(whose.project, key_of(whose.user)))
            spelled = {"shown": f" {_spelled(shown)}", "hidden": f"{scope} {_spelled(hidden)}"}
            self.add(search_words, message_id=message_id, created_at=time_value(time), **spelled)


class SearchView(View[SearchProjection]):
    """Keeps the index, from the first search on."""

    name = SEARCH
    tables = (search_conversations, search_words)
    projection = SearchProjection
    on_demand = True

    def first_columns(self, first: Commit) -> Row:
        return {"last_id": 0}

    def save(
        self, sql: Connection, generation: int, projections: Collection[SearchProjection]
    ) -> None:
        _save_words(sql, [row for each in projections for row in each.added.pop(search_words, ())])
        super().save(sql, generation, projections)


def _scope_words(project: str | None, user_key: str | None) -> list[str]:
    """Words that no text has, by which the index itself narrows a search to a project or user."""
    keys = {"p": project and key_of(project), "u": user_key}
    return [f"§{kind}{key[:8]}" for kind, key in keys.items() if key]


def _spelled(said: str) -> str:
    spelled = " ".join([*words(said), ""]).encode()
    return spelled[: spelled.rfind(b" ", 0, _MAX_BYTES) + 1].decode()


def _save_words(sql: Connection, rows: Sequence[Row]) -> None:
    """Add the rows of new messages. A title's row takes the place of the one before."""
    if not rows:
        return
    rows = sorted(
        {itemgetter(*_KEY)(row): row for row in rows}.values(), key=itemgetter("created_at")
    )
    if titles := [{name: row[name] for name in _KEY} for row in rows if row["message_id"] == TITLE]:
        sql.execute(search_words.delete().filter_by(**{k: bindparam(k) for k in _KEY}), titles)
    insert(sql, search_words, rows)
    if sql.dialect.name == "sqlite":  # By a trigger, FTS5 would write a segment for each row.
        placed = [*zip(_free_places(sql, rows), rows, strict=True)]
        sql.exec_driver_sql(
            "INSERT INTO search_places VALUES (?, ?, ?, ?)",
            [(place, *itemgetter(*_KEY)(row)) for place, row in placed],
        )
        sql.exec_driver_sql(
            "INSERT INTO search_fts (rowid, shown, hidden) VALUES (?, ?, ?)",
            [(place, row["shown"], row["hidden"]) for place, row in placed],
        )


def _free_places(sql: Connection, rows: Sequence[Row]) -> Iterator[int]:
    cursor, tick, place = sql.connection.cursor(), None, 0
    for row in rows:
        if tick != (tick := _first_place(row["created_at"])):
            cursor.execute(_LAST_PLACE, (tick, tick + _PER_TICK - 1))
            place = cursor.fetchall()[0][0] or tick
        yield (place := place + 1)


def _first_place(time: datetime) -> int:
    return min(max((time - _EPOCH) // _TICK, 0), _LAST_TICK) * _PER_TICK


def holds(
    sql: Connection,
    query: TextQuery,
    *,
    shown_only: bool,
    often: bool,
    rows: FromClause = search_words,
) -> list[ColumnElement[bool]]:
    """Whether a row matches, without the index. `often` is what the planner should expect."""
    w = rows.c
    spelled = w.shown if shown_only else w.shown + w.hidden
    if often and sql.dialect.name == "postgresql":  # It expects `LIKE` to match next to nothing.
        return [func.strpos(spelled, phrase.spelling) > 0 for phrase in query.phrases]
    return [spelled.contains(phrase.spelling) for phrase in query.phrases]


def matching(
    sql: Connection,
    query: TextQuery,
    project: str | None,
    user_key: str | None,
    *,
    shown_only: bool,
) -> Select[Any]:
    """The rows that match, by the index. It may let through a few of other projects and users."""
    rows, scope = _ROWS, [Phrase([each], False) for each in _scope_words(project, user_key)]
    if sql.dialect.name == "sqlite":
        within = "shown: " * shown_only
        wanted = [*(within + _fts_phrase(each) for each in query.phrases), *map(_fts_phrase, scope)]
        # `+ 0` leaves the planner no way but to start from the index.
        found = _fts.join(_places, _places.c.place == _fts.c.rowid + 0)
        found = found.join(search_words, and_(*(search_words.c[k] == _places.c[k] for k in _KEY)))
        return rows.select_from(found).where(_fts.c.search_fts.match(" AND ".join(wanted)))
    if sql.dialect.name == "postgresql":
        lexemes = " & ".join(map(_tsquery, [*query.phrases, *scope]))
        indexed = text(f"{_LEXEMES} @@ CAST(:lexemes AS tsquery)").bindparams(lexemes=lexemes)
        rows = rows.where(indexed, *_has_pairs(query))
    return rows.where(*holds(sql, query, shown_only=shown_only, often=False))


def matching_since(
    sql: Connection, time: ColumnElement[datetime], query: TextQuery, *, shown_only: bool
) -> Select[Any]:
    """The rows from `time` on that match, latest first and without the index."""
    w, found = search_words.c, holds(sql, query, shown_only=shown_only, often=True)
    return _ROWS.where(w.created_at >= time, *found).order_by(w.created_at.desc())


def _fts_phrase(phrase: Phrase) -> str:
    return f'"{" ".join(phrase.words)}"{"*" * phrase.is_prefix}'


def _tsquery(phrase: Phrase) -> str:
    return " & ".join(f"'{word}'" for word in phrase.words) + ":*" * phrase.is_prefix


def _has_pairs(query: TextQuery) -> Iterator[ColumnElement[bool]]:
    """Many rows may have all the words of a phrase, but few have them side by side."""
    pairs = func.search_pairs(search_words.c.shown + search_words.c.hidden)
    for phrase in query.phrases:
        if len(whole := phrase.words[: -1 if phrase.is_prefix else None]) > 1:
            yield pairs.bool_op("@>")(func.search_pairs(" ".join(whole)))


def latest_first(sql: Connection, rows: Select[Any], until: datetime | None) -> Select[Any]:
    """Order what `matching` selects. SQLite tells times apart only to a hundredth of a second."""
    w = search_words.c
    if sql.dialect.name != "sqlite":
        return rows.order_by(w.created_at.desc(), w.conversation_key.desc(), w.message_id.desc())
    if until is not None:
        rows = rows.where(_fts.c.rowid < _first_place(until) + _PER_TICK)
    return rows.order_by(_fts.c.rowid.desc())
