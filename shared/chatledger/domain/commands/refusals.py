"""Rules for going on after a failure, so that the next request is not the one that failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from chatledger.domain.alignment import normalise_message
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.continue_turn import owned_turn
from chatledger.domain.decide import Decision
from chatledger.domain.events import ContextLimited, MessagesWithdrawn, Withdrawal
from chatledger.domain.memory import as_seen_by
from chatledger.domain.messages import attachments, has_content
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.requests import Request, record
from chatledger.domain.prompt.shape import ModelTarget, arrange, media_apart
from chatledger.domain.prompt.tool_pairing import Step
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json

LESSON_LASTS = timedelta(days=1)


class Lesson(NamedTuple):
    """What a model is no longer sent. Messages are given by id, where 0 is the summary."""

    refused: tuple[int, ...] = ()
    media: tuple[int, ...] = ()
    """The messages whose attachments give way to a note."""
    tokens: int | None = None
    doubted: tuple[int, ...] = ()
    """The messages that stay out of the next request only, since no probe has cleared them."""
    ends_turn: bool = False
    """Whether it takes out the turn's own input, so that nothing is left to ask."""
    lapses: bool = False
    """Whether the messages come back, since random failures can look like refusals."""


class Refused:
    """A request that failed in `state`, and the smaller requests that can be made of it."""

    def __init__(
        self, state: Conversation, prompt: PromptBuilder, request: Request, now: datetime
    ) -> None:
        self.state, self.prompt, self.request, self._now = state, prompt, request, now
        summary = state.memory.summary if prompt.project.memory.summarising else None
        steps: list[list[Entry]] = [[summary.entry]] if summary else []
        for entry in request.window:
            if steps and entry.role == "tool":
                steps[-1].append(entry)
            else:
                steps.append([entry])
        self.earlier: Sequence[Step] = steps[:-1]
        self.newest: Step = steps[-1] if steps else []

    @property
    def unseen(self) -> Sequence[Step]:
        """The earlier steps from the last answer on, which no answered request has held."""
        answers = [e.id for e in self.state.memory.recent if e.generated and has_content(e.message)]
        return [step for step in self.earlier if answers and step[0].id >= answers[-1]]

    def with_only(self, steps: Sequence[Step]) -> Request:
        """The same instructions and parameters with these steps. With none, it says "Go on"."""
        prompt, target = self.prompt, self.request.target or ModelTarget()
        window = [*prompt.leading(self.state), *chain(*steps)]
        parts = arrange(media_apart(window) if prompt.translated else window, target, asking=True)
        tokens = prompt.counter.params_cost(prompt.params) + sum(map(prompt.counter.cost, parts))
        parts = prompt.in_wire_format(self.state, parts, target)
        return replace(self.request, parts=parts, tokens=tokens, window=(), left_out=())

    def changed(self, lesson: Lesson) -> Request:
        """The request after `lesson`. It quotes nothing, for recalled text may be the cause too."""
        trial = Decision(self.state, self._now)
        _keep(trial, self.prompt, lesson._replace(refused=lesson.refused + lesson.doubted))
        return replace(self.prompt, quotes=()).assemble(trial.state)

    def within(self, stated: int | None) -> int | None:
        """The budget for a stated limit, if the request is over it. A quarter is for the answer."""
        return stated * 3 // 4 if stated and stated * 3 // 4 < (self.request.tokens or 0) else None

    def likely_causes(self) -> tuple[list[Step], Lesson]:
        """The earlier steps with attachments or that another model refused, and their lesson."""
        entries, withdrawn = [*chain(*self.earlier)], self.state.memory.withdrawn
        others = {n for n, by in self.state.memory.refusers.items() if by != self.prompt.scope}
        again = tuple(e.id for e in entries if e.id in others and withdrawn[e.id] == "refused")
        lesson = Lesson(again, with_media(entries))
        ids = {*lesson.media, *again}
        return [step for step in self.earlier if any(entry.id in ids for entry in step)], lesson

    def all_but(self, steps: Sequence[Step]) -> tuple[int, ...]:
        """The ids of all that memory holds besides these steps and the newest."""
        memory, kept = self.state.memory, {entry.id for entry in chain(*steps, self.newest)}
        ids = (0, *(entry.id for entry in memory.older + memory.recent))
        return tuple(number for number in ids if number not in kept)

    def to_blame(self, steps: Sequence[Step]) -> tuple[int, ...]:
        """Of a refused step, its results go first, and its call only if it is refused again."""
        gone, ids = as_seen_by(self.state, self.prompt.scope).memory.withdrawn, list[int]()
        for first, *results in filter(None, steps):
            ids += [e.id for e in results if e.id and gone.get(e.id) != "refused"] or [first.id]
        return tuple(ids)


def with_media(entries: Iterable[Entry]) -> tuple[int, ...]:
    """The ids of the messages that were sent with attachments."""
    return tuple(entry.id for entry in entries if attachments(entry.sent))


@dataclass(frozen=True, slots=True)
class RecordProbe:
    """Record a request that only asks whether the provider takes it."""

    turn_id: str
    owner: str
    request: Request

    def decide(self, decision: Decision) -> None:
        owned_turn(decision.state, self.turn_id, self.owner)
        request = replace(self.request, anchor=None)
        decision.emit(record(decision.state, request, turn_id=self.turn_id, probe=True))


@dataclass(frozen=True, slots=True)
class Learn:
    """Keep a lesson. Returns the request to send next, unless the lesson ends the turn."""

    turn_id: str
    owner: str
    refused: Refused
    lesson: Lesson

    def decide(self, decision: Decision) -> Request | None:
        state, prompt, lesson = decision.state, self.refused.prompt, self.lesson
        owned_turn(state, self.turn_id, self.owner)
        _keep(decision, prompt, lesson)
        if lesson.ends_turn:
            return None
        request = Refused(state, prompt, self.refused.request, decision.now).changed(lesson)
        decision.emit(record(decision.state, request, turn_id=self.turn_id))
        return request


def _keep(decision: Decision, prompt: PromptBuilder, lesson: Lesson) -> None:
    tomorrow = decision.now + LESSON_LASTS
    withdraw = partial(_withdraw, target=prompt.scope, until=tomorrow if lesson.lapses else None)
    withdraw(decision, lesson.media, "media_refused")
    withdraw(decision, lesson.refused, "refused")
    if lesson.tokens:
        decision.emit(ContextLimited(target=prompt.scope, tokens=lesson.tokens, until=tomorrow))


def without_failed_attempt(
    decision: Decision, messages: Sequence[Json], *, as_branch: bool = False
) -> Sequence[Json]:
    """The input to store. If it repeats that of a turn that just failed, the model gets it once.

    With `as_branch`, history shows it once too, for an SDK repeats a request unasked.
    """
    state = decision.state
    if not messages or len(state.memory.recent) <= len(messages):
        return messages
    *asked, answer = state.memory.recent[-len(messages) - 1 :]
    failed = answer.id == state.failed or (answer.generated and not has_content(answer.message))
    if not failed or [normalise_message(entry.message) for entry in asked] != list(
        map(normalise_message, messages)
    ):
        return messages
    if as_branch:
        move_head(decision, answer.parent, "regenerate")
        return ()
    # A call takes one result, so that stays, and so does all that stands before it.
    kept = max((at for at, entry in enumerate(asked, 1) if entry.role == "tool"), default=0)
    _withdraw(decision, [entry.id for entry in (*asked[kept:], answer)], "retried")
    return messages[kept:]


def _withdraw(
    decision: Decision,
    ids: Sequence[int],
    reason: Withdrawal,
    target: str | None = None,
    until: datetime | None = None,
) -> None:
    if ids:
        decision.emit(MessagesWithdrawn(ids=list(ids), reason=reason, target=target, until=until))
