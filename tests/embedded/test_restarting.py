import asyncio
import shutil
import socket
from urllib.parse import urlsplit

import nats
import pytest

from chatledger.errors import Misconfigured


async def write(url, stream):
    async with await nats.connect(url) as client:
        await client.jetstream().add_stream(name=stream, subjects=[stream])
        await client.jetstream().publish(stream, b"kept")


async def streams(url):
    async with await nats.connect(url) as client:
        found = await client.jetstream().streams_info()
        return {stream.config.name: stream.state.messages for stream in found}


async def test_a_restart_keeps_the_address_and_the_data(embedded):
    server = embedded()
    url = await server.start()
    await write(url, "a")
    await server.stop()

    assert await server.start() == url
    assert await streams(url) == {"a": 1}


async def test_a_killed_server_is_revived_once_at_the_same_address(embedded, running):
    users = [embedded(), embedded()]
    url, _ = [await user.start() for user in users]
    await write(url, "a")
    running()[0].kill()

    assert await asyncio.gather(*(user.revive() for user in users)) == [url, url]
    assert len(running()) == 1
    assert await streams(url) == {"a": 1}


async def test_reviving_a_live_or_stopped_server_changes_nothing(embedded, running):
    server = embedded()
    await server.start()
    before = running()
    await server.revive()
    assert running() == before

    await server.stop()
    assert await server.revive() is None
    assert running() == []


async def test_a_taken_port_is_given_up(embedded):
    server = embedded()
    url = await server.start()
    await write(url, "a")
    await server.stop()

    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        assert await streams(await server.start()) == {"a": 1}


async def test_a_copy_of_a_live_data_dir_gets_its_own_server(embedded, data_dir, tmp_path):
    original = await embedded().start()
    await write(original, "a")
    user_of_copy = embedded(data_dir=shutil.copytree(data_dir, tmp_path / "copy"))
    copy = await user_of_copy.start()
    await write(copy, "b")

    assert urlsplit(copy).username != urlsplit(original).username
    assert await streams(copy) == {"a": 1, "b": 1}
    await user_of_copy.stop()
    assert await streams(original) == {"a": 1}


async def test_a_data_dir_moved_while_in_use_keeps_its_server(embedded, data_dir, tmp_path):
    first = embedded()
    url = await first.start()
    second = embedded(data_dir=data_dir.rename(tmp_path / "moved"))
    assert await second.start() == url
    await write(url, "a")
    assert not data_dir.exists()
    with pytest.raises(Misconfigured, match="moved or deleted"):
        await first.revive()

    await first.stop()
    await second.stop()
    assert await streams(await second.start()) == {"a": 1}


async def test_a_damaged_address_file_is_replaced(embedded, data_dir):
    server = embedded()
    await write(await server.start(), "a")
    await server.stop()
    (data_dir / "nats/address.json").write_text('{"po')
    assert await streams(await server.start()) == {"a": 1}
