"""The servers of a run: one NATS node or three, PostgreSQL, three gateways and the consumers."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import httpx
import psutil

from tests.faults.launcher import SABOTAGE
from tests.faults.sabotage import SABOTAGES
from tests.faults.script import Model
from tests.rig.servers import NatsCluster, NatsServer, PartitionableCluster, PostgreSQL, Server
from tests.rig.servers.network import Link
from tests.rig.servers.process import HOST
from tests.rig.waiting import POLL_SECONDS, eventually_sync

ADMIN_KEY = "the-admin-key-of-a-fault-run-on-loopback"
SIGNING_KEY = "the-signing-key-of-a-fault-run-on-loopback"
GATEWAYS = 3
LEASE_SECONDS = 2
PARTITIONS = 2
TRAP_SECONDS = 1.5 * LEASE_SECONDS
"""Some process trims once in a lease."""
VIEWS = ("memory", "history", "search", "recall")
CONSUMERS = ("memory", "history", "recall")
"""That of history also keeps search."""


class Service(Server):
    """One `chatledger serve` under the launcher, which sees no settings but those given."""

    def __init__(self, role, environment, link=None):
        super().__init__()
        self.role, self.link = role, link
        self.url = f"http://{HOST}:{self.port}"
        self.turn = threading.RLock()
        """Held by the lane that is using it."""
        environment = environment | ({"CHATLEDGER_NATS_URL": link.url} if link else {})
        settings = [f"{name}={value}" for name, value in environment.items()]
        self._chatledger = ["env", "-i", *settings, sys.executable, "-m", "tests.faults.launcher"]

    def command(self):
        return [*self._chatledger, "serve", self.role, f"--host={HOST}", f"--port={self.port}"]

    def is_ready(self):
        return b" 200 " in self.exchange(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")

    @contextmanager
    def stopped_at(self, step):
        """Inside the block the process stands at the step. It gets False if that never came."""
        with self.turn:
            trap, deadline = self.folder / step, time.monotonic() + TRAP_SECONDS
            trap.touch()
            while trap.exists() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            try:
                trap.unlink()
            except FileNotFoundError:
                eventually_sync(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)
                yield True
                self.resume()
            else:
                yield False


@dataclass
class Site:
    provider: Model
    nats: PartitionableCluster | NatsServer
    database: PostgreSQL
    database_url: str
    gateways: list[Service]
    consumers: list[Service]
    archive: Path

    @property
    def services(self):
        return [*self.gateways, *self.consumers]

    @property
    def servers(self):
        return [*self.services, *_nodes_of(self.nats), self.database]

    @property
    def is_cluster(self):
        return isinstance(self.nats, NatsCluster)

    def leader(self, stream):
        return self.nats.leader(stream) if self.is_cluster else self.nats


@contextmanager
def open_site(nodes=3, sabotage=None):
    """Start everything. Each service migrates the database and creates the streams, in a race."""
    with ExitStack() as stack:
        if sabotage:  # Backups and the readers on each node run in this process.
            SABOTAGES[sabotage](lambda *change: stack.enter_context(mock.patch.object(*change)))
        provider = stack.enter_context(Model())
        nats = PartitionableCluster() if nodes == 3 else NatsServer()
        _, database = _start_together(stack, [nats, PostgreSQL()])
        database_url, archive = database.new_database(), database.folder / "archive"
        environment = provider.environment | {
            "CHATLEDGER_ADMIN_KEY": ADMIN_KEY,
            "CHATLEDGER_ARCHIVE_URL": archive,
            "CHATLEDGER_DATABASE_URL": database_url,
            "CHATLEDGER_LEASE_SECONDS": LEASE_SECONDS,
            "CHATLEDGER_NATS_URL": nats.url,
            "CHATLEDGER_PARTITIONS": PARTITIONS,
            "CHATLEDGER_SIGNING_KEY": SIGNING_KEY,
            "PYTHONPATH": Path(__file__).parents[2],
            SABOTAGE: sabotage or "",
        }
        ports = [node.port for node in _nodes_of(nats)]
        links = [stack.enter_context(Link(ports)) for _ in range(GATEWAYS)]
        gateways = [Service("gateway", environment, link) for link in links]
        consumers = [Service(view, environment) for view in CONSUMERS]
        _start_together(stack, [*gateways, *consumers])
        _put_views_into_use(gateways[0])
        yield Site(provider, nats, database, database_url, gateways, consumers, archive)


def _put_views_into_use(gateway):
    """Search and recall are filled only from their first reader on."""
    headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
    with httpx.Client(base_url=gateway.url, headers=headers, trust_env=False, timeout=30) as http:
        for path in ("/api/search?q=first", "/api/recall?project=first&user=first&q=first"):
            eventually_sync(lambda path=path: http.get(path).is_success)


def _nodes_of(nats):
    return nats.nodes if isinstance(nats, NatsCluster) else [nats]


def _start_together(stack, servers):
    for server in servers:
        stack.callback(server.close)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda server: server.start(), servers))
