"""Two gateways and a consumer for each view on three NATS nodes and PostgreSQL, as in compose.yaml.

They all share this machine, so rates are given for each core: the work, divided by the CPU seconds
of all those processes until the views have caught up. The part with the largest share runs out of
cores first. A conversation's turns go to each gateway in turn, as behind a plain load balancer.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack
from typing import NamedTuple

import psutil
from aiohttp import ClientSession

import chatledger
from benchmarks.completions import http_client
from benchmarks.conversations import exchanges, messages
from benchmarks.figures import Figure, Run
from benchmarks.paced_provider import PacedProvider
from benchmarks.provider import USUAL_TOKENS, order
from benchmarks.servers import DurablePostgreSQL, provider_settings
from benchmarks.stores.jobs import CONVERSATIONS
from benchmarks.stores.ledger import PROJECT
from benchmarks.stores.store import WINDOW
from tests.rig.commands import Service
from tests.rig.servers import NatsCluster

_PACE = 50
_AT_ONCE = 1_000_000  # Tokens a second.


class Cost(NamedTuple):
    seconds: float
    cpu_by_part: dict[str, float]

    @property
    def cpu(self) -> float:
        return sum(self.cpu_by_part.values())

    def shares(self) -> Iterator[Figure]:
        parts = sorted(self.cpu_by_part, key=self.cpu_by_part.__getitem__, reverse=True)
        for rank, part in enumerate(parts):
            work = f"  CPU of {part}" + ("" if rank else ", the first bottleneck")
            yield Figure(work, 100 * self.cpu_by_part[part] / self.cpu, "%")


class Cluster(NamedTuple):
    ledger: chatledger.Ledger
    gateways: list[ClientSession]
    pids: Mapping[str, list[int]]

    async def talk(self, conversations: int, turns: int, answer: str) -> Cost:
        """The provider finds its order for the `answer` in the system prompt."""
        await self.ledger.catch_up()
        began, before = time.perf_counter(), self._cpu_seconds()
        await asyncio.gather(*(self._converse(n, turns, answer) for n in range(conversations)))
        await self.ledger.catch_up()
        spent = {part: after - before[part] for part, after in self._cpu_seconds().items()}
        return Cost(time.perf_counter() - began, spent)

    async def _converse(self, number: int, turns: int, answer: str) -> None:
        path = f"/api/conversations/{_conversation(number)}/turns"
        for turn, (question, _) in enumerate(exchanges(f"{number}{answer}", turns), number):
            body = {"content": question, "system_prompt": answer, "stream": True}
            async with self.gateways[turn % len(self.gateways)].post(path, json=body) as response:
                assert b"event: turn.completed" in await response.read()

    def _cpu_seconds(self) -> dict[str, float]:
        return {part: sum(map(_family_cpu_seconds, pids)) for part, pids in self.pids.items()}


async def measure(run: Run) -> AsyncIterator[Figure]:
    turns, streams, count = run.size(40, 2), run.size(200, 10), run.size(500, 25)
    async with AsyncExitStack() as stack:
        cluster = await _start(stack)
        memory = {"max_messages": WINDOW, "summary": False}
        await cluster.ledger.projects.put(PROJECT, {"memory": memory})
        for number in range(CONVERSATIONS):
            await cluster.ledger.conversation(_conversation(number)).add(messages("past", WINDOW))
        await cluster.talk(CONVERSATIONS, 2, order(2, _AT_ONCE))
        fast = await cluster.talk(CONVERSATIONS, turns, order(USUAL_TOKENS, _AT_ONCE))
        paced = await cluster.talk(streams, 1, order(count, _PACE))
    turning = f"HTTP turns on a cluster, {CONVERSATIONS} conversations, for each core"
    streaming = f"{streams} answers at {_PACE} tokens/s on a cluster, for each core"
    for figure in (
        Figure(turning, CONVERSATIONS * turns / fast.cpu, "turns/s"),
        Figure("  on this machine", CONVERSATIONS * turns / fast.seconds, "turns/s"),
        *fast.shares(),
        Figure(streaming, streams * count / _PACE / paced.cpu, "streams"),
        *paced.shares(),
    ):
        yield figure


async def _start(stack: AsyncExitStack) -> Cluster:
    provider, nats = stack.enter_context(PacedProvider()), stack.enter_context(NatsCluster())
    postgresql = stack.enter_context(DurablePostgreSQL())
    settings = {"nats_url": nats.url, "database_url": postgresql.new_database()}
    ledger = await stack.enter_async_context(chatledger.connect(**settings))
    await ledger.catch_up()
    env = {f"CHATLEDGER_{name.upper()}": value for name, value in settings.items()}
    env |= provider_settings(provider.url)
    gateways = [stack.enter_context(Service("serve", "gateway", env=env)) for _ in range(2)]
    consumers = [stack.enter_context(Service("serve", v, env=env)) for v in ledger.view_names()]
    parts = {
        "the gateways": gateways,
        "NATS": nats.nodes,
        "the consumers": consumers,
        "PostgreSQL": [postgresql],
    }
    return Cluster(
        ledger,
        [await stack.enter_async_context(http_client(each.url, each.headers)) for each in gateways],
        {part: [each.pid for each in processes] for part, processes in parts.items()},
    )


def _conversation(number: int) -> str:
    return f"user{number}:{PROJECT}:chat"


def _family_cpu_seconds(pid: int) -> float:
    """With its children's, also of those that have ended."""
    root = psutil.Process(pid)
    return float(sum(sum(each.cpu_times()[:4]) for each in [root, *root.children(recursive=True)]))
