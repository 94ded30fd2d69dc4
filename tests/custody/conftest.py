import pytest

import chatledger

MASTER = "a master key of some length"


@pytest.fixture(params=[None, MASTER], ids=["clear", "encrypted"])
async def ledger(request, provider):
    """A ledger with default settings, so that all it stores is under `.chatledger`."""
    async with chatledger.connect(
        encryption_key=request.param, openai_base_url=provider.url, model="scripted"
    ) as connected:
        await connected.catch_up(connected.view_names())  # So that every view keeps its copy.
        yield connected


@pytest.fixture
async def clear():
    """The same for the tests that encryption has no bearing on, with one partition."""
    async with chatledger.connect(model="echo", partitions=1, lease_seconds=60) as connected:
        yield connected
