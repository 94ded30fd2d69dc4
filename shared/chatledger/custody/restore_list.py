"""The list that a restore takes: the erasures, holds and revocations that no backup may undo.

It is a file of JSON lines beside the ledger, which each process adds to as it acts.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from chatledger.custody.orders import ErasedConversation, RedactionOrder
from chatledger.custody.receipts import erased_in_receipt, is_redaction_receipt, read_lines
from chatledger.domain.events import DailyUsage
from chatledger.domain.holds import Hold
from chatledger.domain.ids import key_of
from chatledger.domain.values import Json, encode
from chatledger.errors import LedgerError, Unavailable
from chatledger.settings import Settings
from chatledger.support.files import LockFile, make_data_dir

FILE_NAME = "erasures.jsonl"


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
)
RestoreListEntry = ErasedConversation | _Tagged


def password_stamp(account: Json) -> str:
    """Differs after every change of password, since each hash has a salt of its own."""
    return key_of(account["password"])


def erasure_list(settings: Settings) -> Path:
    """The file that a restore needs, and that no backup holds."""
    return settings.erasure_list or make_data_dir(settings.data_dir) / FILE_NAME


async def add_to_list(settings: Settings, *entries: RestoreListEntry) -> None:
    """Append durably. An entry may be listed twice."""
    if entries:
        await asyncio.to_thread(_append, erasure_list(settings), entries)


@asynccontextmanager
async def revoking(settings: Settings, entry: RestoreListEntry) -> AsyncIterator[None]:
    """List a revocation, and then let the block make it. It is made even if the list fails."""
    try:
        await add_to_list(settings, entry)
    except LedgerError as error:
        yield
        raise Unavailable(f"it is done, but a restore would undo it: {error}") from None
    yield


def read_list(path: Path) -> set[RestoreListEntry]:
    """The entries in a list, or the conversations in receipts, one to a line."""
    return read_lines(path, _entries_in, "erasure, hold or revocation")


def _append(path: Path, entries: Iterable[RestoreListEntry]) -> None:
    try:
        with path.open("a+b") as file, LockFile(path) as lock, lock.exclusive():
            size = file.seek(0, os.SEEK_END)
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * bool(torn) + b"".join(encode(each) + b"\n" for each in entries))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise Unavailable(f"cannot add to the list of erasures: {error}") from None


def _entries_in(value: Json) -> Iterable[RestoreListEntry]:
    if is_redaction_receipt(value):  # Its `project` and `key` would read as an erasure.
        raise ValueError(f"a redaction's receipt cannot repeat it, so give {FILE_NAME}")
    if "conversations" in value:
        erased, listed = erased_in_receipt(value), value["conversations"] + value.get("resumed", [])
        totals = (msgspec.convert(each, UsageKept) for each in listed if each.get("usage"))
        return [*erased, *totals]
    entry: RestoreListEntry = msgspec.convert(
        value, _Tagged if "type" in value else ErasedConversation
    )
    return [entry]
