"""`chatledger reads`, and how other commands record theirs."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import to_builtins
from typer import Option

from chatledger_services.cli.options import AsJson, OneConversation, as_text, with_ledger
from chatledger_services.cli.terminal import print_error, print_json, say

if TYPE_CHECKING:
    from chatledger import Ledger
    from chatledger.audit.reads import Action, ReadRange

_ACTIONS: dict[str, "Action"] = {
    "conversations": "listed",
    "search": "searched",
    "replay": "opened",
    "export": "exported",
    "tail": "followed",
}


def parse_time(text: str) -> datetime:
    """ISO 8601, and UTC if it has no zone."""
    from chatledger.audit.past import in_zone

    return in_zone(datetime.fromisoformat(text))


Since = Annotated[
    datetime | None, Option(parser=parse_time, metavar="TIME", help="From this time, in ISO 8601.")
]
Until = Annotated[
    datetime | None, Option(parser=parse_time, metavar="TIME", help="Before this time.")
]


def reads(
    conversation: OneConversation = None,
    user: Annotated[
        str | None, Option(metavar="U", help="Only of this user's text.", callback=as_text)
    ] = None,
    actor: Annotated[
        str | None, Option(metavar="NAME", help="Only by this actor, key-ID or account-ID.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Option(metavar="N", help="How many to show.")] = 50,
    cursor: Annotated[str | None, Option(metavar="C", help="Go on after a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show who read other people's text, newest first."""
    page = with_ledger(
        lambda ledger: ledger.reads(
            conversation,
            user=user,
            actor=as_text(actor),
            since=since,
            until=until,
            limit=limit,
            cursor=cursor,
        )
    )
    if as_json:
        print_json(page)
        return
    for each in page.items:
        who = f"{each.actor} ({each.credential})" if each.credential else each.actor
        what = ", ".join(read.id or read.key for read in each.conversations)
        limits = " ".join(f"{k}={v}" for k, v in to_builtins(each.range or {}).items())
        did = f"{each.action}  {each.via}  {what or limits or 'everything'}"
        say(f"{each.time:%Y-%m-%d %H:%M:%SZ}  {who}  {did}")
    if page.next:
        print_error(f"there are more: give --cursor {page.next}")


async def record_read(ledger: "Ledger", command: str, what: "Iterable[str] | ReadRange") -> None:
    """Record that a command is about to show a range, or the conversations with these keys."""
    from chatledger.api.internals import parts_of
    from chatledger.audit.reads import Reader

    reader = Reader(ledger.actor, f"chatledger {command}", action=_ACTIONS[command])
    await parts_of(ledger).read_log.record(reader, what)
