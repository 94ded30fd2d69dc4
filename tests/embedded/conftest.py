import subprocess
import sys

import psutil
import pytest

from chatledger.embedded.server import EmbeddedServer
from chatledger.settings import load_settings

PRELUDE = """
import asyncio, os, sys
from chatledger.embedded.server import EmbeddedServer
from chatledger.settings import load_settings
server = EmbeddedServer(load_settings(data_dir=sys.argv[1]))
"""


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / """my "data" $dir's 会话"""


@pytest.fixture
async def embedded(data_dir):
    """Makes users of the data dir, and stops them afterwards."""
    made = []

    def make(**overrides):
        made.append(EmbeddedServer(load_settings(**{"data_dir": data_dir, **overrides})))
        return made[-1]

    yield make
    for server in made:
        await server.stop()


@pytest.fixture
def running(tmp_path):
    """Lists this test's nats-server processes, as the operating system sees them."""
    return lambda: [
        process
        for process in psutil.process_iter(["name", "cwd"])
        if process.info["name"] == "nats-server"
        and (process.info["cwd"] or "").startswith(f"{tmp_path}/")
    ]


@pytest.fixture
def other_process(data_dir):
    """Runs a script with `server` defined, in a process group of its own, as a shell would."""
    started = []

    def run(script):
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", PRELUDE + script, data_dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        started.append(process)
        return process

    yield run
    for process in started:
        with process:
            process.kill()
