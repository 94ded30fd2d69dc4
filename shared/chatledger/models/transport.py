"""HTTP to a provider. A response is read at its turn's pace, and under a deadline.

It runs on aiohttp, whose sockets can be paused for a tick, which the SDK's own transport cannot.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from math import isfinite
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from aiohttp.http import HttpProcessingError

from chatledger.models.errors import ProviderDisconnected
from chatledger.support.pacing import CURRENT_PACE, Pace

_CONNECT_SECONDS = 10
_BURST_BYTES = 64 * 1024
"""After a read this large, a pause would fill the socket's buffer and slow the provider."""
_MOST_ERROR_BYTES = 2**20
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError)
_SET_BY_AIOHTTP = ("host", "connection", "accept-encoding", "transfer-encoding")
_FOR_ANY_HOST = ("accept", "content-length", "content-type", "user-agent", *_SET_BY_AIOHTTP)
_NOT_FOR_THE_SDK = (b"content-encoding", b"set-cookie")
"""The body is inflated already, and all projects share the client, so it must keep no cookie."""


class PacedBody(httpx2.AsyncByteStream):
    """A `ResponseBody`. To httpx, which reads only those of errors, it is also a stream."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._pace = CURRENT_PACE.get()
        self._was_burst = False
        self._reading: tuple[asyncio.Timeout, float] | None = None
        """The timeout of the read that is under way, and its deadline."""
        self._paused: asyncio.Transport | None = None
        self._paused_at = 0.0

    async def read(self, deadline: float, *, at_once: bool = False) -> bytes:
        """The next bytes, or none at the end. Raises `TimeoutError` if none come by `deadline`."""
        if (pace := self._pace) and pace.should_pause() and not (at_once or self._was_burst):
            self._pause(pace)
        else:
            self._resume()
        try:
            async with asyncio.timeout_at(None if self._paused else deadline) as timeout:
                self._reading = timeout, deadline
                data = await self._response.content.readany()
        except _NETWORK_ERRORS:
            raise ProviderDisconnected(
                "the connection to the provider broke in mid-answer"
            ) from None
        finally:
            self._reading = None
        self._was_burst = len(data) >= _BURST_BYTES
        if pace and pace.source_pauses:
            pace.served()
        return data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """As much of an error as came: the status counts also when its body breaks off."""
        left = _MOST_ERROR_BYTES
        with suppress(*_NETWORK_ERRORS):
            while left > 0 and (more := await self._response.content.readany()):
                left -= len(more)
                yield more

    async def aclose(self) -> None:
        """Give the connection back, or hang up."""
        self._resume()
        self._response.release()

    def _pause(self, pace: Pace) -> None:
        """Leave what comes to the kernel until the tick ends."""
        if (connection := self._response.connection) and (socket := connection.transport):
            socket.pause_reading()
            if self._paused is None:
                self._paused, self._paused_at = socket, time.monotonic()
                pace.call_at_tick(self._resume)

    def _resume(self) -> None:
        """A pause is not the provider's silence, so it moves the deadline."""
        if (socket := self._paused) is not None:
            self._paused = None
            if not socket.is_closing():
                socket.resume_reading()
            if self._reading is not None:
                timeout, deadline = self._reading
                timeout.reschedule(deadline + time.monotonic() - self._paused_at)


class Transport(httpx2.AsyncBaseTransport):
    """The connections to one provider. It heeds the usual variables for proxies and CAs."""

    def __init__(self, base_url: httpx2.URL) -> None:
        self._proxy = _proxy_for(base_url)
        self._tls = httpx2.create_ssl_context() if base_url.scheme == "https" else True

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """The response, with its `PacedBody` as the extension `body`."""
        is_whole, origins = isinstance(request.stream, httpx2.ByteStream), set()

        async def without_keys_elsewhere(
            hop: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """On a redirect aiohttp drops only `Authorization`, but any header may hold a key."""
            origins.add(hop.url.origin())
            if len(origins) > 1:
                for name in request.headers.keys() - _FOR_ANY_HOST:
                    hop.headers.popall(name, None)
            return await send(hop)

        try:
            response = await self._session.request(
                request.method,
                str(request.url),
                data=(request.content or None) if is_whole else request.stream,
                headers={k: v for k, v in request.headers.items() if k not in _SET_BY_AIOHTTP},
                proxy=self._proxy,
                middlewares=[without_keys_elsewhere],
            )
        except _NETWORK_ERRORS as error:
            raise ProviderDisconnected(f"the provider cannot be reached: {_cause(error)}") from None
        headers = [pair for pair in response.raw_headers if pair[0].lower() not in _NOT_FOR_THE_SDK]
        body = PacedBody(response)
        return httpx2.Response(
            response.status, headers=headers, stream=body, extensions={"body": body}
        )

    async def aclose(self) -> None:
        """Close every connection."""
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on the loop that first asks. It keeps no cookies, since all projects share it."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls, keepalive_timeout=5),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that a response asks for: in milliseconds (Azure), in seconds, or as a date."""
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError, OverflowError):
            if isfinite(seconds := read()):
                return max(seconds, 0.0)
    return None


def _cause(error: Exception) -> str:
    """Some of aiohttp's errors quote a whole URL, which may hold a password or a key."""
    if isinstance(error, aiohttp.ClientResponseError):
        return error.message or type(error).__name__
    return type(error).__name__ if "://" in str(error) else str(error)


def _proxy_for(url: httpx2.URL) -> str | None:
    """Looked up once: aiohttp's own `trust_env` would use a thread for every request."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
