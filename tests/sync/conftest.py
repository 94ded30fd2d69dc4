import pytest

import chatledger
from tests.turns.conftest import conversation, data_dir, nats_url, settings

__all__ = ["conversation", "data_dir", "nats_url", "settings"]


@pytest.fixture
def ledger(settings):
    with chatledger.connect_sync(**settings) as connected:
        yield connected


@pytest.fixture
def chat(ledger, conversation):
    return ledger.conversation(conversation)
