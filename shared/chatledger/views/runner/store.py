"""The views as a whole: which generation is served, and the proof that it is from this log."""

import asyncio
import logging
from collections.abc import Sequence

from sqlalchemy import Connection, Table, inspect

from chatledger.errors import InvalidInput, Misconfigured, ViewUnavailable
from chatledger.log.address import BLOB_STREAM, partition_address
from chatledger.log.log import Log
from chatledger.log.restore import is_restored
from chatledger.views.runner.loss import REMEDY, Damage, LossDetector, holds_checkpoint, read_copies
from chatledger.views.runner.projector import Projector
from chatledger.views.sql import generations
from chatledger.views.sql.database import Database
from chatledger.views.sql.generations import Checkpoint, CheckpointMoved, GenerationPointer
from chatledger.views.view import AnyView

logger = logging.getLogger(__name__)

Progress = tuple[GenerationPointer, dict[int, Checkpoint]]


class ViewStore:
    """Starts a view afresh when it is missing or outdated, unless it is the last copy of anything.

    The tables `beside` the views outlive a rebuild, but not a change of key.
    """

    def __init__(
        self, log: Log, database: Database, views: Sequence[AnyView], beside: Sequence[Table] = ()
    ) -> None:
        self._beside = beside
        self.log = log
        self.database = database
        self.views = {view.name: view for view in views}
        self._trusted: set[GenerationPointer] = set()
        self._own_log: str | None = None
        self._checking = asyncio.Lock()
        self.losses = LossDetector(log, database, views)
        self.invalidations = 0
        """How many times `invalidate` has been called."""

    @property
    def epoch(self) -> str:
        """Names the log, and the key if there is one: rows from before either are rebuilt."""
        return self.log.layout.epoch + self._key_id

    @property
    def _key_id(self) -> str:
        return self.log.keyring.views.id if self.log.keyring else ""

    @property
    def is_own(self) -> bool:
        """Whether the views are known to hold nothing of another log than this one."""
        return self._own_log == self.log.layout.epoch

    def named(self, names: Sequence[str] | None) -> list[AnyView]:
        """The views with these names, or all of them."""
        if unknown := set(names or ()) - self.views.keys():
            raise InvalidInput(f"no view is named {unknown.pop()!r}: use {', '.join(self.views)}")
        return [view for view in self.views.values() if names is None or view.name in names]

    async def in_use(self, names: Sequence[str] | None = None) -> list[AnyView]:
        """The views with these names, or else all but those that still wait for a first reader."""
        if names is not None:
            return self.named(names)
        started = await self.database.read(generations.served_from, "")
        return [view for view in self.views.values() if not view.on_demand or view.name in started]

    def invalidate(self) -> None:
        """Check each view against the log again before it is next used."""
        self._trusted.clear()
        self._own_log = None
        self.invalidations += 1

    def served(self, sql: Connection, name: str) -> int:
        """The generation to read in this transaction."""
        pointer = generations.served(sql, name, self.epoch)
        if pointer not in self._trusted:
            raise CheckpointMoved(f"the {name} view has not been checked against the log")
        return pointer.generation

    async def progress(self, view: AnyView) -> Progress:
        """The served generation and its checkpoints, once they are known to fit the log.

        This is what puts a view that is kept on demand into use.
        """
        failure = None
        for _ in range(5):
            found = await self.database.read(_progress, view.name)
            if found and found[0] in self._trusted:
                return found
            async with self._checking:
                if found and self._fits(*found):
                    if found[0] not in self._trusted:
                        await self._look_for_loss(found[1])
                        self._trusted.add(found[0])
                else:
                    try:
                        await self._restart(view, found[0] if found else None)
                    except ViewUnavailable as error:  # If it was a race, looking again tells.
                        failure = error
                        continue
            if found and found[0].epoch != self.epoch:  # None may keep text from before a key.
                for other in await self.in_use():
                    await self.progress(other)
        raise failure or ViewUnavailable(
            f"another log is using the database of the {view.name} view"
        )

    async def orphans(self) -> list[str]:
        """The conversations in views of another log, unless a restore has replaced that log."""
        names = await self.database.read(self._foreign_conversations)
        return [] if not names or await is_restored(self.log.connection) else names

    async def require_own(self) -> None:
        """Refuse to go on with views that may be all that is left of another log."""
        checked = self.log.layout.epoch  # After an outage, it may change while the views are read.
        if not self.is_own and (orphans := await self.orphans()):
            raise Misconfigured(
                f"the views hold {len(orphans):,} conversation{'s' * (len(orphans) != 1)} of a log "
                "that is not here. If that log still exists, set its CHATLEDGER_NATS_URL or "
                f"CHATLEDGER_DATA_DIR again. If it is lost, {REMEDY}. To keep two ledgers apart, "
                "give each its own data dir and database"
            )
        self._own_log = checked

    async def discard_orphans(self) -> None:
        """Empty the views of another log, once what they hold has been saved."""
        self._own_log = self.log.layout.epoch
        for view in await self.in_use():
            await self.progress(view)

    async def projector(self, partition: int, views: Sequence[AnyView]) -> Projector:
        """A projector that fills the served generations."""
        targets = [(view, (await self.progress(view))[0].generation) for view in views]
        return await Projector.at_checkpoint(self.log, self.database, partition, targets)

    async def sweep(self, view: AnyView, below: int) -> None:
        """Delete the rows of older generations, in steps small enough to let writers through."""
        while await self.database.write(generations.sweep_some, view.tables, below):
            pass

    def _foreign_conversations(self, sql: Connection) -> list[str]:
        own = generations.served_from(sql, self.log.layout.epoch)
        copies = (
            copy
            for name, generation in generations.served_from(sql, "").items()
            if name in self.views and name not in own
            for copy in read_copies(sql, self.views[name], generation)
        )
        return sorted({copy.conversation for copy in copies})

    def _fits(self, pointer: GenerationPointer, checkpoints: dict[int, Checkpoint]) -> bool:
        return pointer.epoch == self.epoch and set(checkpoints) == set(self.log.partitions)

    async def _look_for_loss(self, checkpoints: dict[int, Checkpoint]) -> None:
        """Read those partitions whole that no longer end as the view remembers."""
        log, to_survey = self.log, list[int]()
        if not self._trusted:  # Once serves every view.
            replaced = await self.losses.replaced()
            emptied = [n for n in log.partitions if partition_address(n).stream in replaced]
            to_survey = [*log.partitions] if BLOB_STREAM in replaced else emptied
        for number, checkpoint in checkpoints.items():
            if number not in to_survey and not await holds_checkpoint(log, number, checkpoint):
                to_survey.append(number)
        if to_survey:
            await self.losses.survey(to_survey)

    async def _restart(self, view: AnyView, stale: GenerationPointer | None) -> None:
        def start_empty(sql: Connection) -> int:
            if generations.pointer(sql, view.name) != stale:
                raise CheckpointMoved(f"another process has restarted the {view.name} view")
            for table in self._beside if rekeyed else ():
                if inspect(sql).has_table(table.name):
                    sql.execute(table.delete())
            generation = generations.create_generation(sql, view.name, self.log.partitions)
            generations.serve_generation(sql, view.name, generation, self.epoch)
            return generation

        if stale and stale.epoch != self.epoch and stale.epoch.startswith(self.epoch):
            raise Misconfigured("this ledger is now encrypted: set CHATLEDGER_ENCRYPTION_KEY")
        rekeyed = (
            stale and stale.epoch and stale.epoch[len(self.log.layout.epoch) :] != self._key_id
        )
        await self.log.reload_layout()  # It may be this process that is out of date.
        if stale and (found := await self.database.read(_progress, view.name)):
            if self._fits(*found):
                return
            await self.require_own()
            if stale.epoch.startswith(self.log.layout.epoch):  # An upgrade, or a first key.
                lost = (await self.losses.survey()).lost
                Damage(lost=lost).require_none("the views cannot be built again yet")
            logger.warning("a view does not fit the log and is rebuilt", extra={"view": view.name})
        await self.sweep(view, await self.database.write(start_empty))
        if rekeyed:
            await self.database.scrub()


def _progress(sql: Connection, name: str) -> Progress | None:
    pointer = generations.pointer(sql, name)
    return pointer and (pointer, generations.read_checkpoints(sql, name, pointer.generation))
