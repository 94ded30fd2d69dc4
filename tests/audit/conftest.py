import pytest

from chatledger_services.cli.app import build_app
from tests.gateway.conftest import http, start_gateway

__all__ = ["http", "start_gateway"]


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in this process, and gives what it printed. Not for async tests."""
    monkeypatch.setattr("chatledger_services.logs.set_up_logs", lambda *_, **__: None)

    def run(*arguments, code=0):
        exited = build_app()(list(arguments), standalone_mode=False) or 0
        printed = capsys.readouterr().out
        assert exited == code, printed
        return printed

    return run


@pytest.fixture(autouse=True)
def patient_turns(clean_environment, monkeypatch):
    """On a busy machine, a turn would rightly go on without recall."""
    monkeypatch.setenv("CHATLEDGER_RECALL_TURN_SECONDS", "30")
