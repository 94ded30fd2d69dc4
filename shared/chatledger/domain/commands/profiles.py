"""A user's profile: the lasting facts that remain after every change, and a person's corrections.

A fact is stored in the conversation that it came from, so erasing that conversation erases it.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self, TypedDict

from chatledger.domain.decide import Decision
from chatledger.domain.events import Fact, ProfileUpdated
from chatledger.domain.ids import PROFILES, ConversationId
from chatledger.domain.prompt.quotes import Quote, QuoteSource
from chatledger.domain.values import Timestamp, storable
from chatledger.errors import InvalidInput, TooLarge

MAX_FACTS = 50
MAX_FACT_CHARS = 300

_SPACING = re.compile(r"[\s.,!\u3002\uff0c\uff01]+")


class ProfileChange(NamedTuple):
    """A `profile.updated` event, and where and when (in UTC) it was recorded."""

    time: datetime
    conversation: ConversationId
    version: int
    event: ProfileUpdated
    remembered: Container[int] | None = None
    """The ids of the messages that its conversation still has, if it has forgotten any."""

    @property
    def by_person(self) -> bool:
        """Whether it is a correction, and not the model's work."""
        return self.conversation.project == PROFILES


class ProfileFact(TypedDict):
    """A lasting fact about a user. One that a person gave has no conversation."""

    id: str
    text: str
    conversation: str | None
    sources: list[int]
    created_at: Timestamp


class KnownFact(NamedTuple):
    """Fact `number` of a change."""

    change: ProfileChange
    number: int

    @property
    def text(self) -> str:
        """What it says."""
        return self.change.event.facts[self.number].text

    @property
    def is_forgotten(self) -> bool:
        """Whether a message that it was drawn from was deleted, popped, cleared or rolled back."""
        left, sources = self.change.remembered, self.change.event.facts[self.number].sources
        return left is not None and any(source not in left for source in sources)

    @property
    def quote(self) -> Quote:
        """The fact as it enters a prompt."""
        time, where, version, *_ = self.change
        date = time.date().isoformat()
        source = QuoteSource(where.project, where.key, version, "fact", date, self.number, None)
        return Quote(source, self.text)

    @property
    def id(self) -> str:
        """What a retraction names."""
        return fact_id(self.quote.source)

    def as_json(self) -> ProfileFact:
        """The fact as every interface shows it."""
        change = self.change
        return {
            "id": self.id,
            "text": self.text,
            "conversation": None if change.by_person else str(change.conversation),
            "sources": change.event.facts[self.number].sources,
            "created_at": change.time.isoformat(timespec="microseconds") + "Z",
        }


def fact_id(source: QuoteSource) -> str:
    """A fact's place in the log, which tells nothing of its text."""
    return f"{source.key}-{source.version}-{source.start}"


def normalise_fact(text: str) -> str:
    """Facts that differ only in case, spacing and punctuation are one fact."""
    return _SPACING.sub(" ", text.casefold()).strip()


def facts_in(change: ProfileChange) -> Iterator[KnownFact]:
    """The facts that a change adds."""
    return (KnownFact(change, number) for number in range(len(change.event.facts)))


def _in_order(changes: Iterable[ProfileChange]) -> list[ProfileChange]:
    """By time, but never against a conversation's own order, whatever a wrong clock has said."""
    latest: dict[str, datetime] = {}
    places = []
    for change in sorted(changes, key=lambda each: each.version, reverse=True):
        key = change.conversation.key
        latest[key] = min(change.time, latest.get(key, change.time))
        places.append(((latest[key], key, change.version), change))
    return [change for _, change in sorted(places, key=lambda each: each[0])]


def compose(changes: Iterable[ProfileChange]) -> list[KnownFact]:
    """People's facts, then the model's, each newest first. The model never overrules a person."""
    ordered = _in_order(changes)
    normalised = {
        fact.id: normalise_fact(fact.text) for change in ordered for fact in facts_in(change)
    }
    stated: dict[str, KnownFact] = {}
    drawn: dict[str, KnownFact] = {}
    ruled_on: set[str] = set()
    for change in ordered:
        facts = stated if change.by_person else drawn
        retracted = [normalised[each] for each in change.event.retracts if each in normalised]
        added = {normalised[fact.id]: fact for fact in facts_in(change) if not fact.is_forgotten}
        if change.event.facts and not added:
            continue  # What its facts had superseded holds again.
        for said in (*retracted, *added):
            facts.pop(said, None)
        facts |= added
        if change.by_person:
            ruled_on.update(retracted, added)
    allowed = [fact for said, fact in drawn.items() if said not in ruled_on]
    return [*reversed(stated.values()), *reversed(allowed)][:MAX_FACTS]


@dataclass(frozen=True, slots=True)
class CorrectProfile:
    """A person adds facts, and retracts others by their ids."""

    add: Sequence[str]
    retract: Sequence[str]

    @classmethod
    def checked(cls, add: Sequence[str], retract: Sequence[str]) -> Self:
        """A correction that can be stored."""
        for name, texts in (("add", add), ("retract", retract)):
            if not isinstance(texts, list | tuple) or any(type(t) is not str for t in texts):
                raise InvalidInput(f"`{name}` must be a list of strings")
            if len(texts) > MAX_FACTS:
                raise TooLarge(f"`{name}` takes {MAX_FACTS} facts at most")
        if not (add or retract):
            raise InvalidInput("a correction needs facts to `add` or ids to `retract`")
        if not all(normalise_fact(text) and len(text) <= MAX_FACT_CHARS for text in add):
            raise InvalidInput(f"a fact must say something, in {MAX_FACT_CHARS} characters at most")
        return cls(storable(add, "a fact"), storable(retract, "a fact's id"))

    def decide(self, decision: Decision) -> None:
        """Record the correction as one event."""
        facts = [Fact(text=text) for text in self.add]
        decision.emit(ProfileUpdated(facts=facts, retracts=list(self.retract)))
