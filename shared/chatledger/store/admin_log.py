"""Recording administrative events, such as a backup or a new API key."""

from contextlib import nullcontext

from chatledger.domain.commands.custody import Note
from chatledger.domain.events import AdminEvent, AdminEventType
from chatledger.domain.ids import admin_record
from chatledger.domain.values import Json, storable
from chatledger.errors import already_done
from chatledger.store.writer import Writer


class AdminLog:
    """Appends to the ledger's own record of administrative events."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    async def record(
        self, actor: str, kind: AdminEventType, details: Json, *, done: bool = True
    ) -> None:
        """Record something that is `done`, or else that is about to be."""
        event = AdminEvent(type=kind, details=storable(details, "an act's details"))
        outcome = f"it was done, but its `{kind}` event may be missing from the log"
        with already_done(outcome) if done else nullcontext():
            await self._writer.execute(admin_record(), Note(event), actor)
