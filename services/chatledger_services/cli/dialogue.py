"""The loop of `chatledger chat`: read a line, send it to a model, and stream the answer."""

import asyncio
import json
import signal
import sys
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from urllib.parse import quote

import httpx2

from chatledger import Chat, LedgerError, RecordedEvent, Settings
from chatledger.embedded.data_dir import admin_key
from chatledger.errors import Misconfigured, Unavailable
from chatledger.support.files import make_data_dir
from chatledger.support.tasks import ThreadPool, until_first_ends
from chatledger_services.cli.serve import is_model_configured
from chatledger_services.cli.terminal import print_error, write
from chatledger_services.lifetime import on_signals
from chatledger_services.runner.claim import running_url

Sender = Callable[[str, str], AsyncGenerator[RecordedEvent]]
"""Given a question and a turn id, yields the events of that turn."""


async def converse(chat: Chat, send: Sender) -> bool:
    """Answer each line of standard input. Returns whether no turn failed."""
    print_error(f"conversation {chat.id}")
    none_failed = True
    async for question in _questions():
        ending = await _answer(chat, send, question)
        if ending.status != "completed":
            cause = (ending.data.get("error") or {}).get("message") or ending.data["reason"]
            print_error(f"[{ending.status}: {cause}]")
        none_failed = none_failed and ending.status != "failed"
    return none_failed


def sender_for(chat: Chat, settings: Settings) -> Sender:
    """The model that is set up here, or else the one that `up` has."""
    if is_model_configured(settings):
        return lambda question, turn_id: chat.reply(question, turn_id=turn_id)
    if (url := running_url(make_data_dir(settings.data_dir))) is None:
        raise Misconfigured(
            "no model is set up: start `chatledger up`, or set OPENAI_API_KEY and "
            "CHATLEDGER_MODEL, or try `--model echo`"
        )
    turns = f"{url}/api/conversations/{quote(chat.id, safe='')}/turns"
    return partial(_gateway_sender, turns, admin_key(settings))


async def _answer(chat: Chat, send: Sender, question: str) -> RecordedEvent:
    turn_id, recorded, interrupted = uuid.uuid4().hex, asyncio.Event(), asyncio.Event()
    endings: list[RecordedEvent] = []

    async def show() -> None:
        async with aclosing(send(question, turn_id)) as events:
            async for event in events:
                recorded.set()
                write(event.text)
                if event.status:
                    endings.append(event)

    async def cancel_when_asked() -> None:
        await recorded.wait()
        while await interrupted.wait():
            interrupted.clear()
            await chat.cancel(turn_id)

    try:
        with on_signals(interrupted.set, signal.SIGINT):
            await until_first_ends(show(), cancel_when_asked())
    finally:
        if recorded.is_set():
            write("\n")
    if not endings:
        raise Unavailable(f"the answer was cut short: see `chatledger replay {chat.id}`")
    return endings[0]


async def _questions() -> AsyncIterator[str]:
    # Not `sys.stdin`: Python aborts at exit if a thread is still blocked in that.
    source = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: ASYNC230, SIM115
    thread = ThreadPool(1, "chatledger-input")  # An executor would wait for one more line at exit.
    while True:
        if source.isatty():
            print("> ", end="", file=sys.stderr, flush=True)  # noqa: T201
        if not (raw := await thread.run(source.readline)):
            return
        if (question := raw.decode("utf-8-sig", errors="replace").rstrip("\r\n")).strip():
            yield question


async def _gateway_sender(
    url: str, key: str, question: str, turn_id: str
) -> AsyncGenerator[RecordedEvent]:
    body = {"content": question, "turn_id": turn_id, "stream": True}
    headers = {"Authorization": f"Bearer {key}"}
    try:
        async with (
            # The gateway is on this machine, so no proxy may see the key.
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as client,
            client.sse(url, method="POST", json=body, max_event_size=None) as source,
        ):
            if source.response.is_error:
                await source.response.aread()
                raise LedgerError(f"the gateway refused: {source.response.json()['detail']}")
            async for sent in source:
                if sent.event == "error":
                    raise LedgerError(f"the gateway gave up: {json.loads(sent.data)['detail']}")
                if sent.data:
                    yield RecordedEvent.model_validate_json(sent.data)
    except httpx2.TransportError as error:
        raise Unavailable(f"the gateway of `up` does not answer: {error}") from None
