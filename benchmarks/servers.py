"""The servers that benchmarks start, each as a user would run it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.isolation import resident_bytes
from benchmarks.provider import MODEL
from chatledger.embedded.server import EmbeddedServer
from chatledger.settings import load_settings
from tests.rig.commands import Service
from tests.rig.servers import PostgreSQL
from tests.rig.waiting import eventually

_IDLE_PERCENT = 10


class DurablePostgreSQL(PostgreSQL):
    """It flushes each commit, as PostgreSQL does by default."""

    def command(self) -> list[str]:
        return [argument for argument in super().command() if argument != "--fsync=off"]


@asynccontextmanager
async def up(*arguments: str, provider_url: str | None = None) -> AsyncIterator[Service]:
    """`chatledger up`, once its consumers have started too."""
    with Service("up", *arguments, env=provider_settings(provider_url)) as service:
        await eventually(lambda: any(map(_is_consumer, service.descendants())))
        await eventually(lambda: _is_idle(service.descendants()), timeout=120)
        yield service


@asynccontextmanager
async def embedded_nats(data_dir: Path | None = None) -> AsyncIterator[str]:
    """Keep a data dir's server running, and yield its URL."""
    server = EmbeddedServer(load_settings(data_dir=data_dir))
    try:
        yield await server.start()
    finally:
        await server.stop()


def provider_settings(url: str | None) -> dict[str, str]:
    if url is None:
        return {}
    return {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "CHATLEDGER_MODEL": MODEL}


def _is_consumer(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return "chatledger_services.runner.child" in process.cmdline()
    return False


def _is_idle(processes: list[psutil.Process]) -> bool:
    return all(each.cpu_percent(0.2) < _IDLE_PERCENT for each in processes if resident_bytes(each))
