import asyncio
import json
from subprocess import PIPE, Popen

import pytest

from tests.gateway.client import KEY
from tests.gateway.conftest import http, start_gateway
from tests.node.packages import installed
from tests.rig.waiting import eventually

__all__ = ["http", "start_gateway"]


class Page:
    """A browser tab with a chat in it. Each call returns what the tab then shows."""

    def __init__(self, process):
        self._process = process

    async def load(self, http, chat_id="ada:shop:first", query="", **options):
        api = f"{http.base_url.join('/api/chat')}{query}"
        headers = {"Authorization": f"Bearer {KEY}"}
        await self.call("load", {"id": chat_id, "api": api, "headers": headers} | options)

    async def send(self, text, wait=True, **fields):
        return await self.call("sendMessage", {"text": text} | fields, wait)

    async def call(self, call=None, argument=None, wait=True):
        line = json.dumps({"call": call, "argument": argument, "wait": wait})
        print(line, file=self._process.stdin, flush=True)
        shown = json.loads(await asyncio.to_thread(self._process.stdout.readline))
        texts = ([p["text"] for p in m["parts"] if p["type"] == "text"] for m in shown["messages"])
        return shown | {"texts": ["".join(each) for each in texts]}

    async def showing(self, *texts, status="streaming"):
        async def matches():
            shown = await self.call()
            return (shown["texts"], shown["status"]) == (list(texts), status) and shown

        return await eventually(matches)


@pytest.fixture(scope="session")
def tab():
    command = ["node", installed() / "page.js"]
    with Popen(command, stdin=PIPE, stdout=PIPE, encoding="utf-8") as process:
        yield Page(process)
        process.kill()


@pytest.fixture
async def page(tab, http):
    await tab.load(http)
    return tab
