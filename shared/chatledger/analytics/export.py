"""One export: a table of the log, from a cursor to where the log ended when it began."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import IO, Self

from chatledger.analytics.fine_tuning import Conversations, ScoreBound, active_branches
from chatledger.analytics.formats import FormatName, format_named
from chatledger.analytics.reader import DAMAGED, ConversationReader, EventFilter, EventReader
from chatledger.analytics.tables import TableName, table_named
from chatledger.core import Core
from chatledger.domain.commands.application import check_labels
from chatledger.domain.ids import ConversationId, key_of, parse_conversation
from chatledger.domain.recorded import AfterDeltas, RecordedEvent
from chatledger.domain.values import Json, encode
from chatledger.errors import InvalidInput, ViewUnavailable
from chatledger.log.commit import Damaged
from chatledger.log.erased_owners import erased_of
from chatledger.support.files import atomic_write
from chatledger.support.tasks import map_concurrently
from chatledger.turns.threads import opened_in
from chatledger.views.history.monitoring import aliased_to, quarantined
from chatledger.views.history.queries import ConversationQuery
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import time_value

_FEW = 10_000
"""So many keys fit in one SQL statement."""
_BATCH_BYTES = 4 * 2**20


@dataclass(frozen=True, slots=True)
class ExportQuery:
    """`since` is inclusive and `until` is not. `after` is the cursor of an earlier export."""

    format: FormatName = "jsonl"
    table: TableName = "events"
    project: str | None = None
    user: str | None = None
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    after: str | None = None
    scores: Sequence[str] = ()
    """Bounds such as `accuracy>=0.8`. These and `metadata` choose among `conversations`."""
    metadata: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ExportResult:
    """What an export wrote. `damaged` gives the cause for each subject that it has in part."""

    rows: int
    cursor: str
    damaged: dict[str, str]
    erased: int
    """How many more rows, at its end, name a conversation that was erased since `after`."""


class Export:
    """Call `start`, and then `chunks` or `write`. Any refusal comes before the first byte."""

    def __init__(self, core: Core, query: ExportQuery) -> None:
        self._core, self._query = core, query
        key = None if query.conversation is None else parse_conversation(query.conversation).key
        is_whole = query.table == "conversations"
        if is_whole and query.after is not None:
            raise InvalidInput("conversations are exported whole, so there is no `after` for them")
        if not is_whole and (query.scores or query.metadata):
            raise InvalidInput("scores and metadata choose only in the table `conversations`")
        self._table = Conversations() if is_whole else table_named(query.table, core.views)
        wanted = EventFilter.of(query.project, self._table.types, key, query.user)
        has_text = "cost" not in self._table.columns
        restates = has_text and query.after is not None
        self._selection = replace(wanted, attachments=has_text, restates=restates, bulk_deltas=True)
        self._reader = EventReader(core.log, self._selection, query.after)
        self._format = format_named(query.format, self._table.columns)
        self.media_type = self._format.media_type
        self._ends: list[int] = []
        self._rows = 0
        self._damaged: dict[str, str] = {}
        self._erasures: list[RecordedEvent] = []

    @property
    def result(self) -> ExportResult:
        """What has been written so far."""
        return ExportResult(
            self._rows, str(self._reader.cursor), self._damaged, len(self._erasures)
        )

    async def start(self, actor: str) -> Self:
        """Fix where the export ends, and record it in a way that names no user."""
        query = self._query
        owned = await self._choose(self._table) if isinstance(self._table, Conversations) else None
        self._ends = await self._reader.ends()
        if (user := self._selection.user) is not None:
            aliased = await self._core.views.read_fresh("history", aliased_to, key_of(user))
            theirs = frozenset([*map(str, aliased), *await erased_of(self._core.vault, user)])
            self._selection = replace(self._selection, aliased=theirs)
            self._reader = EventReader(self._core.log, self._selection, query.after)
        if query.conversation is not None and owned is None:
            log = self._core.log
            threads = await opened_in(log, log.address(parse_conversation(query.conversation)))
            self._selection = replace(self._selection, threads=frozenset(t.key for t in threads))
            self._reader = EventReader(log, self._selection, query.after)
        if owned is None and user is not None and query.after is query.conversation is None:
            owned = await self._core.views.conversations_of(user)
        if owned is not None:
            owned = [each for each in owned if self._is_selected(each)]
            self._reader = ConversationReader(self._core.log, self._selection, owned)
        if "cost" in self._table.columns:
            await self._core.catch_up.reach_end(["history"])
            stopped = await self._core.views.read_stale("history", quarantined)
            ours = (each for each in stopped if self._is_ours(each["subject"]))
            self._damaged = {each["subject"]: each["cause"] for each in ours}
        await self._note_losses(owned)
        details = {
            "format": query.format,
            "table": query.table,
            "project": query.project,
            "conversation_key": self._selection.key,
            "of_one_user": query.user is not None,
            "since": query.since and query.since.isoformat(),
            "until": query.until and query.until.isoformat(),
            "after": query.after,
        }
        await self._core.record_act(actor, "ledger.exported", details, done=False)
        return self

    async def chunks(self, on_progress: OnProgress | None = None) -> AsyncGenerator[bytes]:
        """The bytes of the file."""
        async with aclosing(self._batches(on_progress)) as batches:
            async for events in batches:
                if rows := self._in_period(await self._table.rows(events)):
                    self._rows += len(rows)
                    yield await asyncio.to_thread(self._format.write, rows)
        if self._erasures:
            yield self._format.write(await self._erasure_rows())
        yield self._format.finish()

    async def write(
        self, to: str | PathLike[str] | IO[bytes], on_progress: OnProgress | None
    ) -> None:
        """Write to an open file, or to a path, which gets the whole file or stays as it was."""
        with atomic_write(Path(to)) if isinstance(to, str | PathLike) else nullcontext(to) as file:
            async with aclosing(self.chunks(on_progress)) as chunks:
                async for chunk in chunks:
                    await asyncio.to_thread(file.write, chunk)
            await asyncio.to_thread(file.flush)

    async def _choose(self, table: Conversations) -> list[ConversationId]:
        query = self._query
        bounds, labels = [*map(ScoreBound.parse, query.scores)], check_labels(query.metadata)
        period = query.since, query.until
        which = ConversationQuery(query.project, None, *period, metadata=labels, removed=False)
        which = replace(which, threads=query.conversation is not None)  # Only if one is named.
        keys = None if self._selection.key is None else [self._selection.key]
        if keys is None and (user := self._selection.user) is not None:
            theirs = await self._core.views.conversations_of(user)
            keys = None if theirs is None or len(theirs) > _FEW else [each.key for each in theirs]
        table.branches = await self._core.views.read_fresh(
            "history", active_branches, which, keys, bounds, self._core.log.keyring
        )
        return [*map(ConversationId.parse, table.branches)]

    async def _batches(self, on_progress: OnProgress | None) -> AsyncGenerator[list[RecordedEvent]]:
        start = sum(mark.behind for mark in self._reader.cursor.marks)
        batch: list[RecordedEvent] = []
        count = size = 0
        async with aclosing(self._reader.read(self._ends)) as steps:
            async for event, cursor in steps:
                if event is None and on_progress:
                    on_progress(sum(m.seq for m in cursor.marks) - start, sum(self._ends) - start)
                if event is not None and self._takes(event):
                    batch.append(event)
                    deltas = event.deltas if isinstance(event, AfterDeltas) else []
                    count, size = count + 1 + len(deltas), size + len(encode([event.data, deltas]))
                if count >= self._format.batch_events or size >= _BATCH_BYTES:
                    yield batch
                    batch, count, size = [], 0, 0
        yield batch

    async def _note_losses(self, owned: list[ConversationId] | None) -> None:
        """Add to `damaged` the commits that are gone, since a reader would not notice those."""
        query, losses = self._query, self._core.store.losses
        if query.conversation is not None:
            owned = [parse_conversation(query.conversation)]
        await map_concurrently(self._look_for_loss, owned or ())
        with suppress(ViewUnavailable):
            is_whole = query.after is None and owned is None
            damage = await (losses.inspect() if is_whole else losses.known())
            for subject, cause in damage.within(None, query.user).causes():
                if self._is_ours(subject):
                    self._damaged[subject] = cause

    async def _look_for_loss(self, conversation: ConversationId) -> None:
        with suppress(Damaged):  # It is then among the known losses.
            await self._core.views.require_whole(conversation)

    def _is_selected(self, conversation: ConversationId) -> bool:
        selection, subject = self._selection, self._core.log.address(conversation).subject
        return selection.has_subject(subject) and selection.has_conversation(str(conversation))

    def _is_ours(self, subject: str) -> bool:
        """Damage to a stream, which has no dots in its name, may touch any conversation."""
        return "." not in subject or self._selection.has_subject(subject)

    async def _erasure_rows(self) -> list[Row]:
        """A row for each erasure since the cursor, whatever the table and the period."""
        if self._table.types is None:
            return await self._table.rows(self._erasures)
        blank = dict.fromkeys(self._table.columns) | {"status": "erased"}
        return [blank | {"conversation": e.key, "created_at": e.time} for e in self._erasures]

    def _takes(self, event: RecordedEvent) -> bool:
        if event.type == DAMAGED:
            self._damaged.setdefault(event.data["subject"], event.data["cause"])
        if event.type == "conversation.erased" and self._query.after:
            self._erasures.append(event)
            return False
        if (types := self._table.types) is not None and event.type not in types:
            return False
        return self._selection.has_conversation(event.conversation)

    def _in_period(self, rows: list[Row]) -> list[Row]:
        """Whole conversations were chosen by their messages' times already."""
        query = self._query
        if query.since is query.until is None or query.table == "conversations":
            return rows
        since = time_value(query.since or datetime.min)  # noqa: DTZ901 (as stored)
        until = time_value(query.until or datetime.max)  # noqa: DTZ901
        return [row for row in rows if since <= time_value(self._table.time_of(row)) < until]
