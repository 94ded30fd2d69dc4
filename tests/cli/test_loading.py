"""A short command's time is nearly all spent loading modules, so it loads only what it uses."""

import pytest

from tests.rig.commands import run

UNUSED = {
    *("alembic", "fastapi", "faststream", "httpx2", "numpy", "openai", "psycopg"),
    *("pyarrow", "redis", "rich", "sqlalchemy.dialects.postgresql", "structlog", "uvicorn"),
    *("chatledger.custody.erasure", "chatledger.turns.anthropic", "chatledger.importing"),
    "chatledger.turns.responses.service",
}


def loaded_by(*arguments):
    lines = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in modules
    return modules


def test_help_loads_no_client_of_any_server():
    assert not loaded_by("--help") & {*UNUSED, "aiohttp", "nats", "pydantic", "sqlalchemy"}


@pytest.mark.usefixtures("shared_log")
@pytest.mark.parametrize("command", ["status", "replay"])
async def test_a_short_command_loads_nothing_large_that_it_does_not_use(ledger, chat, command):
    await chat.add("Hello")
    await ledger.catch_up()
    assert not loaded_by(command, *[chat.id] * (command == "replay")) & UNUSED
