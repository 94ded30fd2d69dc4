"""Receipts of erasures and redactions: reading one, checking it, and issuing one again."""

import codecs
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from chatledger.core import Core
from chatledger.custody.orders import ErasedConversation, being_redacted, is_marker_of, unfinished
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import Json
from chatledger.errors import Conflict, InvalidInput, NotFound
from chatledger.log.commit import Commit
from chatledger.log.inventory import readable_commits
from chatledger.log.log import Log
from chatledger.log.signing import signer_of

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Erasure:
    """What was removed of one conversation. It is named by key, so a receipt may be kept."""

    key: str
    project: str
    commits: int | None
    """The counts are None in a receipt that was issued again, since nothing keeps them."""
    blob_chunks: int | None
    archives: int | None
    usage: list[Json] = field(default_factory=list)
    """The totals by day and model that stay, so that a restore with this receipt keeps them."""
    id: str | None = None
    """Only a dry run names the conversation."""


@dataclass(frozen=True, slots=True)
class ErasureReceipt:
    """The record of one erasure. In a dry run, what would be removed."""

    time: datetime
    actor: str
    dry_run: bool
    conversations: list[Erasure]
    resumed: list[Erasure] = field(default_factory=list)
    """Those of earlier erasures, which had been interrupted."""
    signer: str | None = None
    """The ledger's public key. A dry run is not signed."""
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class Located:
    """A conversation that holds a text."""

    id: str
    key: str

    @classmethod
    def of(cls, conversation: ConversationId) -> Self:
        """That conversation, by both of its names."""
        return cls(str(conversation), conversation.key)


@dataclass(frozen=True, slots=True)
class RedactionPlan:
    """What a redaction would reach. `elsewhere` and `copies` are as on its receipt."""

    dry_run: bool
    conversations: list[Located]
    elsewhere: list[Located]
    copies: list[int]


@dataclass(frozen=True, slots=True)
class RedactionReceipt:
    """The record of one conversation's redaction. It names that by key, so it may be kept."""

    id: str
    time: datetime
    actor: str
    reason: str | None
    key: str
    project: str
    version: int
    """That of the `conversation.redacted` event."""
    versions: list[int]
    """The events that held the text."""
    messages: list[int]
    quoted_in: list[str] | None = None
    """The keys of the threads, forks and recalling conversations that were redacted with it."""
    elsewhere: list[Located] | None = None
    """The user's other conversations that still hold the text."""
    copies: list[int] | None = None
    """The messages that still hold a part of a redacted one. No reissue has these three."""
    signer: str | None = None
    signature: str | None = None

    @classmethod
    def of(cls, marker: Commit) -> Self:
        """The receipt, not yet signed, of the redaction that appended this commit."""
        event, conversation = marker.events[0], ConversationId.parse(marker.conversation)
        assert event.type == "conversation.redacted"
        act = event.redaction, marker.time, marker.actor, event.reason
        place = conversation.key, conversation.project, marker.first_version
        return cls(*act, *place, event.versions, event.messages)


class _SavedReceipt(msgspec.Struct):
    dry_run: bool
    conversations: list[ErasedConversation]
    resumed: list[ErasedConversation] = []


class _Redacted(ErasedConversation, frozen=True):
    id: str


async def check_receipts(log: Log, file: Path) -> int:
    """Require that this ledger signed each receipt in a file, and has done what it says.

    Returns how many conversations they name.
    """
    roster = await log.signers.refresh()
    trusted = [*roster.keys, *roster.retired]
    named = read_lines(file, partial(_named_in, trusted=trusted), "receipt of the ledger")
    for each in named:
        address = log.address_by_key(each.project, each.key)
        if await log.tombstone(address):
            continue
        if not isinstance(each, _Redacted):
            raise Conflict(f"{file} names {each.key}, which this ledger has not erased")
        if not any([is_marker_of(c, each.id) async for c in readable_commits(log, address)]):
            raise Conflict(f"{file} names {each.key}, which this ledger has not redacted")
    return len({each.key for each in named})


async def reissue_receipt(core: Core, conversation: ConversationId) -> ErasureReceipt:
    """Sign a receipt from the conversation's tombstone, whoever erased it and why."""
    log = core.log
    if (record := await log.tombstone(log.address(conversation))) is None:
        raise NotFound(f"{conversation} has not been erased")
    for order in await unfinished(core):
        if any(each.key == conversation.key for each in order.conversations):
            raise Conflict(f"the erasure of {conversation} has not finished yet")
    tombstone = await log.open(record)
    erased = Erasure(conversation.key, conversation.project, None, None, None, usage_on(tombstone))
    receipt = ErasureReceipt(tombstone.time, tombstone.actor, False, [erased])
    return (await log.signers.signer()).sign_fields("receipt", receipt)


async def find_receipt(
    core: Core, conversation: ConversationId, redaction: str | None
) -> ErasureReceipt | RedactionReceipt:
    """Sign a receipt for the erasure, or if there was none, for this redaction or the latest."""
    log, address = core.log, core.log.address(conversation)
    if await log.tombstone(address):
        return await reissue_receipt(core, conversation)
    commits = readable_commits(log, address)
    markers = [each async for each in commits if each.events[0].type == "conversation.redacted"]
    if not (found := [each for each in markers if not redaction or is_marker_of(each, redaction)]):
        which = "such redaction" if redaction else "erasure or redaction"
        raise NotFound(f"{conversation} has had no {which}")
    if conversation.key in await being_redacted(core.vault):
        raise Conflict(f"a redaction in {conversation} has not finished yet")
    return (await log.signers.signer()).sign_fields("receipt", RedactionReceipt.of(found[-1]))


def erased_in_receipt(
    value: Json, trusted: Collection[str] | None = None
) -> list[ErasedConversation]:
    """The conversations that a receipt names, or a `ValueError`. The first release signed none."""
    receipt = msgspec.convert(value, _SavedReceipt)
    if receipt.dry_run:
        raise ValueError("it is the receipt of a dry run")
    if (signer := signer_of("receipt", value)) is None and value.get("signature") is not None:
        raise ValueError("it is a receipt that does not match its signature")
    if trusted is not None and signer not in trusted:
        raise ValueError(f"it was signed by {signer}" if signer else "it is not signed")
    return receipt.conversations + receipt.resumed


def usage_on(tombstone: Commit) -> list[Json]:
    """The totals that a tombstone keeps, as a receipt holds them."""
    return list(tombstone.events[0].model_dump(mode="json", exclude_none=True).get("usage", ()))


def is_redaction_receipt(value: Json) -> bool:
    """Whether a line of a file is one."""
    return "versions" in value


def read_lines(path: Path, parse: Callable[[Json], Iterable[T]], what: str) -> set[T]:
    """All that `parse` finds in a file of JSON lines. It refuses a line with a `ValueError`."""
    try:
        lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    entries: set[T] = set()
    for number, line in enumerate(lines, 1):
        try:
            entries.update(parse(msgspec.json.decode(line, type=dict)) if line.strip() else ())
        except ValueError as error:
            raise InvalidInput(f"line {number} of {path} is no {what}: {error}") from None
    return entries


def _named_in(value: Json, trusted: Collection[str]) -> list[ErasedConversation]:
    if not is_redaction_receipt(value):
        return erased_in_receipt(value, trusted)
    if signer_of("receipt", value) not in trusted:
        raise ValueError("it does not match a signature of the ledger's")
    return [msgspec.convert(value, _Redacted)]
