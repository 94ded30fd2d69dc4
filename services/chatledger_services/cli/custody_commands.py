"""`chatledger erase`, `hold`, `release`, `archive`, `rotate-key`, `backup` and `restore`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer, confirm

from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import AsJson, DatabaseUrl, DataDir, NatsUrl, as_text
from chatledger_services.cli.progress import progress_bar
from chatledger_services.cli.terminal import complain, counted, say, say_json

if TYPE_CHECKING:
    from chatledger.custody.receipts import Receipt

OneConversation = Annotated[
    str | None,
    Argument(metavar="[ID]", help="A conversation, as user:project:session.", callback=as_text),
]
WholeUser = Annotated[
    str | None,
    Option(metavar="U", help="All of this user's conversations, in place of ID.", callback=as_text),
]
Reason = Annotated[str | None, Option(metavar="TEXT", help="Kept in the log.", callback=as_text)]


def register(app: Typer) -> None:
    """Add them to the program."""
    for command in (erase, hold, release, archive, rotate_key, backup, restore):
        app.command()(command)


def erase(
    conversation: OneConversation = None,
    user: WholeUser = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Erase a conversation or a user for good, and print a receipt."""
    from msgspec import to_builtins

    def run(*, dry_run: bool) -> "Receipt":
        return with_ledger(
            lambda ledger: ledger.erase(conversation, user=user, dry_run=dry_run),
            data_dir=data_dir,
            nats_url=nats_url,
            database_url=database_url,
        )

    if not (yes or dry_run):
        if not sys.stdin.isatty():
            raise BadParameter("there is no terminal to ask on: give --yes, or --dry-run")
        complain(_summary(run(dry_run=True)))
        confirm("This cannot be undone. Erase?", abort=True, err=True)
    receipt = run(dry_run=dry_run)
    if as_json:
        say_json(to_builtins(receipt))
        return
    for each in receipt.conversations:
        say(f"{each.key}  {each.project}  {counted(each.commits, 'commit')}")
    say(_summary(receipt))


def hold(
    conversation: OneConversation = None,
    user: WholeUser = None,
    reason: Reason = None,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Put conversations under legal hold, which forbids their erasure."""
    count = with_ledger(
        lambda ledger: ledger.hold(conversation, user=user, reason=reason),
        data_dir=data_dir,
        nats_url=nats_url,
        database_url=database_url,
    )
    say(f"put {counted(count, 'more conversation')} under hold")


def release(
    conversation: OneConversation = None,
    user: WholeUser = None,
    reason: Reason = None,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Lift a legal hold."""
    count = with_ledger(
        lambda ledger: ledger.release(conversation, user=user, reason=reason),
        data_dir=data_dir,
        nats_url=nats_url,
        database_url=database_url,
    )
    say(f"released {counted(count, 'conversation')}")


def archive(
    conversation: OneConversation = None,
    idle_days: Annotated[
        float, Option(metavar="N", help="Without ID: all with no message for this long.")
    ] = 90,
    project: Annotated[str | None, Option(metavar="P", help="Only this project's.")] = None,
    to: Annotated[
        str | None, Option(metavar="PATH|URL", help="In place of CHATLEDGER_ARCHIVE_URL.")
    ] = None,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Move idle conversations to compressed files. They still read and continue."""
    with progress_bar("Archiving") as advance:
        moved = with_ledger(
            lambda ledger: ledger.archive(
                conversation, idle_days=idle_days, project=project, to=to, on_progress=advance
            ),
            data_dir=data_dir,
            nats_url=nats_url,
            database_url=database_url,
        )
    conversations = counted(moved["conversations"], "conversation")
    say(f"archived {counted(moved['commits'], 'commit')} of {conversations}")


def rotate_key(
    data_dir: DataDir = None, nats_url: NatsUrl = None, database_url: DatabaseUrl = None
) -> None:
    """Wrap every key with CHATLEDGER_ENCRYPTION_KEY, and retire the previous master key."""
    count = with_ledger(
        lambda ledger: ledger.rotate_key(),
        data_dir=data_dir,
        nats_url=nats_url,
        database_url=database_url,
    )
    say(f"rewrapped {counted(count, 'key')}. Only older backups still need the previous one")


def backup(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A new zip file.")],
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Copy the log, its blobs, archives and the vault to one file, while the ledger runs."""
    with progress_bar("Backing up") as advance:
        made = with_ledger(
            lambda ledger: ledger.backup(output, advance),
            data_dir=data_dir,
            nats_url=nats_url,
            database_url=database_url,
        )
    say(f"backed up {counted(made.commits, 'commit')} to {output}")
    if made.missing:
        lost = counted(made.missing, "blob or archive file")
        complain(f"warning: the ledger has lost {lost}: run `chatledger verify`")


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="What `chatledger backup` wrote.")],
    erasures: Annotated[
        list[Path] | None,
        Option(metavar="LIST", help="The latest erasures.jsonl, or receipts. May be repeated."),
    ] = None,
    no_erasures: Annotated[
        bool, Option("--no-erasures", help="Nothing has been erased since the backup.")
    ] = False,
    data_dir: DataDir = None,
    nats_url: NatsUrl = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Fill an empty ledger from a backup, leaving out what has been erased since."""
    import logging

    from chatledger.custody import restoring
    from chatledger.settings import load_settings
    from chatledger_services.cli.connecting import _actor
    from chatledger_services.lifetime import run_to_end
    from chatledger_services.logs import set_up_logs

    if bool(erasures) == no_erasures:
        raise BadParameter(
            "give either --erasures with the ledger's latest erasures.jsonl, or --no-erasures"
        )
    settings = load_settings(data_dir=data_dir, nats_url=nats_url, database_url=database_url)
    set_up_logs(logging.ERROR)
    with progress_bar("Restoring") as advance:
        done = run_to_end(
            restoring.restore(
                file,
                erasures=erasures or [],
                settings=settings,
                actor=_actor(),
                on_progress=advance,
            )
        )
    erased = counted(done.erased, "erased conversation")
    say(f"restored {counted(done.commits, 'commit')}, and left out {erased}")


def _summary(receipt: "Receipt") -> str:
    erased = receipt.conversations
    parts = [
        counted(sum(each.commits for each in erased), "commit"),
        counted(sum(each.blob_chunks for each in erased), "blob chunk"),
        counted(sum(each.archives for each in erased), "archive"),
    ]
    what = f"{counted(len(erased), 'conversation')} ({', '.join(parts)})"
    if receipt.dry_run:
        return f"would erase {what}"
    earlier = f", and finished {counted(len(receipt.resumed), 'earlier erasure')}"
    done = f"erased {what} at {receipt.time:%Y-%m-%dT%H:%M:%SZ} as {receipt.actor}"
    return done + (earlier if receipt.resumed else "")
