"""Fixtures for every test. A server starts when the first test asks for it."""

import os
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings

import chatledger
from tests.rig.commands import SIGNING_KEY
from tests.rig.provider import ScriptedProvider
from tests.rig.servers import MariaDB, NatsServer, PostgreSQL, Redis

pytest_plugins = ["tests.parts"]

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path, request):
    """Keep the developer's settings, `.env` and data dir out of every test."""
    for name in list(os.environ):
        if name.upper().startswith(("CHATLEDGER_", "OPENAI_")):
            monkeypatch.delenv(name)
    if {"nats_server", "nats_url", "cluster"} & {*request.fixturenames}:  # Such a NATS needs a key.
        monkeypatch.setenv("CHATLEDGER_SIGNING_KEY", SIGNING_KEY)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_signing_key(clean_environment, monkeypatch):
    """None, even on `nats_url`. The variable is empty, so that commands are given none either."""
    monkeypatch.setenv("CHATLEDGER_SIGNING_KEY", "")


@pytest.fixture(scope="session", autouse=True)
def no_embedded_server_is_left(tmp_path_factory):
    """An embedded server outlives a starter that is killed, so end any that this run left."""
    ours = tmp_path_factory.getbasetemp()
    yield
    left = [
        process
        for process in psutil.process_iter(["name", "cwd"])
        if process.info["name"] == "nats-server"
        and Path(process.info["cwd"] or "/").is_relative_to(ours)
    ]
    for process in left:
        process.kill()
    assert [process.info["cwd"] for process in left] == []


@pytest.fixture
def nats_server():
    """A server for this test alone, which it may kill or pause."""
    with NatsServer() as server:
        yield server


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def database_url(request, monkeypatch):
    """An empty database of each kind. None stands for SQLite in the data dir."""
    if request.param == "sqlite":
        return None
    if request.param == "mysql":  # The first read waits for the migrations, which are slow there.
        monkeypatch.setenv("CHATLEDGER_VIEW_WAIT_SECONDS", "30")
    return request.getfixturevalue(request.param).new_database()


@pytest.fixture
def provider():
    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture
async def ledger(nats_url, provider):
    """A ledger on its own NATS server and SQLite file, whose model is `provider`."""
    async with chatledger.connect(
        nats_url=nats_url, openai_base_url=provider.url, model="scripted"
    ) as connected:
        yield connected


@pytest.fixture
def chat(ledger):
    return ledger.conversation("ada:shop:first")
