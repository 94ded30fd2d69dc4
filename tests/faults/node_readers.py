"""A reader on each node of a cluster. It cannot leave, so it meets every leader that is cut off."""

import asyncio
import random
from contextlib import suppress

from chatledger.errors import LedgerError, Unavailable
from tests.faults.evidence import connect
from tests.faults.records import NodeRead

PAUSE_SECONDS = 0.1
PATIENCE_SECONDS = 0.5


async def open_node_readers(site, stack):
    """They have views of their own, which stay empty, so that only the log answers them."""
    nodes = site.nats.nodes if site.is_cluster else []
    return {node.name: await stack.enter_async_context(connect(site, None, node)) for node in nodes}


async def run_node_reader(node, ledger, journal, is_running):
    while is_running():
        await asyncio.sleep(PAUSE_SECONDS)
        if not journal.growing:
            continue
        conversation = random.choice(journal.growing)
        floor = journal.known[conversation]
        try:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    version = (await ledger.conversation(conversation).window()).version
                journal.node_reads.append(NodeRead(node, conversation, floor, version))
                journal.work["node reads"] += 1
        except LedgerError as error:
            journal.surprises.append(f"a read on {node} failed: {error}")
