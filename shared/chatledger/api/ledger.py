"""The ledger as a whole."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from chatledger.analytics.export import Export, ExportQuery, ExportResult
from chatledger.analytics.feed import Feed, OnErased
from chatledger.analytics.formats import format_for
from chatledger.analytics.reader import EventFilter, EventReader
from chatledger.analytics.usage import (
    Bucket,
    GroupBy,
    TurnSummary,
    Usage,
    UsageQuery,
    read_usage,
    turn_page,
)
from chatledger.api.chat import Chat
from chatledger.api.projects import Projects
from chatledger.api.status import LedgerStatus, read_status
from chatledger.audit.auditor import export_evidence, verify_ledger, write_seal
from chatledger.audit.reads import Read, ReadQuery
from chatledger.audit.seal import Seal
from chatledger.audit.selection import ConversationFilter
from chatledger.custody.archiving import archive
from chatledger.custody.backup import BackupManifest, back_up
from chatledger.custody.receipts import (
    ErasureReceipt,
    RedactionPlan,
    RedactionReceipt,
    check_receipts,
    find_receipt,
)
from chatledger.custody.redaction_requests import RedactionRequest
from chatledger.custody.restore_list import add_to_list, erase_rules
from chatledger.custody.salvage import AcceptedLoss, accept_loss
from chatledger.domain.commands.application import check_labels
from chatledger.domain.commands.profiles import CorrectProfile, ProfileFact
from chatledger.domain.events import Status
from chatledger.domain.holds import HoldEntry, PlacedHold
from chatledger.domain.ids import (
    ConversationId,
    check_name,
    check_project,
    new_id,
    parse_conversation,
    session_id,
    user_id,
)
from chatledger.domain.prompt.strategies import Strategy
from chatledger.domain.prompt.token_counter import Tokenizer
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json
from chatledger.domain.words import TextQuery
from chatledger.errors import InvalidInput, Misconfigured, NotFound
from chatledger.models.local import Model
from chatledger.recall.service import RecallHit
from chatledger.recall.view import RECALL, Scope
from chatledger.settings import Settings, load_settings
from chatledger.views.history.queries import (
    ConversationQuery,
    ConversationSummary,
    MessageQuery,
    conversation_item,
    conversation_page,
)
from chatledger.views.history.search import Search, SearchHit
from chatledger.views.history.search_index import SEARCH
from chatledger.views.pages import Page, check_limit
from chatledger.views.runner.rebuild import OnProgress, rebuild
from chatledger.views.runner.verify import Verdict
from chatledger.views.sql.database import Database
from chatledger.views.sql.engines import database_url
from chatledger.wiring import Parts, open_parts

Types = Iterable[str] | str | None


class Ledger:
    """A connection to the log and its views. Get one from `connect`."""

    def __init__(self, parts: Parts, actor: str) -> None:
        self._parts = parts
        self.actor = check_name(actor, "actor", allow="/")

    @property
    def projects(self) -> Projects:
        """Projects' settings: `get`, `put`, `delete` and `list`."""
        return Projects(self._parts, self.actor)

    @property
    def settings(self) -> Settings:
        """The settings that it was opened with."""
        return self._parts.settings

    def acting_as(self, actor: str) -> "Ledger":
        """The same connection, whose events name another actor."""
        return Ledger(self._parts, actor)

    def conversation(
        self,
        id: str | None = None,  # noqa: A002
        *,
        user: str | None = None,
        project: str | None = None,
        session: str | None = None,
    ) -> Chat:
        """The conversation with this id, or these three parts. It exists from its first event.

        `session` may be an application's own id for a thread, also with `:` or `/` in it.
        """
        if id is not None and user is project is session is None:
            conversation = ConversationId.parse(id)
        elif id is None and user is not None and project is not None and session is not None:
            conversation = ConversationId(user, project, session_id(session))
        else:
            raise InvalidInput("give a conversation's id, or else its user, project and session")
        check_project(conversation.project)  # The ledger's own subjects are not conversations.
        return Chat(self._parts, conversation, self.actor)

    def new_conversation(self, *, user: str, project: str) -> Chat:
        """A conversation under a new, random session id."""
        chat = self.conversation(user=user, project=project, session=new_id())
        if self._parts.store.is_own:  # Else its load is what finds that the log has been replaced.
            self._parts.loader.assume_new(chat.conversation)
        return chat

    def record(self, id: str) -> Chat:  # noqa: A002
        """Like `conversation`, but also for reading the ledger's own records, such as its acts."""
        return Chat(self._parts, ConversationId.parse(id), self.actor)

    async def conversations(
        self,
        *,
        project: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        text: str | None = None,
        outcome: Status | None = None,
        session: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        removed: bool | None = False,
        shown_only: bool = False,
        threads: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[ConversationSummary]:
        """A page of conversations, the one with the latest message first.

        Each has all of `metadata`. Removed ones are left out, unless `removed` is True or None.
        `text` is a `search` of messages and titles, whose last word may be unfinished. A
        conversation stands for its threads, unless `threads` asks for a row for each.
        """
        labels, keyring = check_labels(metadata or {}), self._parts.log.keyring
        which = outcome, session, labels, removed, shown_only, threads
        query = ConversationQuery(project, user, since, until, text, limit, cursor, *which)
        names = self._searched if text else "history"
        page = await self._parts.views.read_fresh(names, conversation_page, query, keyring)
        await self._parts.holds.flag(page.items)
        return page

    async def threads(
        self, conversation: str, *, limit: int = 100, cursor: str | None = None
    ) -> Page[ConversationSummary]:
        """A page of a conversation's threads, the one with the latest message first."""
        parent = parse_conversation((await self.describe(conversation))["id"])
        query = ConversationQuery(limit=limit, cursor=cursor, parent=parent)
        page = await self._parts.views.read_fresh("history", conversation_page, query, None)
        await self._parts.holds.flag(page.items)
        return page

    async def search(
        self,
        q: str,
        *,
        project: str | None = None,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        removed: bool | None = False,
        shown_only: bool = False,
        threads: bool = False,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Page[SearchHit]:
        """The messages that hold all the words, "phrases" and prefixes* of `q`, latest first.

        Each has a `snippet`. `shown_only` leaves out instructions, tool calls and their results.
        A side call matches only if its conversation does not, unless `threads` is set.
        """
        search = Search(TextQuery.parse(q), project, user, removed, shown_only, threads)
        views, period = self._parts.views, (since, until)
        return await views.read_fresh(self._searched, search.page, period, limit, cursor)

    @property
    def _searched(self) -> tuple[str, ...]:
        """The views that a search reads. An encrypted ledger has no index."""
        return ("history",) if self._parts.log.keyring else ("history", SEARCH)

    async def recall(self, *, project: str, user: str, q: str, limit: int = 5) -> Page[RecallHit]:
        """The user's past messages in this project that are most relevant to `q`, best first."""
        return await self._parts.recall.page(Scope(user, project), q, limit)

    async def profile(self, *, project: str, user: str) -> Page[ProfileFact]:
        """The lasting facts about the user in this project, each with its `id` and sources."""
        return await self._parts.recall.profile(Scope(user, project))

    async def correct_profile(
        self, *, project: str, user: str, add: Sequence[str] = (), retract: Sequence[str] = ()
    ) -> Page[ProfileFact]:
        """Add facts, and retract others by their ids. Returns the profile after that."""
        correction = CorrectProfile.checked(add, retract)
        return await self._parts.recall.correct(Scope(user, project), correction, self.actor)

    async def erase(
        self, conversation: str | None = None, *, user: str | None = None, dry_run: bool = False
    ) -> ErasureReceipt:
        """Erase a conversation, or everything of a user in every project. It cannot be undone.

        The user's browser tokens end. A user of whom nothing is recorded is `NotFound`.
        """
        return await self._parts.eraser.erase_named(conversation, user, self.actor, dry_run=dry_run)

    async def receipt(
        self, conversation: str, *, redaction: str | None = None
    ) -> ErasureReceipt | RedactionReceipt:
        """A signed receipt for the conversation's erasure, or else for its latest redaction.

        `redaction` chooses another by its id, which its `conversation.redacted` event has.
        """
        return await find_receipt(self._parts, parse_conversation(conversation), redaction)

    async def redact(
        self,
        conversation: str,
        *,
        text: str | None = None,
        message_id: int | None = None,
        reason: str | None = None,
        visible: Collection[str] | None = None,
    ) -> RedactionReceipt:
        """Take a text or one message out of a conversation, its threads and its forks, for good.

        Open turns are cancelled, and the text is masked whenever it is sent there again. A hold
        refuses it. The receipt names the copies in the user's other conversations, as far as
        their projects are `visible`.
        """
        asked = conversation, None, None, text, message_id, reason, self.actor, visible
        return (await self._parts.redactions.redact(RedactionRequest(*asked)))[0]

    async def redact_all(
        self,
        *,
        text: str,
        user: str | None = None,
        project: str | None = None,
        reason: str | None = None,
    ) -> list[RedactionReceipt]:
        """Take a text out of all that a user or a project has, and mask it in all that follows.

        Returns a receipt for each conversation that held it. If one of those is held, none changes.
        """
        asked = RedactionRequest(None, user, project, text, None, reason, self.actor)
        return await self._parts.redactions.redact(asked)

    async def plan_redaction(
        self,
        conversation: str | None = None,
        *,
        user: str | None = None,
        project: str | None = None,
        text: str | None = None,
        message_id: int | None = None,
        reason: str | None = None,
        visible: Collection[str] | None = None,
    ) -> RedactionPlan:
        """A dry run of `redact` or `redact_all`: where the text stands, and where it would stay."""
        asked = conversation, user, project, text, message_id, reason, self.actor, visible
        return await self._parts.redactions.plan(RedactionRequest(*asked))

    async def check_receipts(self, file: str | Path) -> int:
        """Require that this ledger signed each receipt in a file, and has erased what it names.

        Returns how many conversations they name.
        """
        return await check_receipts(self._parts.log, Path(file))

    async def place_hold(
        self,
        conversation: str | None = None,
        *,
        user: str | None = None,
        project: str | None = None,
        reason: str | None = None,
        in_advance: bool = False,
    ) -> PlacedHold:
        """Forbid the erasure of a conversation, or of all that a user or project has or will have.

        Returns the register's entry, with how many `conversations` it covers and how many are
        `newly_held`. Each reason makes a hold of its own. A user or project that has nothing yet
        is taken for a misspelling, unless the hold is placed `in_advance`.
        """
        return await self._parts.holds.place(
            conversation, user, project, reason, self.actor, in_advance=in_advance
        )

    async def hold(
        self,
        conversation: str | None = None,
        *,
        user: str | None = None,
        project: str | None = None,
        reason: str | None = None,
        in_advance: bool = False,
    ) -> int:
        """`place_hold`, returning only how many conversations came under hold."""
        placed = await self.place_hold(
            conversation, user=user, project=project, reason=reason, in_advance=in_advance
        )
        return placed["newly_held"]

    async def release(
        self,
        conversation: str | None = None,
        *,
        user: str | None = None,
        project: str | None = None,
        hold: str | None = None,
        reason: str | None = None,
        all: bool = False,  # noqa: A002
    ) -> int:
        """Lift the hold with this id, or the one on a conversation, a user or a project.

        Of several there, the one that was placed for this `reason` is lifted, or else `all` must
        be set. Returns how many conversations are left with no hold.
        """
        return await self._parts.holds.release(
            conversation, user, project, hold, reason, self.actor, all_=all
        )

    async def holds(
        self,
        conversation: str | None = None,
        *,
        user: str | None = None,
        project: str | None = None,
        standing: bool = False,
    ) -> list[HoldEntry]:
        """The register, oldest first: every hold ever placed, or only the `standing` ones.

        A conversation selects the holds that cover it; a user or project, those within it.
        """
        return await self._parts.holds.search(conversation, user, project, standing=standing)

    async def archive(
        self,
        conversation: str | None = None,
        *,
        idle_days: float = 90,
        project: str | None = None,
        to: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """Move one conversation, or all that are idle, to files. They still read and continue."""
        return await archive(
            self._parts, conversation, idle_days, project, to, self.actor, on_progress
        )

    async def backup(
        self, file: str | Path, on_progress: OnProgress | None = None
    ) -> BackupManifest:
        """Copy the log, its blobs and archives, and the vault to a new file, while all goes on.

        Of a damaged log it copies what can be read, and then raises `Incomplete`.
        """
        return await back_up(self._parts, file, self.actor, on_progress)

    async def accept_loss(
        self, folder: str | Path, on_progress: OnProgress | None = None
    ) -> AcceptedLoss:
        """Save what is left of the commits that the log has lost to a new folder, and go on.

        Each conversation is cut back to where its chain is sound, and the views are rebuilt.
        """
        return await accept_loss(
            self._parts, self._parts.holds, Path(folder), self.actor, on_progress
        )

    async def rotate_key(self) -> int:
        """Wrap every key with the current master key, and retire the previous one."""
        if (keyring := self._parts.log.keyring) is None:
            raise Misconfigured("this ledger is not encrypted: set CHATLEDGER_ENCRYPTION_KEY")
        count = await keyring.rotate()
        await self._parts.record_act(self.actor, "ledger.key_rotated", {"keys": count})
        return count

    async def rotate_signing_key(self, *, forget_redactions: bool = False) -> str:
        """Retire every signing key but this process's, whose public half is returned.

        Standing redactions move to the new key. If the old one is missing, that is refused, unless
        `forget_redactions` lets them go.
        """
        log, rules = self._parts.log, self._parts.rules
        log.signers.require_key()
        before = await rules.stored()
        kept = rules.keys().resealed(before, forget=forget_redactions)
        public_key = await log.signers.retire_others(log.layout)
        await add_to_list(self._parts, *kept)
        await rules.put(kept)
        lost = {each.id for each in before} - {each.id for each in kept}
        await erase_rules(self._parts, lambda each: each.id in lost)
        details = {"public_key": public_key}
        await self._parts.record_act(self.actor, "ledger.key_rotated", details)
        return public_key

    async def verify(
        self,
        on_progress: OnProgress | None = None,
        *,
        seal: Seal | None = None,
        public_key: str | None = None,
    ) -> Verdict:
        """Check that every chain holds, and that the views equal a replay of the log.

        With a `seal`, also that nothing sealed has been rewritten or removed. It must be signed
        by `public_key`, which by default is this ledger's.
        """
        return await verify_ledger(self._parts, seal, public_key, on_progress)

    async def seal(self, path: str | Path, on_progress: OnProgress | None = None) -> Seal:
        """Write a signed file of every conversation's head. Keep it away from the ledger.

        Over a damaged log it seals what can be read, and then raises `Incomplete`.
        """
        return await write_seal(self._parts, path, self.actor, on_progress)

    async def export_bundle(
        self,
        path: str | Path,
        *,
        project: str | None = None,
        user: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """Write whole conversations to a zip that can be verified offline, and record the act.

        Returns how many `conversations` and `commits` it holds, and the signer's `public_key`.
        """
        selection = ConversationFilter(project, user, conversation, since, until)
        return await export_evidence(
            self._parts, "bundle", Path(path), selection, self.actor, on_progress
        )

    async def export_report(
        self,
        path: str | Path,
        *,
        project: str | None = None,
        user: str | None = None,
        conversation: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """Write one HTML page of what a user said in a period, and of what the model saw.

        Returns how many `conversations` it shows.
        """
        selection = ConversationFilter(project, user, conversation, since, until)
        return await export_evidence(
            self._parts, "html", Path(path), selection, self.actor, on_progress, self.usage
        )

    async def reads(
        self,
        conversation: str | None = None,
        *,
        user: str | None = None,
        actor: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[Read]:
        """A page of who read other people's text, newest first.

        A conversation or a user also selects the feeds and exports whose range covers it.
        """
        named = None if conversation is None else ConversationId.parse(conversation)
        query = ReadQuery(named, None if user is None else user_id(user), actor, since, until)
        return await self._parts.read_log.page(query, limit, cursor)

    def feed(
        self,
        name: str,
        *,
        project: str | None = None,
        types: Types = None,
        follow: bool = True,
        restart: bool = False,
        on_erased: OnErased | None = None,
    ) -> Feed:
        """Every conversation's events, from where the feed of this name stopped.

        An event is done once the next is asked for, or an `async with` around the feed ends well.
        `restart` goes back to the start of the log. With `on_erased`, which is called with the key
        of each erased conversation, the loop gets only its `types`, and a redacted conversation's
        events come again. Without it, notices of erasure, redaction and damage pass every filter.
        """
        name, selection = check_name(name, "a feed's name"), EventFilter.of(project, types)
        return Feed(self._parts, name, selection, on_erased, follow=follow, restart=restart)

    def reader(
        self, *, cursor: str | None = None, project: str | None = None, types: Types = None
    ) -> EventReader:
        """A reader of every conversation's events, for a caller who keeps the cursor."""
        return EventReader(self._parts.log, EventFilter.of(project, types), cursor)

    async def events(
        self,
        *,
        cursor: str | None = None,
        project: str | None = None,
        types: Types = None,
        limit: int = 100,
    ) -> Page[RecordedEvent]:
        """A page of every conversation's events. `next` is always set; no items means no more."""
        check_limit(limit)
        return await self.reader(cursor=cursor, project=project, types=types).next_page(limit)

    async def export(
        self,
        to: str | PathLike[str] | BinaryIO,
        *,
        on_progress: OnProgress | None = None,
        **query: Any,
    ) -> ExportResult:
        """Write a table to a path or an open file.

        It takes `format`, `table`, `project`, `user`, `conversation`, `since`, `until` and `after`.
        A path's suffix gives the format.
        """
        if isinstance(to, str | PathLike):
            query["format"] = format_for(to, query.get("format"))
        export = await Export(self._parts, ExportQuery(**query)).start(self.actor)
        await export.write(to, on_progress)
        return export.result

    async def usage(
        self,
        *,
        project: str | None = None,
        user: str | None = None,
        conversation: str | None = None,
        model: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        bucket: Bucket = "day",
        group_by: GroupBy | None = None,
    ) -> Usage:
        """Turns, outcomes, tokens and cost: `items` by hour or day in UTC, and their `totals`.

        With `group_by`, each item is one group's part of a bucket, and `groups` has their totals.
        Each says in `unpriced_calls` how many calls its cost lacks.
        """
        query = UsageQuery(project, user, conversation, model, since, until, bucket, group_by)
        await self._parts.views.wait_for("history")  # The time limit is on the wait, not the query.
        return await self._parts.views.read_stale("history", read_usage, query)

    async def turns(
        self, conversation: str, *, limit: int = 100, cursor: str | None = None
    ) -> Page[TurnSummary]:
        """A page of a conversation's turns, oldest first, with timings, tokens and cost."""
        key = parse_conversation(conversation).key
        return await self._parts.views.read_fresh("history", turn_page, key, limit, cursor)

    async def describe(self, conversation: str) -> ConversationSummary:
        """One conversation, as `conversations` lists it."""
        nothing = MessageQuery(1, "0", "desc", None, None, "all")
        found = await self._parts.views.messages(parse_conversation(conversation), nothing)
        if found is None:
            raise NotFound(f"there is no conversation {conversation}")
        await self._parts.holds.flag([item := conversation_item(found[0])])
        return item

    async def status(self) -> LedgerStatus:
        """Health, each view's lag, open turns and quarantine. An outage is reported, not raised."""
        return await read_status(self._parts.store, self._parts.views)

    def view_names(self, views: Sequence[str] | None = None) -> list[str]:
        """The names of these views, or of all. An unknown name is refused."""
        return [view.name for view in self._parts.store.named(views)]

    async def catch_up(self, views: Sequence[str] | None = None) -> None:
        """Wait until these views, or all that are in use, hold all that the log holds now."""
        await self._parts.catch_up.reach_end(views)

    async def consume(
        self, views: Sequence[str] | None = None, partitions: Sequence[int] | None = None
    ) -> None:
        """Run the consumers of these views until cancelled. That of history also keeps search."""
        from chatledger.views.runner.consumer import consume  # Only consumers need FastStream.

        store = self._parts.store
        views = [*views, SEARCH] if views and "history" in views else views
        recalls = views is None or RECALL in views
        with self._parts.recall.embedding(partitions) if recalls else nullcontext():
            await consume(store, store.named(views), partitions)

    async def rebuild(
        self, views: Sequence[str] | None = None, on_progress: OnProgress | None = None
    ) -> int:
        """Rebuild views from the log, while writes and reads go on. Returns the commits read."""
        store = self._parts.store
        await store.database.discard_if_damaged()
        return await rebuild(store, await store.in_use(views), on_progress)


@asynccontextmanager
async def connect(
    settings: Settings | None = None,
    *,
    actor: str = "library",
    provider: Model | None = None,
    tokenizers: Mapping[str, Tokenizer] | None = None,
    strategies: Mapping[str, Strategy] | None = None,
    serving: bool = False,
    **overrides: Any,
) -> AsyncIterator[Ledger]:
    """Open the ledger that the environment names, or the embedded one in `./.chatledger`.

    Keyword arguments override settings, as in `connect(data_dir="chats")`. Events name `actor`.
    `provider` takes the place of the configured model. Projects can name `tokenizers` and
    `strategies`. A long-running server passes `serving`, and then also ends the turns of
    processes that have died, and erases what is past its retention.
    """
    settings = load_settings(**(dict(settings or ()) | overrides))
    plugins = tokenizers or {}, strategies or {}
    async with open_parts(settings, provider, *plugins, serving=serving) as parts:
        yield Ledger(parts, actor)


async def migrate_database(settings: Settings) -> None:
    """Run the missing migrations of the database. It needs no NATS."""
    database = Database(database_url(settings))
    try:
        await database.read(lambda _: None)  # A database migrates before its first transaction.
    finally:
        await database.close()
