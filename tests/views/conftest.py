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


@pytest.fixture
async def patient_snapshots(ledger, monkeypatch):
    """A snapshot that is late is done without, which would prove nothing about snapshots."""
    monkeypatch.setattr("chatledger.views.reader._SNAPSHOT_SECONDS", 30)
    await ledger.catch_up()
