"""Clearing many archived commits out of a partition, without rewriting a block for each.

A purge is quick, but leaves the bytes in their block, where a later erasure cannot reach them. The
server drops them only when it removes an empty block, or compacts one that is more than half dead,
and it never compacts a stream's last block. It does not say where blocks begin.

So the conversations around each record that stays are held back from the purge, and overwritten
after it. Whichever block holds that record then loses over half of what the purge left in it, and
is compacted.
"""

import asyncio
from array import array
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence

from chatledger.domain.ids import new_id
from chatledger.errors import ArchiveUnavailable, Conflict
from chatledger.log.address import Address, partition_address, subject_address
from chatledger.log.leases import Leases
from chatledger.log.log import Log
from chatledger.log.secure_delete import purge
from chatledger.log.vault import Vault

BLOCK_BYTES = 8 * 2**20
"""The most that the server puts in one block."""
SWEEP_SECONDS = 125
"""A small block is compacted only by the server's sweep, which comes every two minutes."""
FEWEST_RECORDS = 15_000
"""Fewer are overwritten in less time than the sweep takes to come."""

_PURGES = "purge"
_MARGIN = 8
"""Bytes held back for each that stays. One would do, but a block may be stored compressed."""
_RECORD_BYTES = 60
"""The least that the server adds to a record's subject, header and body."""
_MOST_HELD_BACK = 5000
"""Their subjects must fit one item of the vault."""
_STAYS = ""
_ALREADY_RUNNING = "another `archive` is clearing the log: run this one again after it"

Overwrite = Callable[[Address], Awaitable[None]]
"""Securely deletes what an archive holds of the conversation."""


def held_back(subjects: Sequence[str], sizes: Sequence[int]) -> set[str]:
    """Which conversations must outlast the purge. A record that stays has the subject "".

    In any run of records that fits a block, theirs are either all that leave, or outweigh those
    that stay. They are also all that leave of the last block.
    """

    def outweighing(places: Iterable[int], needed: int) -> Iterable[str]:
        for place in places:
            if subjects[place] == _STAYS:
                needed = min(max(needed, 0) + _MARGIN * sizes[place], BLOCK_BYTES)
            elif needed > 0:
                needed -= sizes[place]
                yield subjects[place]

    places = range(len(sizes))
    return {*outweighing(places, 0), *outweighing(reversed(places), BLOCK_BYTES)}


class Purger:
    """Runs purges. Each is noted in the vault until its bytes have left the disk."""

    def __init__(self, log: Log, vault: Vault, leases: Leases) -> None:
        self._log = log
        self._vault = vault
        self._leases = leases

    async def clear(
        self, partition: int, leaving: Mapping[Address, Sequence[int]], overwrite: Overwrite
    ) -> None:
        """Remove these records, which are given in order. An interrupted purge is finished too."""
        name = str(partition)
        note, revision = await self._vault.get(_PURGES, name) or ({"held_back": []}, 0)
        if revision and await self._leases.is_held_anywhere(note["lease"]):
            raise Conflict(_ALREADY_RUNNING)
        to_overwrite = {*filter(None, map(subject_address, note["held_back"]))}
        purged, kept = await self._plan(partition, leaving)
        if not (purged or revision):
            for address in leaving:
                await overwrite(address)
            return
        to_overwrite = (to_overwrite | kept) - purged
        with self._leases.hold(lease := new_id()):
            note = {"lease": lease, "held_back": [address.subject for address in to_overwrite]}
            if not await self._vault.put(_PURGES, name, note, revision):
                raise Conflict(_ALREADY_RUNNING)
            for address in purged:
                await purge(self._log.connection, address, leaving[address][-1])
            for address in to_overwrite:
                await overwrite(address)
            await asyncio.sleep(SWEEP_SECONDS)
            await self._vault.delete(_PURGES, name)

    async def wait_until_clear(self, partition: int) -> None:
        """Return once no archived text lingers in the partition's blocks."""
        name = str(partition)
        while item := await self._vault.get(_PURGES, name):
            if await self._leases.is_held_anywhere(item.value["lease"]):
                await asyncio.sleep(1)
            elif item == await self._vault.get(_PURGES, name):
                raise ArchiveUnavailable(
                    "an interrupted `archive` has left text in the log's files: run it again first"
                )

    async def _plan(
        self, partition: int, leaving: Mapping[Address, Sequence[int]]
    ) -> tuple[set[Address], set[Address]]:
        """The conversations to purge, and those to overwrite."""
        purged: Collection[Address] = ()
        if sum(map(len, leaving.values())) >= FEWEST_RECORDS:
            kept = await self._survey(partition, leaving)
            purged = [address for address in leaving if address.subject not in kept]
            count = sum(len(leaving[address]) for address in purged)
            if count < FEWEST_RECORDS or len(kept) > _MOST_HELD_BACK:
                purged = ()
        return {*purged}, leaving.keys() - purged

    async def _survey(self, partition: int, leaving: Mapping[Address, Sequence[int]]) -> set[str]:
        """Read the partition, to learn which subjects cannot be purged."""
        by_subject = {each.subject: (each.subject, seqs) for each, seqs in leaving.items()}
        subjects, sizes, seen, mixed = [], array("I"), Counter[str](), set()
        async for record in self._log.records(partition_address(partition)):
            subject, seqs = by_subject.get(record.subject, (_STAYS, ()))
            if seen[subject] < len(seqs) and seqs[seen[subject]] == record.seq:
                seen[subject] += 1
            else:
                if seen[subject] < len(seqs):  # A purge would take this earlier marker too.
                    mixed.add(subject)
                subject = _STAYS
            subjects.append(subject)
            sizes.append(_RECORD_BYTES + len(record.subject + record.header) + len(record.body))
        return mixed | await asyncio.to_thread(held_back, subjects, sizes)
