"""The commands of analytics."""

import typer

from chatledger_services.cli import export, tail


def register(app: typer.Typer) -> None:
    """Add them to the program."""
    app.command()(tail.tail)
    app.command()(export.export)
