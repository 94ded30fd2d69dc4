"""Opening feeds and exports, and reading usage."""

from dataclasses import dataclass

from chatledger.analytics.export import Export, ExportQuery
from chatledger.analytics.feed import Feed
from chatledger.analytics.reader import EventFilter
from chatledger.analytics.usage import Usage, UsageQuery, read_usage
from chatledger.log.log import Log
from chatledger.store.admin_log import AdminLog
from chatledger.support.tasks import Tasks
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.store import ViewStore


@dataclass(frozen=True, slots=True)
class Analytics:
    """What an analyst asks of a running ledger. Shutdown waits for the tasks in `closers`."""

    _log: Log
    _store: ViewStore
    _catch_up: ViewCatchUp
    _views: ViewReader
    _admin_log: AdminLog
    _tasks: Tasks
    _closers: Tasks

    def feed(self, name: str, selection: EventFilter, *, follow: bool, restart: bool) -> Feed:
        """The feed of this name."""
        return Feed(
            self._log, self._tasks, self._closers, name, selection, follow=follow, restart=restart
        )

    async def start_export(self, query: ExportQuery, actor: str) -> Export:
        """Check the query and record the export, before any of it is read."""
        export = Export(self._log, self._store, self._catch_up, self._views, query)
        await self._admin_log.record(actor, "ledger.exported", await export.prepare(), done=False)
        return export

    async def usage(self, query: UsageQuery) -> Usage:
        """Usage and cost, once history has caught up."""
        await self._views.wait_for("history")  # The time limit is on the wait, not the query.
        return await self._views.read_stale("history", read_usage, query)
