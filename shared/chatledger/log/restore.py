"""Filling new streams with the messages of a backup, under a mark that keeps everyone else out."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import msgspec

from chatledger.errors import Conflict, LogUnavailable, Misconfigured
from chatledger.log.address import BLOB_STREAM, VAULT_STREAM, partition_address
from chatledger.log.commit import HEADER, Record
from chatledger.log.connection import Connection, jetstream_answer
from chatledger.log.leases import is_anyone_connected
from chatledger.log.read import last_record
from chatledger.log.streams import LogLayout, ensure_streams
from chatledger.log.vault import Vault
from chatledger.settings import Settings

_MARK = ("restoring", "restoring")
_RESTORED = ("restored", "restored")
_IN_FLIGHT = 500
_ACK_SECONDS = 60


class BackupRecord(msgspec.Struct, frozen=True):
    """A message of a stream, without its sequence."""

    subject: Annotated[str, msgspec.Meta(pattern=r"^chat(\.\d+|blob|vault)\.[^ \t\r\n]+\Z")]
    header: Annotated[str, msgspec.Meta(pattern=r"^[^\r\n]*\Z")]
    body: bytes

    @property
    def key(self) -> str:
        """The key of the conversation whose commit or blob it is."""
        return self.subject.split(".")[1 if self.subject.startswith("chatblob.") else -1]


async def begin_restore(connection: Connection, settings: Settings) -> LogLayout:
    """Replace the streams of a ledger that is empty or half filled, and mark the new ones."""
    old, vault = await ensure_streams(connection, settings), Vault(connection)
    partitions = [partition_address(number) for number in range(old.partitions)]
    has_commits = any([await last_record(connection, address) for address in partitions])
    if has_commits and not await vault.get(*_MARK):
        raise Conflict("this ledger is not empty: restore into a new data dir or NATS server")
    if await is_anyone_connected(connection):
        raise Conflict("another process is using this ledger: stop it before restoring")
    # The first partition says how many there are, and the vault holds the mark: they go last.
    for stream in (BLOB_STREAM, *(each.stream for each in reversed(partitions)), VAULT_STREAM):
        await connection.api(f"STREAM.DELETE.{stream}")
    layout = await ensure_streams(connection, settings)
    await vault.put(*_MARK, {})
    await vault.put(*_RESTORED, {})
    return layout


async def end_restore(connection: Connection) -> None:
    """Let the ledger be used."""
    await Vault(connection).delete(*_MARK)


async def is_restored(connection: Connection) -> bool:
    """Whether this log was made by a restore, and so takes the place of an earlier one."""
    return await Vault(connection).get(*_RESTORED) is not None


async def require_restore_complete(vault: Vault) -> None:
    """Refuse a ledger that holds only a part of its backup."""
    if await vault.get(*_MARK):
        raise Misconfigured(
            "this ledger is only half restored: let `chatledger restore` finish, or run it again"
        )


async def publish_all(connection: Connection, messages: Sequence[Record | BackupRecord]) -> None:
    """Store messages of one stream in order, without waiting for each acknowledgement."""
    for start in range(0, len(messages), _IN_FLIGHT):
        sends = [_publish(connection, each) for each in messages[start : start + _IN_FLIGHT]]
        seqs = await asyncio.gather(*sends)
        if seqs != sorted(seqs):
            raise LogUnavailable("NATS stored messages out of order: run the restore again")


async def _publish(connection: Connection, message: Record | BackupRecord) -> int:
    headers = {HEADER: message.header}
    answer = await connection.request(message.subject, message.body, headers, _ACK_SECONDS)
    return int(jetstream_answer(answer)["seq"])
