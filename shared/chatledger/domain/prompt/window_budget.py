"""Choosing the messages that fit: a pure function of memory and limits.

In order of their claim: the newest step, the question, pins, important messages, and then the
latest steps without a gap. The result is always in the conversation's own order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile
from sys import maxsize
from typing import NamedTuple

from msgspec import Struct

from chatledger.domain.memory import index_of, step_around
from chatledger.domain.prompt import strategies
from chatledger.domain.prompt.strategies import Strategy
from chatledger.domain.prompt.token_counter import TokenCounter
from chatledger.domain.prompt.tool_pairing import Step, Steps, last_question
from chatledger.domain.state import Entry, Memory

_VERBATIM_STEPS = 4


class WindowLimits(Struct, frozen=True):
    """The room for a conversation's own messages."""

    tokens: int = maxsize
    messages: int = maxsize
    turns: int = maxsize
    result_tokens: int = maxsize
    """A tool result that costs more is shortened."""
    first_id: int = 0
    """Older messages are summarised, or were evicted, and come in only if they are marked."""
    own_after: int = maxsize
    """Later messages are the running turn's own, which only `tokens` limits."""
    whole_after: int = maxsize
    """Later messages are the current exchange, which a soft budget does not limit."""
    in_blocks: bool = False
    """On overflow, give up half the room, so that the next requests can all start alike."""


class WindowSelection(NamedTuple):
    """`start` is the first message of the unbroken run at the end.

    `limit` names the limit that cut the run short, if one did.
    """

    entries: list[Entry]
    tokens: int
    start: int
    limit: str | None


@dataclass(slots=True)
class WindowSelector:
    """Selects one window: call the `hold_` methods and `reserve`, and then `finish`."""

    memory: Memory
    steps: Steps
    limits: WindowLimits
    counter: TokenCounter
    strategy: Strategy | None = None
    _held: dict[int, Step] = field(default_factory=dict)
    _tokens: int = 0
    _messages: int = 0
    _room: int = field(init=False)

    def __post_init__(self) -> None:
        self._room = self.limits.tokens

    def hold_newest(self) -> bool:
        """Take the newest step, its results cut as short as need be. False if it cannot fit."""
        step = next(self.steps.backwards(self.memory.recent), None)
        if step is None or step[0].id < self.limits.first_id:
            return True
        if step[0].id > self.limits.whole_after:
            self.hold_whole(self.limits.whole_after)
            return True
        if len(step) > self.limits.messages and _last_id(step) <= self.limits.own_after:
            return True  # It is over the message limit, which is no error: it is left out.
        room, question = self._room, self._question()
        if question is not None and question.id != step[0].id:
            room -= min(self.counter.cost(question), room // 2)
        if self._hold(self._squeezed(step, room), self._room, maxsize):
            return True
        if len(step) == 1:
            return False
        step = [self.counter.shortened(step[0], room // 2), *step[1:]]  # The call is too long too.
        return self._hold(self._squeezed(step, room), self._room, maxsize)

    def hold_whole(self, after: int) -> None:
        """Take the steps past this message. If they fill the room, a little more is made."""
        steps = self.steps.backwards(self.memory.recent)
        for step in takewhile(lambda step: _last_id(step) > after, steps):
            self._hold(step, maxsize, maxsize)
        if self._tokens > self._room:
            self._room = self._tokens + max(self._room, 0) // 8

    def hold_pins(self) -> None:
        """Take the question that the newest step follows, and the pins, latest first."""
        if self._held and (question := self._question()) and question.id not in self._held:
            running = self.limits.own_after < maxsize
            self._hold((question,), self._room, maxsize if running else self.limits.messages)
        for pin in reversed(self.memory.pins):
            self._hold_marked(pin, self._room, self.limits.messages)

    def reserve(self, entry: Entry) -> bool:
        """Set room aside for a message that is not the conversation's own, if there is any."""
        fits = self._tokens + self.counter.cost(entry) <= self._room
        self._tokens += self.counter.cost(entry) if fits else 0
        return fits

    def finish(self) -> WindowSelection:
        """Take important messages, in up to half of what is left, and then the latest steps."""
        limits = self.limits
        half = (self._tokens + self._room) // 2, (self._messages + limits.messages + 1) // 2
        for _, message_id in self.memory.important:
            self._hold_marked(message_id, *half)
        recent = self.memory.recent[index_of(self.memory.recent, limits.first_id) :]
        run, limit = self._run(self.steps.backwards(recent))
        if self.strategy and (limit == "max_tokens" or self.memory.anchor):
            run, limit = self._run(self._compressed(self.steps.backwards(recent), self.strategy))
        if limit:
            run = self._from_a_question(run, in_blocks=limits.in_blocks and limit == "max_tokens")
        start = run[-1][0][0].id if run else maxsize
        steps = [self._held[first] for first in sorted(self._held) if first < start]
        steps += [step for step, _ in reversed(run)]
        entries = list(chain.from_iterable(steps))
        return WindowSelection(entries, run[-1][1] if run else self._tokens, start, limit)

    def _run(self, steps: Iterator[Step]) -> tuple[list[tuple[Step, int]], str | None]:
        """The steps that fit, each with the tokens used so far; and the limit that ended them."""
        limits, held, cost = self.limits, self._held, self.counter.cost
        tokens, messages, turns = self._tokens, self._messages, 0
        counted = min(limits.messages, limits.turns) < maxsize
        run: list[tuple[Step, int]] = []
        for candidate in steps:
            first = candidate[0]
            if first.id in held:
                step, added = held[first.id], 0
            elif (added := len(candidate)) == 1:
                step, tokens = candidate, tokens + cost(first)
            else:
                step, price = candidate, sum(map(cost, candidate))
                if price > limits.result_tokens:
                    step = self._shortened(step, limits.result_tokens)
                    price = sum(map(cost, step))
                tokens += price
            if counted:
                messages += added
                if (first.id if added == 1 else _last_id(step)) <= limits.own_after:
                    if turns >= limits.turns:
                        return run, "max_turns"
                    if added and messages > limits.messages:
                        return run, "max_messages"
                turns += first.role == "user"
            if tokens > self._room:
                return run, "max_tokens"
            run.append((step, tokens))
        return run, None

    def _from_a_question(
        self, run: list[tuple[Step, int]], *, in_blocks: bool
    ) -> list[tuple[Step, int]]:
        """A run that a limit has ended, cut so that it starts with a question where it can."""
        room = (self._room + self._tokens) // 2 if in_blocks else self._room
        questions = [at for at, (step, _) in enumerate(run) if step[0].role == "user"]
        within = [at for at in questions if run[at][1] <= room]
        if questions:
            return run[: (within[-1] if within else questions[0]) + 1]
        return [each for each in run if each[1] <= room]

    def _compressed(self, steps: Iterator[Step], strategy: Strategy) -> Iterator[Step]:
        for age, step in enumerate(steps):
            if age < _VERBATIM_STEPS or step[0].id in self._held:
                yield step
            elif kept := [short for entry in step if (short := strategies.apply(strategy, entry))]:
                yield kept

    def _question(self) -> Entry | None:
        at = last_question(self.memory.recent)
        for step in self.steps.backwards(self.memory.recent[at : at + 1]):
            if step[0].role == "user":
                return step[0]
        return None

    def _squeezed(self, step: Step, room: int) -> Step:
        call, *results = map(self.counter.cost, step)
        share = _fair_share(results, max(room - call, 0))
        return self._shortened(step, min(share, self.limits.result_tokens))

    def _shortened(self, step: Step, most: int) -> Step:
        return [step[0], *(self.counter.shortened(result, most) for result in step[1:])]

    def _hold_marked(self, message_id: int, tokens: int, messages: int) -> None:
        memory = self.memory
        around = step_around(memory.recent, message_id) or step_around(memory.older, message_id)
        for step in self.steps.backwards(around):
            self._hold(self._shortened(step, self.limits.result_tokens), tokens, messages)

    def _hold(self, step: Step, tokens: int, messages: int) -> bool:
        """Take a step if the totals stay within these bounds."""
        if step[0].id in self._held:
            return True
        totals = self._tokens + sum(map(self.counter.cost, step)), self._messages + len(step)
        if totals[0] > tokens or totals[1] > messages:
            return False
        self._held[step[0].id] = step
        self._tokens, self._messages = totals
        return True


def _last_id(step: Step) -> int:
    """A result that only stands in for one has no id."""
    return max([entry.id for entry in step])


def _fair_share(costs: list[int], room: int) -> int:
    """The most that each may cost if all are to fit. What a small one leaves goes to the rest."""
    for served, cost in enumerate(sorted(costs)):
        if cost > (share := room // (len(costs) - served)):
            return share
        room -= cost
    return maxsize
