"""`chatledger replay`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from chatledger.domain.ids import ADMIN_EVENTS, PROJECTS, ConversationId, parent_of
from chatledger.errors import NotFound, Unavailable
from chatledger_services.cli.options import AsJson, as_text, with_ledger
from chatledger_services.cli.reads import record_read
from chatledger_services.cli.terminal import print_error, print_json, say, write

if TYPE_CHECKING:
    from chatledger import Chat, Ledger, RecordedEvent
    from chatledger.analytics.usage import UsageTotals
    from chatledger.audit.bundle_reader import BundledChat
    from chatledger.audit.narration import Totals
    from chatledger.audit.past import Moment
    from chatledger.audit.prompts import RecordedPrompt

    Source = Chat | BundledChat

_LONGEST_PAUSE_SECONDS = 2
_THREAD_MARGIN = "      : "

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
Full = Annotated[
    bool, Option("--full", help="Fold nothing: show boilerplate, and every step of each thread.")
]
Speed = Annotated[
    float | None, Option(metavar="FACTOR", help="Watch it as it streamed; 1 is real time.")
]


def replay(
    source: What,
    conversation: Inside = None,
    at: At = None,
    prompts: Prompts = False,
    full: Full = False,
    speed: Speed = None,
    public_key: PublicKey = None,
    as_json: AsJson = False,
) -> None:
    """Show a conversation and its threads from the log, or those of a bundle."""
    from chatledger.audit.past import as_moment

    if speed is not None and (prompts or not speed > 0):
        raise BadParameter("--speed takes a number above 0, and does not go with --prompts")
    player = _Player(as_moment(at), prompts, full, speed, as_json)

    # An id holds no slash and two colons, which a file's name seldom does.
    is_id = source.count(":") >= 2 and "/" not in source
    if not is_id and (source.lower().endswith(".zip") or Path(source).is_file()):
        asyncio.run(_show_bundle(source, conversation, public_key, player))
        return
    if conversation or public_key:
        raise BadParameter("a second argument and --public-key go only with a bundle")
    named = ConversationId.parse(source)  # A bad id is refused before anything is started.

    async def show_logged(ledger: "Ledger") -> None:
        if named.project not in (ADMIN_EVENTS, PROJECTS):
            await record_read(ledger, "replay", [named.root.key])
        await player.show(ledger.record(source), ledger.record, ledger)

    with_ledger(show_logged)


@dataclass
class _Player:
    """Shows conversations as the options say, each with its threads, and each thread once."""

    at: "Moment | None"
    prompts: bool
    full: bool
    speed: float | None
    as_json: bool
    shown: set[str] = field(default_factory=set)

    async def show(
        self, chat: "Source", find: Callable[[str], "Source"], ledger: "Ledger | None" = None
    ) -> None:
        """`find` gives a thread by its id, and `ledger` the cost."""
        from chatledger.audit.narration import Totals

        until, totals = self.at, Totals()
        if isinstance(until, int):  # A thread has its own versions, so it stops at that time.
            until = max([each.time async for each in _events(chat, until)], default=None)

        async def show_thread(name: str) -> None:
            if parent_of(name) == chat.id and name not in self.shown:
                self.shown.add(name)
                with suppress(NotFound):  # It was named, and never began.
                    await self._tell(find(name), until, totals, None)

        await self._tell(chat, self.at, totals, show_thread)
        if totals and not (self.prompts or self.as_json):
            say(f"in all: {totals.line(await self._priced(chat, ledger))}")

    async def _tell(
        self,
        chat: "Source",
        at: "Moment | None",
        totals: "Totals",
        show_thread: Callable[[str], Awaitable[None]] | None,
    ) -> None:
        """Show a conversation, or with no `show_thread` a thread under it."""
        from chatledger.audit.narration import EventPrinter
        from chatledger.audit.pieces import with_pieces

        tell = say if show_thread else lambda line: say(_THREAD_MARGIN + line)
        speed, last = self.speed if show_thread else None, None
        printer = EventPrinter(
            tell, write if speed else None, full=self.full, thread=not show_thread
        )
        entries = with_pieces(_events(chat, at))
        async with aclosing(entries), aclosing(chat.prompts(at=at)) as prompts:
            prompt = await anext(prompts, None) if self.prompts else None
            async for event, pieces in entries:
                await _pause(last, last := event.time, speed)
                totals.add(event)
                opens = event.type == "thread.opened"
                if prompt and prompt.version == event.version:
                    _show_prompt(prompt, tell, self.as_json)
                    prompt = await anext(prompts, None)
                elif self.as_json and not self.prompts:
                    print_json(event.model_dump(mode="json"))
                elif not self.as_json and (opens or not self.prompts):
                    printer.tell(event, pieces)
                if opens and show_thread:
                    await show_thread(event.data["thread"])
        printer.finish()

    async def _priced(self, chat: "Source", ledger: "Ledger | None") -> "UsageTotals | str":
        if ledger is None or self.at is not None:
            return "not with --at" if ledger else "a bundle holds no prices"
        try:
            return (await ledger.usage(conversation=chat.id))["totals"]
        except Unavailable:
            return "the database does not answer"


async def _show_bundle(
    path: str, conversation: str | None, public_key: str | None, player: _Player
) -> None:
    from chatledger.audit.bundle_reader import open_bundle

    tell = print_error if player.as_json else say
    with open_bundle(path, public_key=public_key) as bundle:
        if public_key is None:
            print_error("note: to learn who signed this bundle, give --public-key")
        if conversation is not None:
            await player.show(bundle.conversation(conversation), bundle.conversation)
            return
        for chat in bundle.conversations():
            if chat.id in player.shown or (parent_of(chat.id) and player.at is not None):
                continue
            tell(f"== {chat.id}{' (erased)' * chat.is_erased}")
            if not chat.is_erased:
                await player.show(chat, bundle.conversation)


def _show_prompt(prompt: "RecordedPrompt", tell: Callable[[str], None], as_json: bool) -> None:
    from chatledger.audit.narration import print_prompt

    if not as_json:
        print_prompt(prompt, tell)
        return
    print_json(prompt.body)
    if not prompt.verified:
        print_error(f"note: recalled text at version {prompt.version} has been erased")


async def _pause(last: datetime | None, now: datetime, speed: float | None) -> None:
    if speed and last and (gap := (now - last).total_seconds()) > 0:
        write("")  # What has been told must be on the screen during the pause.
        await asyncio.sleep(min(gap / speed, _LONGEST_PAUSE_SECONDS))


async def _events(chat: "Source", at: "Moment | None") -> AsyncGenerator["RecordedEvent"]:
    last, through = None, await chat.version_at(at)
    async with aclosing(chat.events()) as events:
        async for event in events:
            # An erased conversation has no past to show, at any moment.
            is_later = through is not None and event.version > through
            if is_later and event.type != "conversation.erased":
                return
            yield (last := event)
    if last is None:
        raise NotFound(f"there is no conversation {chat.id}")
    if isinstance(at, int) and at > last.version:
        raise NotFound(f"{chat.id} has no version {at}: it ends at {last.version}")
