"""Large libraries cost time and memory, so a command loads only those that it uses."""

import pytest

from tests.rig.commands import run

UNUSED = {
    *("alembic", "fastapi", "faststream", "httpx2", "numpy", "openai", "psycopg"),
    *("pyarrow", "redis", "uvicorn"),
}


def loaded_by(*arguments):
    lines = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in modules
    return modules


def test_help_loads_no_client_of_any_server():
    library = {"aiohttp", "nats", "pydantic", "rich", "sqlalchemy", "structlog"}
    assert not loaded_by("--help") & (UNUSED | library)


@pytest.mark.usefixtures("shared_log")
@pytest.mark.parametrize("command", ["status", "replay"])
async def test_a_short_command_loads_nothing_large_that_it_does_not_use(ledger, chat, command):
    await chat.add("Hello")
    await ledger.catch_up()
    assert not loaded_by(command, *[chat.id] * (command == "replay")) & UNUSED
