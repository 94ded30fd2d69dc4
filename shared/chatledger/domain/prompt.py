"""Assembling a model's request: instructions, summary, window and quotations, within one budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from sys import maxsize

from chatledger.domain.events import Source
from chatledger.domain.meter import Meter
from chatledger.domain.projects import Project
from chatledger.domain.quotes import Quote, quoting
from chatledger.domain.requests import Request
from chatledger.domain.state import Conversation, Entry, Made, Summary
from chatledger.domain.strategies import Strategy
from chatledger.domain.template import render
from chatledger.domain.tools import steps_backwards
from chatledger.domain.values import Json
from chatledger.domain.window import Limits, Selector
from chatledger.errors import OverBudget

_SUMMARY_HEADING = "Summary of the earlier part of this conversation:\n"


@dataclass(frozen=True, slots=True)
class Prompt:
    """Everything that goes into a request besides the conversation itself."""

    project: Project = field(default_factory=Project)
    source: Source = "handed_over"
    params: Json = field(default_factory=dict)
    variables: Json = field(default_factory=dict)
    system_prompt: str | None = None
    """Takes the place of the project's, and is not a template."""
    quotes: Sequence[Quote] = ()
    meter: Meter = field(default_factory=Meter)
    strategy: Strategy | None = None

    def assemble(self, state: Conversation) -> Request:
        """The request that a model would get in `state`."""
        policy, memory = self.project.memory, state.memory
        budget = policy.max_tokens or maxsize
        leading = [*self._instructions(state), *memory.preamble]
        fixed = self.meter.params_cost(self.params) + sum(map(self.meter.cost, leading))
        if fixed > budget:
            raise _over_budget(state, "the system prompt and tools", fixed, budget)

        summary = memory.summary if policy.summarising else None
        selector = Selector(
            memory, self._limits(state, budget - fixed, summary), self.meter, self.strategy
        )
        if not selector.hold_newest() and (state.running or memory.recent[-1].role == "user"):
            needed = fixed + sum(map(self.meter.cost, next(steps_backwards(memory.recent))))
            raise _over_budget(state, "the newest message and the system prompt", needed, budget)
        selector.hold_pins()
        if summary and selector.reserve(message := _system(_SUMMARY_HEADING + summary.text)):
            leading.append(message)
        quotes = self._quoted((budget - fixed) // 4)
        quoted = quotes if quotes and selector.reserve(quotes) else None

        entries, tokens, start = selector.finish()
        if quoted:  # As late as possible, so that all before it can come from the provider's cache.
            asked = (at for at in reversed(range(len(entries))) if entries[at].role == "user")
            entries.insert(next(asked, 0), quoted)
        anchor = None if start is None else (min(start, state.last_id), budget)
        return Request(self.source, self.params, leading + entries, fixed + tokens, anchor)

    def _instructions(self, state: Conversation) -> list[Entry]:
        text = self.system_prompt
        if text is None and self.project.system_prompt:
            text = render(self.project.system_prompt, state.slots | self.variables)
        return [_system(text)] if text else []

    def _limits(self, state: Conversation, room: int, summary: Summary | None) -> Limits:
        policy, anchor = self.project.memory, state.memory.anchor
        anchored_at = anchor[0] if anchor and anchor[1] == policy.max_tokens else 0
        return Limits(
            tokens=room,
            messages=policy.max_messages or maxsize,
            turns=policy.max_turns or maxsize,
            result_tokens=room // 2,
            first_id=max(anchored_at, summary.through + 1 if summary else 0),
            own_after=state.running.base if state.running else maxsize,
            in_blocks=state.running is not None,
        )

    def _quoted(self, room: int) -> Made | None:
        """As many of the quotations as fit, best first."""
        for count in range(len(self.quotes), 0, -1):
            if self.meter.cost(message := quoting(self.quotes[:count])) <= room:
                return message
        return None


@lru_cache(maxsize=256)
def _system(text: str) -> Made:
    """Kept, because a prompt is the same for many turns and need be counted and hashed once."""
    return Made(0, 0, {"role": "system", "content": text})


def _over_budget(state: Conversation, what: str, needed: int, budget: int) -> OverBudget:
    return OverBudget(
        f"in {state.id}, {what} take about {needed:,} tokens, and the budget is {budget:,}: "
        "send less, or raise the project's memory.max_tokens"
    )
