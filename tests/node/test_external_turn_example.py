import asyncio
import os
from subprocess import PIPE

import pytest

from tests.access.callers import make_key
from tests.gateway.client import CHAT
from tests.node.packages import FOLDER, installed
from tests.rig.provider import Cut, Gate, Pause

EXAMPLE = FOLDER.parents[1] / "examples" / "external_turn.ts"


async def start(http, provider):
    env = {
        "CHATLEDGER_URL": str(http.base_url).rstrip("/"),
        "KEY": (await make_key(http, "producer"))["key"],
        "CHATLEDGER_MODEL": "scripted",
        "OPENAI_BASE_URL": provider.url,
    }
    command = ["node", "--import", "tsx", EXAMPLE, "ada:shop:first", "Hi"]
    return await asyncio.create_subprocess_exec(
        *command, cwd=installed(), env=os.environ | env, stdout=PIPE
    )


async def answers(http):
    items = (await http.get(f"{CHAT}/messages")).json()["items"]
    return [(item["content"], item["status"]) for item in items[1::2]]


@pytest.mark.needs("node")
async def test_heartbeats_outlast_a_silent_model_and_bring_a_cancel(start_gateway, provider):
    http = await start_gateway(lease_seconds=0.5)
    provider.queue("Hel", Pause(2), "lo", Gate())  # Longer than the turn's lease.
    example = await start(http, provider)
    assert await example.stdout.readexactly(5) == b"Hello"
    await http.post(f"{CHAT}/cancel")
    assert (await example.communicate())[0] == b"\n[stopped]\n"
    assert await answers(http) == [("Hello", "cancelled")]


@pytest.mark.needs("node")
async def test_a_turn_ends_as_its_model_did(http, provider):
    provider.queue("Hel", "lo")
    provider.queue("Hel", b"")
    provider.queue(Cut())
    for output in (b"Hello\n[completed]\n", b"Hel\n[failed]\n", b"\n[failed]\n"):
        assert (await (await start(http, provider)).communicate())[0] == output
    assert await answers(http) == [("Hello", "completed"), ("Hel", "failed"), ("", "failed")]
