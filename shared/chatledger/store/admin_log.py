"""Recording administrative events, such as a backup or a new API key."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Protocol

from chatledger.domain.commands.custody import Note
from chatledger.domain.events import AdminEvent, AdminEventType
from chatledger.domain.ids import admin_record
from chatledger.domain.values import Json, storable
from chatledger.errors import already_done
from chatledger.log.commit import Record
from chatledger.store.writer import Writer

OnPage = Callable[[int, list[Record]], Awaitable[None]]
"""A `Survey.see`."""


class DamageReport(Protocol):
    """What the log is known to have lost."""

    def require_none(self, outcome: str, /) -> None:
        """Raise `Incomplete`, naming the `outcome`, if it has lost anything."""


class Survey(Protocol):
    """A search for loss, which need not read again what a job has shown it."""

    async def see(self, partition: int, page: list[Record], /) -> None:
        """Take a partition's next records, as long as the job has met no unreadable range."""

    async def finish(self) -> DamageReport:
        """Read the rest, and say what is lost."""


class AdminLog:
    """Appends to the ledger's own record of administrative events."""

    def __init__(self, writer: Writer, start_survey: Callable[[], Awaitable[Survey]]) -> None:
        self._writer = writer
        self.start_survey = start_survey

    async def record(
        self, actor: str, kind: AdminEventType, details: Json, *, done: bool = True
    ) -> None:
        """Record something that is `done`, or else that is about to be."""
        event = AdminEvent(type=kind, details=storable(details, "an act's details"))
        outcome = f"it was done, but its `{kind}` event may be missing from the log"
        with already_done(outcome) if done else nullcontext():
            await self._writer.execute(admin_record(), Note(event), actor)

    async def record_job(
        self, actor: str, kind: AdminEventType, details: Json, if_damaged: str, survey: Survey
    ) -> None:
        """Record a job that covers the whole log, and raise `Incomplete` if the log is damaged."""
        damage = await survey.finish()
        try:
            await self.record(actor, kind, details)
        finally:  # This record may itself be among the losses.
            damage.require_none(if_damaged)
