"""Holding the log to a seal: is every sealed commit still there, or lawfully gone?"""

from collections.abc import AsyncIterator
from typing import NamedTuple

from chatledger.audit.seal import Head, Seal
from chatledger.audit.sweep import sweep
from chatledger.log.address import Address
from chatledger.log.commit import Commit, Damaged
from chatledger.log.log import Log


class Change(NamedTuple):
    """What has become of a sealed commit."""

    cause: str
    lawful: bool = False


VANISHED = Change("has vanished since the seal: the log holds neither it nor a tombstone")
REWRITTEN = Change("has been rewritten since the seal: its chain no longer has the sealed commit")
_ARCHIVED = Change("has been archived since the seal, and its archive holds", lawful=True)


async def changes_since(log: Log, seal: Seal) -> AsyncIterator[tuple[str, str | None, Change]]:
    """The key of each conversation that no longer has its sealed commit, and its id if known."""
    missing: dict[str, Address | None] = dict.fromkeys(seal.heads)
    async for address, records in sweep(log):
        if (key := address.key) in missing:
            missing[key] = address
            if any(record.digest == seal.heads[key].digest for record in records):
                del missing[key]
    for key, home in missing.items():
        name, change = await _explain(log, home, seal.heads[key]) if home else (None, VANISHED)
        yield key, name, change


def change_at_end(sealed: Head, last: Commit) -> Change | None:
    """What a conversation's last commit tells of a sealed commit that was not found before it."""
    if last.is_tombstone:
        reason = vars(last.events[0])["reason"]
        erased = f"erased at {last.time:%Y-%m-%dT%H:%M:%S%z} by {last.actor} ({reason})"
        # A restore has only the key of what was erased, so its tombstone starts from nothing.
        if last.first_version > sealed.first_version or reason == "restored":
            return Change(f"was {erased}", lawful=True)
        return Change(f"was shortened or damaged after the seal, and then {erased}")
    if last.position.version < sealed.first_version:
        return Change(
            f"has been shortened since the seal: it ends at version {last.position.version}, "
            f"and had reached {sealed.first_version}"
        )
    return None


async def _explain(log: Log, address: Address, sealed: Head) -> tuple[str | None, Change]:
    name, version = None, sealed.first_version
    if (head := await log.head(address)) is None:
        return name, VANISHED
    try:
        last = await log.open(head)
        name = None if last.is_tombstone else last.conversation
        if change := change_at_end(sealed, last):
            return name, change
        found = [each async for each in log.read_versions(address, version, version)]
    except Damaged as damage:
        return name, Change(f"has lost its sealed commit, and another {damage.cause}")
    is_kept = any(commit.position.digest == sealed.digest for commit in found)
    return name, _ARCHIVED if is_kept else REWRITTEN
