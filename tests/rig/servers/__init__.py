"""Real servers on free loopback ports. Each is a context manager that cleans up after itself."""

from tests.rig.servers.databases import MariaDB, PgBouncer, PostgreSQL, Redis
from tests.rig.servers.jetstream import NatsCluster, NatsServer, PartitionableCluster
from tests.rig.servers.process import Server, free_port

__all__ = [
    "MariaDB",
    "NatsCluster",
    "NatsServer",
    "PartitionableCluster",
    "PgBouncer",
    "PostgreSQL",
    "Redis",
    "Server",
    "free_port",
]
