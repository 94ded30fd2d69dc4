"""The gateway as a process: how it starts, drains and keeps its memory small."""

import asyncio
import ctypes
import gc
import mmap
import resource
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from chatledger import Ledger, Settings, connect
from chatledger.api.internals import parts_of
from chatledger.errors import Misconfigured
from chatledger.support.tasks import until_first_ends
from chatledger_services.gateway.app import create_app
from chatledger_services.http_server import listen, serve_http
from chatledger_services.lifetime import STOP_SIGNALS, on_signals

_OPEN_FILES = 65_536
_GROWTH_BYTES = 32 * 2**20
_CHECK_SECONDS = 0.2
_YOUNG_OBJECTS = 20_000
"""At Python's 700, most collections would walk open streams and free nothing."""
_STATM = Path("/proc/self/statm")
_M_MMAP_THRESHOLD = -3
_MAPPED_FROM_BYTES = 2**20


async def serve_gateway(
    settings: Settings, host: str, port: int, ready: Callable[[str], None] | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, then drain and return. A second signal ends turns at once.

    `ready` is called with the base URL as soon as requests can be sent to it.
    """
    _raise_open_file_limit()
    stop, hurry = asyncio.Event(), asyncio.Event()

    def note_signal() -> None:
        (hurry if stop.is_set() else stop).set()

    with listen(host, port) as listener, on_signals(note_signal, *STOP_SIGNALS):
        async with connect(settings, actor="gateway", serving=True) as ledger:
            for name in (None, *settings.providers):
                with suppress(Misconfigured):  # With no model, every route but a turn still works.
                    parts_of(ledger).providers.named(name)  # Its import would stall the first turn.
            async with serving(ledger, listener, hurry) as base_url:
                if ready is not None:
                    ready(base_url)
                await until_first_ends(stop.wait(), collect_on_growth())


@asynccontextmanager
async def serving(
    ledger: Ledger, listener: socket.socket, hurry: asyncio.Event
) -> AsyncIterator[str]:
    """Serve inside the block, which gets the base URL. Leaving it drains, until `hurry` is set."""
    app, turns = create_app(ledger), parts_of(ledger).turns
    async with serve_http(app, listener, app.state.settings.max_body_bytes) as base_url:
        try:
            yield base_url
        finally:
            await app.state.lifecycle.refuse_turns()
            await until_first_ends(turns.close(ledger.settings.drain_seconds), hurry.wait())
            await turns.close()
            app.state.lifecycle.disconnect_followers()


async def collect_on_growth() -> None:
    """Run a full collection whenever the process has grown, until cancelled.

    Python's collector counts objects, so it rarely runs for a few that hold megabytes: a failed
    request whose traceback holds an image, say.
    """
    gc.set_threshold(_YOUNG_OBJECTS)
    if not _has_statm():  # Only Linux has it.
        await asyncio.Event().wait()
    gc.freeze()  # What start-up made stays for good, and need not be walked again.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        # glibc would move blocks of up to 32 MB into its heap, which seldom shrinks.
        mallopt(_M_MMAP_THRESHOLD, _MAPPED_FROM_BYTES)
    lowest = _resident_bytes()
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        if (resident := _resident_bytes()) > lowest + _GROWTH_BYTES:
            gc.collect()
            lowest = _resident_bytes()
        else:
            lowest = min(lowest, resident)


def _has_statm() -> bool:
    return _STATM.exists()


def _resident_bytes() -> int:
    return int(_STATM.read_bytes().split()[1]) * mmap.PAGESIZE


def _raise_open_file_limit() -> None:
    """A stream takes two sockets, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
