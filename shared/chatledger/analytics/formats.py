"""The file formats of an export: JSON Lines, CSV and Parquet."""

import codecs
import csv
import io
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import PurePath
from typing import Any, Literal, Protocol

import msgspec

from chatledger.analytics.tables import Columns, ColumnType
from chatledger.domain.values import encode, one_line
from chatledger.errors import InvalidInput, Misconfigured
from chatledger.views.sql.bulk import Row

FormatName = Literal["jsonl", "csv", "parquet"]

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
