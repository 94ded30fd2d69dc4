"""The commands that look after the stores: `status`, `rebuild`, `migrate` and `drop-node`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from chatledger.errors import Unavailable
from chatledger_services.cli.options import AsJson, DatabaseUrl, DataDir, run_command, with_ledger
from chatledger_services.cli.terminal import pluralise, print_json, progress_bar, say

if TYPE_CHECKING:
    from chatledger.api.status import LedgerStatus
    from chatledger.store.maintenance import JobStatus


def status(as_json: AsJson = False) -> None:
    """Show health, disk use, encryption, lag, open turns, maintenance jobs and quarantine."""
    try:
        found = with_ledger(lambda ledger: ledger.status())
    except Unavailable as error:
        from chatledger.api.status import unknown_status

        found = unknown_status() | {"problems": [str(error)]}
    if as_json:
        print_json(found)
    else:
        for label, value in _rows(found):
            say(f"{label:<12}{value}")
    raise Exit(0 if found["healthy"] else 1)


def rebuild(
    views: Annotated[
        list[str], Argument(metavar="VIEW...", help="all, or a view such as memory or history.")
    ],
) -> None:
    """Rebuild views from the log, while reads and writes go on."""
    names = None if views == ["all"] else views
    with progress_bar("Rebuilding") as advance:
        commits = with_ledger(lambda ledger: ledger.rebuild(names, advance))
    say(f"rebuilt {', '.join(names or ['every view'])} from {pluralise(commits, 'commit')}")


def migrate(data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """Bring the database to this release's schema. Needs no NATS."""
    from chatledger.api.ledger import migrate_database
    from chatledger.settings import load_settings
    from chatledger.views.sql.schema import REVISION
    from chatledger_services.lifetime import run_to_end

    run_to_end(migrate_database(load_settings(data_dir=data_dir, database_url=database_url)))
    say(f"the database is at schema {REVISION}")


def drop_node(name: Annotated[str, Argument(metavar="NODE", help="Its server name.")]) -> None:
    """Take a dead node out of the NATS cluster. Give the system account's user in --nats-url."""
    from chatledger.log import cluster

    run_command(lambda settings, _: cluster.drop_node(settings, name))
    say(f"dropped {name}: its replicas go to any node that lacks them")


def _outcomes(job: "JobStatus") -> str:
    success, error = job["last_success"], job["last_error"]
    said = f"last succeeded at {success}" if success else "has not succeeded yet"
    return f"{said}; last failed at {error['time']} ({error['error']})" if error else said


def _megabytes(size: int | None) -> str:
    return "not measured" if size is None else f"{size / 1e6:,.1f} MB"


def _rows(found: "LedgerStatus") -> Iterator[tuple[str, object]]:
    yield "health", "healthy" if found["healthy"] else "unhealthy"
    if log := found["log"]:
        commits = pluralise(log["commits"], "commit")
        yield "log", f"{commits} in {pluralise(log['partitions'], 'partition')}"
    if disk := found["disk"]:
        free = disk["free_bytes"]
        room = "no known limit" if free is None else f"{free / 1e6:,.0f} MB free"
        yield "disk", f"{_megabytes(disk['used_bytes'])} used, {room}"
        yield "  log", _megabytes(disk["log_bytes"])
        yield "  views", _megabytes(disk["view_bytes"])
        yield "  archives", _megabytes(disk["archive_bytes"])
    if found["encrypted"] is not None:
        yield "encryption", "on" if found["encrypted"] else "off"
    for name, view in found["views"].items():
        idle = "up to date" if view["generation"] else "not in use"
        yield name, f"{pluralise(view['lag'], 'commit')} behind" if view["lag"] else idle
    for name, numbers in found["unserved"].items():
        some = f" in partitions {','.join(map(str, numbers))}"
        yield "no consumer", f"for {name}{some if log and len(numbers) < log['partitions'] else ''}"
    if found["open_turns"] is not None:
        yield "open turns", found["open_turns"]
    for name, job in found["jobs"].items():
        yield name, _outcomes(job)
    for row in found["quarantine"]:
        name = row["conversation"] or row["subject"]
        yield "quarantine", f"{name}: the commit at sequence {row['seq']} {row['cause']}"
    for problem in found["problems"]:
        yield "problem", problem
