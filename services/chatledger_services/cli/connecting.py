"""How a command that runs to an end opens the ledger."""

import getpass
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from typer import Exit

if TYPE_CHECKING:
    from chatledger import Ledger

T = TypeVar("T")


def with_ledger(work: Callable[["Ledger"], Awaitable[T]], **flags: object) -> T:
    """Connect, run `work` and disconnect. `flags` override the settings."""
    from asyncio import CancelledError

    from chatledger import connect
    from chatledger.settings import load_settings
    from chatledger_services.lifetime import run_to_end
    from chatledger_services.logs import set_up_logs

    async def connected() -> T:
        async with connect(load_settings(**flags), actor=_actor()) as ledger:
            return await work(ledger)

    set_up_logs(logging.ERROR)  # An outage reaches the user once, as the command's error.
    try:
        return run_to_end(connected())
    except CancelledError:
        raise Exit(128 + signal.SIGINT) from None


def _actor() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return f"cli:{getpass.getuser()}"
    return "cli"
