"""`chatledger seal` and `chatledger schema`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import DatabaseUrl, DataDir, NatsUrl
from chatledger_services.cli.progress import progress_bar
from chatledger_services.cli.terminal import counted, say

SealFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Where.  [default: seal-TIME.json]"),
]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where.")]


def register(app: typer.Typer) -> None:
    """Add them to the program."""
    app.command()(seal)
    app.command()(schema)


def seal(
    output: SealFile = None,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write a signed file of every conversation's head, to keep elsewhere."""
    path = output or Path(f"seal-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json")
    with progress_bar("Sealing") as advance:
        made = with_ledger(
            lambda ledger: ledger.seal(path, advance),
            data_dir=data_dir,
            nats_url=nats_url,
            database_url=database_url,
        )
    say(f"sealed {counted(len(made.heads), 'conversation')} in {path}")
    say(f"public key: {made.public_key}")


def schema(output: Folder = Path("schemas")) -> None:
    """Write the JSON Schemas of events and commits, and the AsyncAPI document."""
    from chatledger.audit.schemas import documents

    output.mkdir(parents=True, exist_ok=True)
    for name, text in documents().items():
        (output / name).write_text(text, encoding="utf-8")
        say(str(output / name))
