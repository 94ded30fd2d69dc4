"""One export: a table of the log, from a cursor to where the log ended when it began."""

import asyncio
import codecs
import csv
import io
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from os import PathLike
from pathlib import Path, PurePath
from typing import IO, Any, Literal, Protocol

import msgspec

from chatledger.analytics.fine_tuning import Conversations, ScoreBound, active_branches
from chatledger.analytics.reader import NOTICES, ConversationReader, EventFilter, EventReader
from chatledger.analytics.tables import Columns, ColumnType, TableName, table_named
from chatledger.domain.commands.application import check_labels
from chatledger.domain.ids import ConversationId, key_of, parse_conversation
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json, encode, one_line
from chatledger.errors import InvalidInput, Misconfigured, ViewUnavailable
from chatledger.log.commit import Damaged
from chatledger.log.log import Log
from chatledger.support.files import atomic_write
from chatledger.support.tasks import map_concurrently
from chatledger.views.history.monitoring import aliased_to, quarantined
from chatledger.views.history.queries import ConversationQuery
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.bulk import Row
from chatledger.views.sql.column_values import time_value

FormatName = Literal["jsonl", "csv", "parquet"]

_FEW = 10_000
"""So many keys fit in one SQL statement."""
_BATCH_BYTES = 4 * 2**20
_BY_SUFFIX = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".zip": "bundle",
    ".html": "html",
}
_NOT_WRITTEN = (".json", ".tsv", ".xls", ".xlsx", ".gz", ".bz2", ".xz", ".zst")

# Spreadsheets skip blanks before a formula, and East Asian ones take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]").match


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


class Format(Protocol):
    """One file that is being written."""

    media_type: str
    batch_events: int = 500
    """How many to write at once. Few objects then live long enough to cost a full collection."""

    def write(self, rows: Sequence[Row]) -> bytes:
        """The next bytes."""

    def finish(self) -> bytes:
        """The last bytes."""


def format_for(path: str | PathLike[str], asked: str | None) -> str:
    """The format of the file at `path`: what its name says, or else JSON Lines."""
    suffix = PurePath(path).suffix.lower()
    named = _BY_SUFFIX.get(suffix)
    if asked is None and suffix in _NOT_WRITTEN:
        raise InvalidInput(
            f"an export is never a {suffix} file: end its name in {', '.join(_BY_SUFFIX)}, "
            "or give the format"
        )
    if asked and named and asked != named:
        raise InvalidInput(f"the format is {asked}, but a {suffix} file is {named}: change one")
    return asked or named or "jsonl"


def format_named(name: FormatName, columns: Columns) -> Format:
    """A new file of this format."""
    match name:
        case "jsonl":
            return JsonLines()
        case "csv":
            return Csv(columns)
        case "parquet":
            return Parquet(columns)
    raise InvalidInput(f"format must be jsonl, csv or parquet, not {name!r}")


class JsonLines(Format):
    """An object on each line."""

    media_type = "application/x-ndjson"

    def write(self, rows: Sequence[Row]) -> bytes:
        return one_line(msgspec.json.Encoder().encode_lines(rows))

    def finish(self) -> bytes:
        return b""


class Csv(Format):
    """For spreadsheets: UTF-8 that says so, and an apostrophe before what could be a formula."""

    media_type = "text/csv; charset=utf-8"

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._heading = codecs.BOM_UTF8 + ",".join(columns).encode() + b"\r\n"

    def write(self, rows: Sequence[Row]) -> bytes:
        text, columns = io.StringIO(), self._columns.items()
        cells = ([_csv_cell(row.get(name), kind) for name, kind in columns] for row in rows)
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
        heading, self._heading = self._heading, b""
        return heading + text.getvalue().encode()

    def finish(self) -> bytes:
        return self._heading


def _csv_cell(value: Any, kind: ColumnType) -> Any:
    if value is None or kind in ("integer", "number"):
        return value
    if kind == "time":
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    text = encode(value).decode() if kind == "json" else value.replace("\0", "\ufffd")
    return f"'{text}" if _FORMULA(text) else text


class Parquet(Format):
    """A row group for each batch. The schema does not depend on the rows."""

    media_type = "application/vnd.apache.parquet"
    batch_events = 10_000

    def __init__(self, columns: Columns) -> None:
        try:
            import pyarrow.parquet
        except ModuleNotFoundError:
            raise Misconfigured("Parquet needs the `parquet` extra of chatledger") from None
        types = {
            "text": pyarrow.string(),
            "json": pyarrow.string(),
            "integer": pyarrow.int64(),
            "number": pyarrow.float64(),
            "time": pyarrow.timestamp("us", "UTC"),
        }
        self._json = [name for name, kind in columns.items() if kind == "json"]
        self._schema = pyarrow.schema([(name, types[kind]) for name, kind in columns.items()])
        self._table_of = pyarrow.Table.from_pylist
        self._buffer = io.BytesIO()
        self._writer = pyarrow.parquet.ParquetWriter(self._buffer, self._schema, compression="zstd")

    def write(self, rows: Sequence[Row]) -> bytes:
        flat = [row | {name: encode(row.get(name)) for name in self._json} for row in rows]
        self._writer.write_table(self._table_of(flat, self._schema))
        return self._drain()

    def finish(self) -> bytes:
        self._writer.close()
        return self._drain()

    def _drain(self) -> bytes:
        """The writer counts its own offsets, so the buffer can be emptied under it."""
        data = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return data


class Export:
    """Its query is checked at once, so that a refusal comes before the first byte."""

    def __init__(
        self,
        log: Log,
        store: ViewStore,
        catch_up: ViewCatchUp,
        views: ViewReader,
        query: ExportQuery,
    ) -> None:
        self._store, self._catch_up, self._views = store, catch_up, views
        self._log, self._query = log, query
        key = None if query.conversation is None else parse_conversation(query.conversation).key
        is_whole = query.table == "conversations"
        if is_whole and query.after is not None:
            raise InvalidInput("conversations are exported whole, so there is no `after` for them")
        if not is_whole and (query.scores or query.metadata):
            raise InvalidInput("scores and metadata choose only in the table `conversations`")
        self._table = Conversations() if is_whole else table_named(query.table, views)
        self._selection = EventFilter.of(query.project, self._table.types, key, query.user)
        self._selection = replace(self._selection, attachments="cost" not in self._table.columns)
        self._reader = EventReader(log, self._selection, query.after)
        self._format = format_named(query.format, self._table.columns)
        self._ends: list[int] = []
        self._rows = 0
        self._damaged: dict[str, str] = {}

    @property
    def media_type(self) -> str:
        """That of the file."""
        return self._format.media_type

    @property
    def result(self) -> ExportResult:
        """What has been written so far."""
        return ExportResult(self._rows, str(self._reader.cursor), self._damaged)

    async def prepare(self) -> Json:
        """Fix where the export ends. Returns its description, which names no user."""
        query = self._query
        if (user := self._selection.user) is not None:
            aliased = await self._views.read_fresh("history", aliased_to, key_of(user))
            self._selection = replace(self._selection, aliased=frozenset(map(str, aliased)))
            self._reader = EventReader(self._log, self._selection, query.after)
        owned = await self._choose(self._table) if isinstance(self._table, Conversations) else None
        self._ends = await self._reader.ends()
        if owned is None and user is not None and query.after is query.conversation is None:
            owned = await self._views.conversations_of(user)
        if owned is not None:
            owned = [each for each in owned if self._is_selected(each)]
            self._reader = ConversationReader(self._log, self._selection, owned)
        if "cost" in self._table.columns:
            await self._catch_up.reach_end(["history"])
            stopped = await self._views.read_stale("history", quarantined)
            ours = (each for each in stopped if self._is_ours(each["subject"]))
            self._damaged = {each["subject"]: each["cause"] for each in ours}
        await self._note_losses(owned)
        return {
            "format": query.format,
            "table": query.table,
            "project": query.project,
            "conversation_key": self._selection.key,
            "of_one_user": query.user is not None,
            "since": query.since and query.since.isoformat(),
            "until": query.until and query.until.isoformat(),
            "after": query.after,
        }

    async def chunks(self, on_progress: OnProgress | None = None) -> AsyncGenerator[bytes]:
        """The bytes of the file."""
        async with aclosing(self._batches(on_progress)) as batches:
            async for events in batches:
                if rows := self._in_period(await self._table.rows(events)):
                    self._rows += len(rows)
                    yield await asyncio.to_thread(self._format.write, rows)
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
        keys = None if self._selection.key is None else [self._selection.key]
        if keys is None and (user := self._selection.user) is not None:
            theirs = await self._views.conversations_of(user)
            keys = None if theirs is None or len(theirs) > _FEW else [each.key for each in theirs]
        table.branches = await self._views.read_fresh(
            "history", active_branches, which, keys, bounds, self._log.keyring
        )
        return [*map(ConversationId.parse, table.branches)]

    async def _batches(self, on_progress: OnProgress | None) -> AsyncGenerator[list[RecordedEvent]]:
        start = sum(mark.behind for mark in self._reader.cursor.marks)
        batch: list[RecordedEvent] = []
        size = 0
        async with aclosing(self._reader.read(self._ends)) as steps:
            async for event, cursor in steps:
                if event is None and on_progress:
                    on_progress(sum(m.seq for m in cursor.marks) - start, sum(self._ends) - start)
                if event is not None and self._takes(event):
                    batch.append(event)
                    size += len(encode(event.data))
                if len(batch) >= self._format.batch_events or size >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        yield batch

    async def _note_losses(self, owned: list[ConversationId] | None) -> None:
        """Reading shows no commit that is simply gone. A whole export looks for those first."""
        query, losses = self._query, self._store.losses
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
            await self._views.require_whole(conversation)

    def _is_selected(self, conversation: ConversationId) -> bool:
        selection, subject = self._selection, self._log.address(conversation).subject
        return selection.has_subject(subject) and selection.has_conversation(str(conversation))

    def _is_ours(self, subject: str) -> bool:
        """Damage to a stream, which has no dots in its name, may touch any conversation."""
        return "." not in subject or self._selection.has_subject(subject)

    def _takes(self, event: RecordedEvent) -> bool:
        if event.type in NOTICES:
            self._damaged.setdefault(event.data["subject"], event.data["cause"])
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
