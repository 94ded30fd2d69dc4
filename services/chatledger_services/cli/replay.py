"""`chatledger replay`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from chatledger.domain.ids import ADMIN_EVENTS, PROJECTS, ConversationId
from chatledger.errors import NotFound
from chatledger_services.cli.options import AsJson, as_text, with_ledger
from chatledger_services.cli.reads import record_read
from chatledger_services.cli.terminal import print_error, print_json, say, write

if TYPE_CHECKING:
    from chatledger import Chat, Ledger, RecordedEvent
    from chatledger.audit.bundle_reader import BundledChat
    from chatledger.audit.past import Moment

    Source = Chat | BundledChat

_LONGEST_PAUSE_SECONDS = 2

What = Annotated[
    str,
    Argument(
        metavar="ID|BUNDLE",
        help="A conversation, as user:project:session, or a bundle to read offline.",
        callback=as_text,
    ),
]
Inside = Annotated[
    str | None, Argument(metavar="[ID]", help="Only this one of a bundle's.", callback=as_text)
]
PublicKey = Annotated[
    str | None, Option(metavar="HEX[,HEX]", help="The keys that may have signed the bundle.")
]
At = Annotated[
    str | None,
    Option(metavar="VERSION|TIME", help="Stop there. A time with no zone is read as UTC."),
]
Prompts = Annotated[
    bool, Option("--prompts", help="Show each request to a model, checked against its hash.")
]
Speed = Annotated[
    float | None, Option(metavar="FACTOR", help="Watch it as it streamed; 1 is real time.")
]


def replay(
    source: What,
    conversation: Inside = None,
    at: At = None,
    prompts: Prompts = False,
    speed: Speed = None,
    public_key: PublicKey = None,
    as_json: AsJson = False,
) -> None:
    """Show a conversation from the log, or those of a bundle."""
    from chatledger.audit.past import as_moment

    if speed is not None and (prompts or not speed > 0):
        raise BadParameter("--speed takes a number above 0, and does not go with --prompts")
    moment = as_moment(at)

    async def show(chat: "Source") -> None:
        if prompts:
            await _show_prompts(chat, moment, as_json)
        else:
            await _show_events(chat, moment, speed, as_json)

    # An id holds no slash and two colons, which a file's name seldom does.
    is_id = source.count(":") >= 2 and "/" not in source
    if not is_id and (source.lower().endswith(".zip") or Path(source).is_file()):
        asyncio.run(_show_bundle(source, conversation, public_key, show, as_json))
        return
    if conversation or public_key:
        raise BadParameter("a second argument and --public-key go only with a bundle")
    named = ConversationId.parse(source)  # A bad id is refused before anything is started.

    async def show_logged(ledger: "Ledger") -> None:
        if named.project not in (ADMIN_EVENTS, PROJECTS):
            await record_read(ledger, "replay", [named.root.key])
        await show(ledger.record(source))

    with_ledger(show_logged)


async def _show_bundle(
    path: str,
    conversation: str | None,
    public_key: str | None,
    show: Callable[["Source"], Awaitable[None]],
    as_json: bool,
) -> None:
    from chatledger.audit.bundle_reader import open_bundle

    tell = print_error if as_json else say
    with open_bundle(path, public_key=public_key) as bundle:
        if public_key is None:
            print_error("note: to learn who signed this bundle, give --public-key")
        if conversation is not None:
            await show(bundle.conversation(conversation))
            return
        for chat in bundle.conversations():
            tell(f"== {chat.id}{' (erased)' * chat.is_erased}")
            if not chat.is_erased:
                await show(chat)


async def _show_prompts(chat: "Source", at: "Moment | None", as_json: bool) -> None:
    from chatledger.audit.narration import print_prompt

    async with aclosing(chat.prompts(at=at)) as prompts:
        async for prompt in prompts:
            if not as_json:
                print_prompt(prompt, say)
                continue
            print_json(prompt.body)
            if not prompt.verified:
                print_error(f"note: recalled text at version {prompt.version} has been erased")


async def _show_events(
    chat: "Source", at: "Moment | None", speed: float | None, as_json: bool
) -> None:
    from chatledger.audit.narration import EventPrinter

    printer = EventPrinter(say, write if speed else None)
    async with aclosing(_paced(chat, at, speed)) as events:
        async for event in events:
            if as_json:
                print_json(event.model_dump(mode="json"))
            else:
                printer.tell(event)
    printer.finish()


async def _paced(
    chat: "Source", at: "Moment | None", speed: float | None
) -> AsyncGenerator["RecordedEvent"]:
    last, through = None, await chat.version_at(at)
    async with aclosing(chat.events()) as events:
        async for event in events:
            # An erased conversation has no past to show, at any moment.
            is_later = through is not None and event.version > through
            if is_later and event.type != "conversation.erased":
                return
            if speed and last and (gap := (event.time - last.time).total_seconds()) > 0:
                write("")  # What has been told must be on the screen during the pause.
                await asyncio.sleep(min(gap / speed, _LONGEST_PAUSE_SECONDS))
            yield (last := event)
    if last is None:
        raise NotFound(f"there is no conversation {chat.id}")
    if isinstance(at, int) and at > last.version:
        raise NotFound(f"{chat.id} has no version {at}: it ends at {last.version}")
