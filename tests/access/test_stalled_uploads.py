"""A body that stops coming is given up, and a slow but steady one is not."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest

from tests.gateway.client import CHAT, KEY, said


@pytest.fixture(autouse=True)
def short_deadline(monkeypatch, clean_environment):
    monkeypatch.setenv("CHATLEDGER_UPLOAD_IDLE_SECONDS", "1")


@asynccontextmanager
async def upload(http, path, size):
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
    writer.write(f"{head}Content-Length: {size}\r\n\r\n".encode())
    try:
        yield reader, writer
    finally:
        writer.close()
        with suppress(ConnectionError):
            await writer.wait_closed()


@pytest.mark.parametrize("path", [f"{CHAT}/turns", "/v1/chat/completions", "/api/session"])
async def test_a_stalled_body_gets_408_and_its_connection_is_closed(http, path):
    async with upload(http, path, 1000) as (reader, writer):
        writer.write(b"{")
        answer = await asyncio.wait_for(reader.read(), 20)

    assert answer.startswith(b"HTTP/1.1 408")
    assert b"upload_stalled" in answer


async def test_a_large_start_buys_no_time_and_a_trickle_does_not_keep_it_open(http):
    async with upload(http, f"{CHAT}/turns", 10**6) as (reader, writer), asyncio.timeout(20):
        writer.write(b" " * 500_000)
        answer = asyncio.create_task(reader.readline())
        while not (await asyncio.wait([answer], timeout=0.3))[0]:
            writer.write(b" ")

    assert answer.result().startswith(b"HTTP/1.1 408")


async def test_a_steady_body_may_take_longer_than_the_deadline(http):
    body = json.dumps(said("x" * 25_000)).encode()
    async with upload(http, f"{CHAT}/messages", len(body)) as (reader, writer):
        answer = asyncio.create_task(reader.readline())
        for start in range(0, len(body), 1000):
            writer.write(body[start : start + 1000])
            await asyncio.wait([answer], timeout=0.1)
        assert (await answer).startswith(b"HTTP/1.1 200")
