"""A provider on the network. The openai package is slow to import, so import this late."""

from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from importlib.metadata import version

import aiohttp
import httpx2
import openai

from chatledger.domain.values import Json, encode
from chatledger.errors import Misconfigured
from chatledger.models.answers import ResponseBody
from chatledger.models.chunks import provider_error
from chatledger.models.provider import Provider, ProviderRequest
from chatledger.models.sse import parse
from chatledger.models.transport import Transport, retry_after
from chatledger.settings import OPENAI_URL, Settings

_LARGE_BYTES = 512 * 1024


class RemoteProvider(Provider):
    """The server at `OPENAI_BASE_URL`, or at a `named` provider's URL.

    The ledger's own requests go through the openai SDK. A client's bytes, for which it has nothing
    to build, go straight to the transport beneath it.
    """

    def __init__(self, settings: Settings, *, named: bool = False) -> None:
        self._api_key, url = _api_key(settings), base_url(settings)
        super().__init__(settings, settings.model, self._api_key)
        self._root = str(url.copy_with(query=None, userinfo=b"")).rstrip("/")
        self._query = url.params
        self._transport = Transport(url)
        self._sdk = openai.AsyncOpenAI(
            base_url=self._root,
            api_key=self._api_key or "unsent",
            max_retries=0,  # `answer` also retries a stream that breaks before its first token.
            http_client=httpx2.AsyncClient(transport=self._transport, trust_env=False),
        )
        defaults = {name.lower(): value for name, value in self._sdk.default_headers.items()}
        self._unsent = dict.fromkeys([*defaults, "authorization"], openai.omit)
        # The SDK reads the organisation, the project and custom headers from the environment.
        self._headers = {
            name: value
            for name, value in defaults.items()
            if type(value) is str and value not in ("", "Bearer unsent")
            if not (named or name.startswith("x-stainless"))
        }
        self._headers |= {"content-type": "application/json", "accept": "application/json"}
        self._headers["user-agent"] = f"chatledger/{version('chatledger')}"
        if url.userinfo:
            self._headers["authorization"] = aiohttp.encode_basic_auth(url.username, url.password)
        elif self._api_key:
            self._headers.setdefault("authorization", f"Bearer {self._api_key}")

    async def send(self, request: ProviderRequest) -> ResponseBody:
        response = await self._respond(request)
        if request.on_response:
            request.on_response(response.headers)
        if response.status_code < 300:
            body: ResponseBody = response.extensions["body"]
            return body
        data = self.without_key(await response.aread())
        said = parse(data) or data.decode(errors="replace").strip()
        error = provider_error(said, response.status_code, retry_after(response.headers))
        error.raw, error.headers = data if request.is_relayed else None, response.headers
        raise error

    async def aclose(self) -> None:
        await self._sdk.close()

    async def _respond(self, request: ProviderRequest) -> httpx2.Response:
        headers, content = {**self._headers, **request.headers}, None
        if request.key_header != "authorization" and self._api_key:
            headers[request.key_header] = self._api_key
            if headers["authorization"] == f"Bearer {self._api_key}":
                del headers["authorization"]
        if request.body is not None:
            content, length = _content(request.body)
            headers["content-length"] = str(length)
        query = httpx2.QueryParams(request.query).merge(self._query)
        url = self._root + request.path + (f"?{query}" if query else "")
        if isinstance(request.body, bytes):
            relayed = httpx2.Request("POST", url, headers=headers, content=content)
            return await self._transport.handle_async_request(relayed)
        options: openai.RequestOptions = {"headers": {**self._unsent, **headers}}
        call = self._sdk.get if content is None else partial(self._sdk.post, content=content)
        try:
            return await call(url, cast_to=httpx2.Response, options=options, stream=True)
        except openai.APIStatusError as refusal:
            return refusal.response


def base_url(settings: Settings) -> httpx2.URL:
    """The provider's URL. Where none is set, OpenAI's."""
    try:
        url = httpx2.URL((settings.openai_base_url or "").strip() or OPENAI_URL)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise Misconfigured("OPENAI_BASE_URL should be a URL such as http://localhost:11434/v1")
    return url


def _content(body: Json | bytes) -> tuple[bytes | AsyncIterator[bytes], int]:
    """A request's JSON, and its length. One that may hold media is never encoded all at once."""
    if isinstance(body, dict) and type(messages := body.get("messages")) is list:
        has_parts = any(type(m) is dict and type(m.get("content")) is list for m in messages)
        if has_parts and (length := sum(map(len, _by_message(body)))) > _LARGE_BYTES:
            return _pieces(_by_message(body)), length
    data = body if isinstance(body, bytes) else encode(body)
    return _pieces([data]) if len(data) > _LARGE_BYTES else data, len(data)


def _by_message(body: Json) -> Iterator[bytes]:
    params = {name: value for name, value in body.items() if name != "messages"}
    yield encode(params | {"messages": []}).removesuffix(b"]}")
    for number, message in enumerate(body["messages"]):
        if number:
            yield b","
        yield encode(message)
    yield b"]}"


async def _pieces(parts: Iterable[bytes]) -> AsyncIterator[bytes]:
    """aiohttp would write a large body without ever yielding."""
    for part in parts:
        for start in range(0, len(part), _LARGE_BYTES):
            yield part[start : start + _LARGE_BYTES]


def _api_key(settings: Settings) -> str:
    key = settings.openai_api_key.get_secret_value().strip() if settings.openai_api_key else ""
    if not (key.isascii() and key.isprintable()):
        raise Misconfigured("OPENAI_API_KEY holds a character that no HTTP header can carry")
    return key
