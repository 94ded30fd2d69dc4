"""Backing up a running ledger to a zip of records, blobs and archives, and reading that zip.

Whatever deletes a message first appends one that makes up for it: an archive marker, a tombstone,
or a newer vault item. So the streams are read on, round after round, until one meets no gap.
"""

import asyncio
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from chatledger.core import Core
from chatledger.custody.orders import ErasedConversation
from chatledger.custody.restore_list import BATCHES
from chatledger.domain.attachments import hash_of
from chatledger.domain.ids import new_id
from chatledger.domain.values import encode
from chatledger.errors import InvalidInput, Unavailable, UpgradeNeeded
from chatledger.log.address import VAULT, Address, is_key_in, partition_address
from chatledger.log.attachments import AttachmentStore, may_name_attachments
from chatledger.log.blobs import POINTER_PREFIX, blob_chunks
from chatledger.log.commit import Damaged, Record
from chatledger.log.damage import ReadError
from chatledger.log.log import Log
from chatledger.log.restore import BackupRecord
from chatledger.log.signers import EXPOSED_KEY, ROSTER
from chatledger.log.streams import last_sequence
from chatledger.log.vault import item_subject
from chatledger.support.files import atomic_write
from chatledger.views.runner.rebuild import OnProgress

FORMAT = 1
_MOST_ROUNDS = 100
_UNREADABLE = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError, zlib.error)
_MANIFEST = "manifest.json"
_ARCHIVE = re.compile(r"archives/([0-9a-f]{32})/[0-9a-f]{64}\.jsonl\.gz")
_SECRET_KINDS = ("secret", "sessions", "code")
"""What signs logins and tokens, the sessions, and login links."""


class BackupManifest(msgspec.Struct, frozen=True, kw_only=True):
    """What a backup holds. It is written last."""

    format: int = FORMAT
    time: datetime
    partitions: Annotated[int, msgspec.Meta(ge=1, le=256)]
    commits: int
    members: int
    missing: int
    """How many records, blobs and archives the log named, and could not give."""
    erased: list[ErasedConversation]
    """The conversations whose tombstones it holds."""
    archives: int = 0
    forged: int = 0
    """How many tombstones were left out, because the ledger had not written them."""


async def back_up(
    core: Core, file: str | Path, actor: str, on_progress: OnProgress | None
) -> BackupManifest:
    """Write the file and record that. If the copy is not complete, it stays and this raises."""
    async with core.trimmer.all_settled():
        made = await write_backup(core.log, Path(file), on_progress)
        damage = await core.store.losses.inspect()
        outcome = f"{file} holds only what could be read"
        details = {"commits": made.commits, "secrets": False}  # Those of release 0.1.0 held them.
        await core.record_job(actor, "ledger.backed_up", details, damage, outcome)
    return made


class BackupReader:
    """Reads the zip, a member at a time. Its methods block."""

    def __init__(self, archive: ZipFile) -> None:
        """Read every member against its checksum, and count them against the manifest."""
        self._zip = archive
        data = archive.read(_MANIFEST)
        if (found := msgspec.json.decode(data, type=_Format).format) > FORMAT:
            raise UpgradeNeeded(f"upgrade needed: the backup has format {found}, not {FORMAT}")
        self.manifest = msgspec.json.decode(data, type=BackupManifest)
        sizes = [len(page) for page in self.pages("log")]
        others = (self.pages("blobs"), self.pages("vault"), self.archives())
        members = len(sizes) + sum(1 for each in others for _ in each)
        if (members, sum(sizes)) != (self.manifest.members, self.manifest.commits):
            raise BadZipFile("it does not hold what its manifest lists")

    def pages(self, folder: str) -> Iterator[list[BackupRecord]]:
        """The pages of `log`, `blobs` or `vault`, in order."""
        decoder = msgspec.json.Decoder(BackupRecord)
        for name in sorted(self._zip.namelist()):
            if name.startswith(f"{folder}/"):
                yield decoder.decode_lines(self._zip.read(name))

    def archives(self) -> Iterator[tuple[str, bytes]]:
        """Each archive, with the key of its conversation."""
        for name in self._zip.namelist():
            if found := _ARCHIVE.fullmatch(name):
                yield found[1], self._zip.read(name)


@contextmanager
def reading_backup(path: Path) -> Iterator[BackupReader]:
    """The reader of a file, all of which has been checked."""
    with ExitStack() as stack:
        try:
            reader = BackupReader(stack.enter_context(ZipFile(path)))
        except _UNREADABLE as error:
            raise InvalidInput(f"{path} is not a whole backup: {error}") from None
        yield reader


def is_secret(subject: str) -> bool:
    """Whether an item of the vault helps to log in. No backup or restore takes it."""
    return subject.split(".")[1] in _SECRET_KINDS


class _Format(msgspec.Struct):
    format: int


async def write_backup(log: Log, path: Path, on_progress: OnProgress | None) -> BackupManifest:
    """Write a private file, which gets its name only once it is whole and on disk."""
    if await asyncio.to_thread(path.exists):
        raise InvalidInput(f"{path} exists: a backup never replaces a file")
    try:
        with (
            atomic_write(path) as file,
            ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            return await _Copier(log, archive, on_progress).copy()
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None


def _is_backed_up(item: Record) -> bool:
    """Not secrets, an exposed key that was made again, the unchecked roster, or the list."""
    apart = item_subject(*EXPOSED_KEY), item_subject(*ROSTER), item_subject(BATCHES, BATCHES)
    return not is_secret(item.subject) and item.subject not in apart


class _Copier:
    """Copies the streams into a zip."""

    def __init__(self, log: Log, archive: ZipFile, on_progress: OnProgress | None) -> None:
        self._log = log
        self._zip = archive
        self._on_progress = on_progress
        self._reached: Counter[Address] = Counter()
        self._ends: dict[Address, int] = {}
        self._commits = self._missing = self._forged = 0
        self._whole = True
        self._skipped: list[ReadError] = []
        self._erased: list[ErasedConversation] = []
        self._attachments: set[tuple[str, str]] = set()
        self._leaving: set[str] = set()
        """Subjects that lost a commit as it was copied. Their marker or tombstone is to come."""

    async def copy(self) -> BackupManifest:
        """Copy in rounds until one meets no gap, and end with the manifest."""
        for _ in range(_MOST_ROUNDS):
            if await self._copy_new():
                roster = encode(await self._log.signers.refresh())
                await self._add("vault", [Record(item_subject(*ROSTER), 0, new_id(), roster)])
                self._zip.writestr(_MANIFEST, encode(manifest := self._manifest()))
                return manifest
        raise Unavailable("the ledger is deleting faster than it can be copied: try again later")

    async def _copy_new(self) -> bool:
        """Copy what is new. True if nothing had gone. A key is older than its commits."""
        self._whole = True
        for partition in self._log.partitions:
            self._ends[partition_address(partition)] = await self._log.length(partition)
        for address in map(partition_address, self._log.partitions):
            await self._copy_stream(address)
        self._ends[VAULT] = await last_sequence(self._log.connection, VAULT.stream)
        await self._copy_stream(VAULT)
        return self._whole

    def _manifest(self) -> BackupManifest:
        return BackupManifest(
            time=datetime.now(UTC),
            partitions=self._log.layout.partitions,
            commits=self._commits,
            members=len(self._zip.filelist),
            missing=self._missing + sum(gap.last - gap.seq + 1 for gap in self._skipped),
            erased=self._erased,
            archives=sum(name.startswith("archives/") for name in self._zip.namelist()),
            forged=self._forged,
        )

    async def _copy_stream(self, address: Address) -> None:
        after, through, seen = self._reached[address], self._ends[address], 0
        async for page in self._log.scan(address, after, through, self._skipped):
            seen += len(page)
            if address == VAULT:
                await self._add("vault", [each for each in page if _is_backed_up(each)])
            else:
                kept = [record for record in page if await self._take(address, record)]
                self._commits += len(kept)
                await self._add(f"log/{address.partition}", kept)
            self._reached[address] = page[-1].seq
            if self._on_progress:
                self._on_progress(self._reached.total(), sum(self._ends.values()))
        self._reached[address] = through
        self._whole &= seen == through - after

    async def _take(self, partition: Address, record: Record) -> bool:
        """Copy what the record points to. False if the record is to be left out."""
        if record.is_tombstone:
            if not await self._log.is_erasure(record):  # A restore would take it for a true one.
                self._forged += 1
                return False
            if is_key_in(partition.partition, self._log.layout.partitions, record.key):
                self._erased.append(ErasedConversation(record.subject.split(".")[2], record.key))
            return True
        try:
            if await self._copy_archive(record) or record.is_redaction:
                self._leaving.discard(record.subject)
            if record.subject in self._leaving:
                return False
            if record.body.startswith(POINTER_PREFIX):
                await self._add("blobs", await blob_chunks(self._log.connection, record))
            if may_name_attachments(record):
                await self._copy_attachments(record)
        except Damaged:
            if await self._log.is_being_removed(record):
                self._leaving.add(record.subject)
                self._whole = False
                return False
            self._missing += 1
        with suppress(Damaged):
            record.parse_header()  # Raises for a newer format, now that its blob is safe.
        return True

    async def _copy_attachments(self, record: Record) -> None:
        commit = await self._log.open(record)
        for reference in commit.attachments:
            if (name := (record.key, hash_of(reference))) not in self._attachments:
                chunks = await AttachmentStore.of(self._log, commit).chunks(reference)
                await self._add("blobs", chunks)
                self._attachments.add(name)
                self._whole &= bool(chunks)  # Else its archive's marker is to come.

    async def _copy_archive(self, record: Record) -> bool:
        """Whether the record is a marker."""
        may_be = b'"conversation.archived"' in record.body or record.is_sealed
        if record.body.startswith(POINTER_PREFIX):  # Only a marker with attachments is so large.
            may_be = may_name_attachments(record)
        if not may_be:
            return False
        try:
            marker = (await self._log.open(record)).archive
        except Damaged:  # It is copied as it is.
            return False
        if marker is not None:
            self._attachments.update((record.key, each) for each in marker.attachments or ())
            for name in (marker.sha256, *(marker.attachments or {}).values()):
                data = await self._log.segments.read_file(record, marker.for_file(name))
                member = f"archives/{record.key}/{name}.jsonl.gz"
                await asyncio.to_thread(self._zip.writestr, member, data)
        return marker is not None

    async def _add(self, folder: str, records: list[Record]) -> None:
        """Add messages of `log/<partition>`, `blobs` or `vault`, in their stream's order."""
        if copies := [BackupRecord(each.subject, each.header, each.body) for each in records]:
            member = f"{folder}/{len(self._zip.filelist):09}.jsonl"
            lines = msgspec.json.Encoder().encode_lines(copies)
            await asyncio.to_thread(self._zip.writestr, member, lines)
