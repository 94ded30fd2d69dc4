"""The commands that erase, redact, give receipts, hold, archive and rotate keys."""

import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option, confirm, prompt

from chatledger_services.cli.options import (
    AsJson,
    Conversation,
    ForgetRedactions,
    OneConversation,
    WholeUser,
    as_text,
    with_ledger,
)
from chatledger_services.cli.terminal import pluralise, print_error, print_json, progress_bar, say

if TYPE_CHECKING:
    from chatledger.custody.receipts import ErasureReceipt, RedactionPlan, RedactionReceipt

Reason = Annotated[
    str | None,
    Option(metavar="TEXT", help="Kept for good, so name the case and no person.", callback=as_text),
]
WholeProject = Annotated[
    str | None, Option(metavar="P", help="All of this project's conversations, in place of ID.")
]


def erase(
    conversation: OneConversation = None,
    user: WholeUser = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a conversation or a user for good, and print a receipt."""

    def run(*, dry_run: bool) -> "ErasureReceipt":
        return with_ledger(lambda ledger: ledger.erase(conversation, user=user, dry_run=dry_run))

    if not (yes or dry_run):
        if not sys.stdin.isatty():
            raise BadParameter("there is no terminal to ask on: give --yes, or --dry-run")
        print_error(_summary(run(dry_run=True)))
        confirm("This cannot be undone. Erase?", abort=True, err=True)
    receipt = run(dry_run=dry_run)
    if as_json:
        print_json(receipt)
        return
    for each in receipt.conversations:
        say(f"{each.id or each.key}  {each.project}  {pluralise(each.commits or 0, 'commit')}")
    say(_summary(receipt))


def redact(
    conversation: OneConversation = None,
    user: WholeUser = None,
    project: WholeProject = None,
    text: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="Leave it out to be asked, or to pipe it in.", callback=as_text
        ),
    ] = None,
    message_id: Annotated[
        int | None, Option("--message-id", "--message", metavar="N", help="A whole message.")
    ] = None,
    reason: Reason = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show where it stands.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take a text or a message out of a conversation, a user or a project for good."""
    if not (yes or dry_run or sys.stdin.isatty()):
        raise BadParameter("there is no terminal to ask on: give --yes")
    if text is None and message_id is None:  # So that it reaches no shell's history.
        if sys.stdin.isatty():
            text = prompt("The text to redact", hide_input=True, err=True)
        else:
            text = sys.stdin.read().removeprefix("\ufeff").rstrip("\r\n")
    asked: dict[str, Any] = {"text": text, "reason": reason}
    scope: dict[str, Any] = {"user": user, "project": project}
    if dry_run or not yes:
        plan = with_ledger(
            lambda ledger: ledger.plan_redaction(
                conversation, message_id=message_id, **asked | scope
            )
        )
        if dry_run and as_json:
            return print_json(plan)
        for each in plan.conversations:
            (say if dry_run else print_error)(f"would redact {each.id}")
        _say_what_stays(plan, say if dry_run else print_error)
        if dry_run:
            return None
        confirm("This cannot be undone. Redact?", abort=True, err=True)
    if conversation is not None and user is project is None:
        receipts = [
            with_ledger(lambda led: led.redact(conversation, message_id=message_id, **asked))
        ]
    elif conversation is None and message_id is None:
        receipts = with_ledger(lambda ledger: ledger.redact_all(**asked | scope))
    else:
        raise BadParameter("--user and --project take a text, and go in place of ID")
    for receipt in receipts:
        if as_json:
            print_json(receipt)
            continue
        events, messages = len(receipt.versions), len(receipt.messages)
        say(
            f"redacted {pluralise(events, 'event')}, with {pluralise(messages, 'message')}, "
            f"at {receipt.time:%Y-%m-%dT%H:%M:%SZ} as {receipt.actor}"
        )
        if receipt.quoted_in:
            say(f"and its copies in {pluralise(len(receipt.quoted_in), 'more conversation')}")
        _say_what_stays(receipt, say)
    return None


def _say_what_stays(found: "RedactionPlan | RedactionReceipt", tell: Callable[[str], None]) -> None:
    for number in found.copies or ():
        tell(f"message {number} repeats a part of it, and stays: redact that part as a text")
    for each in found.elsewhere or ():
        tell(f"it also stands in {each.id}, and stays there: --user redacts it everywhere")


def receipt(
    conversation: Conversation,
    redaction: Annotated[
        str | None, Option(metavar="R", help="A redaction's id.  [default: the latest]")
    ] = None,
) -> None:
    """Print the signed receipt of a conversation's erasure or redaction again, as JSON."""
    print_json(with_ledger(lambda ledger: ledger.receipt(conversation, redaction=redaction)))


def hold(
    conversation: OneConversation = None,
    user: WholeUser = None,
    project: WholeProject = None,
    reason: Reason = None,
    in_advance: Annotated[
        bool, Option("--in-advance", help="The user or project has no conversation yet.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Forbid erasure until this hold is released. It covers later conversations too."""
    placed = with_ledger(
        lambda ledger: ledger.place_hold(
            conversation, user=user, project=project, reason=reason, in_advance=in_advance
        )
    )
    if as_json:
        print_json(placed)
        return
    later = "" if conversation else " and all later ones"
    say(f"put {pluralise(placed['newly_held'], 'more conversation')} under hold")
    say(f"hold {placed['id']} covers {pluralise(placed['conversations'], 'conversation')}{later}")


def release(
    conversation: OneConversation = None,
    user: WholeUser = None,
    project: WholeProject = None,
    hold: Annotated[
        str | None, Option("--hold", metavar="HOLD", help="One hold, by its id in `holds`.")
    ] = None,
    reason: Reason = None,
    every: Annotated[bool, Option("--all", help="Lift every hold there, for any case.")] = False,
) -> None:
    """Lift a legal hold. Of several, name one by --hold, or by the --reason it was placed for."""
    count = with_ledger(
        lambda ledger: ledger.release(
            conversation, user=user, project=project, hold=hold, reason=reason, all=every
        )
    )
    say(f"released {pluralise(count, 'conversation')}")


def holds(
    conversation: OneConversation = None,
    user: Annotated[
        str | None, Option(metavar="U", help="Only this user's.", callback=as_text)
    ] = None,
    project: Annotated[str | None, Option(metavar="P", help="Only this project's.")] = None,
    standing: Annotated[bool, Option("--standing", help="Leave out released holds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the register of holds, or those that cover one conversation."""
    entries = with_ledger(
        lambda ledger: ledger.holds(conversation, user=user, project=project, standing=standing)
    )
    if as_json:
        print_json(entries)
        return
    for entry in entries:
        say(_line(entry))
    if not entries:
        say("no holds")


def archive(
    conversation: OneConversation = None,
    idle_days: Annotated[
        float, Option(metavar="N", help="Without ID: all with no message for this long.")
    ] = 90,
    project: Annotated[str | None, Option(metavar="P", help="Only this project's.")] = None,
    to: Annotated[
        str | None, Option(metavar="PATH|URL", help="In place of CHATLEDGER_ARCHIVE_URL.")
    ] = None,
) -> None:
    """Move idle conversations to compressed files. They still read and continue."""
    with progress_bar("Archiving") as advance:
        moved = with_ledger(
            lambda ledger: ledger.archive(
                conversation, idle_days=idle_days, project=project, to=to, on_progress=advance
            )
        )
    conversations = pluralise(moved["conversations"], "conversation")
    say(f"archived {pluralise(moved['commits'], 'commit')} of {conversations}")


def rotate_key(
    signing: Annotated[
        bool, Option("--signing", help="Instead, retire every signing key but this process's.")
    ] = False,
    forget: ForgetRedactions = False,
) -> None:
    """Wrap every key with CHATLEDGER_ENCRYPTION_KEY, and retire the previous master key."""
    if signing:
        public_key = with_ledger(lambda ledger: ledger.rotate_signing_key(forget_redactions=forget))
        say("retired every other signing key")
        say(f"public key: {public_key}")
        return
    count = with_ledger(lambda ledger: ledger.rotate_key())
    say(f"rewrapped {pluralise(count, 'key')}. Only older backups still need the previous one")


def _summary(receipt: "ErasureReceipt") -> str:
    erased = receipt.conversations
    parts = [
        pluralise(sum(each.commits or 0 for each in erased), "commit"),
        pluralise(sum(each.blob_chunks or 0 for each in erased), "blob chunk"),
        pluralise(sum(each.archives or 0 for each in erased), "archive"),
    ]
    what = f"{pluralise(len(erased), 'conversation')} ({', '.join(parts)})"
    if receipt.dry_run:
        return f"would erase {what}"
    earlier = f", and finished {pluralise(len(receipt.resumed), 'earlier erasure')}"
    done = f"erased {what} at {receipt.time:%Y-%m-%dT%H:%M:%SZ} as {receipt.actor}"
    return done + (earlier if receipt.resumed else "")


def _line(entry: Mapping[str, Any]) -> str:
    scope = entry["scope"]
    name = entry[scope] or f"with the key {entry[f'{scope}_key']}"
    line = f"{entry['id']}  {'released' if entry['released_at'] else 'standing'}  {scope} {name}"
    for act, reason in (("placed", entry["reason"]), ("released", entry["release_reason"])):
        if time := entry[f"{act}_at"]:
            line += f"  {act} {time[:19]}Z by {entry[f'{act}_by']}"
            line += f" ({reason})" if reason else ""
    return line
