"""The work of `turns`, on one NATS node and on three, with SQLite and with PostgreSQL."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from benchmarks.cases.turns import turn_rates
from benchmarks.contenders import ours
from benchmarks.figures import Figure, Run
from benchmarks.servers import DurablePostgreSQL
from tests.rig.servers import NatsCluster

_DEFAULT = "one node, SQLite"


async def measure(run: Run) -> AsyncIterator[Figure]:
    async with AsyncExitStack() as stack:
        new_database = stack.enter_context(DurablePostgreSQL()).new_database

        def new_cluster() -> str:
            return str(stack.enter_context(NatsCluster()).url)

        set_ups = {
            _DEFAULT: {},
            "one node, PostgreSQL": {"database_url": new_database()},
            "three nodes, SQLite": {"nats_url": new_cluster()},
            "three nodes, PostgreSQL": {"nats_url": new_cluster(), "database_url": new_database()},
        }
        stores = {
            name: await stack.enter_async_context(ours(data_dir=f"ledger{number}", **settings))
            for number, (name, settings) in enumerate(set_ups.items())
        }
        rates = await turn_rates(stores, run, rounds=3)
    default = rates.pop(_DEFAULT)
    for name, rate in rates.items():
        yield Figure(f"turns on {name}", rate, "turns/s", _DEFAULT, default)
