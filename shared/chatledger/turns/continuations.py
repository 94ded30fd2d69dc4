"""Joining a request that names no conversation to the one that it belongs with.

Joining only files a request, and never gives its caller anything from that conversation. A tie
matches nothing. The index holds only hashes, which are keyed in an encrypted ledger.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from typing import Any, TypeVar

from cachetools import LRUCache, TTLCache

from chatledger.domain.alignment import depth_of, ends_at_head, normalise_entry
from chatledger.domain.clients import quoted_chat
from chatledger.domain.holds import HoldTarget
from chatledger.domain.ids import ANONYMOUS, ConversationId, key_of
from chatledger.domain.placement import count_leading, instructions_key, last_spoken, question_key
from chatledger.domain.rules import masked_history
from chatledger.domain.state import Entry, ResentMessage
from chatledger.domain.values import Json
from chatledger.errors import Quarantined
from chatledger.log.encryption import Keyring
from chatledger.store.loader import Loader
from chatledger.store.rules import Covering
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.views.history import exchanges as index
from chatledger.views.history.exchanges import Exchange
from chatledger.views.history.monitoring import conversations_under
from chatledger.views.reader import ViewReader

T = TypeVar("T")

_PAUSE_SECONDS = 5
_LATEST_ANSWERS = 8
"""A request is looked up by each of its latest answers, since a client may add some itself."""
_LAST_FEW_MESSAGES = 12
_LONG_ANSWER, _RANDOM_ID = 80, 20
"""The characters from which an answer or a call's id is not one that strangers also got."""
_DISTINCT_RUN = 4
_TOGETHER = timedelta(seconds=10)
"""A first question and the side calls that quote it come within this time of each other."""
_QUOTED_WITHIN, _RESUMED_WITHIN = timedelta(hours=1), timedelta(days=7)
_QUESTION = ""
"""Stands for the question itself, among the purposes of the side calls that quote it."""


class Continuations:
    """This process's recent turns and the history view propose, and a conversation's state decides.

    In each method, `new` is the conversation that the request gets if it joins none.
    """

    def __init__(self, views: ViewReader, loader: Loader, keyring: Keyring | None) -> None:
        self._views = views
        self._loader = loader
        self._keyring = keyring
        self._recent = LRUCache[str, set[ConversationId]](10_000)
        self._meetings: TTLCache[str, tuple[ConversationId, set[str]]] = TTLCache(
            10_000, _TOGETHER.total_seconds()
        )
        self._quoting_callers = LRUCache[str, bool](1000)
        self._breaker = CircuitBreaker(
            "the history view does not answer, so unnamed requests begin new conversations",
            _PAUSE_SECONDS,
        )

    def remember(self, at: ConversationId, caller: str, question: Entry, answer: Entry) -> None:
        """Note an exchange that the log has just taken, so that the next step needs no view."""
        holders = self._recent.setdefault(self._keys(at, caller, question, answer)[1], set())
        if len(holders) < 2:
            holders.add(at)

    async def find(
        self,
        new: ConversationId,
        caller: str,
        history: Sequence[Entry],
        params: Json,
        *,
        within: ConversationId | None = None,
    ) -> ConversationId | None:
        """The conversation or thread that has recorded one of a history's exchanges."""
        answers = (at for at in reversed(range(len(history))) if history[at].role == "assistant")
        ends = {
            at + 1: self._keys(new, caller, question, history[at])
            for at in islice(answers, _LATEST_ANSWERS)
            if (question := last_spoken(history, at))
        }
        if not ends:
            return None
        end, latest = next(iter(ends.items()))
        known = self._recent.get(latest.answer_key, set())
        is_known = len(known) == 1 and not within and depth_of(history[:end]) >= _DISTINCT_RUN
        if is_known and (found := await self._extended(known, history[:end], params)):
            return found
        results = await self._read(index.find_exchanges, [*ends.values()], within) or []
        for end, (heads, places) in zip(ends, results, strict=False):
            if found := await self._extended(heads, history[:end], params):
                return found
            if places and (within or _is_proof(places, history[end - 1])):
                return places[0].conversation
        if not results or results[0][1] or within:
            return None
        # The latest answer may have been stopped or continued, and so differ from the record.
        since = datetime.now(UTC) - _RESUMED_WITHIN
        asked = await self._read(index.find_asked, latest.asked_key, since) or []
        candidates = {place.conversation for place in asked[:_LATEST_ANSWERS]}
        return await self._extended(candidates, history[: max(ends)], params)

    async def find_redacted(
        self,
        new: ConversationId,
        history: Sequence[ResentMessage],
        scopes: Mapping[HoldTarget, Covering],
    ) -> ConversationId | None:
        """The conversation whose redacted text a history brings back, with one of its answers.

        A redaction takes the hashes by which the index would have found it.
        """
        for scope, (rules, _) in scopes.items():
            is_theirs = (scope.project, scope.user) == (new.project, key_of(new.user))
            if is_theirs and (said := masked_history(rules, history)) is not history:
                for each in await self._read(conversations_under, scope) or ():
                    with suppress(Quarantined):
                        stored = (await self._loader.state(each)).memory.recent
                        answers = {normalise_entry(entry) for entry in stored if entry.generated}
                        if each.root == each and answers & {*map(normalise_entry, said)}:
                            return each
        return None

    async def for_question(
        self, new: ConversationId, caller: str, question: Entry
    ) -> ConversationId:
        """For a first question: the conversation that a side call has just begun by quoting it."""
        key = self._asked_key(new, caller, question)
        if (found := self._meet(key, new, _QUESTION)) == new and caller in self._quoting_callers:
            since = datetime.now(UTC) - _TOGETHER
            return await self._read(index.find_awaiting, key, since) or new
        return found

    async def for_side_call(
        self, new: ConversationId, caller: str, request: Entry, purpose: str
    ) -> tuple[ConversationId, str | None]:
        """The conversation that a side call quotes. If that is `new`, also what it awaits."""
        quoted = [Entry(0, 0, message) for message in quoted_chat(request.message)]
        now, self._quoting_callers[caller] = datetime.now(UTC), True
        answered = [
            self._keys(new, caller, question, answer)
            for question, answer in pairwise(quoted)
            if answer.role == "assistant" and normalise_entry(answer).text
        ]
        for exchange in answered[-1:]:
            asked = await self._read(index.find_asked, exchange.asked_key, now - _QUOTED_WITHIN)
            same = [place for place in asked or () if place.answer_key == exchange.answer_key]
            if places := same or asked:
                return places[0].conversation.root, None
        question = quoted[0] if quoted else request
        key = self._asked_key(new, caller, question)
        is_first = key not in self._meetings
        if (found := self._meet(key, new, purpose)) != new:
            return found, None
        if (
            is_first
            and quoted
            and (asked := await self._read(index.find_asked, key, now - _TOGETHER))
        ):
            self._meetings.pop(key, None)
            return asked[0].conversation.root, None
        return new, question_key(caller, question)

    def _meet(self, key: str, new: ConversationId, purpose: str) -> ConversationId:
        """The conversation that a question shares with its side calls, whichever comes first."""
        conversation, purposes = self._meetings.get(key) or (new, set())
        if purpose in purposes:  # So this is another chat with the same first question.
            conversation, purposes = new, set()
        self._meetings[key] = conversation, purposes | {purpose}
        return conversation

    async def _extended(
        self, candidates: Iterable[ConversationId], history: Sequence[Entry], params: Json
    ) -> ConversationId | None:
        """The one candidate whose active branch ends with all of `history`.

        Strangers exchange the same greeting, so a short history must also be the whole branch,
        under the same system prompt.
        """
        said = history[count_leading(history) :]
        whole, trimmed = list[ConversationId](), list[ConversationId]()
        is_distinct = depth_of(said) >= _DISTINCT_RUN or any(e.role == "tool" for e in said)
        for candidate in candidates:
            with suppress(Quarantined):
                state = await self._loader.state(candidate)
                if ends_at_head(state, said):
                    first = next(iter(state.memory.recent))
                    is_whole = normalise_entry(first) == normalise_entry(said[0])
                    if is_distinct or normalise_entry(said[-1]).calls:
                        (whole if is_whole else trimmed).append(candidate)
                    elif is_whole and state.instructions == instructions_key(history, params):
                        whole.append(candidate)
        found = whole or trimmed
        return found[0] if len(found) == 1 else None

    def _asked_key(self, at: ConversationId, caller: str, question: Entry) -> str:
        return index.asked_key(self._keyring, at.user, at.project, question_key(caller, question))

    def _keys(self, at: ConversationId, caller: str, question: Entry, answer: Entry) -> Exchange:
        asked = self._asked_key(at, caller, question)
        return Exchange(asked, index.answer_key(self._keyring, asked, normalise_entry(answer)))

    async def _read(self, query: Callable[..., T], *arguments: Any) -> T | None:
        """None if the view does not answer, since no turn fails for want of the database."""
        if not self._breaker.is_open:
            with self._breaker.trip_on_outage():
                return await self._views.read_fresh("history", query, *arguments)
        return None


def _is_proof(places: Sequence[index.Recorded], answer: Entry) -> bool:
    """Whether an exchange marks its conversation, wherever it stands in a request.

    `anonymous` is many strangers, and an answer can be pasted into a prompt that they all share.
    """
    if len({place.conversation.root for place in places}) > 1:
        return False
    gist = normalise_entry(answer)
    is_distinctive = len(gist.text) >= _LONG_ANSWER or any(len(c) >= _RANDOM_ID for c in gist.calls)
    is_recent = places[0].later <= _LAST_FEW_MESSAGES
    return places[0].conversation.user != ANONYMOUS or (is_distinctive and is_recent)
