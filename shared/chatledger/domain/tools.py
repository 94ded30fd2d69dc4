"""Steps: a message together with the tool results that answer it. A window takes whole steps.

Call ids repeat inside real conversations, so a result belongs to the assistant message just
before it, and to no earlier one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import attrgetter

from chatledger.domain.messages import says_something
from chatledger.domain.state import Entry, Made
from chatledger.domain.values import Json

Step = Sequence[Entry]


def index_of(entries: Sequence[Entry], message_id: int) -> int:
    """Where this id is, or would be. Ids rise along a branch."""
    return bisect_left(entries, message_id, key=attrgetter("id"))


def step_around(entries: Sequence[Entry], message_id: int) -> Step:
    """The step that holds a message, or nothing if the message is not among `entries`."""
    start = end = index_of(entries, message_id)
    if start == len(entries) or entries[start].id != message_id:
        return ()
    while start and entries[start].role == "tool":
        start -= 1
    while end + 1 < len(entries) and entries[end + 1].role == "tool":
        end += 1
    return entries[start : end + 1]


def awaited_calls(entries: Sequence[Entry]) -> list[Json]:
    """The tool calls at the end of `entries` that have no result yet."""
    if not entries or entries[-1].stands_alone:
        return []
    return _pair(step_around(entries, entries[-1].id))[1]


def steps_backwards(entries: Sequence[Entry]) -> Iterator[Step]:
    """The steps that a provider accepts, newest first: no call or result alone, no empty answer."""
    results: list[Entry] = []
    for entry in reversed(entries):
        if entry.stands_alone:
            yield (entry,)
        elif entry.role == "tool":
            results.append(entry)
            continue
        elif step := _valid([entry, *reversed(results)]):
            yield step
        if results:
            results = []


def _valid(step: Step) -> Step:
    first = step[0]
    if len(step) == 2 and first.role == "assistant":  # The usual case, and a hot one.
        asked = first.sent.get("tool_calls") or []
        if len(asked) == 1 and asked[0].get("id") == step[1].message.get("tool_call_id"):
            return step
    results, unanswered = _pair(step)
    if unanswered:
        calls = [
            call for call in first.sent["tool_calls"] if all(call is not c for c in unanswered)
        ]
        message = {name: value for name, value in first.sent.items() if name != "tool_calls"}
        first = Made(first.id, first.parent, message | {"tool_calls": calls} if calls else message)
    return [first, *results] if says_something(first.sent) else []


def _pair(step: Step) -> tuple[list[Entry], list[Json]]:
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
