"""Choosing the messages that fit: a pure function of memory and limits.

In order of their claim: the newest step, the question, pins, important messages, and then the
latest steps without a gap. The result is always in the conversation's own order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from sys import maxsize
from typing import NamedTuple

from chatledger.domain import strategies
from chatledger.domain.meter import Meter
from chatledger.domain.state import Entry, Memory
from chatledger.domain.strategies import Strategy
from chatledger.domain.tools import Step, index_of, step_around, steps_backwards

_VERBATIM_STEPS = 4


@dataclass(frozen=True, slots=True)
class Limits:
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
    in_blocks: bool = False
    """On overflow, give up half the room, so that the next requests can all start alike."""


class Selection(NamedTuple):
    """`start` is the first message of the unbroken run at the end, if `tokens` cut that short."""

    entries: list[Entry]
    tokens: int
    start: int | None


@dataclass(slots=True)
class Selector:
    """One choice in the making."""

    memory: Memory
    limits: Limits
    meter: Meter
    strategy: Strategy | None = None
    _held: dict[int, Step] = field(default_factory=dict)
    _tokens: int = 0
    _messages: int = 0

    def hold_newest(self) -> bool:
        """Take the newest step, its results cut as short as need be. False if it cannot fit."""
        step = next(steps_backwards(self.memory.recent), None)
        if step is None or step[0].id < self.limits.first_id:
            return True
        if len(step) > self.limits.messages and step[-1].id <= self.limits.own_after:
            return True  # It is over the message limit, which is no error: it is left out.
        room, question = self.limits.tokens, self._question()
        if question is not None and question is not step[0]:
            room -= min(self.meter.cost(question), room // 2)
        if self._hold(self._squeezed(step, room), self.limits.tokens, maxsize):
            return True
        if len(step) == 1:
            return False
        step = [self.meter.shortened(step[0], room // 2), *step[1:]]  # The call is too long too.
        return self._hold(self._squeezed(step, room), self.limits.tokens, maxsize)

    def hold_pins(self) -> None:
        """Take the question that is being answered, and the pins, latest first."""
        question = self._question()
        if question is not None and self._is_answering():
            self._hold((question,), self.limits.tokens, maxsize)
        for pin in reversed(self.memory.pins):
            self._hold_marked(pin, self.limits.tokens, self.limits.messages)

    def reserve(self, entry: Entry) -> bool:
        """Set room aside for a message that is not the conversation's own, if there is any."""
        fits = self._tokens + self.meter.cost(entry) <= self.limits.tokens
        self._tokens += self.meter.cost(entry) if fits else 0
        return fits

    def finish(self) -> Selection:
        """Take important messages, in up to half of what is left, and then the latest steps."""
        limits = self.limits
        half = (self._tokens + limits.tokens) // 2, (self._messages + limits.messages + 1) // 2
        for _, message_id in self.memory.important:
            self._hold_marked(message_id, *half)
        recent = self.memory.recent[index_of(self.memory.recent, limits.first_id) :]
        run, overflowed = self._run(steps_backwards(recent))
        if self.strategy and (overflowed or self.memory.anchor):
            run, overflowed = self._run(self._compressed(steps_backwards(recent), self.strategy))
        if overflowed:
            run = self._evicted(run)
        entries = [entry for step, _ in reversed(run) for entry in step]
        start = (entries[0].id if entries else maxsize) if overflowed else None
        apart = [step for first, step in self._held.items() if not entries or first < entries[0].id]
        if apart:
            entries[:0] = sorted(chain.from_iterable(apart), key=attrgetter("id"))
        return Selection(entries, run[-1][1] if run else self._tokens, start)

    def _run(self, steps: Iterator[Step]) -> tuple[list[tuple[Step, int]], bool]:
        """The steps that fit, each with the tokens used so far; and whether tokens ran out."""
        limits, held, cost = self.limits, self._held, self.meter.cost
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
                too_many = turns >= limits.turns or (added and messages > limits.messages)
                if too_many and step[-1].id <= limits.own_after:
                    break
                turns += first.role == "user"
            if tokens > limits.tokens:
                return run, True
            run.append((step, tokens))
        return run, False

    def _evicted(self, run: list[tuple[Step, int]]) -> list[tuple[Step, int]]:
        """A run that overflowed, cut so that it starts with a question where it can."""
        room = self.limits.tokens
        if self.limits.in_blocks:
            room = (room + self._tokens) // 2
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
        return next((entry for entry in reversed(self.memory.recent) if entry.role == "user"), None)

    def _is_answering(self) -> bool:
        """A turn runs; or a caller is in a tool loop of its own, and did not ask for the last N."""
        in_tool_loop = self.memory.recent[-1].role == "tool" and self.limits.messages == maxsize
        return self.limits.own_after < maxsize or in_tool_loop

    def _squeezed(self, step: Step, room: int) -> Step:
        call, *results = map(self.meter.cost, step)
        share = _fair_share(results, max(room - call, 0))
        return self._shortened(step, min(share, self.limits.result_tokens))

    def _shortened(self, step: Step, most: int) -> Step:
        return [step[0], *(self.meter.shortened(result, most) for result in step[1:])]

    def _hold_marked(self, message_id: int, tokens: int, messages: int) -> None:
        memory = self.memory
        around = step_around(memory.recent, message_id) or step_around(memory.older, message_id)
        for step in steps_backwards(around):
            self._hold(self._shortened(step, self.limits.result_tokens), tokens, messages)

    def _hold(self, step: Step, tokens: int, messages: int) -> bool:
        """Take a step if the totals stay within these bounds."""
        if step[0].id in self._held:
            return True
        totals = self._tokens + sum(map(self.meter.cost, step)), self._messages + len(step)
        if totals[0] > tokens or totals[1] > messages:
            return False
        self._held[step[0].id] = step
        self._tokens, self._messages = totals
        return True


def _fair_share(costs: list[int], room: int) -> int:
    """The most that each may cost if all are to fit. What a small one leaves goes to the rest."""
    for served, cost in enumerate(sorted(costs)):
        if cost > (share := room // (len(costs) - served)):
            return share
        room -= cost
    return maxsize
