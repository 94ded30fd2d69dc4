import os
from pathlib import Path

import pytest

from tests.recall.embeddings_server import serve_embeddings
from tests.rig.servers import PostgreSQL
from tests.rig.servers.process import find_program


class PgVector(PostgreSQL):
    """A PostgreSQL that has the pgvector extension."""

    programs = Path(os.environ.get("PGVECTOR_PREFIX", "/opt/pgvector"), "bin")

    def command(self):
        return [find_program("postgres", self.programs), *super().command()[1:]]

    def run(self, program, *arguments):
        super().run(find_program(Path(program).name, self.programs), *arguments)


@pytest.fixture(scope="session")
def pgvector():
    with PgVector() as server:
        yield server


@pytest.fixture(autouse=True)
def patient_turns(clean_environment, monkeypatch):
    """On a busy machine, a turn would rightly go on without recall."""
    monkeypatch.setenv("CHATLEDGER_RECALL_TURN_SECONDS", "30")


@pytest.fixture
async def embeddings(clean_environment, monkeypatch):
    async with serve_embeddings() as served:
        monkeypatch.setenv("CHATLEDGER_EMBEDDER", "openai:topics")
        monkeypatch.setenv("OPENAI_BASE_URL", served.url)
        yield served
