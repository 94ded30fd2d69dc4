"""The parts of a running ledger, and the one function that wires them."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from chatledger.chores import Chores
from chatledger.domain.ids import PROJECTS, ConversationId
from chatledger.domain.meter import Tokenizer
from chatledger.domain.strategies import Strategy
from chatledger.embedded import EmbeddedServer
from chatledger.errors import LedgerError
from chatledger.loader import Loader
from chatledger.log.changes import on_change
from chatledger.log.connection import Connection
from chatledger.log.leases import Leases
from chatledger.log.live import Live
from chatledger.log.log import Log
from chatledger.log.streams import ensure_streams
from chatledger.metrics import Metrics
from chatledger.models.provider import Model
from chatledger.models.providers import Providers
from chatledger.project_cache import ProjectCache
from chatledger.reaper import Reaper
from chatledger.recall.service import Recall
from chatledger.recall.view import RecallView
from chatledger.settings import Settings
from chatledger.tasks import Tasks
from chatledger.views.database import Database
from chatledger.views.engines import database_url
from chatledger.views.freshness import Freshness
from chatledger.views.health import open_turns
from chatledger.views.history import HistoryView
from chatledger.views.memory import MemoryView
from chatledger.views.reader import ViewReader
from chatledger.views.store import ViewStore
from chatledger.writer import Writer

_HOUSEKEEPING_SECONDS = 2
_LAST_WORDS_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Runtime:
    """Everything that conversations, turns and tools share."""

    settings: Settings
    metrics: Metrics
    log: Log
    live: Live
    leases: Leases
    loader: Loader
    writer: Writer
    store: ViewStore
    freshness: Freshness
    views: ViewReader
    reaper: Reaper
    providers: Providers
    projects: ProjectCache
    chores: Chores
    recall: Recall
    tasks: Tasks
    turns: Tasks
    """The turns that run in the background. They end before anything they need does."""

    def suspect(self, conversation: ConversationId) -> None:
        """A caller was refused as busy, so make sure that the turns in its way are alive."""
        if snapshot := self.loader.cached(conversation):
            self.reaper.suspect(snapshot.state)


@asynccontextmanager
async def open_runtime(
    settings: Settings,
    provider: Model | None,
    tokenizers: Mapping[str, Tokenizer],
    strategies: Mapping[str, Strategy],
    *,
    serving: bool,
) -> AsyncIterator[Runtime]:
    """Connect everything, and take it apart again in the right order.

    A `serving` process answers other people: it keeps house, and never waits long for a view.
    """
    async with AsyncExitStack() as stack:
        connection = await _connect(settings, stack)
        log = Log(connection, settings, await ensure_streams(connection, settings))
        database, providers = Database(database_url(settings)), Providers(settings, provider)
        tasks, turns, metrics = Tasks(), Tasks(), Metrics()
        for close in (database.close, providers.close, tasks.close):
            stack.push_async_callback(close)

        # A program on the embedded log may be the only process there is, so it does every job.
        alone = settings.nats_url is None and not serving
        store = ViewStore(log, database, [MemoryView(), HistoryView(), RecallView()])
        freshness = Freshness(store, tasks)
        patient = alone and settings.database_url is None
        views = ViewReader(store, freshness, None if patient else settings.view_wait_seconds)
        live, loader = Live(log, tasks), Loader(log, views.snapshot)
        writer = Writer(log, loader, live, metrics)
        leases = Leases(connection, settings.lease_seconds)
        await leases.start(tasks)
        projects, chores = ProjectCache(loader, tokenizers, strategies), Chores(writer)
        await on_change(connection, PROJECTS, projects.forget_all)
        recall = Recall(settings, store, freshness, views, writer)
        stack.push_async_callback(recall.close)
        stack.push_async_callback(chores.close)
        stack.push_async_callback(turns.close, _LAST_WORDS_SECONDS, _LAST_WORDS_SECONDS)

        async def doubt_everything() -> None:
            loader.forget_all()
            projects.forget_all()
            recall.indexes.forget_all()
            store.distrust()
            await log.rediscover()

        connection.on_return.append(doubt_everything)
        runtime = Runtime(
            settings=settings,
            metrics=metrics,
            log=log,
            live=live,
            leases=leases,
            loader=loader,
            writer=writer,
            store=store,
            freshness=freshness,
            views=views,
            reaper=Reaper(leases, writer, tasks),
            providers=providers,
            projects=projects,
            chores=chores,
            recall=recall,
            tasks=tasks,
            turns=turns,
        )
        if alone or serving:
            tasks.spawn(_keep_house(runtime))
        yield runtime


async def _connect(settings: Settings, stack: AsyncExitStack) -> Connection:
    if settings.nats_url is not None:
        connection = Connection(settings.nats_url.get_secret_value(), settings)
    else:
        server, revivals = EmbeddedServer(settings), Tasks()
        connection = Connection(await server.start(), settings)
        stack.push_async_callback(server.stop)
        stack.push_async_callback(revivals.close)

        async def revive() -> None:
            revivals.spawn(server.revive())

        connection.on_drop.append(revive)
    stack.push_async_callback(connection.close)
    await connection.open()
    return connection


async def _keep_house(runtime: Runtime) -> None:
    """Find the turns that nobody is ending, and fill the views if no consumer does."""
    pause = min(_HOUSEKEEPING_SECONDS, runtime.settings.lease_seconds / 5)
    while True:
        await asyncio.sleep(pause)
        with suppress(LedgerError, TimeoutError):  # Readers and `status` report an outage.
            async with asyncio.timeout(pause):
                await runtime.freshness.reach_end(runtime.store.named(["history", "memory"]))
        with suppress(LedgerError):
            runtime.reaper.review(await runtime.views.as_it_stands("history", open_turns))
