"""Responses over a WebSocket.

Each message is served as the HTTP request that it stands for. So it is authenticated, limited,
guarded, recorded and logged like any other, and works over any provider.
"""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.responses import Response
from starlette.types import ASGIApp, Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from chatledger.domain.values import MAX_BYTES, Json, encode, storable
from chatledger.domain.wire.responses import input_items
from chatledger.errors import InvalidInput, LedgerError
from chatledger.models.chunks import provider_error
from chatledger.models.sse import Frame, FrameParser, parse
from chatledger.support.tasks import until_first_ends
from chatledger_services.gateway.http.bodies import check_json_token_count
from chatledger_services.gateway.v1.api import Api
from chatledger_services.gateway.v1.client_request import parse_body
from chatledger_services.gateway.v1.responses.events import new_response

LIFETIME_SECONDS = 3600

_MOST_WAITING = 64
_HEADER_IN_METADATA = "ws_request_header_"
_HEADER = re.compile(r"(x-(openai|codex)-|trace)[a-z0-9-]*")
_OF_THE_HANDSHAKE = (b"sec-websocket-", b"upgrade", b"connection", b"content-", b"cookie")
"""A cookie is left out because any site can open a socket that brings it."""

Headers = list[tuple[bytes, bytes]]


class ConnectionLimitReached(InvalidInput):
    """The socket has been open for as long as the specification allows."""

    code = "websocket_connection_limit_reached"


@dataclass(slots=True)
class _Exchange:
    """A response, with all that a request needs to go on from it if it was not stored."""

    previous_id: object = None
    items: list[Json] = field(default_factory=list)
    conversation: bytes | None = None
    id: object = None


class ResponsesSocket:
    """One connection. It answers its messages in order, and a client that leaves cancels."""

    def __init__(self, socket: WebSocket, http: ASGIApp, api: Api) -> None:
        self._socket = socket
        self._http = http
        self._api = api
        self._inbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting_bytes = 0
        self._unstored: _Exchange | None = None
        self._headers: Headers = [
            (name, value)
            for name, value in socket.scope["headers"]
            if not name.startswith(_OF_THE_HANDSHAKE)
            if not (name == b"openai-beta" and value.startswith(b"responses_websockets"))
        ]

    async def serve(self) -> None:
        """Accept the connection if its credential is good, and serve it to its end."""
        head, refusal = await self._request("GET", self._headers, b"")
        if head["status"] != 101:
            denial = Response(refusal, head["status"], media_type="application/json")
            await self._socket.send_denial_response(denial)
            return
        await self._socket.accept()
        with suppress(WebSocketDisconnect):
            await until_first_ends(self._listen(), self._answer_all())

    async def _listen(self) -> None:
        """It never waits for room, or it would not see the client leave."""
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            data = message.get("bytes") or (message.get("text") or "").encode()
            if self._inbox.qsize() >= _MOST_WAITING or self._waiting_bytes > MAX_BYTES:
                await self._socket.close(1008, "too many messages wait for their turn")
                return
            self._waiting_bytes += len(data)
            self._inbox.put_nowait(data)

    async def _answer_all(self) -> None:
        deadline = asyncio.get_running_loop().time() + LIFETIME_SECONDS
        with suppress(TimeoutError):
            while asyncio.get_running_loop().time() < deadline:
                async with asyncio.timeout_at(deadline):
                    message = await self._inbox.get()
                self._waiting_bytes -= len(message)
                try:
                    await self._answer(message)
                except LedgerError as error:
                    await self._send_error(*self._api.describe(error))
        limit = ConnectionLimitReached("this socket has been open for an hour: open another")
        await self._send_error(*self._api.describe(limit))
        await self._socket.close()

    async def _answer(self, message: bytes) -> None:
        check_json_token_count(message)
        body = parse_body(message)
        before = _Exchange(previous_id=body.get("previous_response_id"))
        if self._unstored and self._unstored.id == before.previous_id:
            before, self._unstored = self._unstored, None  # It is of no more use if this fails.
            del body["previous_response_id"]
            body |= {"previous_response_id": before.previous_id} if before.previous_id else {}
            body["input"] = before.items + input_items(body.get("input"))
        if body.pop("type", None) != "response.create" or body.get("background"):
            raise InvalidInput("a message needs the type `response.create`, and no `background`")
        body = storable(body, "the request")
        items = input_items(body.get("input"))
        lasting = [item for item in items if item.get("type") != "compaction_trigger"]
        exchange = _Exchange(before.previous_id, lasting, before.conversation)
        is_warm_up = body.pop("generate", True) is False
        await (self._warm_up if is_warm_up else self._generate)(body, exchange)
        if exchange.id and (is_warm_up or body.get("store") is False):
            self._unstored = exchange

    async def _warm_up(self, body: Json, exchange: _Exchange) -> None:
        """No model is asked, but the next request may go on from it."""
        head, refusal = await self._request("GET", self._headers, b"")
        if head["status"] != 101:
            await self._send_error(head["status"], parse(refusal))
            return
        exchange.id = response_id = f"resp_{secrets.token_hex(16)}"
        echo = {"model": body.get("model"), "store": False}
        response = new_response(response_id, int(time.time()), echo)
        for number, status in enumerate(("in_progress", "completed")):
            kind = f"response.{status}" if number else "response.created"
            event = {"type": kind, "sequence_number": number}
            await self._send(event | {"response": response | {"status": status}})

    async def _generate(self, body: Json, exchange: _Exchange) -> None:
        parser, output, errors = FrameParser(), [], []

        async def relay(data: bytes) -> None:
            for frame in parser.feed(data) if data else parser.finish():
                if frame.is_body:  # From a provider that does not stream.
                    frame = Frame.of({"type": "response.completed", "response": parse(frame.data)})  # noqa: PLW2901
                match parse(frame.data):
                    case {"type": "error"} | {"error": dict()} as error:
                        errors.append(error)  # A turn has one last message, which may yet come.
                        continue
                    case {"type": "response.failed"}:
                        errors.clear()
                    case {"type": "response.output_item.done", "item": dict(item)}:
                        output.append(item)
                    case {"type": "response.completed" | "response.incomplete", "response": {**it}}:
                        exchange.id = it.get("id")
                        exchange.items += output or input_items(it.get("output"))
                if not frame.is_empty:
                    await self._socket.send_text(frame.data.decode(errors="replace"))

        headers = _headers_in(body) + self._headers
        if exchange.conversation:
            headers.insert(0, (b"x-conversation-id", exchange.conversation))
        head, refusal = await self._request("POST", headers, encode(body | {"stream": True}), relay)
        exchange.conversation = dict(head["headers"]).get(b"x-conversation-id")
        if head["status"] != 200:
            await self._send_error(
                head["status"], parse(refusal) or refusal.decode(errors="replace")
            )
        elif errors:
            await self._send_error(502, errors[0])

    async def _request(
        self,
        method: str,
        headers: Headers,
        body: bytes,
        relay: Callable[[bytes], Awaitable[None]] | None = None,
    ) -> tuple[Message, bytes]:
        """Make a request of this gateway. Returns the response's head, and a refusal's body."""
        head: Message = {"status": 499, "headers": []}
        refusal, unread = bytearray(), asyncio.Queue[Message]()
        unread.put_nowait({"type": "http.request", "body": body})

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                head.update(message)
            elif relay is None or head["status"] != 200:
                refusal.extend(message.get("body", b""))
            else:
                if data := message.get("body"):
                    await relay(data)
                if not message.get("more_body"):
                    await relay(b"")

        scheme = self._socket.scope["scheme"].replace("ws", "http")
        own = {"type": "http", "scheme": scheme, "method": method, "headers": headers}
        await self._http({**self._socket.scope, **own, "is_socket": True}, unread.get, send)
        return head, bytes(refusal)

    async def _send_error(self, status: int, said: object) -> None:
        error = (provider_error(said).body or {})["error"]
        code = str(error["code"] or error["type"])
        await self._send({"type": "error", "status": status, "error": error | {"code": code}})

    async def _send(self, event: Json) -> None:
        await self._socket.send_text(encode(event).decode())


def _headers_in(body: Json) -> Headers:
    """A socket has headers only once, so Codex gives those of each request among its metadata."""
    metadata = body.get("client_metadata")
    named = (
        (name.removeprefix(_HEADER_IN_METADATA).replace("_", "-").lower(), str(value))
        for name, value in (metadata.items() if isinstance(metadata, dict) else ())
        if name.startswith(_HEADER_IN_METADATA)
    )
    return [(name.encode(), value.encode()) for name, value in named if _HEADER.fullmatch(name)]
