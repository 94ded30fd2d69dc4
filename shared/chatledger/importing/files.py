"""Reading a file or a zip as a stream of conversations, each in the format its fields show.

A record may nest 128 levels deep, and its messages 64. The first record in a known format must be
among a file's first 1,000.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from pydantic import ValidationError

from chatledger.domain.transcripts import Transcript
from chatledger.domain.values import Json
from chatledger.errors import InvalidInput, TooLarge
from chatledger.importing.chatgpt import read_chatgpt
from chatledger.importing.claude import read_claude
from chatledger.importing.openai_chat import read_chat, read_preference
from chatledger.importing.sharegpt import read_sharegpt
from chatledger.importing.splitting import Piece, UnknownFormat, parse, split
from chatledger.importing.transcripts import SessionNamer

MAX_UNKNOWN_RECORDS = 1000
"""A file is in no known format if this many records pass before one is recognised."""


MAX_UNPACKED_BYTES = 8 * 2**30

_EXPORTED = re.compile(r"conversations(-\d+)?\.json")
_JSON = re.compile(r"[^.].*\.jsonl?", re.IGNORECASE)
_ENCRYPTED = 0x1


_CHUNK_BYTES = 2**18

OnProgress = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class Imported:
    """A conversation, where it stood, and a count by kind of what it could not hold."""

    transcript: Transcript
    where: str
    left_out: Counter[str]


@dataclass(frozen=True, slots=True)
class BadRecord:
    """A record that could not be read. The records around it are unaffected."""

    where: str
    cause: str


@dataclass(frozen=True, slots=True)
class EmptyRecord:
    """A chat that was opened and never used. Exports are full of them, so it is no fault."""

    where: str


ImportOutcome = Imported | BadRecord | EmptyRecord


def read_file(
    path: str | PathLike[str], on_progress: OnProgress | None = None
) -> Iterator[Imported | BadRecord]:
    """Each record of the file, in order, in memory that does not grow with the file.

    `on_progress` gets the bytes done and the bytes in all; for a zip, unpacked bytes.
    Raises InvalidInput, before it yields anything, if the file is in no known format.
    """
    path, skipped = Path(path), Counter[str]()
    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}") from None
    with file, closing(SessionNamer()) as sessions:
        if file.peek().startswith((b"PK\3\4", b"PK\5\6")):
            outcomes = _read_zip(path.name, file, sessions, on_progress, skipped)
        else:
            chunks = _Progress(path.stat().st_size, on_progress).chunks(file)
            outcomes = _read_records(path.name, chunks, sessions)
        yield from _with_skipped_counts(skipped, outcomes)


@dataclass(slots=True)
class _Progress:
    total: int
    report: OnProgress | None
    done: int = 0

    def chunks(self, file: IO[bytes]) -> Iterator[bytes]:
        while chunk := file.read(_CHUNK_BYTES):
            self.done += len(chunk)
            if self.report:
                self.report(self.done, max(self.done, self.total))  # A pipe has no size.
            yield chunk


def _read_zip(
    name: str,
    file: IO[bytes],
    sessions: SessionNamer,
    on_progress: OnProgress | None,
    skipped: Counter[str],
) -> Iterator[ImportOutcome]:
    try:
        archive = ZipFile(file)
    except (BadZipFile, NotImplementedError, ValueError):
        raise UnknownFormat(name, "a zip that is damaged or cut short") from None
    members = _conversation_members(name, archive)
    files = sum(not member.is_dir() for member in archive.infolist())
    skipped["other files in the zip"] = files - len(members)
    progress = _Progress(sum(member.file_size for member in members), on_progress)
    unknown: list[BadRecord] = []
    for member in members:
        try:
            with archive.open(member) as stream:
                yield from _read_records(member.filename, progress.chunks(stream), sessions)
        except UnknownFormat as error:
            unknown.append(BadRecord(name, str(error)))
        except (BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error) as error:
            yield BadRecord(member.filename, f"the zip is damaged: {error}")
    if len(unknown) == len(members):
        raise InvalidInput(f"{name}, {unknown[0].cause}")
    yield from unknown


def _conversation_members(name: str, archive: ZipFile) -> list[ZipInfo]:
    """An export's own files if it has them, since its other JSON is settings and uploads."""
    members = _named(_EXPORTED, archive) or _named(_JSON, archive)
    if not members:
        raise UnknownFormat(name, f"a zip with no JSON file, only {archive.namelist()!r:.200}")
    # zipfile never reads past a member's stated size, so a false one cannot pass this limit.
    size = sum(member.file_size for member in members)
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(f"{name} unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
    for member in members:
        if member.flag_bits & _ENCRYPTED:
            raise InvalidInput(f"{name} needs a password: unpack it first")
        # For other methods, zipfile does not bound what a single read unpacks.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InvalidInput(f"{name} is not compressed with deflate: unpack it first")
    return members


def _named(pattern: re.Pattern[str], archive: ZipFile) -> list[ZipInfo]:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    return [member for member in members if pattern.fullmatch(PurePosixPath(member.filename).name)]


def _with_skipped_counts(
    skipped: Counter[str], outcomes: Iterable[ImportOutcome]
) -> Iterator[Imported | BadRecord]:
    """Add what belongs to no conversation to the count of a neighbouring one."""
    held: Imported | None = None
    uncounted: EmptyRecord | None = None
    for outcome in outcomes:
        if isinstance(outcome, EmptyRecord):
            skipped["empty conversations"] += 1
            uncounted = outcome
        else:
            if held:
                yield held
            held = outcome if isinstance(outcome, Imported) else None
            if isinstance(outcome, BadRecord):
                yield outcome
        if held and skipped:
            held.left_out.update(+skipped)
            skipped.clear()
    if held:
        yield held
    elif uncounted and (count := skipped["empty conversations"]):
        yield BadRecord(uncounted.where, f"no messages (empty conversations up to here: {count})")


RecordReader = Callable[[Json, SessionNamer, Counter[str]], Transcript | None]

_READERS: dict[str, RecordReader] = {
    "mapping": read_chatgpt,
    "chat_messages": read_claude,
    "messages": read_chat,
    "conversations": read_sharegpt,
    "preferred_output": read_preference,
}


@dataclass(frozen=True, slots=True)
class _UnknownRecord:
    """A record in no known format."""

    where: str
    found: str


def _read_records(
    name: str, chunks: Iterator[bytes], sessions: SessionNamer
) -> Iterator[ImportOutcome]:
    """Every record of one file. If none is recognised, it raises before it yields anything."""
    outcomes = (_read(where, piece, sessions) for where, piece in split(name, chunks))
    unknown: list[_UnknownRecord] = []
    for first in islice(outcomes, MAX_UNKNOWN_RECORDS):
        if isinstance(first, _UnknownRecord):
            unknown.append(first)
            continue
        for outcome in chain(unknown, [first], outcomes):
            if isinstance(outcome, _UnknownRecord):
                yield BadRecord(
                    outcome.where, f"expected a conversation, but found {outcome.found}"
                )
            else:
                yield outcome
        return
    found = f"{unknown[0].found} (at {unknown[0].where})" if unknown else "that it is empty"
    raise UnknownFormat(name, found)


def _read(where: str, piece: Piece, sessions: SessionNamer) -> ImportOutcome | _UnknownRecord:
    if isinstance(piece, InvalidInput):
        return BadRecord(where, str(piece))
    try:
        record, halves = parse(piece)
    except InvalidInput as error:
        return _UnknownRecord(where, str(error))
    if not isinstance(record, dict):
        return _UnknownRecord(
            where, f"JSON that is not an object: {piece[:30].decode(errors='replace')!r}"
        )
    reader = next((reader for field, reader in _READERS.items() if field in record), None)
    if reader is None:
        return _UnknownRecord(
            where, f'an object with no "messages", only the fields {list(record)!r:.200}'
        )
    # An app cuts snippets in mid-emoji, and its user cannot mend that. Other files are exact.
    if halves and reader not in (read_chatgpt, read_claude):
        return BadRecord(where, "the record holds half of a surrogate pair, which is not text")
    left_out = Counter({"halves of surrogate pairs, replaced by U+FFFD": halves})
    try:
        transcript = reader(record, sessions, left_out)
    except InvalidInput as error:
        return BadRecord(where, str(error))
    except ValidationError as error:
        return BadRecord(where, _cause(error))
    return Imported(transcript, where, +left_out) if transcript else EmptyRecord(where)


def _cause(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    path = ".".join(map(str, first["loc"]))
    problem = "Input should be an object" if first["type"] == "model_type" else first["msg"]
    return f"{path!r:.200}: {problem}"
