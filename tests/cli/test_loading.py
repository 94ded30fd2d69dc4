"""`--help` spends nearly all its time loading modules, so it loads none of the large ones."""

from tests.rig.commands import run

UNUSED = {
    *("aiohttp", "alembic", "fastapi", "faststream", "httpx2", "nats", "numpy", "openai"),
    *("psycopg", "pyarrow", "pydantic", "redis", "rich", "sqlalchemy", "structlog", "uvicorn"),
    "chatledger.importing",
}


def loaded_by(*arguments):
    lines = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in modules
    return modules


def test_help_loads_no_client_of_any_server():
    assert not loaded_by("--help") & UNUSED
