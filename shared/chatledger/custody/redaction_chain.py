"""A conversation's commits in memory, and what a redaction makes of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from chatledger.custody.orders import RedactionOrder
from chatledger.domain import redaction
from chatledger.domain.events import Event
from chatledger.domain.redaction import Events
from chatledger.domain.rules import EVENT, Rule, found_by
from chatledger.domain.values import clone
from chatledger.errors import Erased
from chatledger.log.address import Address
from chatledger.log.attachments import references_in
from chatledger.log.commit import Commit, CommitBody, PortableRecord, replacement
from chatledger.log.log import Log
from chatledger.log.packing import TimedDelta, pack


@dataclass(slots=True)
class Chain:
    """A conversation's commits, and their events as JSON."""

    links: list[tuple[PortableRecord, Commit]]
    events: Events = field(default_factory=dict)
    hashes: dict[int, str] = field(default_factory=dict)
    """That of the commit which holds each version."""

    @classmethod
    async def read(cls, log: Log, address: Address) -> Self:
        """All of a conversation, as the log and its archives have it now."""
        chain = cls([])
        async for link in log.read_as_stored(address):
            # What a marker restates may not have been removed yet.
            chain.links = [*link[1].restated] or chain.links
            chain.links.append(link)
        for _, commit in chain.links:
            if commit.is_tombstone:
                raise Erased(f"the conversation {address.key} has been erased")
            chain.add(commit.with_deltas())
        return chain

    def add(self, commits: Iterable[Commit]) -> None:
        """Take in the events of these commits."""
        for commit in commits:
            for version, event in enumerate(commit.events, commit.first_version):
                self.events[version] = event.model_dump(mode="json", exclude_none=True)
                self.hashes[version] = commit.position.digest

    @property
    def attachments(self) -> set[str]:
        """The references that its commits name."""
        return {each for _, commit in self.links for each in commit.attachments}

    def found_by(self, rules: Sequence[Rule]) -> set[str]:
        """The texts in it that the rules recognise."""
        return found_by(rules, redaction.whole_text(self.events))

    def redacted(self, order: RedactionOrder) -> tuple[Events, list[int]]:
        """The events after the order, and the versions that held its text."""
        events: Events = clone(self.events)
        if order.quoted:
            found = redaction.quoting(events, *order.quoted)
            redaction.forget_hashes(self.events, events, found.__contains__)
            return events, sorted(found)
        if order.message and self.hashes.get(order.message[1]) == order.message[0]:
            redaction.redact_message(events, order.message[1], pads=order.pads)
        places = [place for held, place in order.places if self.hashes.get(place.version) == held]
        redaction.redact_texts(events, *redaction.read(self.events, places), pads=order.pads)
        if versions := [v for v, event in events.items() if event != self.events[v]]:
            # A turn's fingerprint comes before its messages, in the same commit.
            start = next(
                c.start_version for _, c in self.links if c.position.version >= versions[0]
            )
            redaction.forget_hashes(self.events, events, lambda version: version >= start)
        return events, versions

    def restated(self, events: Events) -> tuple[list[PortableRecord], list[str]]:
        """Each commit or its replacement, and the attachments that they still name."""
        changed = {self.hashes[v] for v, event in events.items() if event != self.events[v]}
        # A tail's bytes may linger, and only the commit that opened it has their key.
        settled = {c.previous for _, c in self.links if c.packed and c.position.digest in changed}
        replaced, records, named = changed | settled, [], dict[str, None]()
        for stored, commit in self.links:
            is_marker = commit.restated or commit.archive
            if is_marker or commit.position.digest in replaced:
                body = _body_with(commit, events)
                records.append(replacement(commit, body))
                named |= dict.fromkeys(body.attachments or ())
            else:
                records.append(stored)
                named |= dict.fromkeys(commit.attachments)
        return records, list(named)

    def has_open_call(self) -> bool:
        """Whether a summary or a profile may yet bring the text back."""
        until: dict[str | None, datetime] = {}
        for _, commit in self.links:
            for event in commit.events:
                if event.type == "model.requested" and event.until:
                    until[event.purpose] = event.until
                elif event.type == "model.failed":
                    until.pop(event.purpose, None)
                elif event.type in ("summary.created", "profile.updated"):
                    until.pop(event.type.partition(".")[0], None)
        return any(time > datetime.now(UTC) for time in until.values())


def _body_with(commit: Commit, events: Events) -> CommitBody:
    def event_at(version: int) -> Event:
        dropped = {"attachments"} if commit.archive else set()  # The archive's files go.
        return EVENT.validate_python({k: v for k, v in events[version].items() if k not in dropped})

    own = list(map(event_at, range(commit.first_version, commit.position.version + 1)))
    deltas = [
        TimedDelta(each.time, each.actor, event)
        for each in commit.deltas()
        if (event := event_at(each.position.version)).type == "turn.delta"
    ]
    return CommitBody(
        conversation=commit.conversation,
        time=commit.time,
        actor=commit.actor,
        events=own,
        deltas=pack(deltas, own) if deltas else None,
        attachments=references_in(own) or None,
    )
