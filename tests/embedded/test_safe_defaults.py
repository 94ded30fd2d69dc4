import stat
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import nats
import pytest

from chatledger.embedded.data_dir import admin_key
from chatledger.errors import Misconfigured
from chatledger.settings import load_settings


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_the_server_listens_on_loopback_and_wants_its_token(embedded, running):
    url = urlsplit(await embedded().start())
    [process] = running()
    listening = [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", url.port)]
    assert url.username not in " ".join(process.cmdline())

    client = nats.NATS()
    with pytest.raises(nats.errors.Error, match="Authorization"):
        await client.connect(f"nats://127.0.0.1:{url.port}", allow_reconnect=False)
    await client.close()


async def test_every_write_is_flushed(embedded, data_dir):
    await embedded().start()
    assert "sync_interval: always" in (data_dir / "nats/server.conf").read_text()


async def test_the_data_dir_is_private_and_ignored_by_git(embedded, data_dir):
    token = urlsplit(await embedded().start()).username
    key = admin_key(load_settings(data_dir=data_dir))

    files = {path: path.read_text() for path in data_dir.rglob("*") if path.is_file()}
    secret = {path.name: mode(path) for path, text in files.items() if token in text or key in text}
    assert secret == {"address.json": 0o600, "server.conf": 0o600, "admin.key": 0o600}
    assert mode(data_dir) == 0o700
    assert files[data_dir / ".gitignore"] == "*\n"


def test_a_folder_with_the_users_own_files_is_not_hidden_from_git(data_dir):
    data_dir.mkdir()
    (data_dir / "app.py").touch()
    admin_key(load_settings(data_dir=data_dir))
    assert {path.name for path in data_dir.iterdir()} == {"app.py", "admin.key"}


async def test_a_data_dir_that_cannot_be_used_is_named(embedded, data_dir):
    data_dir.write_text("a file")
    with pytest.raises(Misconfigured, match=r"CHATLEDGER_DATA_DIR.*会话"):
        await embedded().start()


def test_the_admin_key_is_generated_once_however_many_ask(data_dir):
    with ThreadPoolExecutor(16) as pool:
        [key] = set(pool.map(admin_key, [load_settings(data_dir=data_dir)] * 16))
    assert (data_dir / "admin.key").read_text().strip() == key
    assert key != admin_key(load_settings(data_dir="another"))


def test_a_configured_admin_key_is_not_written_down(data_dir):
    assert admin_key(load_settings(data_dir=data_dir, admin_key="mine")) == "mine"
    assert not data_dir.exists()
