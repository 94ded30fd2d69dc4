"""The vault: secrets that are not events, such as keys and accounts.

It is a stream of its own beside the log. So every process shares it, it is replicated like the
log, and it stays readable when the views' database is down or deleted.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import NamedTuple

from chatledger.domain.ids import key_of, new_id
from chatledger.domain.values import Json, decode, encode
from chatledger.log.address import VAULT_STREAM, Address
from chatledger.log.append import append
from chatledger.log.connection import RETRY_FOR_SECONDS, Connection
from chatledger.log.read import Scanner, last_record, next_record
from chatledger.log.secure_delete import shred


class VaultItem(NamedTuple):
    """A value, and the revision to name when replacing it."""

    value: Json
    revision: int


class Vault:
    """Items of a `kind`, which is a slug, by a `name`, which is any text and is stored hashed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._scanner = Scanner(connection)

    async def get(self, kind: str, name: str) -> VaultItem | None:
        """The item, as the stream's leader has it."""
        record = await last_record(self._connection, _address(kind, name))
        return VaultItem(decode(record.body), record.seq) if record else None

    async def put(self, kind: str, name: str, value: Json, revision: int = 0) -> bool:
        """Store `value` if the item is at `revision`, where 0 is absent. Shreds the old one."""
        deadline = asyncio.get_running_loop().time() + RETRY_FOR_SECONDS
        address = _address(kind, name)
        seq = await append(self._connection, address, revision, new_id(), encode(value), deadline)
        if seq is not None and revision:
            await self._shred_below(address, seq)
            await self.announce(kind)
        return seq is not None

    async def delete(self, kind: str, name: str) -> bool:
        """Shred the item. False if there was none."""
        if (item := await self.get(kind, name)) is None:
            return False
        await self._shred_below(_address(kind, name), item.revision + 1)
        await self.announce(kind)
        return True

    async def add(self, kind: str, value: Json) -> None:
        """Append to a kind whose items have no names, and are never replaced."""
        deadline = asyncio.get_running_loop().time() + RETRY_FOR_SECONDS
        address, data = _address(kind, kind), encode(value)
        while True:
            after = last.seq if (last := await last_record(self._connection, address)) else 0
            if await append(self._connection, address, after, new_id(), data, deadline):
                return

    async def items(self, kind: str, after: int = 0) -> AsyncGenerator[VaultItem]:
        """A kind's items past a revision. One that is being replaced may come twice, newer last."""
        address = Address(0, VAULT_STREAM, f"chatvault.{kind}.*")
        if last := await last_record(self._connection, address):
            async for page in self._scanner.pages(address, after, last.seq, few=after > 0):
                for record in page:
                    yield VaultItem(decode(record.body), record.seq)

    async def announce(self, kind: str) -> None:
        """Tell every process that a kind has changed. Adding an item does not do that by itself."""
        await self._connection.publish(_notices(kind))

    async def on_change(self, kind: str, notify: Callable[[], None]) -> None:
        """Call `notify` when any process replaces or deletes an item. A notice may be lost."""
        await self._connection.on_notice(_notices(kind), lambda _: notify())

    async def _shred_below(self, address: Address, seq: int) -> None:
        """Oldest first, so that a crash never leaves an older value as the item."""
        while (record := await next_record(self._connection, address, 0)) and record.seq < seq:
            await shred(self._connection, VAULT_STREAM, record.seq)


def item_subject(kind: str, name: str) -> str:
    """Where an item is stored."""
    return f"chatvault.{kind}.{key_of(name)}"


def _address(kind: str, name: str) -> Address:
    return Address(0, VAULT_STREAM, item_subject(kind, name))


def _notices(kind: str) -> str:
    return f"chatledger.vault.{kind}"
