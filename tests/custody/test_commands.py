import json
from pathlib import Path

import pytest
from typer.testing import CliRunner, _NamedTextIOWrapper

import chatledger
from chatledger.errors import Held, Misconfigured
from chatledger_services.cli.app import build_app
from tests.custody.conftest import MASTER
from tests.gateway.client import KEY, gateway_over


def call(*arguments, code=0, typed=None):
    done = CliRunner().invoke(build_app(), arguments, input=typed, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


@pytest.fixture
def two_conversations(nats_url, monkeypatch):
    monkeypatch.setenv("CHATLEDGER_NATS_URL", nats_url)
    monkeypatch.setattr("chatledger_services.logs.set_up_logs", lambda *_, **__: None)
    with chatledger.connect_sync() as ledger:
        for session in "12":
            ledger.conversation(f"ada:shop:{session}").add("Hi")


@pytest.mark.usefixtures("two_conversations")
def test_erase_asks_first_and_does_not_guess(monkeypatch):
    assert "--yes" in call("erase", "--user", "ada", code=2).stderr
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True)

    assert "would erase 2 conversations" in call("erase", "--user", "ada", typed="n", code=1).stderr
    assert "erased 2 conversations" in call("erase", "--user", "ada", typed="y").stdout


@pytest.mark.usefixtures("two_conversations")
def test_hold_archive_backup_erase_and_restore_by_the_receipt(monkeypatch):
    call("hold", "ada:shop:1", "--reason", "case 7")
    with pytest.raises(Held):
        call("erase", "ada:shop:1", "--yes")
    assert call("release", "--user", "ada").stdout == "released 1 conversation\n"
    assert "4 commits of 2 conversations" in call("archive", "--idle-days", "0").stdout
    call("backup", "-o", "all.zip")
    Path("receipt.json").write_text(call("erase", "ada:shop:1", "--yes", "--json").stdout)
    assert json.loads(Path("receipt.json").read_text())["conversations"][0]["archives"] == 1
    with pytest.raises(Misconfigured, match="not encrypted"):
        call("rotate-key")

    monkeypatch.delenv("CHATLEDGER_NATS_URL")
    monkeypatch.setenv("CHATLEDGER_ENCRYPTION_KEY", MASTER)
    assert "--no-erasures" in call("restore", "all.zip", code=2).stderr
    restored = call("restore", "all.zip", "--erasures", "receipt.json", "--data-dir", "new")
    assert restored.stdout.startswith("restored 3 commits, and left out 1 erased conversation\n")
    assert "the lists do not say how recent they are" in restored.stdout


async def test_holding_and_erasing_over_http(nats_url):
    async with (
        chatledger.connect(nats_url=nats_url, admin_key=KEY) as ledger,
        gateway_over(ledger) as http,
    ):
        for session in "12":
            await ledger.conversation(f"ada:shop:{session}").add("Hi")
        first = "/api/conversations/ada:shop:1"

        assert (await http.put(f"{first}/hold", json={"reason": "case 7"})).status_code == 204
        assert (await http.delete("/api/users/ada")).status_code == 409
        assert (await http.delete(f"{first}/hold")).status_code == 204
        assert (await http.delete(first, params={"dry_run": True})).json()["dry_run"]
        assert (await http.delete(first)).json()["conversations"][0]["commits"] == 3
        assert len((await http.delete("/api/users/ada")).json()["conversations"]) == 1
        assert (await http.delete("/api/conversations/ada:shop:3")).status_code == 404


@pytest.mark.usefixtures("two_conversations")
def test_rotating_the_signing_key_prints_the_public_one_on_its_own_line(monkeypatch):
    monkeypatch.setenv("CHATLEDGER_SIGNING_KEY", "n" * 32)
    assert call("rotate-key", "--signing").stdout.splitlines()[1].startswith("public key: ")
