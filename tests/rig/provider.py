"""A real HTTP server on loopback that plays a model provider from scripts.

    with ScriptedProvider() as provider:
        gate = Gate()
        provider.queue("Hel", gate, "lo")                      # the next request's answer
        provider.queue(Status(429, {"Retry-After": "1"}))      # and the one after it
        ...                                                    # call provider.url
        gate.open()
        assert provider.requests[0].body["model"] == "m"

A string is a chunk of text, a dict a whole chunk, and bytes go out as they are. A script gets a
`Finish` unless it ends in one, or in bytes, `Status` or `Cut`.

`ScriptedProvider(strict=True)` refuses what real providers refuse: see `strict.py`.
"""

import asyncio
import json
import re
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate

import httptools

from tests.rig.compression import inflated
from tests.rig.server_thread import ServerThread
from tests.rig.strict import Strict

MODEL = "scripted"
USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


@dataclass
class Reasoning:
    text: str


@dataclass
class ToolCall:
    name: str
    arguments: str = "{}"
    id: str = "call_1"


@dataclass
class Finish:
    """The finish reason ("stop" or "tool_calls" if not given), then usage and [DONE]."""

    reason: str | None = None
    usage: dict | None = field(default_factory=USAGE.copy)


@dataclass
class Pause:
    seconds: float


@dataclass
class Status:
    """A whole response that is no stream. The body is JSON, or bytes."""

    code: int
    headers: dict = field(default_factory=dict)
    body: object = None


class Cut:
    """Drop the connection without ending the response."""


class Gate:
    """Holds every script that reaches it until `open`, which any thread may call."""

    def __init__(self):
        self.arrivals = 0
        self._opened = Future()
        self._opened.set_running_or_notify_cancel()  # One waiter leaving must not cancel the rest.

    def open(self):
        if not self._opened.done():
            self._opened.set_result(None)

    async def wait(self):
        self.arrivals += 1
        await asyncio.wrap_future(self._opened)


@dataclass
class Request:
    path: str
    headers: dict
    """By lower-case name."""
    body: dict
    content: bytes = b""
    """The body as it was spelled, without its `Content-Encoding`."""
    received_at: float = field(default_factory=time.monotonic)
    finished: bool = False
    """The script ran to its end."""
    closed_at: float | None = None
    """When, by `time.monotonic`, the client hung up on an unfinished answer."""
    faults: list = field(default_factory=list)
    """The rules of shape that it broke, at a strict provider."""
    refusal: dict | None = None
    """The error that a strict provider answered with."""

    @property
    def closed(self):
        return self.closed_at is not None

    @property
    def last_user_text(self):
        asked = [m["content"] for m in self.body.get("messages", []) if m["role"] == "user"]
        content = asked[-1] if asked else ""
        return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def chunk(delta=None, finish_reason=None, **fields):
    """A chunk in OpenAI's shape."""
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish_reason}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    return head | {"choices": [choice]} | fields


def sse(*chunks):
    """Chunks as the bytes of an event stream. A string, such as "[DONE]", is sent as it is."""
    lines = (each if isinstance(each, str) else json.dumps(each) for each in chunks)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def reply_to(request):
    """The default script: "re: " and the last user text, in at most four chunks."""
    return ["re: ", *filter(None, re.split(r"(?<= )", request.last_user_text, maxsplit=2))]


class ScriptedProvider(ServerThread):
    """Serves the queued scripts in order, then whatever `default(request)` returns.

    `strict` is True, a provider's name or a `Strict`, and may be changed between requests. A
    request that it refuses gets a 400 and leaves the queued scripts alone.
    """

    base_path = "/v1"

    def __init__(self, default=reply_to, strict=None):
        self.default = default
        self.strict = strict
        self._reasoned = {}
        """The reasoning that it has sent, by the name that it went by then."""
        self.requests = []
        """Every completion request so far, in order of arrival."""
        self._scripts = deque()
        self._connections = set()

    @property
    def faults(self):
        """Every rule of shape that any request so far has broken."""
        return [fault for request in self.requests for fault in request.faults]

    def queue(self, *steps):
        self._scripts.append(steps)

    def forget_scripts(self):
        self._scripts.clear()

    async def _serve(self, listening):
        server = await self._loop.create_server(
            lambda: _Connection(self._script_for, self._connections), "127.0.0.1", 0, backlog=4096
        )
        listening.set_result(server.sockets[0].getsockname()[1])
        await self._stopping.wait()
        server.close()
        for transport in list(self._connections):
            transport.abort()

    def _script_for(self, request):
        path = request.path.partition("?")[0]
        if path == "/v1/models":
            model = {"id": MODEL, "object": "model", "created": 1, "owned_by": "tests"}
            return [Status(200, body={"object": "list", "data": [model]})]
        if path not in ("/v1/chat/completions", "/v1/embeddings", "/v1/moderations"):
            return [Status(404)]
        self.requests.append(request)
        strict = Strict.of(self.strict)
        reasoned = self._reasoned.setdefault(strict and strict.provider, set())
        if strict:
            request.faults = strict.faults(request.body, reasoned)
            request.refusal = strict.refusal(request.body, request.faults)
        if request.refusal:
            return [Status(400, body={"error": request.refusal})]
        steps = list(self._scripts.popleft() if self._scripts else self.default(request))
        reasoned.update(accumulate(step.text for step in steps if isinstance(step, Reasoning)))
        ended = steps and isinstance(steps[-1], Finish | bytes | Status | Cut)
        return steps if ended else [*steps, Finish()]


class _Connection(asyncio.Protocol):
    def __init__(self, script_for, connections):
        self._script_for, self._connections = script_for, connections
        self._parser = httptools.HttpRequestParser(self)
        self._request = self._playing = None

    def connection_made(self, transport):
        self._transport = transport
        self._connections.add(transport)

    def connection_lost(self, _):
        self._connections.discard(self._transport)
        self._parser = None
        if self._request and not self._request.finished:
            self._request.closed_at = time.monotonic()
            self._playing.cancel()

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_begin(self):
        self._path, self._headers, self._body = "", {}, []

    def on_url(self, url):
        self._path += url.decode()

    def on_header(self, name, value):
        self._headers[name.decode().lower()] = value.decode()

    def on_body(self, body):
        self._body.append(body)

    def on_message_complete(self):
        content = inflated(b"".join(self._body), self._headers)
        self._request = Request(self._path, self._headers, json.loads(content or "{}"), content)
        response = _Response(self._transport, self._request)
        self._playing = asyncio.create_task(response.play(self._script_for(self._request)))


class _Response:
    def __init__(self, transport, request):
        self._transport, self._request = transport, request
        self._streamed = request.body.get("stream")
        self._message = {"role": "assistant", "content": None}
        self._started = False

    async def play(self, steps):
        *steps, last = steps if isinstance(steps[-1], bytes) else [*steps, None]
        for step in steps:
            if isinstance(step, Gate):
                await step.wait()
            elif isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            else:
                self._take(step)
        if self._started or last is not None:  # One write, so both arrive together.
            self._stream(last, then=b"0\r\n\r\n")
        self._request.finished = True

    def _take(self, step):
        match step:
            case str() | Reasoning() | ToolCall():
                for delta in self._add(step):
                    if self._streamed:
                        self._stream(sse(chunk(delta)))
            case dict():
                self._stream(sse(step))
            case bytes():
                self._stream(step)
            case Finish():
                self._finish(step)
            case Status():
                self._respond(step)
            case Cut():
                self._transport.close()
            case _:
                raise TypeError(f"{step!r} is not a step")

    def _add(self, step):
        """Add the step to the message, and return the deltas that stream it."""
        if isinstance(step, ToolCall):
            calls = self._message.setdefault("tool_calls", [])
            index, function = len(calls), {"name": step.name, "arguments": step.arguments}
            calls.append({"id": step.id, "type": "function", "function": function})
            opening = calls[-1] | {"index": index, "function": function | {"arguments": ""}}
            rest = {"index": index, "function": {"arguments": step.arguments}}
            return [{"tool_calls": [opening]}, {"tool_calls": [rest]}]
        name, text = (
            ("content", step) if isinstance(step, str) else ("reasoning_content", step.text)
        )
        self._message[name] = (self._message.get(name) or "") + text
        return [{name: text}]

    def _finish(self, step):
        reason = step.reason or ("tool_calls" if "tool_calls" in self._message else "stop")
        if self._streamed:
            usage = [chunk(choices=[], usage=step.usage)] if step.usage else []
            self._stream(sse(chunk(finish_reason=reason), *usage, "[DONE]"))
        else:
            choice = {"index": 0, "message": self._message, "finish_reason": reason}
            whole = chunk(object="chat.completion", choices=[choice], usage=step.usage)
            self._respond(Status(200, body=whole))

    def _stream(self, data, then=b""):
        if not self._started:
            self._started = True
            self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self._write((b"%x\r\n%s\r\n" % (len(data), data) if data else b"") + then)

    def _respond(self, status):
        error = {"message": f"scripted {status.code}", "type": "scripted", "code": None}
        body = {"error": error} if status.body is None else status.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        self._head(status.code, headers | status.headers)
        self._write(data)

    def _head(self, code, headers):
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._write(f"HTTP/1.1 {code} Scripted\r\n{lines}\r\n".encode())

    def _write(self, data):
        if not self._transport.is_closing():
            self._transport.write(data)
