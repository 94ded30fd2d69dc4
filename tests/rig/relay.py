"""A relay on loopback that passes HTTP and WebSocket traffic on, and keeps a copy of it.

with Relay("http://127.0.0.1:8000") as relay:
    ...                                   # call relay.url
    assert relay.exchanges[0].status == 200
"""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from tests.rig.compression import inflated
from tests.rig.server_thread import ServerThread

_FRAMING = {"host", "connection", "upgrade", "content-length", "transfer-encoding", "keep-alive"}


@dataclass
class Exchange:
    """One request and its answer. A WebSocket gives one for its handshake, and one a message."""

    method: str
    """It is MESSAGE for a message on a WebSocket, whose answer has the events, one a line."""
    target: str
    """The path with its query string."""
    headers: dict
    """By lower-case name."""
    content: bytes = field(repr=False)
    status: int | None = None
    answer_headers: dict = field(default_factory=dict)
    answer: bytes = field(default=b"", repr=False)
    ended: bool = False
    """The answer is over, or one side has hung up."""
    whole: bool = False
    """The client stayed to the end of an HTTP answer."""

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def body(self):
        return json.loads(inflated(self.content, self.headers) or "{}")


class Relay(ServerThread):
    def __init__(self, origin):
        self.origin = origin
        self.exchanges = []
        """In order of arrival."""

    async def _serve(self, listening):
        server = web.Server(self._relay, handler_cancellation=True, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        async with aiohttp.ClientSession(
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        ) as self._session:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            listening.set_result(runner.addresses[0][1])
            await self._stopping.wait()
            await runner.cleanup()

    async def _relay(self, request):
        content = await request.content.read()
        exchange = Exchange(request.method, request.raw_path, _lower(request.headers), content)
        self.exchanges.append(exchange)
        is_socket = exchange.headers.get("upgrade", "").lower() == "websocket"
        try:
            return await (self._relay_socket if is_socket else self._relay_http)(request, exchange)
        finally:
            exchange.ended = True

    async def _relay_http(self, request, exchange):
        async with self._session.request(
            exchange.method,
            self._url_of(exchange),
            headers=_passed(exchange.headers),
            data=exchange.content or None,
            allow_redirects=False,
        ) as answer:
            exchange.status, exchange.answer_headers = answer.status, _lower(answer.headers)
            response = web.StreamResponse(status=answer.status, headers=_passed(answer.headers))
            with suppress(ConnectionError):
                await response.prepare(request)
                async for data in answer.content.iter_any():
                    exchange.answer += data
                    await response.write(data)
                exchange.whole = True
            return response

    async def _relay_socket(self, request, handshake):
        try:
            server = await self._session.ws_connect(
                self._url_of(handshake), headers=_passed(handshake.headers), max_msg_size=0
            )
        except aiohttp.WSServerHandshakeError as refusal:
            handshake.status = refusal.status
            return web.Response(status=refusal.status)
        handshake.status = 101
        client, messages = web.WebSocketResponse(max_msg_size=0), []

        async def pass_events_back():
            with suppress(ConnectionError):
                async for event in server:
                    (messages or [handshake])[-1].answer += event.data.encode() + b"\n"
                    await client.send_str(event.data)
            await client.close()

        await client.prepare(request)
        passing_back = asyncio.create_task(pass_events_back())
        try:
            async for message in client:
                content = message.data.encode()
                messages.append(Exchange("MESSAGE", handshake.target, handshake.headers, content))
                self.exchanges.append(messages[-1])
                await server.send_str(message.data)
        finally:
            passing_back.cancel()
            for each in messages:
                each.ended = True
            await server.close()
        return client

    def _url_of(self, exchange):
        return URL(self.origin + exchange.target, encoded=True)


def _lower(headers):
    return {name.lower(): value for name, value in headers.items()}


def _passed(headers):
    return {
        name: value
        for name, value in _lower(headers).items()
        if name not in _FRAMING and not name.startswith("sec-websocket-")
    }
