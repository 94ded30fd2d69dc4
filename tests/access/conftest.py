from contextlib import AsyncExitStack

import pytest

from tests.gateway.client import client_of
from tests.gateway.conftest import http, start_gateway  # noqa: F401


@pytest.fixture(autouse=True)
def open_registration(monkeypatch, clean_environment):
    monkeypatch.setenv("CHATLEDGER_OPEN_REGISTRATION", "true")
    monkeypatch.setenv("CHATLEDGER_HEARTBEAT_SECONDS", "0.1")


@pytest.fixture
async def browser():
    """Opens a client of a gateway that has its own cookies, and no key."""
    async with AsyncExitStack() as stack:

        async def open_(gateway):
            client = await stack.enter_async_context(client_of(gateway.base_url))
            del client.headers["Authorization"]
            return client

        yield open_
