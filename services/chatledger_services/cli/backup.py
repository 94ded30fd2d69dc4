"""The commands that copy a whole ledger: `backup`, `restore`, `move` and `accept-loss`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from chatledger_services.cli.options import ForgetRedactions, run_command, with_ledger
from chatledger_services.cli.terminal import pluralise, print_error, progress_bar, say

if TYPE_CHECKING:
    from chatledger import Ledger
    from chatledger.custody.salvage import AcceptedLoss, SavedFile

Partitions = Annotated[
    int | None,
    Option(metavar="N", help="A multiple of the ledger's number.  [default: the same number]"),
]


def backup(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A new zip file.")],
) -> None:
    """Copy the log, its blobs, archives and the vault to one file, while the ledger runs."""
    with progress_bar("Backing up") as advance:
        made = with_ledger(lambda ledger: ledger.backup(output, advance))
    say(f"backed up {pluralise(made.commits, 'commit')} to {output}")
    if made.forged:
        print_error(
            f"left out {pluralise(made.forged, 'forged tombstone')}: run `chatledger verify`"
        )
        raise Exit(1)
    if made.missing:
        lost = pluralise(made.missing, "record, blob or archive file")
        print_error(f"error: the ledger has lost {lost}: run `chatledger verify`")
        raise Exit(1)


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="What `chatledger backup` wrote.")],
    erasures: Annotated[
        list[Path] | None,
        Option(
            metavar="LIST",
            exists=True,
            help="The latest erasures.jsonl, or receipts. Repeatable.",
        ),
    ] = None,
    no_erasures: Annotated[
        bool, Option("--no-erasures", help="Nothing was erased, held or revoked since.")
    ] = False,
    signing_key: Annotated[
        Path | None, Option(metavar="FILE", help="The old ledger's signing.key, to go on with.")
    ] = None,
    forget_redactions: ForgetRedactions = False,
    partitions: Partitions = None,
) -> None:
    """Fill an empty ledger from a backup, and repeat the later erasures, holds and revocations."""
    from chatledger.api import restoring

    if bool(erasures) == no_erasures:
        raise BadParameter(
            "give either --erasures with the ledger's latest erasures.jsonl, or --no-erasures"
        )
    with progress_bar("Restoring") as advance:
        done = run_command(
            lambda settings, actor: restoring.restore(
                file,
                erasures=erasures or [],
                settings=settings,
                partitions=partitions,
                signing_key_file=signing_key,
                forget_redactions=forget_redactions,
                actor=actor,
                on_progress=advance,
            )
        )
    erased = pluralise(done.erased, "erased conversation")
    say(f"restored {pluralise(done.commits, 'commit')}, and left out {erased}")
    if done.holds or done.revoked:
        say(f"repeated {pluralise(done.holds, 'hold')} and {pluralise(done.revoked, 'revocation')}")
    for name in done.locked:
        say(f"{name} changed password since: set one with `chatledger accounts password {name}`")
    if erasures:
        time = done.listed_until and f"{done.listed_until:%Y-%m-%dT%H:%M:%SZ}"
        recency = f"are complete up to {time}" if time else "do not say how recent they are"
        say(f"the lists {recency}: repeat any later erasure, redaction, hold or revocation")
    if done.new_public_key:
        say(f"the ledger has a new signing key, whose public key is {done.new_public_key}")
        say("whoever pinned the old one will reject it: to keep that, set CHATLEDGER_SIGNING_KEY")


def move(
    folder: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="The embedded ledger's data dir, if it is another."),
    ] = None,
    partitions: Partitions = None,
) -> None:
    """Move the embedded ledger to your own NATS and database, and then delete the old store."""
    from chatledger.api import moving

    with progress_bar("Moving") as advance:
        done = run_command(
            lambda settings, actor: moving.move(
                folder, settings=settings, partitions=partitions, actor=actor, on_progress=advance
            )
        )
    say(
        f"moved and verified {pluralise(done.conversations, 'conversation')}, "
        f"now in {pluralise(done.partitions, 'partition')}, and deleted the old store"
    )
    if done.archive_url:
        say(f"the archives are in {done.archive_url}: keep it, and let every service reach it")
    if done.feeds_resumed:
        say(
            f"{pluralise(done.feeds_resumed, 'feed')} had read everything, and will go on from here"
        )
    if done.feeds_restarted:
        say(f"{pluralise(done.feeds_restarted, 'feed')} will start again from the first event")
    say(f"a reader that keeps its own cursor, and had read everything, goes on after {done.cursor}")


def accept_loss(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new folder.")],
    reimport: Annotated[
        bool, Option("--import", help="Then import the saved messages again.")
    ] = False,
) -> None:
    """Save what the views still hold of commits that the log has lost, and go on without them."""

    async def work(ledger: "Ledger") -> bool:
        with progress_bar("Rebuilding") as advance:
            accepted = await ledger.accept_loss(output, advance)
        _report(accepted, output)
        if reimport:
            return all([await _import(ledger, file) for file in accepted.files])
        for file in accepted.files:
            flags = [f"--project={file.project}", f"--user={file.user}"]
            say(f"to add them back: chatledger import {shlex.join([str(file.path), *flags])}")
        return True

    if not with_ledger(work):
        raise Exit(1)


def _report(accepted: "AcceptedLoss", folder: Path) -> None:
    if not accepted.problems:
        say("the log has lost nothing, so there is nothing to accept")
        return
    for problem in accepted.problems:
        say(problem)
    say(f"accepted the loss, and saved {pluralise(accepted.messages, 'message')} in {folder}")
    if accepted.shortened:
        large = pluralise(accepted.shortened, "message")
        say(f"the views had only the start of the text of {large} over 1 MiB")


async def _import(ledger: "Ledger", file: "SavedFile") -> bool:
    from chatledger.api.importer import Importer

    importer = Importer(
        file.user, file.project, lambda bad: print_error(f"{bad.where}: {bad.cause}")
    )
    counts = await importer.run(ledger, file.path, lambda *_: None)
    say(f"imported {file.path}: {pluralise(counts.added, 'message')} added")
    return not counts.bad
