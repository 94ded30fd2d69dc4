"""Finding messages and conversations by their words."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, Connection, Select, exists, false, func, or_, select

from chatledger.domain.ids import RESERVED_PROJECTS, check_project, key_of, parent_of, user_id
from chatledger.domain.values import Timestamp
from chatledger.domain.words import TextQuery, searched_text
from chatledger.errors import InvalidInput
from chatledger.views.history.search_index import (
    IS_SERVED,
    TITLE,
    holds,
    latest_first,
    matching,
    matching_since,
)
from chatledger.views.pages import Page, check_limit, number_in
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import message_value, time_text, time_value
from chatledger.views.sql.tables import conversations, is_encrypted, messages, search_words
from chatledger.views.view import same_conversation

_AT_ONCE = 200
_LATEST_ROWS, _LATEST_CONVERSATIONS = 10_000, 100
_USUAL_PAGE = 50
_FEW = 2000
"""With more matches than this, going through the latest conversations soon fills a page."""
_family, _parent_words = conversations.alias("family"), search_words.alias("parent_words")


class SearchHit(TypedDict):
    """A message that matches. A highlight is a start and an end in `snippet`, in code points."""

    conversation: str
    parent: str | None
    """Set if `conversation` is a thread."""
    title: str | None
    message_id: int
    version: int
    role: str
    created_at: Timestamp
    snippet: str
    highlights: list[list[int]]


@dataclass(frozen=True, slots=True)
class Search:
    """Some words, and where to look. `shown_only` leaves out what a user is not shown.

    Side calls quote their conversation again and again. So without `threads`, one matches only if
    its conversation does not.
    """

    text: TextQuery
    project: str | None
    user: str | None
    removed: bool | None
    shown_only: bool
    threads: bool = False

    def page(
        self,
        sql: Connection,
        generation: int,
        period: tuple[datetime | None, datetime | None],
        limit: int,
        cursor: str | None,
    ) -> Page[SearchHit]:
        """One page of the messages that match, latest first."""
        check_limit(limit)
        passed = 0 if cursor is None else number_in(cursor)
        if not self.text.phrases:
            return Page([])
        if is_encrypted(sql.dialect):
            rows = [*islice(self._scan(sql, generation, period), passed, passed + limit + 1)]
        else:
            w, until = search_words.c, period[1] and time_value(period[1])
            for found, _ in self._attempts(sql, generation, until):
                wanted = found.where(w.message_id != TITLE, *within(w.created_at, *period))
                if not self.threads:
                    wanted = wanted.where(~self._is_echo(sql, generation, period))
                wanted = latest_first(sql, wanted, until).offset(passed).limit(limit + 1)
                if len(hits := sql.execute(wanted).all()) > limit:
                    break
            rows = _messages_at(sql, generation, [(h.conversation_key, h.message_id) for h in hits])
        latest = sorted(rows[:limit], key=lambda row: row["created_at"], reverse=True)
        return Page([*map(self._item, latest)], str(passed + limit) if len(rows) > limit else None)

    def finds_conversation(self, sql: Connection, generation: int) -> ColumnElement[bool]:
        """Whether a conversation's title, or one of its messages or its threads', matches."""
        c, w = conversations.c, search_words.c
        if not self.text.phrases:
            return false()
        if is_encrypted(sql.dialect):
            keys = {row["conversation_key"] for row in self._scan(sql, generation, (None, None))}
            titles = select(c.conversation_key, c.title).where(c.generation == generation)
            for key, title in sql.execute(titles.where(*self.scope())):
                keys |= {key} if self.text.matches(title or "") else set()
            return self._among(generation, keys)
        for matches, are_all in self._attempts(sql, generation, None):
            found = sql.scalars(matches.limit(_FEW)).all()
            if len(found) == _FEW or (not are_all and len(set(found)) > _USUAL_PAGE):
                own = _family.c.conversation_key if self.threads else _family.c.root_key
                listed = _family.c.generation == generation, own == c.conversation_key
                same = IS_SERVED, w.conversation_key == _family.c.conversation_key, *listed
                said = holds(sql, self.text, shown_only=self.shown_only, often=True)
                return exists().where(*same, *said)
        return self._among(generation, set(found))

    def scope(self) -> Iterator[ColumnElement[bool]]:
        """Whether a conversation is one to look in."""
        c = conversations.c
        if self.project is None:
            yield c.project.not_in(RESERVED_PROJECTS)
        else:  # No index serves an expression, so a user's is used, and not the whole project's.
            project = c.project.concat("") if self._user_key else c.project
            yield project == check_project(self.project)
        if self._user_key:
            yield c.user_key == self._user_key
        if self.shown_only:
            yield c.purpose.is_(None)
        if self.removed is not None:
            yield c.removed_at.is_not(None) if self.removed else c.removed_at.is_(None)

    def _among(self, generation: int, keys: set[str]) -> ColumnElement[bool]:
        f = _family.c
        roots = select(f.root_key).where(f.generation == generation, f.conversation_key.in_(keys))
        return conversations.c.conversation_key.in_(keys if self.threads else roots)

    def _is_echo(
        self, sql: Connection, generation: int, period: tuple[datetime | None, datetime | None]
    ) -> ColumnElement[bool]:
        """Whether a row of words is a side call's, whose conversation matches too."""
        f, other = _family.c, _parent_words.c
        return exists().where(
            f.generation == generation,
            f.conversation_key == search_words.c.conversation_key,
            f.is_side,
            other.generation == search_words.c.generation,
            other.conversation_key == f.root_key,
            other.message_id > TITLE,
            *within(other.created_at, *period),
            *holds(sql, self.text, shown_only=False, often=False, rows=_parent_words),
        )

    @property
    def _user_key(self) -> str | None:
        return None if self.user is None else key_of(user_id(self.user))

    def _attempts(
        self, sql: Connection, generation: int, until: datetime | None
    ) -> Iterator[tuple[Select[Any], bool]]:
        """The latest matches, where that is quicker, and then all. Each with whether it is all."""
        c, w = conversations.c, search_words.c
        same = c.generation == generation, c.conversation_key == w.conversation_key
        # The index may be ahead of history.
        in_scope = exists().where(*same, w.message_id <= c.message_count, *self.scope())
        if sql.dialect.name == "postgresql":  # Its index has no order, so it fetches every match.
            lately = self._lately(generation, until)
            rows = matching_since(sql, lately, self.text, shown_only=self.shown_only)
            yield rows.where(in_scope), False
        rows = matching(sql, self.text, self.project, self._user_key, shown_only=self.shown_only)
        yield rows.where(in_scope), True

    def _lately(self, generation: int, until: datetime | None) -> ColumnElement[datetime]:
        """A time after which there are few enough rows to read them all."""
        c, time, most = conversations.c, search_words.c.created_at, _LATEST_ROWS
        times = select(time).where(IS_SERVED)
        if self._user_key:
            time, most = c.updated_at, _LATEST_CONVERSATIONS
            times = select(time).filter_by(generation=generation, user_key=self._user_key)
        last = times.where(*within(time, None, until)).order_by(time.desc()).offset(most)
        return func.coalesce(last.limit(1).correlate(None).scalar_subquery(), datetime.min)  # noqa: DTZ901

    def _scan(
        self, sql: Connection, generation: int, period: tuple[datetime | None, datetime | None]
    ) -> Iterator[Row]:
        """SQL cannot read an encrypted ledger's messages, so each is decrypted and matched here."""
        if self.user is None:
            raise InvalidInput("an encrypted ledger has no index, so a search must name a user")
        m = messages.c
        query = _with_conversation(generation).where(*self.scope(), *within(m.created_at, *period))
        query = query.order_by(m.created_at.desc(), m.conversation_key, m.id.desc())
        rows = (row._asdict() for row in sql.execute(query).all())
        found = [row for row in rows if self.text.matches(*self._texts(row))]
        keys = set() if self.threads else {row["conversation_key"] for row in found}
        return (row for row in found if not (row["is_side"] and row["root_key"] in keys))

    def _texts(self, row: Row) -> tuple[str, ...]:
        if row["id"] < 0 and self.shown_only:
            return ()
        message = message_value(row["role"], row["text"], row["body"])
        return searched_text(message)[: 1 if self.shown_only else 2]

    def _item(self, row: Row) -> SearchHit:
        snippet, highlights = self.text.snippet("\n".join(filter(None, self._texts(row))))
        return {
            "conversation": row["conversation"],
            "parent": parent_of(row["conversation"]),
            "title": row["title"],
            "message_id": row["id"],
            "version": row["version"],
            "role": row["role"],
            "created_at": time_text(row["created_at"]),
            "snippet": snippet,
            "highlights": highlights,
        }


def _with_conversation(generation: int) -> Select[Any]:
    c, m = conversations.c, messages.c
    same = same_conversation(conversations, messages)
    rows = select(c.conversation, c.title, *m["conversation_key", "id", "role", "created_at"])
    rows = rows.add_columns(c.root_key, c.is_side, m.version, m.text, m.body)
    return rows.join_from(conversations, messages, same).where(c.generation == generation)


def _messages_at(sql: Connection, generation: int, places: list[tuple[str, int]]) -> list[Row]:
    m, found = messages.c, dict[tuple[str, int], Row]()
    for start in range(0, len(places), _AT_ONCE):
        some = places[start : start + _AT_ONCE]
        wanted = or_(*((m.conversation_key == key) & (m.id == number) for key, number in some))
        query = _with_conversation(generation).where(m.conversation_key.in_(dict(some)), wanted)
        found |= {(row.conversation_key, row.id): row._asdict() for row in sql.execute(query)}
    return [found[place] for place in places]


def within(
    time: ColumnElement[datetime], since: datetime | None, until: datetime | None
) -> Iterator[ColumnElement[bool]]:
    """Whether `time` is in a period. `since` is inclusive and `until` is not."""
    if since is not None:
        yield time >= time_value(since)
    if until is not None:
        yield time < time_value(until)
