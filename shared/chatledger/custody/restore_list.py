"""The list that a restore takes: the erasures, holds and revocations that no backup may undo.

Whoever acts adds a batch of entries to the vault. Each service copies the batches to a file of JSON
lines, which outlives NATS, and ends that file with the time up to which it is complete.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec.structs import replace

from chatledger.core import Core
from chatledger.custody.orders import ErasedConversation, RedactionOrder
from chatledger.custody.receipts import erased_in_receipt, is_redaction_receipt, read_lines
from chatledger.domain.events import DailyUsage
from chatledger.domain.holds import Hold
from chatledger.domain.ids import key_of, new_id
from chatledger.domain.values import Json, encode
from chatledger.errors import LedgerError, Unavailable
from chatledger.log.address import VAULT_STREAM
from chatledger.log.signing import signer_of
from chatledger.log.vault import VaultItem
from chatledger.settings import Settings
from chatledger.store.rules import SealedRules
from chatledger.support.files import LockFile, make_data_dir

FILE_NAME = "erasures.jsonl"
BATCHES = "listed"
"""The kind of the batches in the vault."""
_BATCH_BYTES = 64 * 2**10
_END_BYTES = 256


class ListedHold(msgspec.Struct, frozen=True, tag="hold.placed"):
    """A hold, as the register has it."""

    hold: Hold


class ListedRelease(msgspec.Struct, frozen=True, tag="hold.released"):
    """The end of a hold."""

    id: str
    reason: str | None
    actor: str


class KeyRevoked(msgspec.Struct, frozen=True, tag="key.revoked"):
    """An API key, by its id."""

    id: str


class AccountRemoved(msgspec.Struct, frozen=True, tag="account.removed"):
    """An account, by its id: the name is personal, and may pass to someone else."""

    id: str


class PasswordChanged(msgspec.Struct, frozen=True, tag="password.changed"):
    """A password that must not work again. Its stamp is no help in guessing it."""

    old_stamp: str


class ProjectReleased(msgspec.Struct, frozen=True, tag="project.released"):
    """A project that was taken from its account."""

    name: str


class RetentionSet(msgspec.Struct, frozen=True, tag="retention.set"):
    """A project's new retention period, or with None, the end of its retention."""

    project: str
    days: Annotated[float, msgspec.Meta(gt=0)] | None
    time: Annotated[datetime, msgspec.Meta(tz=True)]


class UsageKept(msgspec.Struct, frozen=True, tag="usage.kept"):
    """The totals on an erased conversation's tombstone, which an earlier backup lacks."""

    key: str
    usage: list[Json]

    def __post_init__(self) -> None:
        self.totals()

    def __hash__(self) -> int:
        return hash(self.key)

    def totals(self) -> list[DailyUsage]:
        """As a tombstone holds them."""
        return [*map(DailyUsage.model_validate, self.usage)]


class RulesErased(msgspec.Struct, frozen=True, tag="rule.erased"):
    """A standing redaction whose scope was erased, or that an operator let go."""

    id: str


class ListEnd(msgspec.Struct, frozen=True, tag="list.complete"):
    """The lines before this one hold all that the log with this `epoch` listed up to `time`."""

    time: Annotated[datetime, msgspec.Meta(tz=True)]
    epoch: str
    last_batch: tuple[int, str] | None
    """Its sequence and hash. A restored or damaged vault has another batch at that sequence."""


_Tagged = (
    ListedHold
    | ListedRelease
    | KeyRevoked
    | AccountRemoved
    | PasswordChanged
    | ProjectReleased
    | RetentionSet
    | UsageKept
    | RedactionOrder
    | SealedRules
    | RulesErased
)
RestoreListEntry = ErasedConversation | _Tagged
_Destructive = ErasedConversation | RedactionOrder | RulesErased
"""A batch that has one of these must be signed, since a restore would carry it out."""


def password_stamp(account: Json) -> str:
    """Differs after every change of password, since each hash has a salt of its own."""
    return key_of(account["password"])


def erasure_list(settings: Settings) -> Path:
    """The file that a restore needs, and that no backup holds."""
    return settings.erasure_list or make_data_dir(settings.data_dir) / FILE_NAME


async def add_to_list(core: Core, *entries: RestoreListEntry) -> None:
    """List the entries durably, for every service and here. An entry may be listed twice."""
    batches, size = dict[int, list[RestoreListEntry]](), 0
    for entry in entries:
        size += len(encode(entry))
        batches.setdefault(size // _BATCH_BYTES, []).append(entry)
    for batch in batches.values():
        value = {"id": new_id(), "entries": msgspec.to_builtins(batch)}
        if any(isinstance(each, _Destructive) for each in batch):
            value = (await core.log.signers.signer()).sign_json("list", value)
        await core.vault.add(BATCHES, value)
    if entries:
        await update_list(core)


async def update_list(core: Core) -> None:
    """Copy the batches that this machine's file lacks, and note up to when it is complete."""
    path, is_written = erasure_list(core.settings), False
    while not is_written:
        now = datetime.now(UTC).replace(microsecond=0)
        last, known = await asyncio.to_thread(_last_copied, path), list[bytes]()
        batches = [each async for each in core.vault.items(BATCHES, last[0] - 1)] if last else []
        if not batches or _place(batches[0]) != last:  # The file is new to this vault.
            batches = [each async for each in core.vault.items(BATCHES)]
            known = (await asyncio.to_thread(path.read_bytes)).splitlines() if batches else []
        new = (each for each in batches if _place(each) != last)
        lines = {encode(entry) for batch in new for entry in await _admitted(core, batch)}
        end = ListEnd(now, core.log.layout.epoch, _place(batches[-1]) if batches else None)
        lacking = sorted(lines.difference(known))
        is_written = await asyncio.to_thread(_extend, path, last, lacking, end)


async def erase_rules(core: Core, is_gone: Callable[[SealedRules], object]) -> None:
    """Shred some standing redactions, in such a way that no restore brings them back."""
    gone = [each.id for each in await core.rules.stored() if is_gone(each)]
    await add_to_list(core, *map(RulesErased, gone))
    await core.rules.delete(gone)


@asynccontextmanager
async def revoking(core: Core, entry: RestoreListEntry) -> AsyncIterator[None]:
    """List a revocation, and then let the block make it. It is made even if the list fails."""
    try:
        await add_to_list(core, entry)
    except LedgerError as error:
        yield
        raise Unavailable(f"it is done, but a restore would undo it: {error}") from None
    yield


def read_lists(*paths: Path) -> tuple[set[RestoreListEntry], dict[str, datetime]]:
    """The entries in lists or receipts, and for each log's epoch, up to when they are complete."""
    what = "erasure, hold or revocation"
    lines = {each for path in paths for each in read_lines(path, _entries_in, what)}
    ends = sorted((each.time, each.epoch) for each in lines if isinstance(each, ListEnd))
    entries = {each for each in lines if not isinstance(each, ListEnd)}
    return entries, {epoch: time for time, epoch in ends}


def _place(batch: VaultItem) -> tuple[int, str]:
    return batch.revision, key_of(encode(batch.value).decode())


async def _admitted(core: Core, batch: VaultItem) -> list[RestoreListEntry | ListEnd]:
    """The entries of a batch, or none if the ledger cannot have written it."""
    with suppress(LookupError, TypeError, ValueError):
        entries = [entry for each in batch.value["entries"] for entry in _entries_in(each)]
        signer, signers = signer_of("list", batch.value), core.log.signers
        is_harmless = not any(isinstance(each, _Destructive | ListEnd) for each in entries)
        if is_harmless or (signer and await signers.admits(signer, VAULT_STREAM, batch.revision)):
            return entries
    return []


@contextmanager
def _locked(path: Path) -> Iterator[tuple[BinaryIO, ListEnd | None]]:
    """The file, positioned at its end, and its last line if that says how complete it is."""
    try:
        path.touch()
        with LockFile(path) as lock, lock.exclusive(), path.open("r+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _END_BYTES))
            line, end = b"".join(file.readlines()[-1:]), None
            with suppress(ValueError):
                end = msgspec.json.decode(line, type=ListEnd)
            yield file, end if line == encode(end) + b"\n" else None
    except OSError as error:
        raise Unavailable(f"cannot add to the list of erasures: {error}") from None


def _last_copied(path: Path) -> tuple[int, str] | None:
    with _locked(path) as (_, end):
        return end.last_batch if end else None


def _extend(path: Path, after: tuple[int, str] | None, lines: list[bytes], end: ListEnd) -> bool:
    """Append durably. False if another process has changed the file since it ended `after`."""
    with _locked(path) as (file, old):
        if (old.last_batch if old else None) != after:
            return False
        if old and replace(old, time=end.time) == end:  # An idle list must not grow.
            file.seek(-len(encode(old)) - 1, os.SEEK_END)
            file.write(encode(end) + b"\n")
            return True
        torn = (size := file.tell()) and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * bool(torn) + b"\n".join([*lines, encode(end), b""]))
        file.flush()
        os.fsync(file.fileno())
        return True


def _entries_in(value: Json) -> Iterable[RestoreListEntry | ListEnd]:
    if is_redaction_receipt(value):  # Its `project` and `key` would read as an erasure.
        raise ValueError(f"a redaction's receipt cannot repeat it, so give {FILE_NAME}")
    if "conversations" in value:
        erased, listed = erased_in_receipt(value), value["conversations"] + value.get("resumed", [])
        totals = (msgspec.convert(each, UsageKept) for each in listed if each.get("usage"))
        return [*erased, *totals]
    return [msgspec.convert(value, _Tagged | ListEnd if "type" in value else ErasedConversation)]
