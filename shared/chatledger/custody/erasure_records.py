"""The records of an erasure: its order while it runs, and its signed receipt afterwards."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from chatledger.core import Core
from chatledger.custody.orders import read_orders
from chatledger.domain.holds import HoldTarget
from chatledger.domain.values import Json
from chatledger.log.commit import Commit
from chatledger.log.signing import signer_of

ErasureReason = Literal["requested", "retention"]

ORDERS = "erasure"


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


class ErasedConversation(msgspec.Struct, frozen=True, order=True):
    """A conversation, by what its subject says."""

    project: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]


class _SavedReceipt(msgspec.Struct):
    dry_run: bool
    conversations: list[ErasedConversation]
    resumed: list[ErasedConversation] = []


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


async def unfinished(core: Core) -> list[ErasureOrder]:
    """The erasures that have begun and not ended."""
    return await read_orders(core, ORDERS, ErasureOrder)


def usage_on(tombstone: Commit) -> list[Json]:
    """The totals that a tombstone keeps, as a receipt holds them."""
    return list(tombstone.events[0].model_dump(mode="json", exclude_none=True).get("usage", ()))
