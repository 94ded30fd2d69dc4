from functools import partial

import pytest

import chatledger


@pytest.fixture
def connect(nats_url, provider):
    """Opens one more instance on the log and the views of `ledger`."""
    return partial(
        chatledger.connect, nats_url=nats_url, openai_base_url=provider.url, model="scripted"
    )
