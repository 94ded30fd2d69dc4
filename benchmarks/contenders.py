"""Stores in processes of their own, which wait for jobs."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

from benchmarks.isolation import ROOT
from benchmarks.servers import DurablePostgreSQL, up
from tests.rig.servers import NatsServer

OURS = "chatledger"
BARE_LOG = "two bare appends by nats-py"
SQLITE_SESSION = "Agents SDK SQLiteSession"
_ON_POSTGRESQL = {
    "Agents SDK SQLAlchemySession": "sqlalchemy_session",
    "langchain-postgres": "langchain_history",
    "LangGraph PostgresSaver": "langgraph_saver",
}
PEERS = (SQLITE_SESSION, *_ON_POSTGRESQL)


class Contender:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def do(self, job: Callable[..., object], *arguments: object) -> float:
        """Run a function of `stores.jobs` on the store."""
        assert self._process.stdin
        self._process.stdin.write(json.dumps([job.__name__, *arguments]).encode() + b"\n")
        return float(await self.answer())

    async def answer(self) -> Any:
        assert self._process.stdout
        if not (line := await self._process.stdout.readline()):
            raise RuntimeError("a store's process ended early")
        return json.loads(line)


def peer_program(name: str) -> Path:
    program = ROOT / ".venv-peers/bin" / name
    if not program.exists():
        raise SystemExit(f"{program} is missing: `make peers` installs it")
    return program


@asynccontextmanager
async def contender(python: Path | str, module: str, **settings: str) -> AsyncIterator[Contender]:
    arguments = ("-m", "benchmarks.stores", f"benchmarks.{module}", json.dumps(settings))
    process = await asyncio.create_subprocess_exec(python, *arguments, stdin=PIPE, stdout=PIPE)
    try:
        started = Contender(process)
        await started.answer()
        yield started
    finally:
        assert process.stdin
        process.stdin.close()
        await process.wait()


@asynccontextmanager
async def ours(**settings: str) -> AsyncIterator[Contender]:
    """A program that uses the library, and the `chatledger up` whose consumers serve it."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    async with up(*flags), contender(sys.executable, "stores.ledger", **settings) as started:
        yield started


@asynccontextmanager
async def peer(module: str, **settings: str) -> AsyncIterator[Contender]:
    async with contender(peer_program("python"), f"peers.{module}", **settings) as started:
        yield started


@asynccontextmanager
async def everyone() -> AsyncIterator[dict[str, Contender]]:
    """Ours, the four peers and the bare log, by name."""
    async with AsyncExitStack() as stack:
        nats = stack.enter_context(NatsServer())
        postgresql = stack.enter_context(DurablePostgreSQL())
        starts = {OURS: ours(), SQLITE_SESSION: peer("sqlite_session")}
        for name, module in _ON_POSTGRESQL.items():
            starts[name] = peer(module, url=postgresql.new_database())
        starts[BARE_LOG] = contender(sys.executable, "stores.bare_log", url=nats.url)
        yield {name: await stack.enter_async_context(start) for name, start in starts.items()}
