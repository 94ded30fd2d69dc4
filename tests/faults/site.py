"""The servers of a run: three NATS nodes, PostgreSQL, two gateways and the consumers."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.faults.script import play
from tests.rig.provider import MODEL, ScriptedProvider
from tests.rig.servers import NatsCluster, PostgreSQL, Server
from tests.rig.servers.process import HOST

ADMIN_KEY = "the-admin-key-of-a-fault-run-on-loopback"
LEASE_SECONDS = 2
PARTITIONS = 2
VIEWS = ("memory", "history")


class Service(Server):
    """One `chatledger serve`, which sees no settings but those given."""

    def __init__(self, role, environment):
        super().__init__()
        self.role = role
        self.url = f"http://{HOST}:{self.port}"
        settings = [f"{name}={value}" for name, value in environment.items()]
        self._chatledger = ["env", "-i", *settings, Path(sys.executable).with_name("chatledger")]

    def command(self):
        return [*self._chatledger, "serve", self.role, f"--host={HOST}", f"--port={self.port}"]

    def is_ready(self):
        return b" 200 " in self.exchange(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")


@dataclass
class Site:
    provider: ScriptedProvider
    nats: NatsCluster
    database: PostgreSQL
    database_url: str
    gateways: list[Service]
    consumers: list[Service]

    @property
    def services(self):
        return [*self.gateways, *self.consumers]

    @property
    def servers(self):
        return [*self.services, *self.nats.nodes, self.database]


@contextmanager
def open_site():
    """Start everything. Each service migrates the database and creates the streams, in a race."""
    with ExitStack() as stack:
        provider = stack.enter_context(ScriptedProvider(play))
        nats, database = _start_together(stack, [NatsCluster(), PostgreSQL()])
        database_url = database.new_database()
        environment = {
            "CHATLEDGER_ADMIN_KEY": ADMIN_KEY,
            "CHATLEDGER_DATABASE_URL": database_url,
            "CHATLEDGER_LEASE_SECONDS": LEASE_SECONDS,
            "CHATLEDGER_MODEL": MODEL,
            "CHATLEDGER_NATS_URL": nats.url,
            "CHATLEDGER_PARTITIONS": PARTITIONS,
            "OPENAI_BASE_URL": provider.url,
        }
        services = [Service(role, environment) for role in ("gateway", "gateway", *VIEWS)]
        _start_together(stack, services)
        yield Site(provider, nats, database, database_url, services[:2], services[2:])


def _start_together(stack, servers):
    for server in servers:
        stack.callback(server.close)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda server: server.start(), servers))
