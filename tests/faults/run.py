"""One run: work under faults, let things settle, and gather the evidence."""

import asyncio
import time
from contextlib import AsyncExitStack

import aiohttp

from tests.faults.backups import run_backups
from tests.faults.client import READS, Client
from tests.faults.custodian import run_custodian
from tests.faults.evidence import SETTLE_SECONDS, collect, settle
from tests.faults.injector import Injector
from tests.faults.node_readers import open_node_readers, run_node_reader
from tests.faults.outcome import Outcome
from tests.faults.records import Journal
from tests.faults.site import ADMIN_KEY
from tests.faults.workload import run_workload

SILENCE_SECONDS = 1.5
"""Shorter than many freezes, so that a retry overtakes the request that a frozen gateway holds."""
CASE_SECONDS = 120
"""The custodian's cases go on after the last fault, and are given up after this long."""


def open_http():
    return aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {ADMIN_KEY}"},
        timeout=aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS),
    )


def until(deadline):
    return lambda: time.monotonic() < deadline


async def run(site, count, seconds, seed):
    """Inject `count` faults, and fail if that takes more than `seconds`."""
    journal, urls = Journal(), [gateway.url for gateway in site.gateways]
    injector, started = Injector(site, journal, count, seconds), time.monotonic()
    async with open_http() as http, AsyncExitStack() as stack:
        readers = await open_node_readers(site, stack)

        def patient_client():
            deadline = time.monotonic() + CASE_SECONDS
            return Client(http, urls, journal, until(deadline)).for_erasure()

        await asyncio.gather(
            *(run_node_reader(*each, journal, injector.is_running) for each in readers.items()),
            asyncio.to_thread(injector.run, seed),
            run_backups(site, journal, injector.is_running),
            run_custodian(site, patient_client, journal, injector.is_running, seed),
            run_workload(lambda: Client(http, urls, journal, injector.is_running), journal, seed),
        )
        seconds = time.monotonic() - started
        settle_seconds = await settle(site)
        await _read_everything(http, urls, journal)
    for service in site.services:
        service.kill()  # Stopped in good order, a gateway would end the turns it had forgotten.
    return Outcome(await collect(site, journal), injector.injected, count, seconds, settle_seconds)


async def _read_everything(http, urls, journal):
    """Each gateway must have recovered, and must serve both views of every conversation."""
    work = journal.work.copy()
    for url in urls:
        client = Client(http, [url], journal, until(time.monotonic() + SETTLE_SECONDS))
        for conversation in journal.known:
            for view in READS:
                await client.read(conversation, view)
        if not client.has_time:
            journal.surprises.append(f"the gateway at {url} did not recover")
    journal.work = work  # Only what succeeded under faults counts as work.
