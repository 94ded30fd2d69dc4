"""Orders: signed notes in the vault of an erasure or a redaction that has begun and not ended.

They name conversations by key. They say where a text stood, and never what it was.
"""

import asyncio
from datetime import datetime
from typing import Annotated, Literal, TypeVar

import msgspec

from chatledger.core import Core
from chatledger.domain.holds import HoldTarget
from chatledger.domain.redaction import Place
from chatledger.errors import LedgerError, Unavailable
from chatledger.log.address import VAULT_STREAM
from chatledger.log.commit import Commit
from chatledger.log.signing import signer_of
from chatledger.log.vault import Vault
from chatledger.support.tasks import Tasks, Work

T = TypeVar("T")
ErasureReason = Literal["requested", "retention"]

ERASURES, REDACTIONS = "erasure", "redaction"
"""The kinds of the orders in the vault."""


class ErasedConversation(msgspec.Struct, frozen=True, order=True):
    """A conversation, by what its subject says."""

    project: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]


class ErasureTarget(ErasedConversation, frozen=True):
    """A conversation, with what a hold would know it by even if none of it could be read."""

    held_as: HoldTarget | None = None

    @property
    def target(self) -> HoldTarget:
        """What a hold must cover to keep it."""
        return self.held_as or HoldTarget(self.project, None, self.key)


class ErasureOrder(msgspec.Struct, frozen=True):
    """An erasure that has begun. Whoever works on it holds the lease that its id names."""

    id: str
    actor: str
    reason: ErasureReason
    conversations: list[ErasureTarget]


class RedactionOrder(msgspec.Struct, frozen=True, tag="redacted", omit_defaults=True):
    """All that it takes to finish a redaction, or to repeat it after a restore."""

    id: str
    project: str
    key: str
    actor: str
    time: datetime
    reason: str | None
    places: tuple[tuple[str, Place], ...] = ()
    """Where the text is read from, each with the hash of the commit that must be there.

    They are found by the standing rules just before the marker, and kept for a restore.
    """
    message: tuple[str, int] | None = None
    """A message to redact: such a hash, and its version."""
    quoted: tuple[str, tuple[int, ...]] | None = None
    """Or else the quoted text: another conversation's key, and its redacted versions."""
    pads: bool = True
    """Whether masks are as long as their text, which the later orders of 0.2.0 count on."""
    is_repeat: bool = False
    """Whether a standing redaction has asked for it. It then waits for turns, and cancels none."""


class RunningRedaction(msgspec.Struct, frozen=True):
    """An order in the vault. Whoever works on it holds the lease that its id names."""

    order: RedactionOrder
    pointers: list[bytes] = []
    attachments: list[str] = []
    """These two name the blobs to remove, which no commit does once the old ones are gone."""


async def store_order(
    core: Core, kind: str, name: str, order: msgspec.Struct, revision: int = 0
) -> None:
    """Store it signed, since whoever finishes it will sign what it says to do."""
    signed = (await core.log.signers.signer()).sign_json("order", msgspec.to_builtins(order))
    await core.vault.put(kind, name, signed, revision)


async def read_orders(core: Core, kind: str, shape: type[T]) -> list[T]:
    """The orders of a kind, but for any that the ledger did not sign."""
    return [
        msgspec.convert(value, shape)
        async for value, seq in core.vault.items(kind)
        if await core.log.signers.admits(signer_of("order", value), VAULT_STREAM, seq)
    ]


async def unfinished(core: Core) -> list[ErasureOrder]:
    """The erasures that have begun and not ended."""
    return await read_orders(core, ERASURES, ErasureOrder)


async def being_redacted(vault: Vault) -> set[str]:
    """The keys of the conversations with a redaction that has begun and not ended."""
    return {item.value["order"]["key"] async for item in vault.items(REDACTIONS)}


def is_marker_of(commit: Commit, redaction: str) -> bool:
    """Whether the redaction with this id appended the commit."""
    event = commit.events[0]
    return event.type == "conversation.redacted" and event.redaction == redaction


async def run_shielded(tasks: Tasks, work: Work[T], advice: str) -> T:
    """Run `work` to its end even if the caller leaves. An outage's error gains `advice`."""

    async def outcome() -> T | LedgerError:
        try:
            return await work
        except LedgerError as error:  # It is the caller's to report, and no crash of the task.
            return error

    result = await asyncio.shield(tasks.spawn(outcome()))
    if isinstance(result, Unavailable):
        result.args = (f"{result}. {advice}",)
    if isinstance(result, LedgerError):
        raise result
    return result
