"""A conversation as of some moment, folded from the log alone."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec.structs import replace

from chatledger.domain.attachments import linked
from chatledger.domain.deltas import as_message
from chatledger.domain.events import STATUS_OF, Event, ModelRequested, Status
from chatledger.domain.evolve import ImpossibleEvent, entry_of, evolve, stamp
from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import Feedback, HistoryLabels, HistoryMessage, labelled
from chatledger.domain.state import Conversation, Entry, TreeNeeded
from chatledger.domain.tree import children
from chatledger.domain.values import Json
from chatledger.errors import Erased, InvalidInput, NotFound
from chatledger.log.commit import Commit, Damaged
from chatledger.log.log import Log
from chatledger.store.snapshot import with_packed
from chatledger.views.sql.column_values import time_text, time_value

Moment = int | datetime


def in_zone(time: datetime) -> datetime:
    """A time with no zone is UTC, so that it means the same on every machine."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def as_moment(at: Moment | str | None) -> Moment | None:
    """Digits alone are a version, and other text is a time in ISO 8601."""
    if isinstance(at, str):
        try:
            at = int(at) if at.removeprefix("-").isdecimal() else datetime.fromisoformat(at)
        except ValueError:
            raise InvalidInput(
                f"{str(at)[:80]!r} is neither a version nor a time like 2027-01-02T09:30:00Z"
            ) from None
    if isinstance(at, datetime):
        return in_zone(at)
    if at is not None and at < 0:
        raise InvalidInput(f"a version cannot be {at}")
    return at


class LoggedRequest(NamedTuple):
    """A request as the log has it."""

    version: int
    time: datetime
    event: ModelRequested


async def version_at(log: Log, conversation: ConversationId, at: Moment | None) -> int | None:
    """A moment as a version. For a time, it is the last one that is dated no later.

    All before that one had happened by then too, also what a wrong clock has dated later.
    """
    if not isinstance(at, datetime):
        return at
    version = 0
    with suppress(Damaged):  # Whoever reads that far meets it again.
        async for commit in log.read_with_tail(log.address(conversation)):
            version = last_version_by(commit, at) or version
    return version


def last_version_by(commit: Commit, at: datetime) -> int:
    """The last of a commit's versions that is dated no later than `at`, or 0."""
    parts = [commit] if commit.time <= at else commit.with_deltas()
    return max((part.position.version for part in parts if part.time <= at), default=0)


class PastState:
    """The state, and what the state is too small to keep: every message and every request."""

    def __init__(self, conversation: ConversationId) -> None:
        self.conversation = conversation
        self.state = Conversation(str(conversation))
        self.commits = 0
        self.tree: list[Entry] = []
        self.requests: dict[int, LoggedRequest] = {}
        self.literals: dict[str, Json] = {}
        """The values that requests have spelled out, by their hashes."""
        self.with_attachments: list[Commit] = []
        """The commits that name any."""
        self._labels: dict[int, HistoryLabels] = {}
        self._unanswered: list[int] = []

    async def read(self, log: Log, at: Moment | str | None = None) -> None:
        """Fold the log up to `at`, or to its head."""
        async for _ in self._fold(log, as_moment(at)):
            pass

    async def read_requests(
        self, log: Log, after: int, at: Moment | None
    ) -> AsyncGenerator[LoggedRequest]:
        """The requests after a version, folding no further than it takes to know each stands."""
        async with aclosing(self._fold(log, at)) as steps:
            async for _ in steps:
                if not self._unanswered:  # Else a declared request may yet replace them.
                    for asked in self._requests_after(after):
                        after = asked.version
                        yield asked
        for asked in self._requests_after(after):
            yield asked

    def _requests_after(self, version: int) -> list[LoggedRequest]:
        newest_first = reversed(self.requests.values())
        return list(takewhile(lambda asked: asked.version > version, newest_first))[::-1]

    async def _fold(self, log: Log, at: Moment | None) -> AsyncGenerator[None]:
        """Pauses after each commit."""
        last = await version_at(log, self.conversation, at)
        async with aclosing(log.read_with_tail(log.address(self.conversation))) as commits:
            async for commit in commits:
                if not self.take(commit, last):
                    return
                yield
        if not self.commits:
            raise NotFound(f"there is no conversation {self.conversation}")
        if isinstance(at, int) and at > self.state.version:
            raise NotFound(f"{self.conversation} has no version {at}")

    def take(self, commit: Commit, last: int | None) -> bool:
        """Fold the next commit, up to version `last`. False if it goes past that."""
        if commit.is_tombstone:
            raise Erased(f"{self.conversation} has been erased")
        self.commits += bool(commit.size)  # A delta of the open tail is not a commit yet.
        if commit.attachments:
            self.with_attachments.append(commit)
        is_cut = last is not None and last < commit.first_version
        if commit.packed and not is_cut:
            self.state = with_packed(self.state, commit)
        for part in commit.with_deltas() if is_cut else [commit]:
            for version, event in enumerate(part.events, part.first_version):
                if last is not None and version > last:
                    return False
                self._apply(event, part)
        return True

    def messages(self, *, links: bool = False) -> list[HistoryMessage]:
        """The active branch as history showed it, with the answer that was streaming."""
        state = replace(self.state, tree=tuple(self.tree))
        shown = [(entry, self._labels[entry.id]) for entry in state.path_to(state.head)]
        if (turn := state.running) and turn.draft and state.updated_at:
            draft = Entry(state.last_id + 1, state.head, as_message(turn.draft))
            shown.append((draft, _labels(draft.id, "streaming", state.updated_at, turn.id)))
        forks = {entry.id: entry.parent for entry in self.tree if entry.parent != entry.id - 1}
        messages = []
        for entry, labels in shown:
            message = (
                linked(entry.message, str(self.conversation), entry.id) if links else entry.message
            )
            siblings = children(forks, state.last_id, entry.parent)
            ours = labels | {"siblings": siblings} if len(siblings) > 1 else labels
            messages.append(labelled(message, ours))
        return messages

    def _apply(self, event: Event, commit: Commit) -> None:
        try:
            try:
                state = evolve(self.state, event)
            except TreeNeeded:
                state = evolve(replace(self.state, tree=self.tree), event)
        except ImpossibleEvent as error:
            raise commit.damaged(f"is impossible: {error}") from None
        self.state = stamp(state, commit.time)
        self._track_requests(event, state.version, commit.time)
        if entry := entry_of(event):
            self._note_message(entry, event, commit.time)
        elif event.type == "feedback.given" or event.type == "feedback.scored":
            if (labels := self._labels.get(event.id)) is None:
                return
            given = Feedback(rating=event.rating, comment=event.comment)
            if event.type == "feedback.given":
                labels["feedback"] = given
            else:
                labels["scores"] = labels.get("scores", {}) | {event.name: given}

    def _note_message(self, entry: Entry, event: Event, time: datetime) -> None:
        fields, status = vars(event), STATUS_OF.get(event.type, "completed")
        labels = _labels(entry.id, status, fields.get("created_at") or time, event.turn_id)
        for name in ("choices", "finish_reason"):
            if fields.get(name):
                labels[name] = fields[name]
        self.tree.append(entry)
        self._labels[entry.id] = labels

    def _track_requests(self, event: Event, version: int, time: datetime) -> None:
        """A request that was handed over stands once an answer or the next turn follows it."""
        if event.type == "model.requested":
            self._note_request(LoggedRequest(version, time, event))
        elif self._unanswered and _shows_an_answer(event):
            self._unanswered.clear()

    def _note_literals(self, request: ModelRequested) -> None:
        self.literals |= {name: v for name, v in request.literals() if isinstance(v, dict)}

    def _note_request(self, asked: LoggedRequest) -> None:
        event = asked.event
        self._note_literals(event)
        self.requests[asked.version] = asked
        if event.source == "handed_over":
            self._unanswered.append(asked.version)
        elif event.source == "declared":  # It says what became of those: they were never sent.
            while self._unanswered:
                del self.requests[self._unanswered.pop()]


def _shows_an_answer(event: Event) -> bool:
    entry = entry_of(event)
    return entry.role == "assistant" if entry else event.type in ("turn.delta", "turn.started")


def _labels(
    number: int, status: Status | Literal["streaming"], time: datetime, turn_id: str | None
) -> HistoryLabels:
    labels = HistoryLabels(id=number, status=status, created_at=time_text(time_value(time)))
    return labels if turn_id is None else labels | {"turn_id": turn_id}
