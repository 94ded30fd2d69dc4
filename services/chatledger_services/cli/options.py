"""The flags and arguments that several commands take. A flag wins over its variable."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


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
WholeUser = Annotated[
    str | None,
    Option(metavar="U", help="All of this user's conversations, in place of ID.", callback=as_text),
]

LOOPBACK = "127.0.0.1"
GATEWAY_PORT = 8000
