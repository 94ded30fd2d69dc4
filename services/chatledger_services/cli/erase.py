"""`chatledger erase`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, confirm

from chatledger_services.cli.connecting import with_ledger
from chatledger_services.cli.options import (
    AsJson,
    DatabaseUrl,
    DataDir,
    NatsUrl,
    OneConversation,
    WholeUser,
)
from chatledger_services.cli.terminal import complain, counted, say, say_json

if TYPE_CHECKING:
    from chatledger.custody.receipts import Receipt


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
