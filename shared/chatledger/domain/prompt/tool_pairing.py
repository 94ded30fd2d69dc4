"""Steps: a message together with the tool results that answer it. A window takes whole steps.

Call ids repeat inside real conversations, so a result answers the nearest open call before it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chatledger.domain.memory import step_around
from chatledger.domain.messages import described, has_content
from chatledger.domain.prompt.shape import ModelTarget, fit
from chatledger.domain.state import Entry, Memory, ShortenedMessage, SyntheticMessage
from chatledger.domain.values import Json

Step = Sequence[Entry]

NO_RESULT = "[No result has come for this call yet. It may be running, or awaiting approval.]"
_REFUSED_RESULT = "[This result is left out, because the model's provider refused it.]"


def awaited_calls(entries: Sequence[Entry]) -> list[Json]:
    """The tool calls at the end of `entries` that have no result yet."""
    if not entries or entries[-1].stands_alone:
        return []
    return open_calls(step_around(entries, entries[-1].id))


def open_calls(entries: Sequence[Entry]) -> list[Json]:
    """The tool calls that have no result, whatever has been said since."""
    return [call.entry.sent["tool_calls"][call.number] for call in _pair(entries)[1]]


def is_awaited(memory: Memory, call_id: object) -> bool:
    """Whether a result with this id would answer a call."""
    if any(call.get("id") == call_id for call in awaited_calls(memory.recent)):
        return True
    return any(call.get("id") == call_id for call in open_calls(memory.entries))


def last_question(entries: Sequence[Entry]) -> int:
    """Where the latest exchange begins: at its user message, or else at the start."""
    at = len(entries) - 1
    while at > 0 and entries[at].role != "user":
        at -= 1
    return max(at, 0)


class _PendingCall(NamedTuple):
    entry: Entry
    number: int


class Steps:
    """Memory as steps that a provider accepts: each call has a result, and each result a call.

    A call that is still open gets a result which says so. One whose result came after other
    messages moves down to that result. A result with no call, as in an import, is given one.
    """

    def __init__(self, memory: Memory, target: ModelTarget) -> None:
        self._memory = memory
        self._target = target
        self._pairs: tuple[dict[int, _PendingCall], list[_PendingCall]] | None = None

    def backwards(self, entries: Sequence[Entry]) -> Iterator[Step]:
        """The steps of some of memory's messages, newest first."""
        target, withdrawn = self._target, self._memory.withdrawn
        results: list[Entry] = []
        for entry in reversed(entries):
            if entry.role == "tool":
                results.append(entry)
            elif entry.stands_alone and not results and entry.id not in withdrawn:
                if (fitted := fit(entry, target)).stands_alone:
                    yield (fitted,)
            else:
                yield from self._with_tools(entry, results[::-1])
                results = []
        if results:
            yield from self._with_tools(None, results[::-1])

    def _with_tools(self, first: Entry | None, results: list[Entry]) -> Iterator[Step]:
        calls = first.sent.get("tool_calls") or () if first and first.role == "assistant" else ()
        answered = [result.message.get("tool_call_id") for result in results]
        if first and [call["id"] for call in calls] == answered:  # The usual case, and a hot one.
            if (shown := self._shown(first)) and has_content(shown.sent):
                yield [shown, *filter(None, map(self._shown, results))]
            return
        self._pairs = self._pairs or _pair(self._memory.entries)
        calls_of, still_open = self._pairs
        paired = [(calls_of[result.id], result) for result in results if result.id in calls_of]
        for result in reversed(results):
            if (call := calls_of.get(result.id)) is None:
                yield [fit(_call_for(result), self._target), self._shown(result) or result]
            elif call.entry is not first and (moved := self._shown(call.entry)):
                alone = _with_calls(moved, [call.number]).sent | {"content": None}
                yield [
                    SyntheticMessage(result.id, result.parent, alone),
                    self._shown(result) or result,
                ]
        if first is None or (shown := self._shown(first)) is None:
            return
        here = {call.number: self._shown(result) for call, result in paired if call.entry is first}
        for call in still_open:
            if call.entry is first:
                waiting = {"role": "tool", "content": NO_RESULT}
                call_id = shown.sent["tool_calls"][call.number]["id"]
                here[call.number] = SyntheticMessage(0, 0, waiting | {"tool_call_id": call_id})
        if has_content((shown := _with_calls(shown, sorted(here))).sent):
            yield [shown, *filter(None, here.values())]

    def _shown(self, entry: Entry) -> Entry | None:
        fitted = fit(entry, self._target)
        match self._memory.withdrawn.get(entry.id):
            case None:
                return fitted
            case "media_refused":
                content = described(fitted.sent, "left out, as the model cannot take it")
            case _ if entry.role == "tool":
                content = _REFUSED_RESULT
            case _:
                return None
        return ShortenedMessage(entry.id, entry.parent, fitted.sent | {"content": content})


def _call_for(result: Entry) -> SyntheticMessage:
    function = {"name": result.message.get("name") or "unknown_tool", "arguments": "{}"}
    call = {"id": result.message.get("tool_call_id") or "", "function": function}
    return SyntheticMessage(result.id, result.parent, {"role": "assistant", "tool_calls": [call]})


def _with_calls(entry: Entry, numbers: list[int]) -> Entry:
    calls = entry.sent.get("tool_calls") or []
    if len(numbers) == len(calls):
        return entry
    message = {name: value for name, value in entry.sent.items() if name != "tool_calls"}
    if numbers:
        message["tool_calls"] = [calls[number] for number in numbers]
    return SyntheticMessage(entry.id, entry.parent, message)


def _pair(entries: Sequence[Entry]) -> tuple[dict[int, _PendingCall], list[_PendingCall]]:
    """The call that each result answers, by the result's id, and the calls left over."""
    answered: dict[int, _PendingCall] = {}
    waiting: dict[object, list[_PendingCall]] = {}
    for entry in entries:
        if entry.role == "assistant":
            for number, call in reversed(list(enumerate(entry.sent.get("tool_calls") or ()))):
                waiting.setdefault(call.get("id"), []).append(_PendingCall(entry, number))
        elif entry.role == "tool" and (calls := waiting.get(entry.message.get("tool_call_id"))):
            answered[entry.id] = calls.pop()
    left = [call for calls in waiting.values() for call in calls]
    return answered, sorted(left, key=lambda call: (call.entry.id, call.number))
