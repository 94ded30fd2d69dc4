"""Erasing conversations: first a permanent tombstone, then every copy, resumably."""

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from chatledger.domain.events import ConversationErased
from chatledger.domain.ids import ConversationId
from chatledger.domain.values import encode
from chatledger.embedded import prepare_data_dir
from chatledger.errors import Held, Unavailable
from chatledger.log.address import Address, key_address
from chatledger.log.changes import announce_erasure
from chatledger.log.commit import Damaged, Record
from chatledger.log.holdings import Holdings, holdings_of, shred_holdings
from chatledger.recall.vectors import erase_vectors
from chatledger.runtime import Runtime
from chatledger.settings import Settings

Reason = Literal["requested", "retention", "restored"]

LEASE = "erasing"
_PENDING = "erasure"
_UNBEGUN_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Erasure:
    """What was removed of one conversation. It is named by key, so a receipt may be kept."""

    key: str
    project: str
    commits: int
    blob_chunks: int
    archives: int


@dataclass(frozen=True, slots=True)
class Receipt:
    """The record of one erasure. In a dry run, what would be removed."""

    time: datetime
    actor: str
    dry_run: bool
    conversations: list[Erasure] = field(default_factory=list)


async def erase(
    runtime: Runtime,
    conversations: Sequence[ConversationId],
    actor: str,
    *,
    reason: Reason = "requested",
    dry_run: bool = False,
) -> Receipt:
    """Erase them all, or none if one is held. Any erasure that was interrupted is finished too."""
    log = runtime.log
    for conversation in conversations:
        await _erasable_head(runtime, conversation)
    if dry_run:
        found = [await holdings_of(log, log.address(each)) for each in conversations]
        return Receipt(datetime.now(UTC), actor, True, [*map(_erasure, found)])
    with runtime.leases.hold(LEASE):
        for conversation in conversations:
            await _bury(runtime, conversation, actor, reason)
    # The rest goes on if the caller leaves, since the conversations are beyond use already.
    erased = await asyncio.shield(runtime.tasks.spawn(_finish_or_explain(runtime)))
    if isinstance(erased, Unavailable):
        raise type(erased)(f"{erased}. The erasure has begun: run it again to finish it")
    return Receipt(datetime.now(UTC), actor, False, erased)


async def is_unfinished(runtime: Runtime) -> bool:
    """Whether any erasure has begun and not ended."""
    return bool([item async for item in runtime.vault.items(_PENDING)])


async def finish(runtime: Runtime) -> list[Erasure]:
    """Remove every copy of the conversations whose erasure has begun."""
    with runtime.leases.hold(LEASE):
        buried = await _buried(runtime)
        if not buried:
            return []
        await asyncio.to_thread(_note, erasure_list(runtime.settings), list(buried))
        with suppress(Unavailable):  # Readers use the views, but the log need not wait for them.
            await _leave_views(runtime, buried)
        erased = [await _leave_log(runtime, address) for address in buried]
        await _leave_views(runtime, buried)
        await runtime.store.database.scrub()
        for address in buried:
            await runtime.loader.erase(address.key)
        for address in buried:
            await runtime.vault.delete(_PENDING, address.key)
        return erased


def erasure_list(settings: Settings) -> Path:
    """The file that a restore needs, and that no backup holds."""
    return settings.erasure_list or prepare_data_dir(settings) / "erasures.jsonl"


async def _finish_or_explain(runtime: Runtime) -> list[Erasure] | Unavailable:
    try:
        return await finish(runtime)
    except Unavailable as error:
        return error


async def _erasable_head(runtime: Runtime, conversation: ConversationId) -> Record | None:
    """The conversation's last record, once it is known that no hold comes before it."""
    log = runtime.log
    address = log.address(conversation)
    head = await log.head(address)
    try:
        held = (await runtime.loader.current(conversation)).state.held
    except Damaged:  # Damage must not shield a conversation from erasure, nor lift its hold.
        held = (await holdings_of(log, address)).held
    if held:
        raise Held(f"{conversation} is under legal hold: release it before erasing")
    return head


async def _bury(runtime: Runtime, conversation: ConversationId, actor: str, reason: Reason) -> None:
    address = runtime.log.address(conversation)
    while head := await _erasable_head(runtime, conversation):
        note = {"project": conversation.project, "key": address.key, "time": time.time()}
        await runtime.vault.put(_PENDING, address.key, note)
        if head.is_tombstone:
            return
        await runtime.log.bury(address, head, ConversationErased(reason=reason), actor)


async def _buried(runtime: Runtime) -> dict[Address, Record]:
    """The tombstones of the erasures that have begun."""
    log, buried = runtime.log, {}
    async for note, _ in runtime.vault.items(_PENDING):
        address = key_address(note["project"], note["key"], log.shape.partitions)
        if (head := await log.head(address)) and head.is_tombstone:
            buried[address] = head
        elif time.time() - note["time"] > _UNBEGUN_SECONDS:  # Its caller was given no receipt.
            await runtime.vault.delete(_PENDING, address.key)
    return buried


async def _leave_views(runtime: Runtime, buried: dict[Address, Record]) -> None:
    """Each view deletes the rows of every generation when it reaches a tombstone."""
    for view in runtime.store.views.values():
        for address, tombstone in buried.items():
            await runtime.freshness.reach(view, address.partition, tombstone.seq)
    for address in buried:
        await runtime.store.database.write(erase_vectors, [address.key])
        await announce_erasure(runtime.log.connection, address.key)


async def _leave_log(runtime: Runtime, address: Address) -> Erasure:
    log = runtime.log
    holdings = await holdings_of(log, address)
    await log.segments.delete(address.key, holdings.archives)  # While markers say where they are.
    await shred_holdings(log, holdings)
    if log.keyring is not None:
        await log.keyring.destroy(address.key)
    return _erasure(holdings)


def _erasure(holdings: Holdings) -> Erasure:
    address = holdings.address
    counts = len(holdings.commits), len(holdings.blob_chunks), len(holdings.archives)
    return Erasure(address.key, address.project, *counts)


def _note(path: Path, addresses: list[Address]) -> None:
    lines = (encode({"project": each.project, "key": each.key}) + b"\n" for each in addresses)
    try:
        with path.open("ab") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise Unavailable(f"cannot add to the list of erasures: {error}") from None
