import json
from pathlib import Path

import pytest


@pytest.fixture
def shared_log(nats_url, monkeypatch):
    """Commands use the same log and views as the `ledger` fixture."""
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)


@pytest.fixture
def scripted(provider):
    """The environment in which a command calls `provider`."""
    return {"OPENAI_BASE_URL": provider.url, "CHATLEDGER_MODEL": "scripted"}


@pytest.fixture
def json_lines():
    def write(*records):
        lines = (each if isinstance(each, str) else json.dumps(each) for each in records)
        Path("chats.jsonl").write_text("\n".join(lines))
        return "chats.jsonl"

    return write
