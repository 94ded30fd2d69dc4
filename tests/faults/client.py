"""An HTTP client that takes the next gateway when one fails, and writes down all it is told."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

import aiohttp

from tests.faults.checker import HISTORY_PAGE
from tests.faults.records import Added, Delta, Journal, Read, Refused, Relayed, Shown
from tests.faults.script import breaks, question_of
from tests.faults.transcript import ENDINGS

RETRY_SECONDS = 0.1
AVOID_SECONDS = 2
UNFINISHED_SECONDS = 0.5
ERASURE_TIMEOUT = aiohttp.ClientTimeout(total=20)
"""An erasure waits for every view, and each retry is another erasure."""
READS = {"history": f"messages?order=desc&limit={HISTORY_PAGE}", "window": "window"}


class Busy(Exception):
    """A turn or a redaction is running, and the request would not wait for it."""


class Over(Exception):
    """The external turn has ended, its conversation has been erased, or the provider refuses."""


class Declined(Exception):
    """A hold forbids the removal, or an earlier try has left nothing to remove."""


class NoAnswer(Exception):
    """The request may or may not have taken effect."""


class Client:
    """Each request goes to the next gateway, passing over those that have just failed."""

    def __init__(self, http, urls, journal, is_running):
        self._http, self._urls, self._journal = http, list(urls), journal
        self._is_running = is_running
        self._may_be_erased = False
        self._failed_at = dict.fromkeys(urls, 0)

    @property
    def has_time(self):
        return self._is_running()

    async def ask(self, conversation, turn_id, on_busy, most=None, **fields):
        """Stream a turn to its ending, or hang up after `most` events. Returns those seen."""
        body = {"turn_id": turn_id, "on_busy": on_busy} | fields
        if "messages" not in body:
            body["content"] = question_of(turn_id)
        request = {"method": "POST", "path": "turns", "json": body | {"stream": True}}
        first = True
        while self.has_time:
            shown = Shown(conversation, turn_id, 0)
            try:
                await self._stream(shown, turn_id, most, **request)
            except Busy:
                if first:  # An earlier copy could still be waiting in a paused gateway.
                    self._journal.refused.append(Refused(conversation, turn_id))
                raise
            if shown.events:
                return await self.resume(conversation, turn_id, shown.events, most)
            first = False
        return []

    async def resume(self, conversation, turn_id, seen, most=None):
        """Follow the conversation on from the events `seen`, as far as `ask` would."""
        seen = list(seen)
        while self.has_time and len(seen) != most and not _ends(seen[-1], turn_id):
            shown = Shown(conversation, None, seen[-1]["version"])
            headers = {"Accept": "text/event-stream", "Last-Event-ID": str(shown.after)}
            left = most and most - len(seen)
            await self._stream(shown, turn_id, left, method="GET", path="events", headers=headers)
            self._journal.work["resumes"] += bool(shown.events)
            seen += shown.events
        return seen

    async def relay(self, api, conversation, messages, most=None):
        """Call an API until its answer is whole, and return it, or hang up after `most` pieces."""
        question, headers = messages[-1]["content"], {"X-Conversation-Id": conversation}
        request = {"json": api.asking(messages), "headers": headers, "may_break": breaks(question)}
        while self.has_time:
            self._journal.relayed.append(shown := Relayed(conversation, question))
            with suppress(NoAnswer):
                async with self._open(conversation, "POST", api.path, **request) as response:
                    shown.turn_id, pieces = response.headers["X-Turn-Id"], 0
                    async for event in _data(response.content):
                        shown.text += (piece := api.text_in(event))
                        shown.is_whole |= event.get("type") == api.last
                        pieces += bool(piece)
                        if pieces == most or not self.has_time:
                            return None
            if shown.is_whole:
                self._journal.work[f"{api.name} calls"] += 1
                return shown.text
            if breaks(question):
                break
        return None

    async def cancel(self, conversation, turn_id):
        if await self._call(conversation, "POST", "cancel", json={"turn_id": turn_id}):
            self._journal.work["cancels"] += 1

    async def start_external(self, conversation, turn_id, on_busy):
        body = {"turn_id": turn_id, "on_busy": on_busy, "content": question_of(turn_id)}
        return await self._post_external(conversation, "turns", body | {"external": True})

    async def send_delta(self, conversation, turn_id, seq, text):
        path, body = f"turns/{turn_id}/deltas", {"seq": seq, "text": text}
        if answer := await self._post_external(conversation, path, body):
            self._journal.deltas.append(Delta(conversation, turn_id, seq, text))
            self._journal.work["external deltas"] += 1
        return answer

    async def end_external(self, conversation, turn_id):
        await self._post_external(conversation, f"turns/{turn_id}/end", {})

    async def watch(self, conversation, turn_id, after):
        """Follow the conversation from a version to the ending of a turn that another runs."""
        await self.resume(conversation, turn_id, [{"version": after, "type": None}])

    def for_erasure(self):
        """A client for a conversation that will be erased or redacted: the log owes it nothing."""
        journal = Journal(surprises=self._journal.surprises, erased=self._journal.erased)
        client = Client(self._http, self._urls, journal, self._is_running)
        client._may_be_erased = True
        return client

    async def erase(self, conversation):
        self._journal.erased[conversation] = False
        receipt = await self._call(conversation, "DELETE", "", timeout=ERASURE_TIMEOUT)
        self._journal.erased[conversation] = bool(receipt)
        return receipt

    async def order(self, conversation, method, path, body=None):
        """Ask for a hold or a removal. Returns the acknowledgement, if there is one."""
        request = {"json": body, "timeout": ERASURE_TIMEOUT, "may_decline": True}
        with suppress(Declined):
            while self.has_time:
                with suppress(Busy):
                    return await self._call(conversation, method, path, **request)
                await asyncio.sleep(UNFINISHED_SECONDS)
        return None

    async def add(self, conversation, key, messages):
        request = {"json": {"messages": messages}, "headers": {"Idempotency-Key": key}}
        if answer := await self._call(conversation, "POST", "messages", **request):
            self._journal.added.append(Added(conversation, messages, answer["version"]))
            self._journal.learn(conversation, answer["version"])
            self._journal.work["adds"] += 1

    async def read(self, conversation, view):
        floor = self._journal.known[conversation]
        if floor and (body := await self._call(conversation, "GET", READS[view])):
            self._journal.reads.append(Read(conversation, view, floor, body))
            self._journal.work[f"{view} reads"] += 1
            return body
        return None

    async def _post_external(self, conversation, path, body):
        return await self._call(conversation, "POST", path, may_be_over=True, json=body)

    async def _call(self, conversation, method, path, **request):
        while self.has_time:
            with suppress(NoAnswer):
                async with self._open(conversation, method, path, **request) as response:
                    return await response.json()
        return None

    async def _stream(self, shown, turn_id, most, **request):
        self._journal.shown.append(shown)
        with suppress(NoAnswer):
            async with self._open(shown.conversation, **request) as response:
                async for event in _events(response.content):
                    shown.events.append(event)
                    self._journal.learn(shown.conversation, event["version"])
                    if len(shown.events) == most or _ends(event, turn_id) or not self.has_time:
                        return

    @asynccontextmanager
    async def _open(
        self,
        conversation,
        method,
        path,
        may_be_over=False,
        may_break=False,
        may_decline=False,
        **request,
    ):
        recently = time.monotonic() - AVOID_SECONDS
        gateway = min(self._urls, key=lambda url: max(self._failed_at[url], recently))
        self._urls.sort(key=lambda url: url == gateway)
        if not path.startswith("/"):
            path = f"/api/conversations/{conversation}/{path}".rstrip("/")
        try:
            async with self._http.request(method, gateway + path, **request) as response:
                await self._require_success(response, may_be_over, may_break, may_decline)
                yield response
        except (aiohttp.ClientError, TimeoutError):
            self._failed_at[gateway] = time.monotonic()
            self._journal.work["failed requests"] += 1
            await asyncio.sleep(RETRY_SECONDS)
            raise NoAnswer from None

    async def _require_success(self, response, may_be_over, may_break, may_decline):
        if may_break and response.status in (400, 502):
            raise Over
        if not response.ok and response.status != 503:
            text = await response.text()
            code = json.loads(text).get("code") if response.status in (404, 409, 410) else None
            if may_decline and code in ("held", "not_found"):
                raise Declined
            if code == "busy" or (may_decline and code == "conflict"):
                raise Busy
            if (code == "turn_ended" and may_be_over) or (
                response.status == 410 and self._may_be_erased
            ):
                raise Over
            self._journal.surprises.append(f"{response.url.path} gave {response.status}: {text}")
        response.raise_for_status()


def _ends(event, turn_id):
    return event["type"] in ENDINGS and event["turn_id"] == turn_id


async def _events(lines):
    """The log's events in a stream. Heartbeats and notices of an outage have no version."""
    async for data in _data(lines):
        if "version" in data:
            yield data


async def _data(lines):
    async for line in lines:
        if line.startswith(b"data:") and line.endswith(b"\n"):
            data = line.removeprefix(b"data:").strip()
            yield {"type": "[DONE]"} if data == b"[DONE]" else json.loads(data)
