"""Choosing the conversations of a bundle or a report, and stating that choice."""

from collections.abc import Container, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass
from datetime import datetime

from chatledger.audit.past import in_zone
from chatledger.core import Core
from chatledger.domain.events import MessageAdded, TurnEnding
from chatledger.domain.ids import (
    ADMIN_EVENTS,
    PROFILES,
    PROJECTS,
    RESERVED_PROJECTS,
    ConversationId,
    check_project,
    corrected_project,
    key_of,
    parse_conversation,
    user_id,
)
from chatledger.domain.side_calls import said_aside
from chatledger.errors import NotFound
from chatledger.log.address import Address, partition_address
from chatledger.log.commit import Commit, Damaged
from chatledger.log.erased_owners import erased_of
from chatledger.log.log import Log
from chatledger.turns.threads import opened_in
from chatledger.views.history.monitoring import aliased_to


@dataclass(frozen=True, slots=True)
class ConversationFilter:
    """A conversation must meet every given condition. It is taken whole, with its threads."""

    project: str | None = None
    user: str | None = None
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.project is not None:
            check_project(self.project)
        if self.user is not None:
            object.__setattr__(self, "user", user_id(self.user))
        for name in ("since", "until"):
            object.__setattr__(self, name, (time := getattr(self, name)) and in_zone(time))

    def may_admit(self, address: Address) -> bool:
        """Whether its subject allows it. A user's corrections to a profile are in no project."""
        if self.project in (None, address.project):
            return True
        return self.user is not None and address.project == PROFILES

    async def admits(self, log: Log, address: Address, aliased: Container[str]) -> bool:
        """Whether a candidate is the user's, by id or as `aliased`, and active in the period."""
        if self.user is not None and address.key not in aliased:
            head = await log.head(address)
            if head is None or head.is_tombstone or address.project in (PROJECTS, ADMIN_EVENTS):
                return False
            found = ConversationId.parse((await log.open(head)).conversation)
            project = corrected_project(found) if found.project == PROFILES else found.project
            if found.user != self.user or self.project not in (None, project):
                return False
        if self.since is self.until is None:
            return True
        async with aclosing(log.read_versions(address)) as commits:
            async for commit in commits:
                if any(map(self.is_in_period, _times(address, commit))):
                    return True
        return False

    async def admitted_once(self, log: Log, address: Address) -> bool:
        """Whether it is erased, and may have matched. Only an erasure before `since` cannot."""
        if not self.may_admit(address) or (tombstone := await log.tombstone(address)) is None:
            return False
        return self.since is None or self.since <= (await log.open(tombstone)).time

    def is_in_period(self, time: datetime) -> bool:
        """`since` is inclusive, and `until` is not."""
        has_begun = self.since is None or self.since <= in_zone(time)
        return has_begun and (self.until is None or in_zone(time) < self.until)


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection(ConversationFilter):
    """What a bundle was asked to hold. With no condition, that is the whole ledger."""

    as_of: dict[str, int]
    """The last sequence of each stream. The bundle holds every match that had begun by then."""
    erased: list[str]
    """The keys of the erased conversations that may have matched."""


async def select(core: Core, asked: ConversationFilter) -> tuple[list[Address], Selection]:
    """The conversations to take, and what a manifest says of that choice."""
    log, aliased = core.log, set[str]()
    as_of = {partition_address(each).stream: await log.end(each) for each in log.partitions}
    found = maybe_erased = [*filter(asked.may_admit, await _undamaged(core, asked))]
    if asked.user is not None:
        theirs = await core.views.read_fresh("history", aliased_to, key_of(asked.user))
        aliased = {each.key for each in theirs}
        if asked.conversation is None:
            owned = (await erased_of(core.vault, asked.user)).items()
            maybe_erased = [log.address_by_key(project, key) for key, project in owned]
    chosen = [each for each in found if await asked.admits(log, each, aliased)]
    if asked.conversation or asked.since or asked.until:  # Any other choice has whole families.
        chosen = await _with_families(core, chosen)
    erased = [each.key for each in maybe_erased if await asked.admitted_once(log, each)]
    return chosen, Selection(**asdict(asked), as_of=as_of, erased=sorted(erased))


async def _with_families(core: Core, chosen: Sequence[Address]) -> list[Address]:
    """The conversations with their parents and all those parents' threads, each parent first."""
    log, families = core.log, dict[Address, None]()
    for address in chosen:
        head = await log.head(address)
        if head and not head.is_tombstone and address not in families:
            root = ConversationId.parse((await log.open(head)).conversation).root
            for each in (root, *await opened_in(log, log.address(root))):
                await core.views.require_whole(each)
                if await log.head(log.address(each)):
                    families[log.address(each)] = None
        families[address] = None
    return [*families]


async def _undamaged(core: Core, selection: ConversationFilter) -> Sequence[Address]:
    """The conversations to choose from. It raises if damage may touch a chosen one."""
    log, losses, user = core.log, core.store.losses, selection.user
    if selection.conversation is not None:
        await core.views.require_whole(named := parse_conversation(selection.conversation))
        if await log.head(log.address(named)) is None:
            raise NotFound(f"there is no conversation {selection.conversation}")
        return [log.address(named)]
    if user is None or (owned := await core.views.conversations_of(user)) is None:
        survey = await losses.start_survey()
        damage, found = await survey.finish(), survey.conversations
    else:
        for each in owned:
            with suppress(Damaged):  # It is then among the known losses.
                await core.views.require_whole(each)
        damage, found = await losses.known(), list(map(log.address, owned))
    damage.within(selection.project, user).require_none("no bundle was written")
    return found


def _times(address: Address, commit: Commit) -> Iterator[datetime]:
    """When each message was written. What can hold no message goes by the time of its commit."""
    if commit.is_tombstone or address.project in RESERVED_PROJECTS:
        yield commit.time
    for event in commit.events:
        if isinstance(event, MessageAdded):
            yield event.created_at or commit.time
        elif (isinstance(event, TurnEnding) and event.message is not None) or said_aside(event):
            yield commit.time
