"""The parts of a process that custody, audit and analytics all work on."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass

from sqlalchemy import Connection

from chatledger.domain.commands.custody import Note
from chatledger.domain.events import AdminEvent, AdminEventType
from chatledger.domain.ids import admin_record
from chatledger.domain.values import Json, storable
from chatledger.errors import already_done
from chatledger.log.leases import Leases
from chatledger.log.log import Log
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.store.loader import Loader
from chatledger.store.project_cache import ProjectCache
from chatledger.store.rules import StandingRules
from chatledger.store.trimmer import Trimmer
from chatledger.store.writer import Writer
from chatledger.support.tasks import Tasks
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.loss import Damage
from chatledger.views.runner.store import ViewStore


@dataclass(eq=False)
class Core:
    """Every place where a ledger keeps something, and the means to read and write it."""

    settings: Settings
    log: Log
    vault: Vault
    leases: Leases
    loader: Loader
    writer: Writer
    rules: StandingRules
    trimmer: Trimmer
    projects: ProjectCache
    store: ViewStore
    catch_up: ViewCatchUp
    views: ViewReader
    tasks: Tasks
    running: Tasks
    """The tasks that shutdown waits for."""
    erase_vectors: Callable[[Connection, Collection[str]], None]
    """Deletes the embeddings of the conversations with these keys."""

    async def record_act(
        self, actor: str, kind: AdminEventType, details: Json, *, done: bool = True
    ) -> None:
        """Record an administrative act that is `done`, or else that is about to be."""
        event = AdminEvent(type=kind, details=storable(details, "an act's details"))
        outcome = f"it was done, but its `{kind}` event may be missing from the log"
        with already_done(outcome) if done else nullcontext():
            await self.writer.execute(admin_record(), Note(event), actor)

    async def record_job(
        self, actor: str, kind: AdminEventType, details: Json, damage: Damage, if_damaged: str
    ) -> None:
        """Record a job that covers the whole log, and raise `Incomplete` if the log is damaged."""
        try:
            await self.record_act(actor, kind, details)
        finally:  # This record may itself be among the losses.
            damage.require_none(if_damaged)
