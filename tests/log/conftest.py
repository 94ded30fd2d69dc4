import pytest

from tests.log.relay import Relay


@pytest.fixture
async def relay(nats_server):
    async with Relay(nats_server) as running:
        yield running
