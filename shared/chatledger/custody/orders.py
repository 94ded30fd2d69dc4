"""Orders: signed notes in the vault of an erasure or a redaction that has begun and not ended."""

import asyncio
from typing import TypeVar

import msgspec

from chatledger.core import Core
from chatledger.errors import LedgerError, Unavailable
from chatledger.log.address import VAULT_STREAM
from chatledger.log.signing import signer_of
from chatledger.support.tasks import Tasks, Work

T = TypeVar("T")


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
