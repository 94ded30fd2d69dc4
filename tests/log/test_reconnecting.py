import asyncio
from contextlib import asynccontextmanager

import pytest

from chatledger.log.connection import Connection
from chatledger.settings import Settings
from tests.rig.servers import NatsServer
from tests.rig.servers.process import free_port


@asynccontextmanager
async def opened(url):
    connection, dropped, returned = Connection(url, Settings()), asyncio.Event(), asyncio.Event()

    async def drop():
        dropped.set()

    async def come_back():
        returned.set()

    connection.on_drop.append(drop)
    connection.on_return.append(come_back)
    await connection.open()
    try:
        yield connection, dropped, returned
    finally:
        await connection.close()


async def test_an_error_from_the_server_does_not_close_the_client_for_good(nats_url):
    async with opened(nats_url) as (connection, _, returned):
        connection.client._transport.write(b"NONSENSE\r\n")
        await asyncio.wait_for(returned.wait(), 5)
        assert "limits" in await connection.api("INFO")


async def test_a_frozen_server_is_left_even_with_bytes_unsent(nats_server):
    async with opened(nats_server.url) as (connection, dropped, _):
        connection.client.options["ping_interval"] = 0.05
        nats_server.pause()
        connection.client._transport.write(b"PONG\r\n" * 5_000_000)
        try:
            await asyncio.wait_for(dropped.wait(), 8)
        finally:
            nats_server.resume()


async def test_closing_at_any_point_of_a_reconnect_ends_it(nats_url):
    for steps in range(20):
        async with opened(nats_url) as (connection, dropped, _):
            connection.client.options["reconnect_time_wait"] = 0
            connection.client.abort()
            await dropped.wait()
            for _ in range(steps):
                await asyncio.sleep(0)
        assert connection.client._reconnection_task.done()


@pytest.mark.filterwarnings("ignore:parameter 'timeout' of type")  # nats-py's call of aiohttp.
async def test_a_lone_request_is_sent_over_a_websocket_too():
    address = f"127.0.0.1:{free_port()}"
    with NatsServer(f'websocket {{ listen: "{address}", no_tls: true }}'):
        async with opened(f"ws://{address}") as (connection, *_):
            assert b"limits" in await connection.request("$JS.API.INFO", b"", seconds=1)
