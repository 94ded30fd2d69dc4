"""The flags that commands share, and opening the ledger with them."""

import getpass
import logging
import signal
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Exit, Option, Typer

if TYPE_CHECKING:
    from chatledger import Ledger, Settings


def as_text(argument: str | None) -> str | None:
    """Read as UTF-8 the bytes that an ASCII locale could not decode."""
    return argument and argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


DataDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="The embedded log, SQLite and keys.  [default: ./.chatledger]"),
]
NatsUrl = Annotated[
    str | None, Option(metavar="URL", help="A NATS server, in place of the embedded one.")
]
DatabaseUrl = Annotated[
    str | None, Option(metavar="URL", help="PostgreSQL or MySQL, in place of SQLite.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="The model to ask the provider for.")]
Host = Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Conversation = Annotated[
    str, Argument(metavar="ID", help="A conversation, as user:project:session.", callback=as_text)
]
OneConversation = Annotated[
    str | None,
    Argument(metavar="[ID]", help="A conversation, as user:project:session.", callback=as_text),
]
ForgetRedactions = Annotated[
    bool, Option("--forget-redactions", help="Let go of standing redactions whose key is lost.")
]
WholeUser = Annotated[
    str | None,
    Option(metavar="U", help="All of this user's conversations, in place of ID.", callback=as_text),
]

LOOPBACK = "127.0.0.1"
GATEWAY_PORT = 8000

T = TypeVar("T")


_LOCATION_FLAGS = {"data_dir": DataDir, "nats_url": NatsUrl, "database_url": DatabaseUrl}
_location: ContextVar[dict[str, object]] = ContextVar("location")
"""What the running command was given for those flags."""


def add_commands(group: Typer, *commands: Callable[..., None], with_database: bool = True) -> None:
    """Add commands that open a ledger. Each gains the flags that say where the ledger is."""
    flags = [name for name in _LOCATION_FLAGS if with_database or name != "database_url"]
    for command in commands:
        group.command(command.__name__.rstrip("_").replace("_", "-"))(_with_flags(command, flags))


def _with_flags(command: Callable[..., None], flags: list[str]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: object) -> None:
        _location.set({name: arguments.pop(name) for name in flags})
        command(**arguments)

    own = signature(command)
    added = (
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_LOCATION_FLAGS[name])
        for name in flags
    )
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    return run


def command_settings(**flags: object) -> "Settings":
    """The environment's settings, overridden by the command's location flags and by `flags`."""
    from chatledger.settings import load_settings

    return load_settings(**(_location.get({}) | flags))


def with_ledger(work: Callable[["Ledger"], Awaitable[T]], **flags: object) -> T:
    """Connect, run `work` and disconnect. `flags` override the environment's settings."""
    from chatledger import connect

    async def connected(settings: "Settings", actor: str) -> T:
        async with connect(settings, actor=actor) as ledger:
            return await work(ledger)

    return run_command(connected, **flags)


def run_command(work: Callable[["Settings", str], Coroutine[Any, Any, T]], **flags: object) -> T:
    """Run `work` with the settings and the name of whoever typed the command."""
    from chatledger_services.lifetime import run_to_end
    from chatledger_services.logs import set_up_logs

    # An outage reaches the user once, as the command's error.
    set_up_logs(logging.ERROR)
    try:
        return run_to_end(work(command_settings(**flags), _actor()))
    except CancelledError:
        raise Exit(128 + signal.SIGINT) from None


def _actor() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return f"cli:{getpass.getuser()}"
    return "cli"
