import pytest

import chatledger
from tests.turns.conftest import (
    chat,
    conversation,
    data_dir,
    ledger,
    nats_url,
    open_ledger,
    settings,
)

__all__ = ["chat", "conversation", "data_dir", "ledger", "nats_url", "open_ledger", "settings"]


@pytest.fixture(autouse=True)
def no_trace_is_uploaded(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")


@pytest.fixture
def sync_ledger(settings):
    with chatledger.connect_sync(**settings) as connected:
        yield connected
