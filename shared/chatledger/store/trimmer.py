"""Settling old tails, and trimming the tail streams of what has been settled."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal

from chatledger.domain.commands.continue_turn import SettleTail
from chatledger.domain.ids import ConversationId
from chatledger.errors import LedgerError, Unavailable
from chatledger.log.address import Address, opener_address, tails_address
from chatledger.log.commit import Record
from chatledger.log.log import Log
from chatledger.log.notices import on_trim
from chatledger.log.secure_delete import purge
from chatledger.store.loader import Loader
from chatledger.store.maintenance import MaintenanceRun, repeat
from chatledger.store.writer import Writer
from chatledger.support.tasks import map_concurrently

SETTLE_AFTER = timedelta(seconds=60)
ORPHANED_AFTER = timedelta(seconds=60)
"""Far longer than a server that has lost the lead goes on answering."""
_READS_AT_ONCE = 32

_Unsettled = dict[Address, Record | Literal["ahead"]]


class Trimmer:
    """Any number of processes may trim at once. Nothing is removed for its age alone."""

    def __init__(self, log: Log, loader: Loader, writer: Writer) -> None:
        self._log = log
        self._loader = loader
        self._writer = writer
        self._ahead_since: dict[int, dict[Address, datetime]] = {}

    @asynccontextmanager
    async def all_settled(self, among: Iterable[Address] | None = None) -> AsyncIterator[None]:
        """Bring every delta so far into the main log: of all conversations, or of those given.

        A log that takes no writes is still worth copying, so that is raised after the block.
        """
        run, wanted = MaintenanceRun(), None if among is None else set(among)
        for partition in self._log.partitions:
            with run.attempt(f"partition {partition}"):
                found = (await self._log.tails.survey(partition)).tails
                tails = [t for t in found if wanted is None or opener_address(t)[0] in wanted]
                for standing in (await self._unsettled(tails)).values():
                    if isinstance(standing, Record):
                        await self._settle(standing, timedelta.min)
        yield
        if run.errors:
            raise Unavailable(
                "the file was written, but it may lack the latest deltas of streaming answers, "
                f"since they could not be settled ({run.fault})"
            )

    async def keep_trimming(self, seconds: float) -> None:
        """Trim at this interval until cancelled, except when another process has just done so."""
        connection, done_elsewhere = self._log.connection, asyncio.Event()
        announce = await on_trim(connection, done_elsewhere.set)

        async def trim_unless_done(run: MaintenanceRun) -> None:
            if done_elsewhere.is_set():
                done_elsewhere.clear()
                return
            await self.trim(run)
            if not run.errors:
                await announce()

        await repeat(connection, "tails", trim_unless_done, seconds)

    async def trim(self, run: MaintenanceRun) -> None:
        """Remove each stream's oldest records, up to the first of a tail that is still open."""
        for partition in self._log.partitions:
            with run.attempt(f"partition {partition}"):
                await self._trim(partition, run)

    async def _trim(self, partition: int, run: MaintenanceRun) -> None:
        tails = self._log.tails
        through, found, is_whole = await tails.survey(partition)
        kept = self._without_orphans(partition, await self._unsettled(found))
        keep_from, stuck = through + 1, not is_whole
        for tail, standing in kept.items():
            settles = False
            with run.attempt(f"partition {partition}"):  # A full log needs the trim most of all.
                settles = standing == "ahead" or await self._settle(standing, SETTLE_AFTER)
            stuck |= not settles
            # One that has no record has been trimmed by another process, and so is settled.
            keep_from = min(keep_from, await tails.first_seq(tail) or keep_from)
        if found and is_whole:
            await purge(self._log.connection, tails_address(partition), keep_from - 1)
        if stuck:  # It must not keep all later tails for ever.
            for tail in set(found).difference(kept):
                await purge(self._log.connection, tail, through)

    async def _unsettled(self, tails: list[Address]) -> _Unsettled:
        standings = await map_concurrently(self._log.tails.standing, tails, _READS_AT_ONCE)
        return {t: s for t, s in zip(tails, standings, strict=True) if s != "settled"}

    def _without_orphans(self, partition: int, tails: _Unsettled) -> _Unsettled:
        """A tail that stays ahead has lost its opener, and with that the key to read it."""
        now, known = datetime.now(UTC), self._ahead_since.get(partition, {})
        since = {tail: known.get(tail, now) for tail in tails if tails[tail] == "ahead"}
        self._ahead_since[partition] = since
        return {t: s for t, s in tails.items() if now - since.get(t, now) <= ORPHANED_AFTER}

    async def _settle(self, record: Record, age: timedelta) -> bool:
        """Settle a tail that is older than `age`. False if the conversation takes no writes."""
        try:
            opener = await self._log.open(record)
            if datetime.now(UTC) - opener.time > age:
                conversation = ConversationId.parse(opener.conversation)
                now = await self._loader.current(conversation)
                if now.position == opener.position and now.tail and not now.tail.fenced:
                    await self._log.tails.fence(now.tail)
                    now = await self._loader.current(conversation)
                if now.position == opener.position:  # Else its owner has met the fence already.
                    settle = SettleTail(now.state.version)
                    await self._writer.execute(conversation, settle, "ledger")
        except Unavailable:
            raise
        except LedgerError:
            return False
        return True
