"""Each snippet of docs/producers.md runs as it stands, against `chatledger up`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gateway.client import client_of
from tests.node.packages import installed
from tests.rig.commands import PROGRAM, Service
from tests.rig.provider import ScriptedProvider

PAGE = Path(__file__).parents[2] / "docs" / "producers.md"
SNIPPETS = re.findall(r"^```(\w+)\n(.*?)^```$", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
RUNNERS = {
    "python": [sys.executable, "-c"],
    "sh": ["sh", "-ec"],
    "js": ["node", "--input-type=module", "-e"],
}


def conversation_in(code):
    named = re.search(r"ada:\w+:\w+", code)
    return named[0] if named else "ada:shop:old"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The environment of a reader's shell, and the provider that is named qwen."""
    with (
        pytest.MonkeyPatch.context() as patch,
        ScriptedProvider(lambda request: ["Hi there"]) as provider,
        ScriptedProvider(lambda request: ["Hi there"]) as qwen,
    ):
        # This starts before any one test's environment has been cleaned.
        patch.chdir(folder := tmp_path_factory.mktemp("site"))
        for name in list(os.environ):
            if name.upper().startswith(("CHATLEDGER_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
                patch.delenv(name)
        settings = {
            "CHATLEDGER_DATA_DIR": str(folder / ".chatledger"),
            "CHATLEDGER_MODEL": "scripted",
            "CHATLEDGER_PROVIDERS__QWEN__BASE_URL": qwen.url,
            "CHATLEDGER_PROVIDERS__QWEN__MODEL": "qwen-plus",
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "unused",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}",
        }
        with Service("up", env=settings) as up:
            key = (folder / ".chatledger/app.key").read_text().strip()
            yield up.env | {"LEDGER": up.url, "KEY": key}, qwen


@pytest.mark.parametrize(
    ("language", "code"), SNIPPETS, ids=[conversation_in(code) for _, code in SNIPPETS]
)
@pytest.mark.needs("curl", "node")
async def test_a_snippet_records_its_conversation(language, code, site):
    env, qwen = site
    folder = installed() if language == "js" else Path(env["CHATLEDGER_DATA_DIR"]).parent
    subprocess.run([*RUNNERS[language], code], env=env, cwd=folder, check=True, timeout=60)
    async with client_of(env["LEDGER"]) as http:
        http.headers["Authorization"] = f"Bearer {env['KEY']}"
        history = await http.get(f"/api/conversations/{conversation_in(code)}/messages")
    said = [item["content"] for item in history.json()["items"]]
    assert said == ["Hello", "Hi there", *(["And then?", "Hi there"] * ("And then?" in code))]
    if "qwen" in code:
        assert [request.body["model"] for request in qwen.requests] == ["qwen-plus"]
