"""Assembling a model's request: instructions, summary, window and quotations, within one budget."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from sys import maxsize
from typing import NamedTuple

from msgspec import Struct, field

from chatledger.domain.alignment import normalise_entry, normalise_message
from chatledger.domain.attachments import detached
from chatledger.domain.events import RequestSource
from chatledger.domain.memory import as_seen_by, step_around, undeleted
from chatledger.domain.messages import has_content, text_of
from chatledger.domain.placement import count_leading
from chatledger.domain.projects import DEFAULT_TOKENS, Project
from chatledger.domain.prompt.quotes import Quote, as_sent_back, quotations_among, quoting
from chatledger.domain.prompt.requests import LeftOut, Request, recognise, repeated_run
from chatledger.domain.prompt.shape import OWN, ModelTarget, arrange, fit, media_apart
from chatledger.domain.prompt.strategies import Strategy
from chatledger.domain.prompt.token_counter import TokenCounter
from chatledger.domain.prompt.tool_pairing import Steps, last_question
from chatledger.domain.prompt.window_budget import WindowLimits, WindowSelection, WindowSelector
from chatledger.domain.prompt.wire import (
    as_given,
    as_items,
    as_part,
    window_as_items,
    with_respellings,
)
from chatledger.domain.state import Conversation, Entry, ResentMessage, Summary, SyntheticMessage
from chatledger.domain.values import Json, canonical, encode
from chatledger.domain.wire.kept import parsed
from chatledger.errors import MissingVariable, OverBudget

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][\w.-]*)\s*\}\}")


_REASONING_MODEL = re.compile(r"deepseek/|[^/]*/deepseek-(chat|reasoner|v[4-9])")
"""DeepSeek's own API, which wants reasoning even on the answers of other models."""


class Budget(NamedTuple):
    """The tokens of a whole request, and the name of the limit that sets them.

    A budget that `cuts` shortens tool results to fit. A request past `ceiling` is refused.
    """

    tokens: int
    name: str = "max_tokens"
    cuts: bool = False
    ceiling: int = maxsize


class PromptBuilder(Struct, frozen=True):
    """Everything that goes into a request besides the conversation itself."""

    project: Project = field(default_factory=Project)
    source: RequestSource = "handed_over"
    params: Json = {}
    variables: Json = {}
    system_prompt: str | None = None
    """Takes the place of the project's, and is not a template."""
    quotes: Sequence[Quote] = ()
    counter: TokenCounter = TokenCounter()
    strategy: Strategy | None = None
    untrusted: bool = False
    """Whether the caller is untrusted, for whom even the default budget is hard."""
    api: str | None = None
    """The API in whose shape it is sent, unless that is chat completions."""
    translated: bool = False
    """Whether the ledger has made its messages from another API's, and so must shape them."""

    @property
    def target(self) -> str:
        """Whom the request is for, as `provider/model`."""
        model = str(self.params.get("model") or "")[:256].replace("\0", "")
        provider = self.project.provider_for(model) or "" if self.source == "sent" else OWN
        return f"{provider}/{model}"

    @property
    def scope(self) -> str:
        """What a refusal's lesson holds for: the target, and the room kept for an answer."""
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        most = next((n for n in map(self.params.get, names) if type(n) is int), None)
        return f"{self.target} {most}" if most else self.target

    def budget(self, state: Conversation) -> Budget:
        """The project's budget, or a lower one learned when the provider refused a request."""
        given = self.project.memory.max_tokens
        hard = self.untrusted if given == "auto" else given is not None
        tokens = DEFAULT_TOKENS if given == "auto" else given or maxsize
        ceiling = tokens if hard else maxsize
        if state.limit and state.limit[0] == self.scope and state.limit[1] < tokens:
            return Budget(state.limit[1], "context", cuts=True, ceiling=ceiling)
        return Budget(tokens, cuts=hard, ceiling=ceiling)

    def leading(self, state: Conversation) -> list[Entry]:
        """The instructions, which every request begins with."""
        text = self.system_prompt
        if text is None and self.project.system_prompt:
            text = render(self.project.system_prompt, state.slots | self.variables)
        given = [SyntheticMessage(0, 0, {"role": "system", "content": text})] if text else []
        stored = undeleted(state.memory, state.memory.preamble)
        return [fit(entry, ModelTarget()) for entry in (*given, *stored)]

    def assemble(self, state: Conversation) -> Request:
        """The request that a model would get in `state`."""
        if state.memory.refusers and self.source == "sent":
            state = as_seen_by(state, self.scope)
        budget, spare = self.budget(state), 0
        while True:  # Shaping may add a few words, for which the window must then make room.
            request = self._assemble(state, budget, spare)
            if (over := (request.tokens or 0) - budget.ceiling) <= 0:
                return request
            spare += over

    def repeated(self, state: Conversation, history: Sequence[ResentMessage]) -> range:
        """The places at which a client's history repeats the prefix of its request before."""
        if self.translated or state.prefix is None:
            return range(0)
        parts = [as_part(each, self.api) for each in history]
        return repeated_run(state, parts, count_leading(history))

    def as_given(
        self, state: Conversation, history: Sequence[ResentMessage], attachments: dict[str, str]
    ) -> Request:
        """The request that holds a client's own history, by reference where it is stored."""
        api, target, stored = self.api, ModelTarget(self.target), state.memory.entries
        messages = [each.message for each in history]
        if self.translated:
            target = self._target(state)
            parts = self._shaped(stored, detached(messages, attachments), target)
            return Request(self.source, self.params, parts, target=target, is_resent=True)
        known = [as_items(entry, api, target) for entry in stored] if api else stored

        def recognised(some: Sequence[ResentMessage]) -> Iterable[Entry]:
            parts = recognise(known, [as_given(each, api) for each in some], attachments)
            return with_respellings(state, parts, some) if api else parts

        run = self.repeated(state, history)
        parts = [
            *recognised(history[: run.start]),
            *(as_part(each, api) for each in history[run.start : run.stop]),
            *recognised(history[run.stop :]),
        ]
        for at in quotations_among(messages):
            parts[at] = as_sent_back(messages[at])
        return Request(self.source, self.params, parts, target=target, api=api, is_resent=True)

    def in_wire_format(
        self, state: Conversation, parts: list[Entry], target: ModelTarget
    ) -> list[Entry]:
        """Arranged messages as `api` takes them. There, the caller's system prompt is a param."""
        if self.api is None:
            return parts
        in_params = bool((self.system_prompt or "").strip())
        return list(window_as_items(state, parts, self.api, target))[in_params:]

    def _shaped(
        self, stored: Sequence[Entry], history: Sequence[Json], target: ModelTarget
    ) -> list[Entry]:
        """A stored answer stands for the client's copy, which lacks its reasoning's signatures."""
        alike: dict[object, list[Entry]] = {}
        for entry in reversed(stored):
            alike.setdefault((normalise_entry(entry), _details(entry.message)), []).append(entry)
        window: list[Entry] = [
            SyntheticMessage(0, 0, {"role": "system", "content": self.system_prompt})
        ]
        quotations = quotations_among(history)
        for at, message in enumerate(history):
            found = alike.get((normalise_message(message), _details(message)))
            entry = found.pop() if found else SyntheticMessage(0, 0, message)
            entry = as_sent_back(message) if at in quotations else entry
            if entry.role != "assistant" or has_content(fit(entry, target).sent):
                window.append(entry)
        return arrange(media_apart(fit(each, target) for each in window), target, asking=False)

    def _assemble(self, state: Conversation, budget: Budget, spare: int) -> Request:
        memory, cost = state.memory, self.counter.cost
        target, leading = self._target(state), self.leading(state)
        framing = self.counter.params_cost(self.params)
        fixed = framing + sum(map(cost, leading)) + spare
        if fixed > budget.ceiling:
            raise _over_budget(state, "the system prompt and tools", fixed, budget)
        summary = memory.summary if self.project.memory.summarising else None
        steps, limits = Steps(memory, target), self._limits(state, budget, fixed, summary)
        selector = WindowSelector(memory, steps, limits, self.counter, self.strategy)
        if not selector.hold_newest() and (state.running or memory.recent[-1].role == "user"):
            newest = next(steps.backwards(memory.recent))
            if (needed := fixed + sum(map(cost, newest))) > budget.ceiling:
                what = "the newest message and the system prompt"
                raise _over_budget(state, what, needed, budget)
            selector.hold_whole(newest[0].id - 1)  # It is for the provider to say.
        selector.hold_pins()
        if summary and selector.reserve(summary.entry):
            leading.append(summary.entry)
        quotes = self._quoted(limits.tokens // 4)
        quoted = quotes if quotes and selector.reserve(quotes) else None
        selection = selector.finish()
        window = [*leading, *selection.entries]
        if quoted:  # As late as possible, so that all before it can come from the provider's cache.
            window.insert(len(leading) + last_question(selection.entries), quoted)
        asking = bool(state.running and memory.recent and memory.recent[-1].role != "assistant")
        parts = arrange(media_apart(window) if self.translated else window, target, asking=asking)
        evicted = selection.limit == "max_tokens"
        return Request(
            self.source,
            self.params,
            self.in_wire_format(state, parts, target),
            tokens=framing + sum(map(cost, parts)),
            anchor=(min(selection.start, state.last_id), budget.tokens) if evicted else None,
            target=target,
            api=self.api,
            window=selection.entries,
            left_out=list(_left_out(state, selection, budget, summary, limits)),
        )

    def _target(self, state: Conversation) -> ModelTarget:
        name, tools = self.target, self.params.get("tools")
        thinks = name == state.reasoning_target or _REASONING_MODEL.match(name)
        uses_tools = thinks and (tools or any(e.role == "tool" for e in state.memory.recent))
        return ModelTarget(name, bool(uses_tools))

    def _limits(
        self, state: Conversation, budget: Budget, fixed: int, summary: Summary | None
    ) -> WindowLimits:
        policy, memory, room = self.project.memory, state.memory, budget.tokens - fixed
        anchored_at = memory.anchor[0] if memory.anchor and memory.anchor[1] == budget.tokens else 0
        summarised = summary.through if summary else 0
        own_after = current = state.running.base if state.running else maxsize
        if memory.recent and not policy.max_messages:  # A tool loop may span many turns.
            current = min(current, memory.recent[last_question(memory.recent)].id - 1)
        return WindowLimits(
            tokens=room,
            messages=policy.max_messages or maxsize,
            turns=policy.max_turns or maxsize,
            result_tokens=room // 2 if budget.cuts else maxsize,
            first_id=max(anchored_at, summarised + 1),
            own_after=own_after,
            whole_after=maxsize if budget.cuts else max(current, summarised),
            in_blocks=state.running is not None,
        )

    def _quoted(self, room: int) -> SyntheticMessage | None:
        """As many of the quotations as fit, best first."""
        for count in range(len(self.quotes), 0, -1):
            if self.counter.cost(message := quoting(self.quotes[:count])) <= room:
                return message
        return None


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill in every variable. A value that is not text is written as JSON."""
    if missing := [name for name in _VARIABLE.findall(template) if name not in values]:
        names = ", ".join(dict.fromkeys(missing))
        raise MissingVariable(
            f"the system prompt needs {names}: give it in `variables` or in state"
        )
    return _VARIABLE.sub(lambda found: _as_text(values[found[1]]), template)


def without_variables(template: str) -> str:
    """The text that every rendering holds."""
    return _VARIABLE.sub("", template)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _details(message: Json) -> object:
    """What tells apart two messages that normalise alike, and that a model must get as it is."""
    if message["role"] == "user":
        return text_of(message).strip()
    functions = (call.get("function") for call in message.get("tool_calls") or ())
    return tuple(canonical(parsed(f.get("arguments"))) for f in functions if type(f) is dict)


def _left_out(
    state: Conversation,
    selection: WindowSelection,
    budget: Budget,
    summary: Summary | None,
    limits: WindowLimits,
) -> Iterator[LeftOut]:
    """The runs of remembered messages that a window lacks, each with the reason."""
    memory, start = state.memory, selection.start
    first = max([memory.cleared_through, *(entry.id for entry in memory.preamble)]) + 1
    summarised = summary.through if summary else 0
    limit = selection.limit or ("max_tokens" if limits.first_id > summarised + 1 else None)
    reason = budget.name if limit == "max_tokens" else limit or (memory.truncated and "capacity")
    entries = selection.entries if reason or summarised else ()
    ends = [(entry.parent, entry.id) for entry in entries if 0 < entry.id < start]
    ends.append(next(((e.parent, e.id) for e in entries if e.id == start), (state.head, 0)))
    for last, kept in ends:
        if first <= min(last, summarised):
            yield {"first": first, "last": min(last, summarised), "reason": "summary"}
        if reason and max(first, summarised + 1) <= last:
            yield {"first": max(first, summarised + 1), "last": last, "reason": reason}
        first = kept + 1
    for number, why in memory.withdrawn.items():
        if why != "media_refused" and step_around(memory.recent, number):
            yield {"first": number, "last": number, "reason": why}


def _over_budget(state: Conversation, what: str, needed: int, budget: Budget) -> OverBudget:
    return OverBudget(
        f"in {state.id}, {what} take about {needed:,} tokens, and the budget is "
        f"{budget.ceiling:,}: send less, or raise the project's memory.max_tokens"
    )
