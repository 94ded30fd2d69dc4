from contextlib import AsyncExitStack

import pytest

import chatledger
from tests.gateway.client import KEY, gateway_over


@pytest.fixture
async def start_gateway(nats_url, provider):
    """Starts a real uvicorn on loopback, with a ledger of its own on the test's one log."""
    async with AsyncExitStack() as stack:

        async def start(**settings):
            connecting = chatledger.connect(
                nats_url=nats_url,
                openai_base_url=provider.url,
                model="scripted",
                admin_key=KEY,
                serving=True,
                **settings,
            )
            ledger = await stack.enter_async_context(connecting)
            return await stack.enter_async_context(gateway_over(ledger))

        yield start


@pytest.fixture
async def http(start_gateway):
    """A client that holds the key of a running gateway."""
    return await start_gateway()
