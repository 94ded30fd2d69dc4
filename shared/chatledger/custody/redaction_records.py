"""The records of a redaction. They say where a text stood, and never what it was."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import msgspec

from chatledger.custody.erasure_records import ErasedConversation
from chatledger.domain.redaction import Place
from chatledger.domain.values import Json
from chatledger.log.commit import Commit
from chatledger.log.signing import signer_of
from chatledger.log.vault import Vault

REDACTIONS = "redaction"
"""The kind of the orders in the vault."""


class RedactionOrder(msgspec.Struct, frozen=True, tag="redacted", omit_defaults=True):
    """All that it takes to finish a redaction, or to repeat it after a restore."""

    id: str
    project: str
    key: str
    actor: str
    time: datetime
    reason: str | None
    places: tuple[tuple[str, Place], ...] = ()
    """Where the text is read from, each with the hash of the commit that must be there."""
    message: tuple[str, int] | None = None
    """Or else the message to redact: such a hash, and its version."""
    quoted: tuple[str, tuple[int, ...]] | None = None
    """Or else the quoted text: another conversation's key, and its redacted versions."""


class RunningRedaction(msgspec.Struct, frozen=True):
    """An order in the vault. Whoever works on it holds the lease that its id names."""

    order: RedactionOrder
    pointers: list[bytes] = []
    attachments: list[str] = []
    """These two name the blobs to remove, which no commit does once the old ones are gone."""


async def being_redacted(vault: Vault) -> set[str]:
    """The keys of the conversations with a redaction that has begun and not ended."""
    return {item.value["order"]["key"] async for item in vault.items(REDACTIONS)}


def is_marker_of(commit: Commit, redaction: str) -> bool:
    """Whether the redaction with this id appended the commit."""
    event = commit.events[0]
    return event.type == "conversation.redacted" and event.redaction == redaction


@dataclass(frozen=True, slots=True)
class RedactionReceipt:
    """The record of one redaction. It names conversations by key, so it may be kept."""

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
    quoted_in: list[str]
    """The keys of the conversations whose requests had recalled it."""
    signer: str | None = None
    signature: str | None = None


class RedactedConversation(ErasedConversation, frozen=True):
    """What a redaction's receipt names."""

    id: str


def is_redaction_receipt(value: Json) -> bool:
    """Whether a line of a file is one."""
    return "versions" in value


def redacted_in_receipt(value: Json, trusted: Collection[str]) -> RedactedConversation:
    """What a receipt names, or a `ValueError` unless one of these keys signed it."""
    if signer_of("receipt", value) not in trusted:
        raise ValueError("it does not match a signature of the ledger's")
    return msgspec.convert(value, RedactedConversation)
