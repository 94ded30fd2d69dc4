"""The commands that analysts use: `tail`, `export`, `search` and `feedback`."""

import json
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, BadParameter, Exit, Option

from chatledger.domain.ids import key_of
from chatledger_services.cli.conversations import labels_of
from chatledger_services.cli.options import AsJson, Conversation, as_text, with_ledger
from chatledger_services.cli.reads import Since, Until, record_read
from chatledger_services.cli.terminal import pluralise, print_error, print_json, progress_bar, say

if TYPE_CHECKING:
    from chatledger import Ledger, Page, RecordedEvent
    from chatledger.analytics.reader import EventReader
    from chatledger.views.history.search import SearchHit

T = TypeVar("T")

_SHOWN_CHARACTERS = 200


def tail(
    name: Annotated[
        str | None,
        Option(help="Go on where this feed stopped, and keep its place.", callback=as_text),
    ] = None,
    project: Annotated[str | None, Option(help="Only this project.")] = None,
    types: Annotated[
        list[str] | None, Option("--type", help="Only this type, such as turn.*. Repeatable.")
    ] = None,
    after: Annotated[str | None, Option(metavar="CURSOR", help="Start at this cursor.")] = None,
    from_start: Annotated[
        bool, Option("--from-start", help="Start at the beginning of the log.")
    ] = False,
    follow: Annotated[bool, Option(help="Wait for new events.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print every conversation's events as they happen."""
    from chatledger.audit.reads import ReadRange

    if after is not None and (name is not None or from_start):
        raise BadParameter("--after cannot go with --name or --from-start")

    async def show(ledger: "Ledger") -> None:
        if name is None:
            reader = ledger.reader(cursor=after, project=project, types=types)
            if follow and after is None and not from_start:
                await reader.skip_to_end()
            source = _events(reader, follow)
        else:
            source = ledger.feed(
                name, project=project, types=types, follow=follow, restart=from_start
            )
        await record_read(ledger, "tail", ReadRange.of(project, types=types, cursor=after))
        async with aclosing(source) as events:
            async for event in events:
                _print(event, as_json)

    with_ledger(show)


def export(
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A file, or - for stdout.")
    ],
    file_format: Annotated[
        Literal["jsonl", "csv", "parquet", "bundle", "html"] | None,
        Option("--format", help="By default, what the file's name says, or else jsonl."),
    ] = None,
    table: Literal["events", "messages", "turns", "calls", "chores", "conversations"] = "events",
    project: Annotated[str | None, Option(help="Only this project.")] = None,
    user: Annotated[str | None, Option(help="Only this user.", callback=as_text)] = None,
    conversation: Annotated[
        str | None, Option(metavar="ID", help="Only this conversation.", callback=as_text)
    ] = None,
    since: Since = None,
    until: Until = None,
    after: Annotated[
        str | None, Option(metavar="CURSOR", help="Only what is new since an earlier export.")
    ] = None,
    scores: Annotated[
        list[str] | None,
        Option("--score", metavar="BOUND", help="Conversations with 'accuracy>=0.8'. Repeatable."),
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(
            "--metadata", metavar="KEY=VALUE", help="Conversations with this label. Repeatable."
        ),
    ] = None,
) -> None:
    """Write one table of the ledger to a file, and print the cursor for the next export."""
    query: dict[str, Any] = {
        "project": project,
        "user": user,
        "conversation": conversation,
        "since": since,
        "until": until,
    }
    from chatledger.analytics.formats import format_for
    from chatledger.audit.reads import ReadRange

    opened = ReadRange.of(**query, cursor=after)

    def recorded(write: Callable[["Ledger"], Awaitable[T]]) -> T:
        async def run(ledger: "Ledger") -> T:
            await record_read(ledger, "export", opened)
            return await write(ledger)

        return with_ledger(run)

    if (scores or label) and table != "conversations":
        raise BadParameter("--score and --metadata go with --table conversations")

    if (chosen := format_for(output, file_format)) in ("bundle", "html"):
        if output == "-" or after is not None or table != "events":
            raise BadParameter(
                "a bundle or a report is a file of whole conversations: no -, --after or --table"
            )
        with progress_bar("Exporting") as advance:
            held = recorded(
                lambda it: (it.export_bundle if chosen == "bundle" else it.export_report)(
                    output, on_progress=advance, **query
                )
            )
        say(f"exported {pluralise(held['conversations'], 'conversation')}")
        if chosen == "bundle":
            say(f"public key: {held['public_key']}")
        return
    query |= {"format": chosen, "table": table, "after": after}
    query |= {"scores": scores or (), "metadata": labels_of(label)}
    target, tell = (sys.stdout.buffer, print_error) if output == "-" else (output, say)
    with progress_bar("Exporting") as advance:
        done = recorded(lambda ledger: ledger.export(target, on_progress=advance, **query))
    if table == "conversations":
        print_error(f"exported {pluralise(done.rows, 'conversation')}")
    else:
        rows = pluralise(done.rows, "row")
        if done.erased:
            gone = pluralise(done.erased, "erased conversation")
            print_error(f"the last rows name {gone}: delete those from your earlier exports")
        print_error(f"exported {rows}; the next export can start --after this cursor:")
        tell(done.cursor)
    for subject, cause in done.damaged.items():
        print_error(f"error: a commit of {subject} {cause}: run `chatledger verify`")
    if done.damaged:
        raise Exit(1)


def search(
    words: Annotated[list[str], Argument(help="Words, a prefix*, or a '\"phrase in quotes\"'.")],
    project: Annotated[str | None, Option(help="Only this project.")] = None,
    user: Annotated[str | None, Option(help="Only this user.", callback=as_text)] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Option(metavar="N", help="How many to show.")] = 20,
    cursor: Annotated[str | None, Option(metavar="C", help="Go on after a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the messages, tool calls and results that hold all the words, latest first."""
    q = str(as_text(" ".join(words)))
    where: dict[str, Any] = {"project": project, "user": user, "since": since, "until": until}

    async def find(ledger: "Ledger") -> "Page[SearchHit]":
        page = await ledger.search(q, removed=None, limit=limit, cursor=cursor, **where)
        await record_read(ledger, "search", (key_of(hit["conversation"]) for hit in page.items))
        return page

    page = with_ledger(find)
    if as_json:
        print_json(page)
        return
    for hit in page.items:
        say(f"{hit['created_at'][:19]}  {hit['conversation']} #{hit['message_id']} {hit['role']}")
        say(f"    {' '.join(hit['snippet'].split())}")
    if page.next or not page.items:
        print_error(
            f"there are more: give --cursor {page.next}" if page.next else "nothing matches"
        )


def feedback(
    conversation: Conversation,
    message: Annotated[int, Argument(help="The message's id.")],
    rating: Annotated[float | None, Option(help="From -100 to 100.")] = None,
    name: Annotated[str | None, Option(help="Makes it a score, which may be a fraction.")] = None,
    comment: Annotated[str | None, Option(callback=as_text)] = None,
) -> None:
    """Rate a message, give it a named score, or comment on it."""
    number = int(rating) if rating is not None and rating.is_integer() else rating
    given: dict[str, Any] = {"rating": number, "name": name, "comment": comment}
    version = with_ledger(lambda it: it.conversation(conversation).feedback(message, **given))
    say(f"recorded as version {version} of {conversation}")


async def _events(reader: "EventReader", follow: bool) -> AsyncGenerator["RecordedEvent"]:
    async with aclosing(reader.follow() if follow else reader.read()) as steps:
        async for event, _ in steps:
            if event is not None:
                yield event


def _print(event: "RecordedEvent", as_json: bool) -> None:
    if as_json:
        print_json(event.model_dump(mode="json"))
    else:
        data = json.dumps(event.data, ensure_ascii=False)
        data = data if len(data) <= _SHOWN_CHARACTERS else f"{data[:_SHOWN_CHARACTERS]}..."
        place = f"{event.conversation} {event.version}"
        say(f"{event.time:%Y-%m-%d %H:%M:%SZ} {place} {event.type} {data}")
    sys.stdout.flush()  # A feed counts the event as done.
