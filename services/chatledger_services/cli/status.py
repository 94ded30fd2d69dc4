"""`chatledger status`."""

from collections.abc import Iterator
from typing import Any

from typer import Exit

from chatledger.errors import Unavailable
from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import AsJson, DatabaseUrl, DataDir, NatsUrl
from chatledger_services.cli.terminal import counted, say, say_json


def status(
    as_json: AsJson = False,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Show health, lag, open turns and quarantine."""
    try:
        found = with_ledger(
            lambda ledger: ledger.status(),
            data_dir=data_dir,
            nats_url=nats_url,
            database_url=database_url,
        )
    except Unavailable as error:
        unknown: dict[str, Any] = {"log": None, "views": {}, "open_turns": None, "quarantine": []}
        found = {"healthy": False, **unknown, "problems": [str(error)]}
    if as_json:
        say_json(found)
    else:
        for label, value in _rows(found):
            say(f"{label:<12}{value}")
    raise Exit(0 if found["healthy"] else 1)


def _rows(found: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "health", "healthy" if found["healthy"] else "unhealthy"
    if log := found["log"]:
        commits = counted(log["commits"], "commit")
        yield "log", f"{commits} in {counted(log['partitions'], 'partition')}"
    for name, view in found["views"].items():
        yield name, f"{counted(view['lag'], 'commit')} behind" if view["lag"] else "up to date"
    if found["open_turns"] is not None:
        yield "open turns", found["open_turns"]
    for row in found["quarantine"]:
        name = row["conversation"] or row["subject"]
        yield "quarantine", f"{name}: the commit at sequence {row['seq']} {row['cause']}"
    for problem in found["problems"]:
        yield "problem", problem
