"""Read a file or a zip as a stream of conversations."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from chatledger.errors import InvalidInput
from chatledger.importing.archives import conversation_members
from chatledger.importing.outcomes import BadRecord, Empty, Imported, Outcome, UnknownFormat
from chatledger.importing.records import read_records
from chatledger.importing.sessions import Sessions

_CHUNK_BYTES = 2**18

OnProgress = Callable[[int, int], None]


def read_file(
    path: str | PathLike[str], on_progress: OnProgress | None = None
) -> Iterator[Imported | BadRecord]:
    """Each record of the file, in order, in memory that does not grow with the file.

    `on_progress` gets the bytes done and the bytes in all; for a zip, unpacked bytes.
    Raises InvalidInput, before it yields anything, if the file is in no known format.
    """
    path, unread = Path(path), Counter[str]()
    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}") from None
    with file, closing(Sessions()) as sessions:
        if file.peek().startswith((b"PK\3\4", b"PK\5\6")):
            outcomes = _read_zip(path.name, file, sessions, on_progress, unread)
        else:
            chunks = _Progress(path.stat().st_size, on_progress).chunks(file)
            outcomes = read_records(path.name, chunks, sessions)
        yield from _reporting(unread, outcomes)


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
    sessions: Sessions,
    on_progress: OnProgress | None,
    unread: Counter[str],
) -> Iterator[Outcome]:
    try:
        archive = ZipFile(file)
    except (BadZipFile, NotImplementedError, ValueError):
        raise UnknownFormat(name, "a zip that is damaged or cut short") from None
    members = conversation_members(name, archive)
    files = sum(not member.is_dir() for member in archive.infolist())
    unread["other files in the zip"] = files - len(members)
    progress = _Progress(sum(member.file_size for member in members), on_progress)
    unknown: list[BadRecord] = []
    for member in members:
        try:
            with archive.open(member) as stream:
                yield from read_records(member.filename, progress.chunks(stream), sessions)
        except UnknownFormat as error:
            unknown.append(BadRecord(name, str(error)))
        except (BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error) as error:
            yield BadRecord(member.filename, f"the zip is damaged: {error}")
    if len(unknown) == len(members):
        raise InvalidInput(f"{name}, {unknown[0].cause}")
    yield from unknown


def _reporting(unread: Counter[str], outcomes: Iterable[Outcome]) -> Iterator[Imported | BadRecord]:
    """Add what belongs to no conversation to the count of a neighbouring one."""
    held: Imported | None = None
    uncounted: Empty | None = None
    for outcome in outcomes:
        if isinstance(outcome, Empty):
            unread["empty conversations"] += 1
            uncounted = outcome
        else:
            if held:
                yield held
            held = outcome if isinstance(outcome, Imported) else None
            if isinstance(outcome, BadRecord):
                yield outcome
        if held and unread:
            held.left_out.update(+unread)
            unread.clear()
    if held:
        yield held
    elif uncounted and (count := unread["empty conversations"]):
        yield BadRecord(uncounted.where, f"no messages (empty conversations up to here: {count})")
