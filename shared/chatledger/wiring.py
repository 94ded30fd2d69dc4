"""The one function that builds a process, and the maintenance jobs that it starts."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import LRUCache

from chatledger.audit.reads import ReadLog
from chatledger.core import Core
from chatledger.custody.erasure import Eraser
from chatledger.custody.holds import HoldRegister
from chatledger.custody.redaction import Redactor
from chatledger.custody.redaction_requests import Redactions
from chatledger.custody.restore_list import update_list
from chatledger.custody.retention import Retention
from chatledger.domain.ids import PROJECTS
from chatledger.domain.prompt.strategies import Strategy
from chatledger.domain.prompt.token_counter import Tokenizer
from chatledger.embedded.data_dir import embedded_ledger, note_external_log, require_no_external_log
from chatledger.embedded.server import EmbeddedServer
from chatledger.errors import Misconfigured, Unavailable
from chatledger.log.capacity import needs_restart
from chatledger.log.connection import RETRY_FOR_SECONDS, Connection
from chatledger.log.encryption import Keyring
from chatledger.log.leases import LeaseKeepalive, Leases
from chatledger.log.live import LiveChannels
from chatledger.log.log import Log
from chatledger.log.notices import on_change, on_erasure
from chatledger.log.restore import require_restore_complete
from chatledger.log.streams import ensure_streams, holds_ledger
from chatledger.log.vault import Vault
from chatledger.models.local import Model
from chatledger.models.providers import Providers
from chatledger.recall.service import Recall
from chatledger.recall.tables import pgvectors, vectors
from chatledger.recall.vectors import erase_vectors
from chatledger.recall.view import RECALL, RecallView
from chatledger.settings import Settings
from chatledger.store.events import ConversationEvents
from chatledger.store.loader import open_loader
from chatledger.store.maintenance import MaintenanceRun, repeat
from chatledger.store.project_cache import ProjectCache
from chatledger.store.rules import RULES, StandingRules
from chatledger.store.trimmer import Trimmer
from chatledger.store.writer import Writer
from chatledger.support.caches import size_bounded_cache
from chatledger.support.tasks import Tasks
from chatledger.support.telemetry import Metrics
from chatledger.turns.continuations import Continuations
from chatledger.turns.issued_ids import IssuedIds
from chatledger.turns.jobs import JobRunner
from chatledger.turns.owner import TurnHost
from chatledger.turns.reaper import Reaper
from chatledger.turns.service import Turns
from chatledger.turns.threads import Threads
from chatledger.views.history.monitoring import open_turns, project_names
from chatledger.views.history.search_index import SearchView
from chatledger.views.history.view import HistoryView
from chatledger.views.memory import MemoryView
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.scrub import Scrubber
from chatledger.views.runner.store import ViewStore
from chatledger.views.sql.database import Database
from chatledger.views.sql.engines import database_url
from chatledger.views.view import AnyView

_SHUTDOWN_GRACE_SECONDS = 1
_ELECTION_SECONDS = 20
_RESENT_BYTES = 96 * 2**20
_VECTORS = (vectors, pgvectors)


@dataclass(eq=False)
class Parts(Core):
    """What `open_parts` has built. Only `api` and the services see it whole."""

    metrics: Metrics
    events: ConversationEvents
    providers: Providers
    jobs: JobRunner
    recall: Recall
    turns: Turns
    continuations: Continuations
    resent: LRUCache[Any, Any]
    """The histories that clients of /v1 last sent, as a gateway has read them."""

    def __post_init__(self) -> None:
        self.holds = HoldRegister(self)
        self.eraser = Eraser(self, self.holds)
        self.redactor = Redactor(self, self.holds)
        self.redactions = Redactions(self, self.holds, self.redactor)
        self.rules.is_held = self.holds.keeps
        self.rules.on_repeat = lambda note: self.running.spawn(self.redactions.redact_soon(note))
        self.retention = Retention(self, self.holds, self.eraser)
        self.read_log = ReadLog(self)
        self.issued_ids = IssuedIds(self.views, self.loader)

    def start_service(self) -> None:
        """Do what every service must: have the signing key, and keep its restore list complete."""
        self.log.signers.require_key()
        seconds = min(2, self.settings.lease_seconds / 5)
        self.tasks.spawn(repeat(self.log.connection, "list", lambda _: update_list(self), seconds))


@asynccontextmanager
async def open_parts(
    settings: Settings,
    provider: Model | None,
    tokenizers: Mapping[str, Tokenizer],
    strategies: Mapping[str, Strategy],
    *,
    serving: bool,
    restoring: bool = False,
) -> AsyncIterator[Parts]:
    """Connect everything, and take it apart again in the right order.

    A `serving` process answers other people: it never waits long for a view.
    """
    async with AsyncExitStack() as stack:
        connection = await open_connection(settings, stack)
        if connection.client.is_clustered:  # A new stream must first elect its leader.
            connection.retry_for = _ELECTION_SECONDS
        layout, vault = await ensure_streams(connection, settings), Vault(connection)
        if not restoring:
            await require_restore_complete(vault)
        keyring = await Keyring.open(vault, settings)
        log = Log(connection, settings, layout, keyring)
        await log.signers.load(layout)
        connection.retry_for = RETRY_FOR_SECONDS
        database = Database(database_url(settings), keyring)
        providers = Providers(settings, provider)
        tasks, running, metrics = Tasks(), Tasks(), Metrics()
        for close in (database.close, providers.close, tasks.close):
            stack.push_async_callback(close)

        kept: list[AnyView] = [MemoryView(), HistoryView(), SearchView(), RecallView()]
        store = ViewStore(log, database, kept, _VECTORS)
        catch_up = ViewCatchUp(store, tasks)
        waits_for_views = restoring or (
            settings.nats_url is None and settings.database_url is None and not serving
        )
        view_wait = None if waits_for_views else settings.view_wait_seconds
        views = ViewReader(store, catch_up, tasks, view_wait)
        stored = views.snapshot if settings.sql_snapshots else None
        redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
        loader = await stack.enter_async_context(
            open_loader(log, stored, redis_url, settings.redis_ttl_seconds, views.require_whole)
        )
        live = LiveChannels(log, tasks)
        rules = StandingRules(vault, settings)
        await vault.on_change(RULES, rules.forget)
        writer = Writer(log, loader, live, metrics, rules)
        leases = Leases(connection, settings.lease_seconds)
        await leases.start(tasks)
        keepalive = LeaseKeepalive(leases, connection.sibling_connection, settings.turn_seconds)
        stack.callback(keepalive.stop_watching)
        projects = ProjectCache(loader, tokenizers, strategies)
        jobs = JobRunner(writer, loader, projects, providers)
        await on_change(connection, PROJECTS, projects.forget_all)
        recall = Recall(settings, store, catch_up, views, writer)
        stack.push_async_callback(recall.close)
        stack.push_async_callback(jobs.close)
        stack.push_async_callback(running.close, _SHUTDOWN_GRACE_SECONDS, _SHUTDOWN_GRACE_SECONDS)
        reaper = Reaper(leases, loader, writer, tasks)
        events = ConversationEvents(log, loader, live, leases, metrics)
        continuations = Continuations(views, loader, keyring)
        threads = Threads(log, loader, writer, continuations)
        resent: LRUCache[Any, Any] = size_bounded_cache(_RESENT_BYTES)
        host = TurnHost(
            settings, log, live, leases, writer, reaper, threads, jobs, metrics, running, tasks
        )
        turns = Turns(host, loader, events, projects, providers, keepalive, recall)

        async def forget_cached() -> None:
            loader.forget_all()
            projects.forget_all()
            rules.forget()
            recall.indexes.forget_all()
            store.invalidate()
            await log.reload_layout()

        def forget_erased(key: str) -> None:
            loader.forget(key)
            resent.clear()
            recall.indexes.forget(key)
            if keyring is not None:
                keyring.forget(key)

        connection.on_return.append(forget_cached)
        await on_erasure(connection, forget_erased)

        parts = Parts(
            settings=settings,
            metrics=metrics,
            log=log,
            vault=vault,
            loader=loader,
            writer=writer,
            rules=rules,
            trimmer=Trimmer(log, loader, writer),
            store=store,
            catch_up=catch_up,
            views=views,
            events=events,
            providers=providers,
            projects=projects,
            jobs=jobs,
            recall=recall,
            turns=turns,
            continuations=continuations,
            resent=resent,
            running=running,
            erase_vectors=erase_vectors,
            leases=leases,
            tasks=tasks,
        )
        # Any process may stream, and so each is ready to trim.
        tasks.spawn(parts.trimmer.keep_trimming(settings.lease_seconds))
        # A program on the embedded log may be the only process there is, so it does every job.
        if (serving or settings.nats_url is None) and not restoring:
            parts.start_service()
            _start_maintenance(parts, reaper)
        yield parts


async def open_connection(settings: Settings, stack: AsyncExitStack) -> Connection:
    """Connect to the NATS server that is configured, or else to the embedded one."""
    if settings.nats_url is not None:
        connection = Connection(settings.nats_url.get_secret_value(), settings)
    else:
        require_no_external_log(settings)
        server, supervision = EmbeddedServer(settings), Tasks()
        connection = Connection(await server.start(), settings)
        stack.push_async_callback(server.stop)
        stack.push_async_callback(supervision.close)
        supervision.spawn(server.supervise(lambda: needs_restart(connection)))
        connection.on_drop.append(server.request_check)
        connection.on_write_error.append(server.request_check)
    stack.push_async_callback(connection.close)
    await connection.open()
    if settings.nats_url is not None:
        await _refuse_to_strand_embedded_ledger(connection, settings)
        note_external_log(settings)
    return connection


async def _refuse_to_strand_embedded_ledger(connection: Connection, settings: Settings) -> None:
    embedded = embedded_ledger(settings)
    if embedded is not None and not await holds_ledger(connection, embedded):
        folder = settings.data_dir.expanduser().absolute() / "nats"
        raise Misconfigured(
            f"CHATLEDGER_NATS_URL is set, but {folder} holds a ledger that this server does not. "
            "To move it there, stop chatledger and run `chatledger move`. "
            "To keep the two ledgers apart, set another CHATLEDGER_DATA_DIR"
        )


def _start_maintenance(parts: Parts, reaper: Reaper) -> None:
    """Start the jobs that nobody asks for. Any number of processes may run them at once."""
    lease, scrubber = parts.settings.lease_seconds, Scrubber(parts.store)
    jobs: dict[str, tuple[Callable[[MaintenanceRun], Awaitable[None]], float]] = {
        "reaper": (partial(_reap, parts, reaper), min(2, lease / 5)),
        "erasures": (parts.eraser.resume, lease),
        "redactions": (parts.redactions.resume, lease),
        "retention": (partial(_enforce_retention, parts), lease),
        "scrub": (lambda _: scrubber.step(), lease),
    }
    for name, job in jobs.items():
        parts.tasks.spawn(repeat(parts.log.connection, name, *job))


async def _reap(parts: Parts, reaper: Reaper, run: MaintenanceRun) -> None:
    """Find the turns that nobody is ending, and fill the views if no consumer does."""
    with run.attempt("views"), suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(parts.settings.lease_seconds / 5):
            await parts.catch_up.reach_end(["history", "memory"])
    reaper.review(await parts.views.read_stale("history", open_turns))


async def _enforce_retention(parts: Parts, run: MaintenanceRun) -> None:
    await asyncio.sleep(parts.retention.rest_until - time.monotonic())
    await parts.holds.adopt_old_holds()
    names = await parts.views.read_fresh("history", project_names)
    projects, unreadable = await parts.projects.survey(names)
    run.errors |= {f"project {name}": error for name, error in unreadable.items()}
    await parts.retention.enforce(projects, run)
    if any(each.memory.recalled or each.memory.profile for each in projects.values()):
        await parts.store.progress(parts.store.views[RECALL])  # A new database has it unused.
