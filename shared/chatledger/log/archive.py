"""Archive segments: a run of one conversation's records, in a file that is named by its hash."""

import asyncio
import gzip
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from fsspec import AbstractFileSystem, url_to_fs

from chatledger.domain.events import ConversationArchived
from chatledger.domain.ids import new_id
from chatledger.errors import ArchiveUnavailable, InvalidInput, Misconfigured
from chatledger.log.commit import PortableRecord, Record
from chatledger.settings import Settings

Found = dict[str, list[str]]
"""The paths of a conversation's files, by location."""


class Segments:
    """The files, on a path or at any fsspec URL."""

    def __init__(self, settings: Settings) -> None:
        self.home = settings.archive_url or str(
            settings.data_dir.expanduser().absolute() / "archive"
        )

    @staticmethod
    def location(given: str) -> str:
        """A place as a marker may name it: for any process, and with no password in it."""
        if "://" not in given:
            return str(Path(given).expanduser().absolute())
        if urlsplit(given).password:
            raise InvalidInput("a URL with a password belongs in CHATLEDGER_ARCHIVE_URL")
        return given

    async def write(self, key: str, records: Sequence[PortableRecord], location: str | None) -> str:
        """Store a segment durably, read it back, and return its hash."""
        return await asyncio.to_thread(self._write, key, records, location or self.home)

    async def read(self, marker: Record, event: ConversationArchived) -> list[PortableRecord]:
        """The records that a marker stands for."""
        data = await self.read_file(marker, event)
        decoder = msgspec.json.Decoder(PortableRecord)
        return await asyncio.to_thread(lambda: decoder.decode_lines(gzip.decompress(data)))

    async def read_file(self, marker: Record, event: ConversationArchived) -> bytes:
        """The file that a marker names, checked against its hash."""
        for location in self._locations(event.location):
            with suppress(FileNotFoundError):
                data = await asyncio.to_thread(_read, location, marker.key, event.sha256)
                if hashlib.sha256(data).hexdigest() != event.sha256:
                    raise marker.damaged("names an archive that does not match its hash")
                return data
        raise marker.damaged(f"names the archive {event.sha256}, which is not in its place")

    async def write_file(self, key: str, data: bytes) -> str:
        """Put back a file that `read_file` gave."""
        return await asyncio.to_thread(_store, self.home, key, data)

    async def find(self, key: str, elsewhere: Sequence[str | None]) -> Found:
        """Every file of a conversation, also one that no marker names."""
        places = {place for other in (None, *elsewhere) for place in self._locations(other)}
        found = {place: await asyncio.to_thread(_find, place, key) for place in places}
        return {place: paths for place, paths in found.items() if paths}

    async def delete(self, key: str, found: Found) -> None:
        """Delete the files that `find` gave, and none that has come since."""
        for place, paths in found.items():
            await asyncio.to_thread(_delete, place, key, paths)

    async def discard(self, key: str, name: str, location: str | None) -> None:
        """Delete a file that no marker names."""
        files, folder = _folder(location or self.home, key)
        with suppress(OSError):
            await asyncio.to_thread(files.rm_file, f"{folder}/{name}.jsonl.gz")

    def _locations(self, named: str | None) -> list[str]:
        return [self.home, named] if named else [self.home]

    def _write(self, key: str, records: Sequence[PortableRecord], location: str) -> str:
        data = gzip.compress(msgspec.json.Encoder().encode_lines(records), 6, mtime=0)
        name = _store(location, key, data)
        if _read(location, key, name) != data:
            raise ArchiveUnavailable("an archive did not read back as it was written")
        return name


def _store(location: str, key: str, data: bytes) -> str:
    files, folder = _folder(location, key)
    name = hashlib.sha256(data).hexdigest()
    partial = f"{folder}/{new_id()}.part"
    try:
        files.makedirs(folder, exist_ok=True)
        files.pipe_file(partial, data)
        files.mv(partial, path := f"{folder}/{name}.jsonl.gz")
        if getattr(files, "local_file", False):  # The log's copy is about to be shredded.
            for each in (path, folder, folder.rpartition("/")[0]):
                _flush(each)
    except OSError as error:
        raise ArchiveUnavailable(f"cannot write an archive: {error}") from None
    return name


def _read(location: str, key: str, name: str) -> bytes:
    files, folder = _folder(location, key)
    try:
        return bytes(files.cat_file(f"{folder}/{name}.jsonl.gz"))
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ArchiveUnavailable(f"cannot read an archive: {error}") from None


def _find(location: str, key: str) -> list[str]:
    files, folder = _folder(location, key)
    try:
        return list(files.find(folder))
    except OSError as error:
        raise ArchiveUnavailable(f"cannot list an archive: {error}") from None


def _delete(location: str, key: str, paths: list[str]) -> None:
    files, folder = _folder(location, key)
    try:
        for path in paths:
            with suppress(FileNotFoundError):
                files.rm_file(path)
    except OSError as error:
        raise ArchiveUnavailable(f"cannot delete an archive: {error}") from None
    with suppress(OSError):
        files.rmdir(folder)


def _folder(location: str, key: str) -> tuple[AbstractFileSystem, str]:
    try:
        files, root = url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise Misconfigured(f"cannot use the archive's location: {error}") from None
    return files, f"{root.rstrip('/')}/{key}"


def _flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
