"""`chatledger schema`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from chatledger_services.cli.terminal import say

Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where.")]


def schema(output: Folder = Path("schemas")) -> None:
    """Write the JSON Schemas of events and commits, and the AsyncAPI document."""
    from chatledger.audit.schemas import documents

    output.mkdir(parents=True, exist_ok=True)
    for name, text in documents().items():
        (output / name).write_text(text, encoding="utf-8")
        say(str(output / name))
