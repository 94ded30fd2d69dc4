"""A gateway on a real socket, and a reader of server-sent events as browsers parse them."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

import httpx

from chatledger_services.gateway.serve import serving
from chatledger_services.http_server import listen

KEY = "the-admin-key"
CHAT = "/api/conversations/ada:shop:first"
FOLLOW = {"Accept": "text/event-stream"}


def client_of(url):
    return httpx.AsyncClient(
        base_url=url,
        headers={"Authorization": f"Bearer {KEY}"},
        timeout=20,
        trust_env=False,
        verify=False,  # There is no TLS here, and loading certificates is slow.
        limits=httpx.Limits(max_connections=None),
    )


@asynccontextmanager
async def gateway_over(ledger):
    hurry = asyncio.Event()
    hurry.set()
    with listen("127.0.0.1", 0) as listener:
        async with serving(ledger, listener, hurry) as url, client_of(url) as client:
            yield client


@dataclass
class Sent:
    id: str | None
    event: str | None
    data: str | None

    @property
    def json(self):
        return json.loads(self.data)


class Stream:
    def __init__(self, response):
        self.response = response
        self._chunks = response.aiter_bytes()
        self._buffer = b""

    async def next(self):
        """The next block of fields, or None at the end. A heartbeat is a block with none."""
        while b"\n\n" not in self._buffer:
            if (chunk := await anext(self._chunks, None)) is None:
                return None
            self._buffer += chunk
        block, self._buffer = self._buffer.split(b"\n\n", 1)
        fields = {}
        for line in re.split(r"\r\n|\r|\n", block.decode()):
            name, _, value = line.partition(":")
            fields.setdefault(name, []).append(value.removeprefix(" "))
        return Sent(
            *("\n".join(fields[n]) if n in fields else None for n in ("id", "event", "data"))
        )

    async def until(self, event):
        """The events up to the first of this type, or with None, up to the end."""
        seen = []
        while sent := await self.next():
            if sent.event:
                seen.append(sent)
                if sent.event == event:
                    return seen
        assert event is None, f"the stream ended after {seen}"
        return seen

    async def rest(self):
        return await self.until(None)


@asynccontextmanager
async def streaming(client, method, url, **options):
    async with client.stream(method, url, **options) as response:
        assert response.status_code == 200, await response.aread()
        stream = Stream(response)
        try:
            yield stream
        finally:
            await stream._chunks.aclose()


def ask(client, content="Hi", headers=None, **fields):
    body = {"content": content, "stream": True} | fields
    return streaming(client, "POST", f"{CHAT}/turns", json=body, headers=headers)


def follow(client, headers=None, **params):
    return streaming(
        client, "GET", f"{CHAT}/events", params=params, headers=FOLLOW | (headers or {})
    )


def text_of(events):
    return "".join(sent.json["data"]["text"] for sent in events if sent.event == "turn.delta")


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


def said(*texts):
    return {"messages": [{"role": "user", "content": text} for text in texts]}


async def pages(http, url, **params):
    found = [(await http.get(url, params=params)).json()]
    while cursor := found[-1]["next"]:
        found.append((await http.get(url, params=params | {"cursor": cursor})).json())
    return [page["items"] for page in found]


async def threads_of(http, path=CHAT):
    """A conversation's threads, oldest first, each with its `path` under /api."""
    threads = (await http.get(f"{path}/threads", params={"limit": 500})).json()["items"]
    threads.sort(key=lambda thread: thread["created_at"])
    return [each | {"path": f"/api/conversations/{quote(each['id'], safe='')}"} for each in threads]


async def prompts_with_threads(http, path=CHAT):
    """The requests of a conversation and of its threads, in the order they were made."""
    paths = [path, *(thread["path"] for thread in await threads_of(http, path))]
    pages = [(await http.get(f"{each}/prompts")).raise_for_status().json() for each in paths]
    return sorted((each for page in pages for each in page["items"]), key=lambda p: p["time"])
