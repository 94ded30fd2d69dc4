"""JSON in and out. Every request body is read here, within the limits and in bounded memory."""

import asyncio
import codecs
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from functools import wraps
from itertools import islice
from tempfile import TemporaryFile
from typing import Any, Generic, Self, TypeVar

import msgspec
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from fastapi.datastructures import DefaultPlaceholder
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chatledger.domain.values import MAX_DEPTH, Json, decode
from chatledger.errors import InvalidInput, TooLarge, Unavailable
from chatledger_services.gateway.http.compression import inflated
from chatledger_services.gateway.http.errors import UploadStalled, invalid

T = TypeVar("T")
Parser = Callable[[bytes | str], Any]

_MAX_ANONYMOUS_BYTES = 16 * 1024
_MOST_TOKENS = 1_000_000
_MOST_BROWSER_TOKENS = 200_000
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{,]', re.DOTALL)

SMALL_BYTES = 256 * 1024
"""A body up to this size is read at once."""
CAPACITY_BYTES = 56 * 2**20
"""The larger bodies that are worked on together. Each takes a few times its size meanwhile."""
_HUGE_BYTES = 8 * 2**20
_WAIT_SECONDS = 300
_SLOWEST_BYTES_PER_SECOND = 500

_encode_response = msgspec.json.Encoder(enc_hook=lambda model: msgspec.Raw(to_json(model))).encode


class JsonResponse(Response, Generic[T]):
    """JSON values, dataclasses and pydantic models, encoded in one pass."""

    media_type = "application/json"

    def __init__(
        self, content: T, status_code: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(_encode_response(content), status_code, headers)


class JsonRoute(APIRoute):
    """A route that sends what its function returns as JSON, and None as a 204.

    FastAPI would validate each result, which is slow and drops a message's own fields. Here mypy
    checks the return annotation, and the OpenAPI document is made from it. A route that returns
    JSON which is already encoded names the type as its `response_model`.
    """

    def __init__(
        self, path: str, endpoint: Callable[..., Any], *, response_model: Any, **options: Any
    ) -> None:
        is_named = not isinstance(response_model, DefaultPlaceholder)
        self.result_type = response_model if is_named else endpoint.__annotations__["return"]

        @wraps(endpoint)
        async def respond(**arguments: Any) -> Response:
            result = await endpoint(**arguments)
            if result is None:
                return Response(status_code=204)
            if isinstance(result, Response):
                return result
            return JsonResponse(result, self.status_code or 200)

        super().__init__(path, respond, response_model=None, **options)


class RequestBody(BaseModel):
    """A request's body. A field that is unknown or of another type is refused by name."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @classmethod
    async def read(cls, request: Request, parse: Parser = decode) -> Self:
        """Read and check the body. An empty one gives every field its default."""
        try:
            return cls.model_validate(await read_object(request, b"{}", parse))
        except ValidationError as error:
            raise invalid(error.errors(include_input=False)) from None


def openapi_body(model: type[BaseModel] | None = None) -> Json:
    """The `openapi_extra` of a route whose body is a `model`, or else any JSON object."""
    template = "#/components/schemas/{model}"
    schema = model.model_json_schema(ref_template=template) if model else {"type": "object"}
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


def openapi_text(media_type: str) -> dict[int | str, Json]:
    """The `responses` of a route that sends text or a file. A generated client gets a string."""
    return {200: {"content": {media_type: {"schema": {"type": "string"}}}}}


async def read_object(request: Request, if_empty: bytes = b"", parse: Parser = decode) -> Json:
    """The body as a JSON object, whatever its Content-Type."""
    return parse_object(await read_json(request) or if_empty, "the body", parse)


async def read_json(request: Request) -> bytes:
    """The text of a body that is small enough to parse."""
    data = (await read_upload(request, _limit(request))).removeprefix(codecs.BOM_UTF8)
    is_browser = request.auth is not None and request.auth.is_browser
    check_json_token_count(data, _MOST_BROWSER_TOKENS if is_browser else _MOST_TOKENS)
    return data


def parse_object(data: bytes | str, name: str, parse: Parser = decode) -> Json:
    """A JSON object, with integers of any size kept."""
    try:
        value = parse(data)
    except RecursionError:
        raise InvalidInput(f"{name} is nested more than {MAX_DEPTH} levels deep") from None
    except InvalidInput:
        raise
    except (msgspec.DecodeError, ValueError) as error:
        raise InvalidInput(f"{name} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"{name} must be a JSON object")
    return value


class _Capacity:
    """A semaphore of bytes. A body that is larger than the capacity is worked on alone."""

    def __init__(self) -> None:
        self._used = 0
        self._freed = asyncio.Event()

    async def acquire(self, size: int) -> None:
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                while self._used and self._used + size > CAPACITY_BYTES:
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise Unavailable("this gateway is busy with other large requests: try again") from None
        self._used += size

    def release(self, size: int) -> None:
        self._used -= size
        self._freed.set()


class _Share:
    """What one request holds of the capacity."""

    def __init__(self, capacity: _Capacity) -> None:
        self._capacity = capacity
        self.size = 0

    async def acquire(self, size: int) -> None:
        await self._capacity.acquire(size)
        self.size = size

    def release(self) -> None:
        if self.size:
            self._capacity.release(self.size)
            self.size = 0


class Uploads:
    """Middleware that bounds the memory that large request bodies take together.

    A route that listens for a disconnect is only waiting for its model. It then releases its
    share early, unless its body is so large that a few like it would fill the memory.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._capacity = _Capacity()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on."""
        share = scope["upload_share"] = _Share(self._capacity)

        async def release_and_receive() -> Message:
            if share.size <= _HUGE_BYTES:
                share.release()
            return await receive()

        try:
            await self._app(scope, release_and_receive, send)
        finally:
            share.release()


async def read_upload(request: Request, most: int) -> bytes:
    """The whole body. A large one waits on disk, so a slow sender holds up nobody."""
    chunks, start = _limited(request, most), bytearray()
    async for chunk in chunks:
        start += chunk
        if len(start) > SMALL_BYTES:
            break
    else:
        return bytes(start)
    # The key is never stored, so nothing that erasure cannot reach is left on the disk.
    cipher = Cipher(algorithms.AES(secrets.token_bytes(32)), modes.CTR(bytes(16)))
    encrypt = cipher.encryptor().update
    try:
        with TemporaryFile() as file:
            file.write(encrypt(start))
            async for chunk in chunks:
                file.write(encrypt(chunk))
            await request.scope["upload_share"].acquire(file.tell())
            file.seek(0)
            return cipher.decryptor().update(file.read())
    except OSError as error:
        raise Unavailable(f"a large body needs a temporary file: {error.strerror}") from None


def _limit(request: Request) -> int:
    settings = request.app.state.settings
    if request.auth is None:
        return _MAX_ANONYMOUS_BYTES
    most: int = settings.max_body_bytes
    return min(most, settings.user_body_bytes) if request.auth.is_browser else most


def check_json_token_count(data: bytes, most: int = _MOST_TOKENS) -> None:
    """Parsing makes 70 bytes of each `{}`, so a body's length alone does not bound its memory."""
    if (
        len(data) > most
        and sum(map(data.count, b'"[{,')) > most
        and next(islice(_TOKEN.finditer(data), most, None), None)
    ):
        raise TooLarge(f"the body holds more than {most:,} strings, brackets and commas")


def _limited(request: Request, most: int) -> AsyncIterator[bytes]:
    """The body's bytes. The limit holds for what is sent, and for what that inflates to."""
    _require_within(int(request.headers.get("content-length", 0)), most)
    sent = _at_most(_in_time(request), most)
    encoding = request.headers.get("content-encoding", "identity").lower()
    return sent if encoding == "identity" else _at_most(inflated(sent, encoding), most)


async def _in_time(request: Request) -> AsyncIterator[bytes]:
    """The bytes as they come. Each puts off the deadline a little, so a trickle misses it too."""
    seconds, now = request.app.state.settings.upload_idle_seconds, asyncio.get_running_loop().time
    chunks, deadline = request.stream(), now() + seconds
    try:
        while True:
            async with asyncio.timeout_at(deadline):
                if (chunk := await anext(chunks, None)) is None:
                    return
            yield chunk
            deadline = min(deadline + len(chunk) / _SLOWEST_BYTES_PER_SECOND, now() + seconds)
    except TimeoutError:
        raise UploadStalled(f"the body has stalled for {seconds:g} s: send it again") from None


async def _at_most(chunks: AsyncIterator[bytes], most: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        _require_within(size := size + len(chunk), most)
        yield chunk


def _require_within(size: int, most: int) -> None:
    if size > most:
        raise TooLarge(f"the body is larger than the limit of {most:,} bytes")
