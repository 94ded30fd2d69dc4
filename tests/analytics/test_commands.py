import asyncio
import json
import os
import re
import shlex
import sys
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

from chatledger_services.cli.app import build_app
from tests.analytics.shop import fill, talk
from tests.log.ledgers import connect

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/analysts.md").read_text()


@pytest.fixture
def command(nats_url, monkeypatch):
    """Runs a line of the guide in this process."""
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)
    monkeypatch.setattr("chatledger_services.logs.set_up_logs", lambda *_, **__: None)

    def run(line):
        line = re.sub(r"\$\(cat (\w+)\)", lambda found: Path(found[1]).read_text().strip(), line)
        line, _, file = line.partition(" > ")
        done = CliRunner().invoke(build_app(), shlex.split(line)[1:], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        if file:
            Path(file).write_text(done.stdout)
        return done.stdout

    return run


@pytest.fixture
async def totals(nats_url):
    async with connect(nats_url) as ledger:
        await fill(ledger)
        await ledger.conversation("eve:shop:1").add("\x9b2J\u202e")
        return (await ledger.usage())["totals"]


def test_the_guides_commands_run_and_duckdb_agrees_with_usage(totals, command):
    search, calls, score, tuning, tail, *exports = re.findall(r"(?m)^chatledger .*", GUIDE)
    assert re.findall(r"(ada:shop:1 #.) assistant\n    Hello", command(search)) == [
        "ada:shop:1 #4",
        "ada:shop:1 #2",
    ]
    for line in (calls, score, tuning):
        command(line)
    example = json.loads(Path("tuning.jsonl").read_text())
    assert [each["content"] for each in example["messages"]] == ["Hi", "Hello"] * 2
    command("chatledger import tuning.jsonl --project copy --user ada")
    again = command("chatledger export --table conversations --project copy -o -")
    assert json.loads(again)["messages"] == example["messages"]

    assert {json.loads(line)["type"][:5] for line in command(tail).splitlines()} == {"turn."}
    assert command(tail) == ""
    assert "\\x9b2J\\u202e" in command("chatledger tail --no-follow")

    for line in exports:
        command(line)
    assert Path("tuesday.jsonl").read_text() == ""
    assert command("chatledger export -o -") == Path("monday.jsonl").read_text()
    assert "1 conversation" in command("chatledger export --format bundle --user eve -o eve.zip")
    with duckdb.connect() as database:
        [sums] = database.sql(re.search(r"```sql\n(.*?)```", GUIDE, re.DOTALL)[1]).fetchall()
    assert sums == pytest.approx(
        (totals["cost"], totals["prompt_tokens"], totals["unpriced_calls"])
    )
    assert json.loads(command("chatledger projects show shop"))["prices"]["gpt-4o"]["output"] == 10


async def test_the_faststream_example_reads_the_log_without_the_library(nats_url, chat):
    example = ROOT / "examples/faststream_consumer.py"
    assert not re.search(r"(import|from) chatledger", example.read_text())
    await talk(chat)
    await talk(chat, answer="long " * 50_000)
    consumer = await asyncio.create_subprocess_exec(
        sys.executable,
        example,
        env=os.environ | {"NATS_URL": nats_url},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(30):
            lines = [json.loads(await consumer.stdout.readline()) for _ in range(2)]
    finally:
        consumer.kill()
        await consumer.communicate()
    endings = [event async for event in chat.events() if event.status]
    assert lines == [[chat.id, e.version, e.type, e.data["usage"]] for e in endings]
