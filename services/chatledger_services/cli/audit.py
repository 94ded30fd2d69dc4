"""The auditor's commands: `verify`, `seal` and `schema`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import to_builtins
from typer import Argument, BadParameter, Exit, Option

from chatledger_services.cli.options import with_ledger
from chatledger_services.cli.terminal import pluralise, progress_bar, say

if TYPE_CHECKING:
    from chatledger.audit.selection import Selection
    from chatledger.views.runner.verify import Verdict

Bundle = Annotated[
    Path | None, Argument(metavar="[BUNDLE]", help="Check this file, offline, and not the ledger.")
]
SealFile = Annotated[
    Path | None, Option("--seal", metavar="FILE", help="Also check that all it sealed is there.")
]
PublicKey = Annotated[
    str | None,
    Option(metavar="HEX[,HEX]", help="The keys that may have signed the seal or the bundle."),
]
Receipts = Annotated[
    Path | None,
    Option("--receipt", metavar="FILE", help="Only check these receipts of erasures."),
]

NewSealFile = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Where.  [default: seal-TIME.json]"),
]

Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where.")]


def verify(
    bundle: Bundle = None,
    seal_file: SealFile = None,
    public_key: PublicKey = None,
    receipts: Receipts = None,
) -> None:
    """Check that every chain holds, and that the views equal the log."""
    from chatledger.audit.bundle_reader import BundleVerdict, verify_bundle
    from chatledger.audit.seal import Seal

    if public_key is not None and bundle is seal_file is None:
        raise BadParameter("--public-key needs a bundle or --seal")
    if receipts is not None:
        if bundle or seal_file:
            raise BadParameter("--receipt goes with neither a bundle nor --seal")
        erased = with_ledger(lambda ledger: ledger.check_receipts(receipts))
        count = pluralise(erased, "conversation")
        say(f"ok: the ledger signed for, and has erased or redacted, {count}")
        return
    seal = Seal.read(seal_file) if seal_file else None
    with progress_bar("Verifying") as advance:
        verdict: Verdict
        if bundle:
            verdict = verify_bundle(bundle, seal=seal, public_key=public_key, on_progress=advance)
        else:
            verdict = with_ledger(
                lambda ledger: ledger.verify(advance, seal=seal, public_key=public_key)
            )
    if isinstance(verdict, BundleVerdict):
        _print_selection(verdict.selection)
    if bundle and public_key is None and seal is None:
        say("note: to learn who signed this bundle, give --public-key or --seal")
    _report(verdict)


def seal(output: NewSealFile = None) -> None:
    """Write a signed file of every conversation's head, to keep elsewhere."""
    path = output or Path(f"seal-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json")
    with progress_bar("Sealing") as advance:
        made = with_ledger(lambda ledger: ledger.seal(path, advance))
    say(f"sealed {pluralise(len(made.heads), 'conversation')} in {path}")
    say(f"public key: {made.public_key}")


def schema(output: Folder = Path("schemas")) -> None:
    """Write the JSON Schemas of events and commits, and the AsyncAPI document."""
    from chatledger.audit.schemas import documents

    output.mkdir(parents=True, exist_ok=True)
    for name, text in documents().items():
        (output / name).write_text(text, encoding="utf-8")
        say(str(output / name))


def _print_selection(selection: "Selection | None") -> None:
    if selection is None:
        say("note: this bundle states no selection, so it may hold only some of what was asked for")
        return
    asked = {k: v for k, v in to_builtins(selection).items() if v and k not in ("as_of", "erased")}
    say(f"selection: {', '.join(f'{k} {v!r}' for k, v in asked.items()) or 'the whole ledger'}")
    say(f"as of: {', '.join(f'{stream} at {seq}' for stream, seq in selection.as_of.items())}")
    for key in selection.erased:
        say(f"erased: {key}")


def _report(verdict: "Verdict") -> None:
    for note in verdict.notes:
        say(f"note: {note.conversation}: {note.cause}")
    for problem in verdict.problems:
        say(f"{problem.conversation}: {problem.cause}")
    conversations = pluralise(verdict.conversations, "conversation")
    checked = f"{conversations} and {pluralise(verdict.commits, 'commit')}"
    if verdict.problems:
        say(f"failed: {pluralise(len(verdict.problems), 'problem')} in {checked}")
        raise Exit(1)
    say(f"ok: verified {checked}")
