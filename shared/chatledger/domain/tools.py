"""Pairing tool calls with their results.

Call ids repeat inside real conversations, so a result belongs to the assistant message just
before it, and to no earlier one.
"""

from collections.abc import Iterator, Sequence

from chatledger.domain.messages import says_something
from chatledger.domain.state import Entry
from chatledger.domain.values import Json

Part = Entry | Json
"""A message of a request: one that is stored, or one made for the request."""


def awaited_calls(entries: Sequence[Entry]) -> list[Json]:
    """The tool calls at the end of `entries` that have no result yet."""
    step = next(steps_backwards(entries), None)
    return _pair(step)[1] if step else []


def steps_backwards(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """Each message together with the tool results that follow it, newest first."""
    end = len(entries)
    for start in range(end - 1, -1, -1):
        if entries[start].role != "tool":
            yield entries[start:end]
            end = start


def valid_parts(step: Sequence[Entry]) -> Sequence[Part]:
    """What a provider accepts of a step: no call or result alone, and no empty answer."""
    first = step[0]
    if first.role != "assistant":
        return step[:1]
    results, unanswered = _pair(step)
    if not unanswered:
        return [first, *results] if says_something(first.sent) else []
    calls = [call for call in first.sent["tool_calls"] if not any(call is c for c in unanswered)]
    message = {name: value for name, value in first.sent.items() if name != "tool_calls"}
    if calls:
        message["tool_calls"] = calls
    return [message, *results] if says_something(message) else []


def _pair(step: Sequence[Entry]) -> tuple[list[Entry], list[Json]]:
    """The results that answer a call of the step's first message, and the calls left over."""
    first = step[0]
    unanswered = list(first.sent.get("tool_calls") or ()) if first.role == "assistant" else []
    results = []
    for entry in step[1:]:
        ids = [call.get("id") for call in unanswered]
        if (call_id := entry.message.get("tool_call_id")) in ids:
            del unanswered[ids.index(call_id)]
            results.append(entry)
    return results, unanswered
