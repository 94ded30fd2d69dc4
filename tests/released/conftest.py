import json
import tarfile
from pathlib import Path

import pytest

from tests.audit.story import MASTER, events_of
from tests.rig.anthropic_provider import AnthropicProvider

PASSWORD = "correct horse"


@pytest.fixture
def provider():
    with AnthropicProvider() as scripted:
        yield scripted


@pytest.fixture
def unpack(clean_environment, monkeypatch, provider):
    """Unpacks what a release's `make.py` had it write, and gives what that release showed of it."""

    def unpacked(name):
        with tarfile.open(Path(__file__).parent / f"{name}.tar.xz") as archive:
            archive.extractall(filter="data")
        if name.endswith("encrypted"):
            monkeypatch.setenv("CHATLEDGER_ENCRYPTION_KEY", MASTER)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("CHATLEDGER_MODEL", "scripted")
        return json.loads(Path("expected.json").read_text())

    return unpacked


@pytest.fixture(params=["0.1.0/plain", "0.1.0/encrypted"])
def released(request, unpack):
    return unpack(request.param)


async def assert_shown_as_then(ledger, conversations):
    """Events, requests and history are what the release showed. History may have more fields."""
    for name, then in conversations.items():
        chat = ledger.conversation(name)
        assert await events_of(chat) == then["events"]
        assert [prompt.body async for prompt in chat.prompts()] == then["requests"]
        history = (await chat.history(branch="all")).items
        for message, as_it_was in zip(history, then["history"], strict=True):
            assert message.items() >= as_it_was.items()
        assert (await chat.verify()).ok
