"""One server for the folder: each test has a conversation of its own on it."""

from contextlib import AsyncExitStack
from uuid import uuid4

import pytest

import chatledger
from tests.rig.servers import NatsServer


@pytest.fixture(scope="package")
def nats_url():
    with NatsServer() as server:
        yield server.url


@pytest.fixture(scope="package")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("views")


@pytest.fixture
def settings(nats_url, data_dir, provider):
    return {
        "nats_url": nats_url,
        "data_dir": data_dir,
        "openai_base_url": provider.url,
        "model": "scripted",
    }


@pytest.fixture
def conversation():
    return f"ada:shop:{uuid4().hex}"


@pytest.fixture
async def open_ledger(settings):
    async with AsyncExitStack() as stack:
        yield lambda **more: stack.enter_async_context(chatledger.connect(**settings | more))


@pytest.fixture
async def ledger(open_ledger):
    return await open_ledger()


@pytest.fixture
def chat(ledger, conversation):
    return ledger.conversation(conversation)


@pytest.fixture
def open_chat(open_ledger, conversation):
    """The test's conversation, through another ledger with these settings."""

    async def opened(**settings):
        return (await open_ledger(**settings)).conversation(conversation)

    return opened
