"""Starting and stopping every service together, and keeping the consumer processes alive."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from pydantic import SecretStr

from chatledger import Settings, connect
from chatledger.access.authenticator import Authenticator
from chatledger.access.sessions import issue_code
from chatledger.api.internals import parts_of
from chatledger.api.ledger import migrate_database
from chatledger.log.notices import announce_starting
from chatledger.support.files import make_data_dir
from chatledger.support.tasks import until_all_end, until_first_ends
from chatledger_services.gateway.serve import serve_gateway
from chatledger_services.runner.claim import claim

logger = logging.getLogger(__name__)

_PROMPT_VIEWS = ("memory", "history", "search")
_BACKGROUND_NICENESS = 10
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10
_START_SECONDS = 10
_STOP_SECONDS = 10


class Child(NamedTuple):
    """One process of consumers."""

    views: list[str]
    niceness: int


async def run_everything(
    settings: Settings, host: str, port: int, ready: Callable[[str, list[str]], None]
) -> None:
    """Serve until the gateway has been told to stop, and has drained.

    `ready` gets the gateway's URL, and a login code for each of the two pages.
    """
    listening = asyncio.Event()

    async def consume(child: Child) -> None:
        await listening.wait()  # Until then, its imports would only slow the gateway's start.
        await supervise(child, settings)

    def announce(url: str) -> None:
        record_url(url)
        listening.set()
        ready(url, codes)

    with claim(data_dir := make_data_dir(settings.data_dir)) as record_url:
        # This connection outlasts the others, so the embedded server stops last, and only once.
        async with connect(settings, actor="up") as ledger:
            await migrate_database(settings)
            parts, views = parts_of(ledger), ledger.view_names()
            await Authenticator(ledger).keys.ensure_app_key(data_dir / "app.key")
            codes = [await issue_code(parts.vault) for _ in ("chat", "console")]
            children = map(consume, plan_children(views))
            starting = announce_starting(  # `status` then waits for the consumers.
                parts.log.connection, views, lambda: asyncio.sleep(_START_SECONDS)
            )
            await until_first_ends(
                until_all_end(starting, *children),
                serve_gateway(settings, host, port, announce),
            )


def plan_children(views: Iterable[str]) -> list[Child]:
    """Readers wait on memory, history and search. Any other view gets only spare time."""
    others = (Child([view], _BACKGROUND_NICENESS) for view in views if view not in _PROMPT_VIEWS)
    return [Child(list(_PROMPT_VIEWS), 0), *others]


async def supervise(child: Child, settings: Settings) -> None:
    """Run `child` until cancelled, and start it again whenever it dies."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        began = time.monotonic()
        code = await _run(child, settings)
        logger.warning("a consumer process ended", extra={"views": child.views, "code": code})
        crash_loop = time.monotonic() - began < _LONGEST_PAUSE_SECONDS
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if crash_loop else _FIRST_PAUSE_SECONDS
        await asyncio.sleep(pause)


async def _run(child: Child, settings: Settings) -> int:
    # We hold both ends, so a child that dies before it reads cannot break the pipe.
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as stdin, os.fdopen(writing, "wb", buffering=0) as lifeline:
        lifeline.write(_as_line(settings))  # Arguments would show secrets to `ps`.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "chatledger_services.runner.child"),
            *(str(child.niceness), *child.views),
            stdin=stdin,
            start_new_session=True,  # Ctrl-C is for the gateway, which needs the views to drain.
        )
        try:
            return await process.wait()
        finally:
            await _stop(process)


async def _stop(process: asyncio.subprocess.Process) -> None:
    for end in (process.terminate, process.kill):
        with suppress(ProcessLookupError, TimeoutError):
            end()
            await asyncio.wait_for(process.wait(), _STOP_SECONDS)


def _as_line(settings: Settings) -> bytes:
    def reveal(value: object) -> str:
        return value.get_secret_value() if isinstance(value, SecretStr) else str(value)

    return json.dumps(settings.model_dump(), default=reveal).encode() + b"\n"
