"""The register of legal holds, and what it keeps from erasure.

The register is one record of the log, and it alone says what is held. A conversation that is held
by name or through its user also gets `conversation.held`, as a notice to whoever reads it.

A hold and an erasure cannot miss each other. An erasure stores its order, and then reads each
conversation's head, then the register, and appends the tombstone after that head. A hold is
registered, and then moves the head of each conversation in an order that it protects.
The same goes for a redaction and its marker.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import Column, Connection, select

from chatledger.core import Core
from chatledger.custody.orders import being_redacted, unfinished
from chatledger.custody.restore_list import ListedHold, ListedRelease, RestoreListEntry, add_to_list
from chatledger.custody.targets import conversations_of, nothing_matched, resolve
from chatledger.domain.commands.custody import MarkHeld, Note, PlaceHolds, ReleaseHolds
from chatledger.domain.events import ErasureRefused, HoldPlaced, HoldReleased
from chatledger.domain.holds import (
    Hold,
    HoldEntry,
    HoldTarget,
    PlacedHold,
    covering,
    targets_covering,
)
from chatledger.domain.ids import (
    ConversationId,
    check_project,
    holds_record,
    key_of,
    new_id,
    parse_conversation,
    user_id,
)
from chatledger.domain.prompt.quotes import quoted_keys
from chatledger.domain.values import storable
from chatledger.errors import (
    Conflict,
    Erased,
    Held,
    InvalidInput,
    NotFound,
    Quarantined,
    Unavailable,
)
from chatledger.log.address import Address
from chatledger.log.commit import Commit, Damaged
from chatledger.log.inventory import readable_commits
from chatledger.views.history.monitoring import aliases_among, marked_as_held
from chatledger.views.history.queries import ConversationSummary
from chatledger.views.sql.tables import conversations

_HOLDS_IN_A_COMMIT = 200
_ADOPTED = ("upgrade", "holds")
"""The vault's item that says that the holds of release 0.1.0 are in the register."""


class HoldRegister:
    """Places and releases holds, and says what stands in the way of an erasure."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._recalled: dict[Address, tuple[int, set[str]]] = {}
        self._has_adopted = False

    async def standing(self) -> list[Hold]:
        """The holds that have not been released, oldest first."""
        await self.adopt_old_holds()
        return await self._registered()

    async def adopt_old_holds(self) -> None:
        """Put the holds of release 0.1.0 in the register, once for each ledger.

        That release had no register: a `conversation.held` was the whole hold. Every reading of
        the register starts here, so nothing is erased before this, also after a restore.
        """
        if not (self._has_adopted or await self._core.vault.get(*_ADOPTED)):
            marked = await self._core.views.read_fresh("history", marked_as_held)
            unheld = await self._unheld(marked, await self._registered())
            found = [hold for each in unheld if (hold := await self._marked_hold(each))]
            await self.register(found, "ledger")
            await self._core.vault.put(*_ADOPTED, {})
        self._has_adopted = True

    async def flag(self, listed: Sequence[ConversationSummary]) -> None:
        """Set `held` on each of the listed conversations."""
        named = [ConversationId.parse(item["id"]) for item in listed]
        unheld = set(await self._unheld(named, await self.standing()))
        for item, conversation in zip(listed, named, strict=True):
            item["held"] = conversation not in unheld

    async def place(
        self,
        conversation: str | None,
        user: str | None,
        project: str | None,
        reason: str | None,
        actor: str,
        *,
        in_advance: bool,
    ) -> PlacedHold:
        """Hold what is named, now and later. Returns the register's entry, with its counts."""
        target, covered = await resolve(self._core, conversation, user, project)
        if not (covered or in_advance):
            raise nothing_matched(
                user, project, ". To hold what is to come, give --in-advance (`in_advance`)"
            )
        reason = checked_reason(reason)
        unheld = await self._unheld(covered, await self.standing())
        [hold] = await self.register(
            [Hold(new_id(), target, reason, datetime.now(UTC), actor)], actor
        )
        gone = await self._stop_erasures(hold, covered, actor)
        await self._stop_redactions(hold, covered, actor)
        if target.user is not None:  # A project may have millions, so the register alone says so.
            for each in covered:
                if not await self._mark(each, MarkHeld(True, reason), actor):
                    gone.add(each.key)
        left = [each for each in covered if each.key not in gone and each.root == each]
        if covered and not left and target.user is not None:
            await self._end([hold.id], "too late", actor)
            raise Erased("an erasure came before the hold, and left nothing to hold")
        entry = hold.as_entry()
        entry["user"] = user_id(user) if user else conversation and covered[0].user
        entry["conversation"] = conversation
        newly_held = len({*left}.intersection(unheld))
        return {**entry, "conversations": len(left), "newly_held": newly_held}

    async def release(
        self,
        conversation: str | None,
        user: str | None,
        project: str | None,
        hold: str | None,
        reason: str | None,
        actor: str,
        *,
        all_: bool,
    ) -> int:
        """Lift the holds that are meant. Returns how many conversations are left with none."""
        reason, standing = checked_reason(reason), await self.standing()
        if hold is not None:
            if not (conversation is user is project is None):
                raise InvalidInput("name either a hold or what it holds")
            if not (chosen := [each for each in standing if each.id == hold]):
                raise NotFound(f"no standing hold has the id {hold[:80]!r}")
        else:
            target, covered = await resolve(self._core, conversation, user, project)
            if not ((chosen := _holds_meant(standing, target, reason, all_=all_)) or covered):
                raise nothing_matched(user, project)
        return await self._lift(chosen, reason, actor)

    async def search(
        self, conversation: str | None, user: str | None, project: str | None, *, standing: bool
    ) -> list[HoldEntry]:
        """The entries that cover a conversation, or lie within a user or a project."""
        covers = conversation and targets_covering(HoldTarget.of(parse_conversation(conversation)))
        user_key = None if user is None else key_of(user_id(user))
        project = None if project is None else check_project(project)
        return [
            entry
            for entry in await self.entries()
            if not (standing and entry["released_at"])
            and user_key in (None, entry["user_key"])
            and project in (None, entry["project"])
            and (
                not covers
                or HoldTarget(entry["project"], entry["user_key"], entry["conversation_key"])
                in covers
            )
        ]

    async def register(self, holds: Sequence[Hold], actor: str) -> list[Hold]:
        """Add holds as they are. One with the target and reason of a standing hold is that hold."""
        standing: list[Hold] = []
        for start in range(0, len(holds), _HOLDS_IN_A_COMMIT):
            command = PlaceHolds(holds[start : start + _HOLDS_IN_A_COMMIT])
            standing += (await self._core.writer.execute(holds_record(), command, actor))[0]
        await add_to_list(self._core, *map(ListedHold, standing))
        return standing

    async def repeat(self, entries: Collection[RestoreListEntry]) -> int:
        """Place and release the listed holds that a backup lacks. Returns how many changed."""
        placed = {each.hold for each in entries if isinstance(each, ListedHold)}
        ends = {each.id: each for each in entries if isinstance(each, ListedRelease)}
        known = {entry["id"] for entry in await self.entries()}
        standing = await self.standing()
        later = sorted((each for each in placed if each.id not in known), key=lambda h: h.placed_at)
        changed = [*(each for each in standing if each.id in ends), *later]
        for hold in changed:
            await self.register([hold], hold.placed_by)
            if end := ends.get(hold.id):
                await self._lift([hold], end.reason, end.actor)
            elif hold.target.user is not None:
                for conversation in await conversations_of(self._core, hold.target):
                    await self._mark(conversation, MarkHeld(True, hold.reason), hold.placed_by)
        return len(changed)

    async def require_none(self, conversations: Sequence[ConversationId], doing: str) -> None:
        """Raise `Held` if a hold keeps any of them. `doing` is what it refuses, as "erasing"."""
        await self._core.views.wait_for("history")  # It fails at any commit of a newer release.
        holds = await self.standing()
        aliased = await self.held_by_alias(holds)
        for conversation in conversations:
            if why := await self._why_kept(HoldTarget.of(conversation), holds, aliased):
                raise Held(f"{conversation} {why}: release that hold before {doing}")

    async def keeps(self, target: HoldTarget) -> bool:
        """Whether a hold keeps the conversation that `target` names."""
        holds = await self.standing()
        return bool(await self._why_kept(target, holds, await self.held_by_alias(holds)))

    async def held_by_alias(self, holds: Iterable[Hold]) -> dict[str, Hold]:
        """By key, the conversations whose requests name a held user, though their ids do not."""
        users = {hold.target.user or "": hold for hold in holds if hold.target.scope == "user"}
        views = self._core.views
        found = await views.read_fresh("history", aliases_among, {*users}) if users else {}
        return {key: users[user] for key, user in found.items()}

    async def recalled_by(self, hold: Hold) -> set[str]:
        """The keys of what a held conversation's prompts quote. A wider hold covers those too."""
        project, key = hold.target.project, hold.target.conversation
        if project is None or key is None:
            return set()
        address = self._core.log.address_by_key(project, key)
        if (head := await self._core.log.head(address)) is None:
            return set()
        seq, keys = self._recalled.get(address, (0, set()))
        if seq != head.seq:
            commits = readable_commits(self._core.log, address)
            keys = {key async for each in commits for key in quoted_keys(each.events)}
            self._recalled[address] = head.seq, keys
        return keys

    async def entries(self) -> list[HoldEntry]:
        """Every hold that was ever placed, oldest first. Names come from what is not erased."""
        await self.adopt_old_holds()
        entries: dict[str, HoldEntry] = {}
        async for commit in self._core.log.read_versions(self._core.log.address(holds_record())):
            _update_entries(entries, commit)
        await self._core.views.read_fresh("history", _add_names, list(entries.values()))
        return sorted(entries.values(), key=lambda entry: entry["placed_at"])

    async def _registered(self) -> list[Hold]:
        return list((await self._core.loader.state(holds_record())).holds.values())

    async def _unheld(
        self, conversations: Iterable[ConversationId], holds: Sequence[Hold]
    ) -> list[ConversationId]:
        """Those of the conversations that none of these holds covers."""
        held, aliased = {hold.target for hold in holds}, await self.held_by_alias(holds)
        return [
            each
            for each in conversations
            if each.key not in aliased and held.isdisjoint(targets_covering(HoldTarget.of(each)))
        ]

    async def _why_kept(
        self, target: HoldTarget, holds: Sequence[Hold], aliased: Mapping[str, Hold]
    ) -> str | None:
        if found := covering(holds, target):
            return f"is under legal hold {found[0].id}"
        if by_alias := aliased.get(target.conversation or ""):
            return f"is under legal hold {by_alias.id}"
        for hold in holds:
            # A prompt recalls only its own user's text, in its own project.
            same_owner = (hold.target.user, hold.target.project) == (target.user, target.project)
            if same_owner and target.conversation in await self.recalled_by(hold):
                return f"was recalled by a prompt that is under legal hold {hold.id}"
        return None

    async def _lift(self, holds: Sequence[Hold], reason: str | None, actor: str) -> int:
        """Lift these holds. Returns how many conversations are left with none."""
        targets = {hold.target for hold in holds}
        covered = {
            each for target in targets for each in await conversations_of(self._core, target)
        }
        marked = await self._core.views.read_fresh("history", marked_as_held)
        await self._end([hold.id for hold in holds], reason, actor)
        freed = set(await self._unheld(covered, await self.standing()))
        for conversation in freed.intersection(marked):
            await self._mark(conversation, MarkHeld(False, reason), actor)
        return sum(each.root == each for each in freed)

    async def _end(self, ids: Sequence[str], reason: str | None, actor: str) -> None:
        for start in range(0, len(ids), _HOLDS_IN_A_COMMIT):
            command = ReleaseHolds(ids[start : start + _HOLDS_IN_A_COMMIT], reason)
            await self._core.writer.execute(holds_record(), command, actor)
        ends = (ListedRelease(each, reason, actor) for each in ids)
        await add_to_list(self._core, *ends)

    async def _marked_hold(self, conversation: ConversationId) -> Hold | None:
        """The hold that a conversation's own events place, unless they also release it.

        One of an earlier release that cannot be read whole is held, for the gap may be its hold.
        """
        log, address, hold = self._core.log, self._core.log.address(conversation), None
        async for commit in readable_commits(log, address):
            for version, event in enumerate(commit.events, commit.first_version):
                if event.type == "conversation.held":
                    name, target = f"{conversation.key[:16]}-{version}", HoldTarget.of(conversation)
                    hold = Hold(name, target, event.reason, commit.time, commit.actor)
                elif event.type == "conversation.released":
                    hold = None
        formats = {record.header.partition(" ")[0] async for record in log.records(address)}
        if hold is None and formats & {"1", "2"}:
            try:
                async for _ in log.read_versions(address):
                    pass
            except Damaged:
                why, target = "it could not be read at the upgrade", HoldTarget.of(conversation)
                return Hold(new_id(), target, why, datetime.now(UTC), "ledger")
        return hold

    async def _mark(self, conversation: ConversationId, mark: MarkHeld, actor: str) -> bool:
        """Append the notice of a hold or a release. False if the conversation has been erased."""
        try:
            await self._core.writer.execute(conversation, mark, actor)
        except Erased:
            return False
        except (Quarantined, NotFound):  # It takes no event, and the register is enough.
            return await self._is_there(self._core.log.address(conversation))
        return True

    async def _stop_erasures(
        self, hold: Hold, covered: Sequence[ConversationId], actor: str
    ) -> set[str]:
        """Get ahead of the erasures that have begun. Returns the keys that they reached first."""
        recalled, gone = await self.recalled_by(hold), set()
        for order in await unfinished(self._core):
            for each in order.conversations:
                if each.key in recalled or covering([hold], each.target):
                    address = self._core.log.address_by_key(each.project, each.key)
                    if not await self._move_head(address, hold, actor):
                        if await self._is_there(address):
                            damaged = f"the damaged conversation {each.key} is being erased"
                            raise Unavailable(f"{damaged}: place the hold again")
                        gone.add(each.key)
        if hold.target.user is None:  # An erasure may have ended since `covered` was read.
            there = await conversations_of(self._core, hold.target)
            gone |= {each.key for each in covered} - {each.key for each in there}
        return gone

    async def _stop_redactions(
        self, hold: Hold, covered: Sequence[ConversationId], actor: str
    ) -> None:
        """Append an event to each held conversation that is being redacted, to fail that guard."""
        projects = {each.key: each.project for each in covered}
        projects |= dict.fromkeys(await self.recalled_by(hold), hold.target.project or "")
        for key in projects.keys() & await being_redacted(self._core.vault):
            await self._move_head(self._core.log.address_by_key(projects[key], key), hold, actor)

    async def _move_head(self, address: Address, hold: Hold, actor: str) -> bool:
        """Append an event, to fail an earlier guard. False if it is erased or damaged."""
        with suppress(Erased, Damaged):
            if (head := await self._core.log.head(address)) is not None and not head.is_tombstone:
                conversation = ConversationId.parse((await self._core.log.open(head)).conversation)
                await self._core.writer.execute(
                    conversation, Note(ErasureRefused(hold=hold.id)), actor
                )
                return True
        return False

    async def _is_there(self, address: Address) -> bool:
        head = await self._core.log.head(address)
        return head is not None and not await self._core.log.is_erasure(head)


def checked_reason(reason: str | None) -> str | None:
    """A reason as it is kept."""
    if reason is not None and not isinstance(reason, str):
        raise InvalidInput("the reason must be a string")
    return storable(reason[:2000], "the reason") if reason else None


def _holds_meant(
    holds: Sequence[Hold], target: HoldTarget, reason: str | None, *, all_: bool
) -> list[Hold]:
    """The holds that a release of `target` means. It never guesses between two cases.

    A user or a project with no hold of its own stands for the holds on its conversations.
    """
    within = [hold for hold in holds if target in targets_covering(hold.target)]
    own = [hold for hold in within if hold.target == target]
    if not within and (wider := covering(holds, target)):
        raise Conflict(
            f"it is held through its {wider[0].target.scope}: release hold {wider[0].id}"
        )
    if all_:
        return within
    chosen = own or within
    if reason is not None:
        chosen = [hold for hold in within if hold.reason == reason] or chosen
    if len({hold.reason for hold in chosen}) > 1:
        listed = ", ".join(f"{hold.id} ({hold.reason or 'no reason'})" for hold in chosen[:10])
        raise Conflict(f"it is held for several reasons. Name one hold, or release all: {listed}")
    return chosen


def _update_entries(entries: dict[str, HoldEntry], commit: Commit) -> None:
    for event in commit.events:
        if isinstance(event, HoldPlaced):
            entries[event.hold] = Hold.placed(event).as_entry()
        elif isinstance(event, HoldReleased) and event.hold in entries:
            entry = entries[event.hold]
            entry["released_at"] = commit.time.isoformat(timespec="microseconds")[:26] + "Z"
            entry["released_by"], entry["release_reason"] = commit.actor, event.reason


def _add_names(sql: Connection, generation: int, entries: list[HoldEntry]) -> None:
    def name(column: Column[str], by: Column[str], key: str | None) -> str | None:
        found = select(column).where(c.generation == generation, by == key).limit(1)
        return sql.scalar(found) if key else None

    c = conversations.c
    for entry in entries:
        entry["user"] = name(c.user_id, c.user_key, entry["user_key"])
        entry["conversation"] = name(c.conversation, c.conversation_key, entry["conversation_key"])
