"""HTTP to a provider, on aiohttp. A response is read at its turn's pace, and under a deadline."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from importlib.metadata import version
from json import loads
from math import isfinite
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from aiohttp.http import HttpProcessingError

from chatledger.models.chunks import provider_error
from chatledger.models.errors import ProviderDisconnected
from chatledger.models.headers import current_relay
from chatledger.support.pacing import CURRENT_PACE, Pace

CONNECT_SECONDS = 10
_DRAIN_SECONDS = 0.05
_BURST_BYTES = 64 * 1024
"""After a read this large, a pause would fill the socket's buffer and slow the provider."""
_MOST_ERROR_BYTES = 2**20
_NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError)

Headers = Mapping[str, str | None]
"""By name, in any case. None removes one."""


class Response:
    """The body of a response. Close it: unless it was read to its end, that hangs up."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._pace = CURRENT_PACE.get()
        self._was_burst = False
        self._deadline: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0
        self._paused: asyncio.Transport | None = None
        self._paused_at = 0.0

    async def read(self, deadline: float, *, at_once: bool = False) -> bytes:
        """The next bytes, or none at the end. Raises `TimeoutError` if none come by `deadline`."""
        if (pace := self._pace) and pace.should_pause() and not (at_once or self._was_burst):
            self._pause(pace)
        else:
            self._resume()
        self._expire_at(deadline)
        try:
            data = await self._response.content.readany()
        except _NETWORK_ERRORS:
            raise ProviderDisconnected(
                "the connection to the provider broke in mid-answer"
            ) from None
        finally:
            self._deadline = None
        self._was_burst = len(data) >= _BURST_BYTES
        if pace and pace.source_pauses:
            pace.served()
        return data

    async def drain(self) -> None:
        """A connection is used again only if its response was read to the end."""
        with suppress(TimeoutError, ProviderDisconnected):
            await self.read(asyncio.get_running_loop().time() + _DRAIN_SECONDS, at_once=True)

    def close(self) -> None:
        """Give the connection back, or hang up."""
        if self._timer is not None:
            self._timer.cancel()
        self._deadline = None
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
            if self._deadline is not None:
                self._expire_at(self._deadline + time.monotonic() - self._paused_at)

    def _expire_at(self, deadline: float) -> None:
        """One timer serves many reads: it is set again only when it fires too early."""
        self._deadline = deadline
        if self._timer is None or deadline < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = deadline
            self._timer = asyncio.get_running_loop().call_at(deadline, self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._paused is not None:  # `_resume` sets the timer again.
            return
        if self._deadline is not None and self._deadline > self._timer_at:
            self._expire_at(self._deadline)
        elif self._deadline is not None:
            self._response.content.set_exception(TimeoutError())


class Transport:
    """The connections to one provider. It heeds the usual variables for proxies and CAs."""

    def __init__(self, base_url: httpx2.URL, headers: Headers) -> None:
        self._root = str(base_url.copy_with(query=None, userinfo=b"")).rstrip("/")
        self._query = f"?{base_url.query.decode()}" if base_url.query else ""
        self._proxy = _proxy_for(base_url)
        self._tls = httpx2.create_ssl_context() if base_url.scheme == "https" else True
        json = "application/json"
        usual = {"accept": json, "content-type": json, "user-agent": _user_agent()}
        self._headers = _merged(usual, headers)
        if base_url.userinfo:
            login = aiohttp.encode_basic_auth(base_url.username, base_url.password)
            self._headers["authorization"] = login

    async def request(
        self,
        path: str,
        deadline: float,
        content: bytes | AsyncIterator[bytes] | None = None,
        headers: Headers | None = None,
    ) -> Response:
        """Post `content`, or else get. Raises `ProviderError`, or `TimeoutError` at `deadline`."""
        relay = current_relay.get()
        added = {**(relay.forwarded if relay else {}), **(headers or {})}
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._session.request(
                    "GET" if content is None else "POST",
                    self._root + path + self._query,
                    data=content,
                    headers=_merged(self._headers, added),
                    proxy=self._proxy,
                )
                if relay is not None:
                    relay.note_response(response.headers.items())
                if response.status < 300:
                    return Response(response)
                async with response:
                    body = await _error_body(response)
        except _NETWORK_ERRORS as error:
            raise ProviderDisconnected(f"the provider cannot be reached: {_cause(error)}") from None
        raise provider_error(body, response.status, retry_after(response.headers))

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
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )


def sdk_headers() -> dict[str, str]:
    """The headers that the openai SDK takes from the environment."""
    named = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
    headers = {name: os.environ.get(variable, "") for name, variable in named.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, _, value = line.partition(":")
        headers[name.strip()] = value.strip()
    return {name: value for name, value in headers.items() if value}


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


async def _error_body(response: aiohttp.ClientResponse) -> object:
    """As much as came: the status counts also when its body breaks off."""
    data = b""
    with suppress(*_NETWORK_ERRORS):
        while len(data) < _MOST_ERROR_BYTES and (more := await response.content.readany()):
            data += more
    text = data.decode(errors="replace").strip()
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return text


def _cause(error: Exception) -> str:
    """Some of aiohttp's errors quote a whole URL, which may hold a password or a key."""
    if isinstance(error, aiohttp.ClientResponseError):
        return error.message or type(error).__name__
    return type(error).__name__ if "://" in str(error) else str(error)


def _merged(headers: Headers, changes: Headers) -> dict[str, str]:
    merged = {**headers, **{name.lower(): value for name, value in changes.items()}}
    return {name: value for name, value in merged.items() if value}


def _proxy_for(url: httpx2.URL) -> str | None:
    """Looked up once: aiohttp's own `trust_env` would use a thread for every request."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _user_agent() -> str:
    return f"chatledger/{version('chatledger')}"
