"""How a command that runs to an end opens the ledger."""

import getpass
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from typer import Exit

if TYPE_CHECKING:
    from chatledger import Ledger, Settings

T = TypeVar("T")


def with_ledger(work: Callable[["Ledger"], Awaitable[T]], **flags: object) -> T:
    """Connect, run `work` and disconnect. `flags` override the settings."""
    from chatledger import connect

    async def connected(settings: "Settings", actor: str) -> T:
        async with connect(settings, actor=actor) as ledger:
            return await work(ledger)

    return run_command(connected, **flags)


def run_command(work: Callable[["Settings", str], Coroutine[Any, Any, T]], **flags: object) -> T:
    """Run `work` with the settings and the name of whoever typed the command."""
    from asyncio import CancelledError

    from chatledger.settings import load_settings
    from chatledger_services.lifetime import run_to_end
    from chatledger_services.logs import set_up_logs

    set_up_logs(logging.ERROR)  # An outage reaches the user once, as the command's error.
    try:
        return run_to_end(work(load_settings(**flags), _actor()))
    except CancelledError:
        raise Exit(128 + signal.SIGINT) from None


def _actor() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return f"cli:{getpass.getuser()}"
    return "cli"
