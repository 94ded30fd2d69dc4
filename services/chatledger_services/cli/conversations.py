"""The commands `conversations`, `metadata`, `remove`, `chat` and `import`."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from chatledger.domain.ids import key_of
from chatledger_services.cli.options import AsJson, Conversation, Model, as_text, with_ledger
from chatledger_services.cli.reads import record_read
from chatledger_services.cli.terminal import pluralise, print_error, print_json, progress_bar, say

if TYPE_CHECKING:
    from chatledger import Ledger, Page
    from chatledger.views.history.queries import ConversationSummary


def conversations(
    project: Annotated[str | None, Option(metavar="P", help="Only this project's.")] = None,
    user: Annotated[str | None, Option(metavar="U", help="Only this user's.")] = None,
    session: Annotated[str | None, Option(metavar="S", help="Only those of this session.")] = None,
    label: Annotated[
        list[str] | None,
        Option("--metadata", metavar="KEY=VALUE", help="Only those with this label. Repeatable."),
    ] = None,
    removed: Annotated[bool, Option("--removed", help="Only the removed ones.")] = False,
    threads: Annotated[bool, Option("--threads", help="List threads too.")] = False,
    limit: Annotated[int, Option(metavar="N", help="How many to show.")] = 50,
    cursor: Annotated[str | None, Option(metavar="C", help="Go on after a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """List conversations, the one with the latest message first."""
    labels = labels_of(label)

    async def read(ledger: "Ledger") -> "Page[ConversationSummary]":
        page = await ledger.conversations(
            project=project,
            user=as_text(user),
            session=as_text(session),
            metadata=labels,
            removed=removed or None,
            threads=threads,
            limit=limit,
            cursor=cursor,
        )
        await record_read(
            ledger, "conversations", (key_of(e["parent"] or e["id"]) for e in page.items)
        )
        return page

    page = with_ledger(read)
    if as_json:
        print_json(page)
        return
    for each in page.items:
        name = " ".join((each["title"] or each["preview"] or "").split())[:60]
        notes = "".join(f"({n}) " for n in (each["purpose"], each["removed"] and "removed") if n)
        say(f"{each['updated_at'][:19]}  {each['id']}  {notes}{name}")
    if page.next:
        print_error(f"there are more: give --cursor {page.next}")


def metadata(
    conversation: Conversation,
    pairs: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Labels to set.")
    ] = None,
    unset: Annotated[
        list[str] | None, Option(metavar="KEY", help="A label to remove. Repeatable.")
    ] = None,
) -> None:
    """Set a conversation's labels, and print them all."""
    values = dict.fromkeys(str(as_text(key)) for key in unset or ()) | labels_of(pairs)

    async def run(ledger: "Ledger") -> object:
        # A mistyped id must not become a conversation.
        current = (await ledger.describe(conversation))["metadata"]
        return await ledger.conversation(conversation).set_metadata(values) if values else current

    print_json(with_ledger(run))


def remove(conversation: Conversation) -> None:
    """Take a conversation out of its user's lists, memory and recall. The record stays."""
    with_ledger(lambda ledger: ledger.conversation(conversation).remove())
    say(f"removed {conversation}")


def chat(
    conversation: Annotated[
        str | None,
        Argument(metavar="[ID]", help="user:project:session, or a new one.", callback=as_text),
    ] = None,
    model: Model = None,
) -> None:
    """Chat in the terminal. Ctrl-C cancels an answer, Ctrl-D leaves."""
    from chatledger_services.cli.dialogue import converse, sender_for

    async def talk(ledger: "Ledger") -> bool:
        opened = ledger.conversation(conversation or f"me:default:{secrets.token_hex(4)}")
        return await converse(opened, sender_for(opened, ledger.settings))

    raise Exit(0 if with_ledger(talk, model=model) else 1)


def import_(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE", readable=False, help="JSON Lines, or an export of ChatGPT or Claude."
        ),
    ],
    project: Annotated[str, Option(metavar="NAME", help="The project to import into.")],
    user: Annotated[str, Option(metavar="NAME", help="Whose they are.", callback=as_text)],
) -> None:
    """Import conversations. Running it twice adds nothing."""
    from chatledger.api.importer import Importer

    importer = Importer(user, project, lambda bad: print_error(f"{bad.where}: {bad.cause}"))
    with progress_bar("Importing") as advance:
        counts = with_ledger(lambda ledger: importer.run(ledger, file, advance))
    say(
        f"imported {pluralise(counts.conversations, 'conversation')}: "
        f"{pluralise(counts.added, 'message')} added, {counts.known:,} already there"
    )
    for kind, count in counts.left_out.most_common():
        say(f"left out: {kind}: {count:,}")
    if counts.bad:
        print_error(f"error: {pluralise(counts.bad, 'record')} could not be imported")
        raise Exit(1)


def labels_of(given: list[str] | None) -> dict[str, str]:
    """Labels that were given as KEY=VALUE."""
    pairs = [str(as_text(each)).partition("=") for each in given or ()]
    if not all(equals for _, equals, _ in pairs):
        raise BadParameter("give a label as KEY=VALUE")
    return {key: value for key, _, value in pairs}
