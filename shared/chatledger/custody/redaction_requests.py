"""Deciding what a redaction reaches: which conversations, which rules it leaves, what it misses.

A conversation's redaction covers its threads, its forks and whatever has recalled from it. A
user's or a project's covers all of theirs. Afterwards the rules mask the text whenever it is sent
again, and an answer that repeats it is redacted here, once its conversation is idle.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import msgspec

from chatledger.core import Core
from chatledger.custody.holds import HoldRegister, checked_reason
from chatledger.custody.orders import RedactionOrder, being_redacted, run_shielded
from chatledger.custody.receipts import Located, RedactionPlan, RedactionReceipt
from chatledger.custody.redaction import Redactor
from chatledger.custody.redaction_chain import Chain
from chatledger.custody.restore_list import add_to_list
from chatledger.custody.targets import conversations_of, nothing_matched, resolve
from chatledger.domain import redaction
from chatledger.domain.holds import HoldTarget, targets_covering
from chatledger.domain.ids import ANONYMOUS, ConversationId, key_of, new_id, parse_conversation
from chatledger.domain.messages import MASK
from chatledger.domain.redaction import SHORTEST_TEXT, Events
from chatledger.domain.rules import Rule, found_by, messages_found_by, rules_for
from chatledger.domain.values import storable
from chatledger.errors import Busy, Erased, Held, InvalidInput, NotFound, Quarantined
from chatledger.log.attachments import AttachmentStore
from chatledger.store.maintenance import MaintenanceRun
from chatledger.store.rules import REPEATS, Repeat
from chatledger.support.tasks import map_concurrently
from chatledger.views.history.monitoring import forks_of

_SHORTEST_FOR_A_PROJECT = 12
"""Any of a project's users can try guesses against its rules."""
_COMMIT_WAIT = timedelta(minutes=1)
_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class RedactionRequest:
    """A text in a conversation, a user or a project, or one message of a conversation."""

    conversation: str | None
    user: str | None
    project: str | None
    text: str | None
    message_id: int | None
    reason: str | None
    actor: str
    visible: Collection[str] | None = None
    """The projects in which the caller may learn of other copies. None is all of them."""

    def check(self) -> None:
        """Refuse one that is incomplete, or whose text is too short to be redacted safely."""
        text = self.text
        if [self.conversation, self.user, self.project].count(None) != 2:
            raise InvalidInput("name one of a conversation, a user and a project to redact")
        if (text is None) == (self.message_id is None):
            raise InvalidInput("name either a text or a message_id to redact")
        least = _SHORTEST_FOR_A_PROJECT if self.project or self.user == ANONYMOUS else SHORTEST_TEXT
        if text is None:
            if type(self.message_id) is not int or self.conversation is None:
                raise InvalidInput("message_id must be a whole number, and needs a conversation")
        elif not isinstance(text, str) or len(storable(text, "the text").strip()) < least:
            raise InvalidInput(
                f"a text to redact here needs at least {least} characters: "
                "give more of it, or its conversation and message_id"
            )
        elif text in MASK:
            raise InvalidInput(f"that text is part of the mask, {MASK}")


@dataclass(frozen=True, slots=True)
class _Survey:
    """Where a request's text stands."""

    scope: HoldTarget
    rules: Sequence[Rule]
    reached: list[ConversationId]
    elsewhere: list[Located]
    copies: list[int]
    messages: dict[ConversationId, tuple[str, int]]
    """The commit's hash and the version of the message to redact, and of its copy in each fork."""


@dataclass(frozen=True, slots=True)
class Redactions:
    """Turns requests, and notes of repeated text, into orders for the `Redactor`."""

    _core: Core
    _holds: HoldRegister
    _redactor: Redactor

    async def plan(self, asked: RedactionRequest) -> RedactionPlan:
        """What a redaction would reach, and what it would not. Nothing is changed."""
        found = await self._survey(asked)
        return RedactionPlan(True, [*map(Located.of, found.reached)], found.elsewhere, found.copies)

    async def redact(self, asked: RedactionRequest) -> list[RedactionReceipt]:
        """Leave the rules, and redact. Returns a signed receipt for each conversation."""
        core, signer = self._core, await self._core.log.signers.signer()
        found, keys = await self._survey(asked), core.rules.keys()
        apart = (HoldTarget.of(each) for each in found.reached)
        scopes = {found.scope, *(s for s in apart if found.scope not in targets_covering(s))}
        sealed = [keys.seal(new_id(), scope, found.rules) for scope in scopes if found.rules]
        await add_to_list(core, *sealed)
        await core.rules.put(sealed)
        order = partial(_order, actor=asked.actor, reason=checked_reason(asked.reason))
        orders = [order(each, message=found.messages.get(each)) for each in found.reached]
        advice = "The redaction has begun, and a service will finish it"
        work = self._redactor.run(orders)
        if not (receipts := [*filter(None, await run_shielded(core.tasks, work, advice))]):
            raise NotFound("there is nothing left to redact there")
        if asked.conversation is not None:
            first, *others = receipts
            quoting = {key for each in receipts for key in each.quoted_in or ()}
            quoting = (quoting | {each.key for each in others}) - {first.key}
            receipts[0] = replace(
                first, quoted_in=sorted(quoting), elsewhere=found.elsewhere, copies=found.copies
            )
        return [signer.sign_fields("receipt", each) for each in receipts]

    async def resume(self, run: MaintenanceRun) -> None:
        """Finish the redactions that were interrupted, and those of repeated text."""
        await self._redactor.resume(run)
        for item in [each async for each in self._core.vault.items(REPEATS)]:
            with run.attempt("a repeated text"):
                await self._redact_repeat(msgspec.convert(item.value, Repeat))

    async def redact_soon(self, repeat: Repeat) -> None:
        """Redact what this process has just stored. If it cannot, a service's `resume` will."""
        with MaintenanceRun().attempt():
            await self._redact_repeat(repeat)

    async def _redact_repeat(self, repeat: Repeat) -> None:
        """It cancels no turn, and leaves the note for later while one is open or a hold stands."""
        log = self._core.log
        head = await log.head(log.address_by_key(repeat.project, repeat.key))
        version = 0
        if head and not head.is_tombstone:
            commit = await log.open(head)
            conversation = ConversationId.parse(commit.conversation)
            version = commit.position.version
            if conversation.key in await being_redacted(self._core.vault):
                return
            try:
                await self._holds.require_none([conversation], "redacting")
                await self._redactor.run([_order(conversation, "ledger", None, is_repeat=True)])
            except (Busy, Held):
                return
        if version >= repeat.version or datetime.now(UTC) - repeat.time > _COMMIT_WAIT:
            await self._core.vault.delete(REPEATS, repeat.name)

    async def pass_on(self, source: ConversationId, fork: ConversationId) -> None:
        """Give a new fork its source's rules, since its client resends the same history."""
        rules = self._core.rules
        if (own := (await rules.by_scope()).get(HoldTarget.of(source))) and own.rules:
            sealed = rules.keys().seal(new_id(), HoldTarget.of(fork), own.rules)
            await add_to_list(self._core, sealed)
            await rules.put([sealed])

    async def _survey(self, asked: RedactionRequest) -> _Survey:
        asked.check()
        reason = checked_reason(asked.reason) or ""
        scope, covered = await resolve(self._core, asked.conversation, asked.user, asked.project)
        if not covered:
            raise nothing_matched(asked.user, asked.project)
        named = parse_conversation(asked.conversation) if asked.conversation else None
        texts, parts, events = {asked.text or ""}, set[str](), Events()
        messages: dict[ConversationId, tuple[str, int]] = {}
        if named:
            await self._redactor.take_over(named.key)
            await self._holds.require_none([named], "redacting")
            covered += await self._core.views.read_fresh("history", forks_of, named.root)
            covered = [*dict.fromkeys([named, *covered, *await self._redactor.recalling(named)])]
        if named and asked.message_id is not None:
            events = (chain := await self._chain(named)).events
            if (version := redaction.version_of(events, asked.message_id)) is None:
                raise NotFound(f"{named} has no message {str(asked.message_id)[:40]}")
            said = events[version]["message"]
            texts, parts = redaction.texts_to_keep_out(said), redaction.telling_parts(said)
            messages = {named: (chain.hashes[version], version)}
            redaction.redact_message(events, version)
        rules = rules_for(texts)
        wider = (*rules, *map(Rule.of, parts))
        if found_by(wider, f"{redaction.EDGE}{reason}{redaction.EDGE}"):
            raise InvalidInput("the reason is kept for good, so it must hold no part of the text")
        files = await self._holding(covered, rules, asked.text)
        for fork in [each for each in files if messages and named != each == each.root]:
            chain = await self._chain(fork)
            if copy := redaction.copy_of(chain.events, said):
                messages[fork] = chain.hashes[copy], copy
        if not (reached := [each for each in covered if each in files or each in messages]):
            whose = named or asked.user or asked.project
            raise NotFound(f"{whose} does not hold that text, and letter case counts")
        await self._holds.require_none(reached, "redacting")
        others = await self._others(named, covered, asked.visible) if named else []
        elsewhere = await self._holding(others, wider, asked.text, Quarantined)
        copies = await asyncio.to_thread(messages_found_by, wider, events)
        rules += rules_for({data for each in files.values() for data in each})
        return _Survey(scope, rules, reached, [*map(Located.of, elsewhere)], copies, messages)

    async def _others(
        self, named: ConversationId, covered: list[ConversationId], visible: Collection[str] | None
    ) -> list[ConversationId]:
        """The rest of its user's conversations. `anonymous` is many strangers, and has none."""
        if named.user == ANONYMOUS:
            return []
        owned = await conversations_of(self._core, HoldTarget(user=key_of(named.user)))
        seen = (e for e in owned if visible is None or HoldTarget.of(e).project in visible)
        return sorted({*seen} - {*covered}, key=str)

    async def _holding(
        self,
        conversations: Sequence[ConversationId],
        rules: Sequence[Rule],
        text: str | None,
        *doubts: type[Exception],
    ) -> dict[ConversationId, set[str]]:
        """Those that hold the text, each with the data of its attachments that do.

        One that raises any of the `doubts` is counted too, since it may.
        """

        async def files_in(conversation: ConversationId) -> set[str] | None:
            try:
                chain, files = await self._chain(conversation), set[str]()
                if text and chain.links:
                    store = AttachmentStore(self._core.log, self._core.log.address(conversation))
                    data = await store.read_all([*chain.attachments])
                    files = redaction.files_holding(chain.events, text, data)
            except Erased:
                return None
            except doubts:
                return set()
            return files if files or await asyncio.to_thread(chain.found_by, rules) else None

        found = await map_concurrently(files_in, conversations, _AT_ONCE)
        return {c: data for c, data in zip(conversations, found, strict=True) if data is not None}

    async def _chain(self, conversation: ConversationId) -> Chain:
        """All of a conversation, with the deltas of an answer that is streaming."""
        snapshot = await self._core.loader.current(conversation)
        chain = await Chain.read(self._core.log, self._core.log.address(conversation))
        chain.add(snapshot.tail.commits() if snapshot.tail else ())
        return chain


def _order(
    conversation: ConversationId, actor: str, reason: str | None, **how: Any
) -> RedactionOrder:
    place = conversation.project, conversation.key
    return RedactionOrder(new_id(), *place, actor, datetime.now(UTC), reason, pads=False, **how)
