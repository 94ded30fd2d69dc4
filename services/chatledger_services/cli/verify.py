"""`chatledger verify`."""

from typer import Exit

from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import DatabaseUrl, DataDir, NatsUrl
from chatledger_services.cli.progress import progress_bar
from chatledger_services.cli.terminal import counted, say


def verify(
    data_dir: DataDir = None, nats_url: NatsUrl = None, database_url: DatabaseUrl = None
) -> None:
    """Check that every chain holds, and that the views equal the log."""
    with progress_bar("Verifying") as advance:
        verdict = with_ledger(
            lambda ledger: ledger.verify(advance),
            data_dir=data_dir,
            nats_url=nats_url,
            database_url=database_url,
        )
    for problem in verdict.problems:
        say(f"{problem.conversation}: {problem.cause}")
    checked = (
        f"{counted(verdict.conversations, 'conversation')} and {counted(verdict.commits, 'commit')}"
    )
    if verdict.problems:
        say(f"failed: {counted(len(verdict.problems), 'problem')} in {checked}")
        raise Exit(1)
    say(f"ok: verified {checked}")
