"""Moving an embedded ledger to a NATS server or cluster: back up, restore, verify, delete.

The old store waits in the data dir's `moving` folder until the new ledger has been verified.
"""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from pydantic import SecretStr

from chatledger.analytics.cursor import Cursor, PartitionCursor
from chatledger.analytics.feed import saved_cursors
from chatledger.analytics.reader import EventFilter, EventReader
from chatledger.api.restoring import require_multiple, restore
from chatledger.audit.auditor import verify_ledger
from chatledger.audit.seal import Seal, make_seal
from chatledger.custody.backup import write_backup
from chatledger.custody.restore_list import erasure_list
from chatledger.embedded.data_dir import embedded_ledger, forget_external_log, note_external_log
from chatledger.errors import Conflict, InvalidInput, LedgerError, Misconfigured, Quarantined
from chatledger.log.address import VAULT_STREAM
from chatledger.log.archive import Segments
from chatledger.log.log import Log
from chatledger.log.restore import require_restore_complete
from chatledger.log.signers import KEY_FILE
from chatledger.log.streams import last_sequence
from chatledger.settings import Settings, load_settings
from chatledger.support.files import LockFile, atomic_write
from chatledger.views.runner.rebuild import OnProgress
from chatledger.views.runner.verify import remove_stale_scratch
from chatledger.wiring import Parts, open_parts

_STORE = ("views.db", "views.db-wal", "views.db-shm", "nats")
_BACKUP, _PROGRESS = "ledger.zip", "notes.json"
_USER_INFO = re.compile("(?<=://).*@")


@dataclass(frozen=True, slots=True)
class MoveResult:
    """What the new ledger holds, and where its readers go on."""

    conversations: int
    partitions: int
    cursor: str
    """The place in the new log just after what was moved."""
    feeds_resumed: int
    """The named feeds that had read everything, and go on from `cursor`."""
    feeds_restarted: int
    """The others, which start from the first event."""
    archive_url: str | None
    """Where the archives are now, if there are any."""


class _Progress(msgspec.Struct):
    """What a move must remember if it is interrupted."""

    seal: Seal
    feeds: dict[str, bool]
    """Whether each feed, by its key, had read everything."""
    archives: int = 0
    ends: list[int] | None = None
    """Where the restore left each partition, once it is complete."""

    def save(self, staging: Path) -> None:
        with atomic_write(staging / _PROGRESS) as file:
            file.write(msgspec.json.encode(self))


async def move(
    data_dir: str | Path | None = None,
    *,
    settings: Settings | None = None,
    partitions: int | None = None,
    actor: str = "library",
    on_progress: OnProgress | None = None,
) -> MoveResult:
    """Move the embedded ledger of `data_dir` to where `settings` point, and delete the old store.

    If the restore fails, the old ledger is put back. If it is interrupted, run it again.
    """
    target = settings or load_settings()
    if target.nats_url is None:
        raise Misconfigured("set CHATLEDGER_NATS_URL or --nats-url to where the ledger is to go")
    source = _source_settings(Path(data_dir or target.data_dir), target)
    staging = source.data_dir / "moving"
    if not (staging / "nats").exists() and embedded_ledger(source) is not None:
        with _locked(source):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(mode=0o700)
        await _copy(source, target, staging, partitions, on_progress)
        _set_aside(source, staging)
    elif not (staging / _PROGRESS).exists():
        raise InvalidInput(f"{source.data_dir} holds no embedded ledger to move")
    progress = msgspec.json.decode((staging / _PROGRESS).read_bytes(), type=_Progress)
    _require_archives_can_leave(source, target, progress)

    if progress.ends is None:
        lists = [path for path in map(erasure_list, (source, target)) if path.exists()]
        is_key_given = target.signing_key or target.signing_key_file
        if (source.data_dir / KEY_FILE).exists() and not target.previous_signing_key:
            # It opens the standing redactions, if the target has another key.
            old_key = SecretStr((source.data_dir / KEY_FILE).read_text())
            target = target.model_copy(update={"previous_signing_key": old_key})
        try:
            restored = await restore(
                staging / _BACKUP,
                erasures=lists,
                settings=target,
                partitions=partitions,
                signing_key_file=None if is_key_given else source.data_dir / KEY_FILE,
                actor=actor,
                on_progress=on_progress,
            )
        except LedgerError as error:
            _put_back(source, staging)
            error.args = (f"{error}. The embedded ledger is as it was",)
            raise
        progress.ends = restored.ends
        progress.save(staging)

    async with _opened(target) as parts:
        await _verify(parts, progress.seal, f"The old store is kept in {staging}", on_progress)
        reader = EventReader(parts.log, EventFilter(), None)
        await reader.skip_to_end(progress.ends)
        cursor, cursors = str(reader.cursor), saved_cursors(parts.log.connection)
        resumed = [key for key, is_current in progress.feeds.items() if is_current]
        for key in resumed:
            if await cursors.get(key) == [None]:  # It may have read on since an interruption.
                await cursors.put(key, cursor.encode())
    await asyncio.to_thread(_delete, source, target, staging)
    feeds = len(resumed), len(progress.feeds) - len(resumed)
    archives = _USER_INFO.sub("", Segments(target).home) if progress.archives else None
    return MoveResult(len(progress.seal.heads), len(progress.ends), cursor, *feeds, archives)


def _require_archives_can_leave(source: Settings, target: Settings, progress: _Progress) -> None:
    """An archive is the only copy of its text, so it must not stay in the folder that is left."""
    if progress.archives and _archives_within(target, source.data_dir):
        raise Misconfigured(
            f"the ledger has archives, which would stay behind in {source.data_dir}: set "
            "CHATLEDGER_ARCHIVE_URL to a folder or URL that every service can reach, and run "
            "`chatledger move` again to copy them there. Nothing was deleted"
        )


def _archives_within(settings: Settings, folder: Path) -> bool:
    home = Segments(settings).home.removeprefix("file://")
    return "://" not in home and Path(home).expanduser().resolve().is_relative_to(folder.resolve())


def _source_settings(folder: Path, target: Settings) -> Settings:
    """The target's settings, but for the servers, and for whatever the folder has of its own."""
    folder = folder.expanduser().absolute()
    unset = [name for name in Settings.model_fields if name.startswith("nats_tls_")]
    unset += "nats_url", "nats_credentials_file", "replicas", "redis_url"
    for file, names in {
        "views.db": ("database_url",),
        "archive": ("archive_url",),
        "erasures.jsonl": ("erasure_list",),
    }.items():
        unset += names if (folder / file).exists() else ()
    return target.model_copy(update=dict.fromkeys(unset) | {"data_dir": folder})


@asynccontextmanager
async def _opened(settings: Settings) -> AsyncIterator[Parts]:
    """A ledger that runs no retention or other job that would change it."""
    async with open_parts(settings, None, {}, {}, serving=False, restoring=True) as parts:
        await require_restore_complete(parts.vault)
        yield parts


async def _copy(
    source: Settings,
    target: Settings,
    staging: Path,
    partitions: int | None,
    on_progress: OnProgress | None,
) -> None:
    try:
        async with _opened(source) as parts, parts.trimmer.all_settled():
            log = parts.log
            require_multiple(partitions, log.layout.partitions)
            before = await _lengths(log)
            await _verify(parts, None, "Nothing was moved", on_progress)
            made = await write_backup(log, staging / _BACKUP, on_progress)
            (await parts.store.losses.inspect()).require_none("nothing was moved")
            seal = await make_seal(log, await log.signers.signer(), None)
            progress = _Progress(seal, await _feeds(log), made.archives)
            _require_archives_can_leave(source, target, progress)
            if await _lengths(log) != before:
                raise Conflict("the ledger was written to during the move: stop chatledger first")
    except BaseException:
        shutil.rmtree(staging)
        raise
    progress.save(staging)


async def _lengths(log: Log) -> list[int]:
    vault = await last_sequence(log.connection, VAULT_STREAM)
    return [vault, *[await log.length(partition) for partition in log.partitions]]


async def _feeds(log: Log) -> dict[str, bool]:
    ends = [await log.end(partition) for partition in log.partitions]
    saved, feeds = saved_cursors(log.connection), {}
    keys = await saved.names()
    for key, record in zip(keys, await saved.get(*keys), strict=True):
        marks = (PartitionCursor(),) * len(ends)
        with suppress(LedgerError):
            text = record.body.decode(errors="replace") if record else None
            marks = Cursor.parse(text, log.layout).marks
        feeds[key] = all(mark.behind >= end for mark, end in zip(marks, ends, strict=True))
    return feeds


async def _verify(
    parts: Parts, seal: Seal | None, outcome: str, on_progress: OnProgress | None
) -> None:
    verdict = await verify_ledger(parts, seal, seal.public_key if seal else None, on_progress)
    if verdict.problems:
        first = verdict.problems[0]
        raise Quarantined(
            f"`chatledger verify` fails (problem 1 of {len(verdict.problems):,}: "
            f"{first.conversation}: {first.cause}). {outcome}"
        )


@contextmanager
def _locked(source: Settings) -> Iterator[None]:
    """Nobody uses the embedded server, and nobody can begin to during the block."""
    folder = source.data_dir / "nats"
    with LockFile(folder / "gate.lock") as gate, LockFile(folder / "users.lock") as users:
        gate.acquire()
        if users.is_held_elsewhere():
            raise Conflict(f"a process is using {source.data_dir}: stop it before moving")
        yield


def _set_aside(source: Settings, staging: Path) -> None:
    """From here on no embedded server starts in the data dir."""
    try:
        with _locked(source):
            _rename_store(source.data_dir, staging)
    except Conflict:
        shutil.rmtree(staging)
        raise
    note_external_log(source)


def _put_back(source: Settings, staging: Path) -> None:
    for name in _STORE[:-1]:  # The restore may have begun new views in their place.
        (source.data_dir / name).unlink(missing_ok=True)
    forget_external_log(source)
    _rename_store(staging, source.data_dir)
    shutil.rmtree(staging)


def _rename_store(old: Path, new: Path) -> None:
    for name in _STORE:
        with suppress(FileNotFoundError):
            (old / name).rename(new / name)


def _delete(source: Settings, target: Settings, staging: Path) -> None:
    """Delete every file with text that the new ledger does not use, also behind a link."""
    obsolete = [staging / name for name in (*_STORE, _BACKUP)]
    if not _archives_within(target, archive := source.data_dir / "archive"):
        obsolete.append(archive)
    for path in map(Path.resolve, obsolete):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    remove_stale_scratch(source.data_dir)
    shutil.rmtree(staging)
