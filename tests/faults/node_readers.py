"""A reader on each node of a cluster. It cannot leave, so it meets every leader that is cut off."""

import asyncio
import random
from contextlib import suppress
from itertools import count, takewhile

from chatledger.errors import LedgerError, Unavailable
from tests.faults.evidence import connect
from tests.faults.records import NodeRead

PAUSE_SECONDS = 0.1
PATIENCE_SECONDS = 0.3
STEPS_IN_A_CONVERSATION = 2000
CONVERSATIONS_AT_ONCE = 4
"""So that they lie in several streams, whose elections end at different times."""


async def open_node_readers(site, stack):
    """They have views of their own, which stay empty, so that only the log answers them."""
    nodes = site.nats.nodes if site.is_cluster else []
    return {node.name: await stack.enter_async_context(connect(site, None, node)) for node in nodes}


async def run_node_reader(node, ledger, journal, is_running):
    """It writes as well, so that a new leader has something new as soon as it is elected."""

    async def write(number):
        session = f"notes{number // STEPS_IN_A_CONVERSATION}-{number % CONVERSATIONS_AT_ONCE}"
        chat = ledger.conversation(f"{node}:default:{session}")
        journal.learn(chat.id, await chat.add(f"note {number}"))

    async def read(_):
        conversation = random.choice(journal.growing)
        floor = journal.known[conversation]
        version = (await ledger.conversation(conversation).window()).version
        journal.node_reads.append(NodeRead(node, conversation, floor, version))
        journal.work["node reads"] += 1

    for number in takewhile(lambda _: is_running(), count()):
        await asyncio.sleep(PAUSE_SECONDS)
        try:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await (read if number % 3 and journal.growing else write)(number)
        except LedgerError as error:
            journal.surprises.append(f"the reader on {node} failed: {error}")
