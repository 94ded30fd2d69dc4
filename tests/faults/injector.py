"""Killing, freezing and partitioning servers at the steps of a tail's life, and filling disks.

Each gateway, the consumers and the stores have a lane. A lane has one fault at a time, and the
lanes run side by side, so a gateway may die during an election, or start while a store is frozen.
"""

import random
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain, islice, product
from typing import NamedTuple

from chatledger.log.address import partition_address, tails_address
from tests.faults.launcher import STEPS
from tests.faults.site import LEASE_SECONDS, PARTITIONS
from tests.rig.disk import full_disk
from tests.rig.waiting import eventually_sync

GATEWAY_FAULTS = list(product(("kill", "freeze", "partition"), ["gateway"], STEPS))
CONSUMER_FAULTS = list(product(("kill", "freeze"), ["consumer"], [None]))
STORE_FAULTS = [
    *product(("kill", "freeze", "fill"), ["NATS leader"], ["any"]),
    *product(("kill", "freeze"), ["database"], [None]),
]
CUTS = ("isolate", "mute", "deafen", "split")
"""Partitions between the nodes. A split cuts the leader off from only one of its followers."""
CLUSTER_FAULTS = list(product(CUTS, ["NATS leader"], ["any"]))
LONG_CUT_SECONDS = (10, 14)
"""A successor is elected within 9 s, and the old leader goes on answering after that."""
CALM_SECONDS = {"gateway": 0.8, "consumer": 5, "NATS leader": 6, "database": 2}
STREAMS = [of(n).stream for of in (partition_address, tails_address) for n in range(PARTITIONS)]


class Fault(NamedTuple):
    action: str
    target: str
    step: str | None
    """Where a gateway stands when it strikes."""
    which: int
    """Picks the consumer, or the stream whose leader is meant."""
    calm: float
    """Seconds from the recovery before it."""
    seconds: float


def schedule(seed, kinds):
    """Faults of these kinds, for ever. Every kind comes once before any comes again."""
    dice = random.Random(f"{seed} {kinds}")
    while True:
        for action, target, step in dice.sample(kinds, len(kinds)):
            calm = dice.uniform(0.5, 1.5) * CALM_SECONDS[target]
            # Some faults end within a lease. Others let it lapse under an owner that then wakes.
            lapses = action != "kill" and dice.random() < 0.5
            seconds = (dice.uniform(1.2, 2.5) if lapses else dice.uniform(0, 0.4)) * LEASE_SECONDS
            if action in CUTS:
                seconds = dice.uniform(*LONG_CUT_SECONDS) if lapses else dice.uniform(0, 9)
            at = dice.choice(list(STEPS)) if step == "any" else step
            yield Fault(action, target, at, dice.randrange(12), calm, seconds)


class Injector:
    """Injects `count` faults, or as many as fit in `seconds`."""

    def __init__(self, site, journal, count, seconds):
        self._site, self._journal = site, journal
        self._count, self._deadline = count, time.monotonic() + seconds
        self.injected = []
        """Each fault, with the time at which it struck."""

    def is_running(self):
        return len(self.injected) < self._count and time.monotonic() < self._deadline

    def run(self, seed):
        """Return once every server is back. The gateways' lanes share one queue of faults."""
        faults = schedule(seed, GATEWAY_FAULTS)
        queue = deque(next(faults) for _ in range(2 * self._count))
        lanes = [(queue, gateway) for gateway in self._site.gateways]
        others = schedule(seed, CONSUMER_FAULTS), self._store_faults(seed)
        lanes += [(deque(islice(each, self._count)), None) for each in others]
        try:
            with ThreadPoolExecutor(len(lanes)) as pool:
                list(pool.map(lambda lane: self._run_lane(*lane), lanes))
        finally:
            self._deadline = 0
        for server in self._site.servers:
            self._note_if_dead(server)

    def _store_faults(self, seed):
        """A cluster's first is the worst partition, so that every run has that."""
        if not self._site.is_cluster:
            return schedule(seed, STORE_FAULTS)
        worst = Fault("isolate", "NATS leader", "after a later delta", 0, 3, LONG_CUT_SECONDS[1])
        return chain([worst], schedule(seed, [*STORE_FAULTS, *CLUSTER_FAULTS]))

    def _run_lane(self, queue, gateway):
        while self.is_running():
            fault = queue.popleft()
            self._wait(fault.calm)
            if self.is_running() and not self._inject(fault, gateway):
                queue.appendleft(fault._replace(which=fault.which + 1, calm=0.05))

    def _inject(self, fault, gateway):
        """False if no gateway came to the fault's step in time."""
        gateways, server = self._site.gateways, gateway or self._victim(fault)
        witness = fault.step and (gateway or gateways[fault.which % len(gateways)])
        with gateway.turn if gateway else nullcontext():
            self._note_if_dead(server)
            with ExitStack() as suffering:
                with witness.stopped_at(fault.step) if witness else nullcontext(True) as is_there:
                    if not is_there:
                        return False
                    suffering.enter_context(_suffering(self._site, server, fault.action))
                    self.injected.append((time.time(), fault))
                    if gateway and fault.action == "freeze":
                        self._wait(fault.seconds)
                        return True
                self._wait(fault.seconds)
            eventually_sync(lambda: _starts(server), timeout=60)
        return True

    def _wait(self, seconds):
        until = time.monotonic() + seconds
        while self.is_running() and time.monotonic() < until:
            time.sleep(0.05)

    def _victim(self, fault):
        site = self._site
        if fault.action in CUTS and fault.which < 6:  # It is the slowest to notice a partition.
            site.nats.lead_from(node := site.nats.leader(), STREAMS)
            return node
        if fault.target == "NATS leader":
            return site.leader(STREAMS[fault.which % len(STREAMS)])
        servers = site.consumers if fault.target == "consumer" else [site.database]
        return servers[fault.which % len(servers)]

    def _note_if_dead(self, server):
        if not server.running:
            last_words = server.log.read_text()[-2000:]
            self._journal.surprises.append(f"a server exited by itself:\n{last_words}")
            eventually_sync(lambda: _starts(server), timeout=60)


@contextmanager
def _suffering(site, server, action):
    if action == "fill":
        with full_disk(server.pid):
            yield
        server.stop()  # The operator makes room, and restarts the node.
    elif action == "split":
        follower = site.nats.others(server)[0]
        with site.nats.cut([server, follower], [server, follower]):
            yield
    elif action in CUTS:
        with site.nats.isolated(server, action):
            yield
    elif action == "partition":
        with server.link.cut():
            yield
    else:
        (server.kill if action == "kill" else server.pause)()
        yield
        server.resume()


def _starts(server):
    """A service may refuse to start while a store is down. A supervisor would try again."""
    try:
        return server.start()
    except RuntimeError:
        return None
