"""The commands of audit."""

import typer


def register(app: typer.Typer) -> None:
    """Add them to the program."""
