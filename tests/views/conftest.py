import pytest

from tests.log.ledgers import connect


@pytest.fixture
def instance(nats_url, database_url):
    """Opens another ledger on the same log and database, as another process would."""
    return lambda: connect(nats_url, database_url=database_url, partitions=2, view_wait_seconds=30)


@pytest.fixture
async def ledger(instance):
    """Every test of this folder that uses it runs on all three databases."""
    async with instance() as connected:
        yield connected
