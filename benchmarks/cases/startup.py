"""How long a user waits for `--help`, for `up` in a new data dir, and for a command beside it."""

import json
import time
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from benchmarks.commands import run_command
from benchmarks.completions import http_client
from benchmarks.conversations import transcripts
from benchmarks.figures import Figure, Run
from benchmarks.servers import up
from benchmarks.timing import interleaved
from tests.rig.commands import Service

_FILE = Path("chat.jsonl")


async def measure(run: Run) -> AsyncIterator[Figure]:
    times = await interleaved(run.size(5, 1), {"help": partial(_command, ["--help"]), "up": _up})
    yield Figure("chatledger --help", times["help"], "s", target="startup.help")
    yield Figure("chatledger up, until ready", times["up"], "s", target="startup.up")

    _write_file()
    commands = {"status": ["status"], "replay of 20 messages": ["replay", "ada:bench:chat"]}
    async with up():
        await run_command("import", _FILE, "--project=bench", "--user=ada")
        timed = {name: partial(_command, arguments) for name, arguments in commands.items()}
        times = await interleaved(run.size(5, 1), timed)
    for name, seconds in times.items():
        yield Figure(f"chatledger {name}, beside up", seconds, "s")


def _write_file() -> None:
    (messages,) = transcripts("startup", 1, 20).values()
    _FILE.write_text(json.dumps({"id": "chat", "messages": messages}))


async def _command(arguments: list[str], _: int) -> float:
    return (await run_command(*arguments)).seconds


async def _up(number: int) -> float:
    began = time.perf_counter()
    with Service("up", "--data-dir", f"ledger{number}") as gateway:
        async with http_client(gateway.url, {}) as client, client.get("/readyz"):
            return time.perf_counter() - began
