"""Reading the log and the views, once the faults are over."""

import time
from collections import Counter
from contextlib import suppress

import psycopg
from psycopg.rows import dict_row

import chatledger
from chatledger.custody.erasure import unfinished
from chatledger.custody.orders import being_redacted
from chatledger.errors import Unavailable
from chatledger.settings import Settings
from chatledger.store.rules import REPEATS
from tests.faults.records import Evidence
from tests.faults.search import search_live, search_restored
from tests.faults.site import SIGNING_KEY, VIEWS
from tests.faults.transcript import threads_in
from tests.rig.waiting import eventually

SETTLE_SECONDS = 30


async def settle(site):
    """Give the gateways time to finish every turn, trim and removal. What is left fails the run."""
    started = time.monotonic()
    with suppress(AssertionError):
        await eventually(lambda: _is_quiet(site), SETTLE_SECONDS)
    return time.monotonic() - started


async def _is_quiet(site):
    try:
        async with connect(site, site.database_url) as ledger:
            status, tails = await ledger.status(), await _tails(ledger)
            removals = await _removals(ledger._parts)
    except Unavailable:  # The last election is not over.
        return False
    if status["open_turns"] != 0 or tails or removals:
        return False
    return not any(status["views"][view]["lag"] for view in VIEWS)


async def _removals(parts):
    """Those that are not finished, with the answers that have repeated a redacted text."""
    repeats = [each async for each in parts.vault.items(REPEATS)]
    return [*await unfinished(parts), *await being_redacted(parts.vault), *repeats]


async def _tails(ledger):
    log = ledger._parts.log
    return [tail for each in log.partitions for tail in (await log.tails.survey(each)).tails]


async def collect(site, journal):
    """Call this when no gateway runs, so that the log stands still."""
    async with connect(site, site.database_url) as ledger:
        journal.surprises += [f"{tail.subject} was never trimmed" for tail in await _tails(ledger)]
        await ledger.catch_up(VIEWS)
        journal.surprises += [f"verify says {each}" for each in (await ledger.verify()).problems]
        left = {name: await _tombstones(ledger, name) for name in journal.erased}
        erased = {name: each for name, each in left.items() if journal.erased[name] or any(each)}
        journal.work["erasures"] = len(erased)
        log = {name: await _events(ledger.conversation(name)) for name in journal.known}
        for thread in [thread for events in log.values() for thread in threads_in(events)]:
            log[thread] = await _events(ledger.conversation(thread))
        tables = [table.name for view in ledger._parts.store.named(VIEWS) for table in view.tables]
    empty_url = site.database.new_database()
    async with connect(site, empty_url) as ledger:
        await ledger.rebuild(VIEWS)
    tables.append("view_quarantine")
    rows, rebuilt = _rows(site.database_url, tables), _rows(empty_url, tables)
    async with connect(site, site.database_url) as ledger:  # Last, since an export is recorded.
        searches = [*await search_live(site, ledger), *await search_restored(site, journal)]
    return Evidence(journal, site.provider.prompts, log, rows, rebuilt, erased, searches)


def connect(site, database_url, nats=None):
    """With default settings, whatever the environment or `.env` may say."""
    settings = Settings.model_construct(
        data_dir=site.database.folder / "checker", archive_url=str(site.archive)
    )
    url = (nats or site.nats).url
    return chatledger.connect(
        settings, nats_url=url, database_url=database_url, signing_key=SIGNING_KEY
    )


async def _tombstones(ledger, name):
    log = ledger._parts.log
    records = log.records(log.address(ledger.conversation(name).conversation))
    return [record.is_tombstone async for record in records]


async def _events(chat):
    return [event.model_dump(mode="json") async for event in chat.events()]


def _rows(database_url, tables):
    with psycopg.connect(database_url, row_factory=dict_row) as sql:
        return {
            table: Counter(
                repr(row | {"generation": None}) for row in sql.execute(f"SELECT * FROM {table}")
            )
            for table in tables
        }
