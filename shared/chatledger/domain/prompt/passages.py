"""Passages: the stretches of a window that are kept from turn to turn.

Most of a long window is what it was a turn ago. So the branch is cut into short segments, and the
inside of each that needs no arranging is worked out once, and then stands for all its messages.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from chatledger.domain.memory import index_of
from chatledger.domain.prompt.shape import AdaptedMessage, arrange
from chatledger.domain.prompt.tool_pairing import Step, Steps
from chatledger.domain.state import Entry, Passage

SPAN = 32
"""A segment holds the steps whose ids have one quotient by this."""


def spread(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with its messages in the place of each passage."""
    return [each for e in entries for each in (e.members if type(e) is Passage else (e,))]


def steps_with_passages(steps: Steps, entries: Sequence[Entry], apart: list[int]) -> Iterator[Step]:
    """`steps.backwards`, with passages. None is near a message in `apart`, which is sorted."""
    if not entries:
        return
    unread = end = _segment_start(entries, len(entries))
    yield from steps.backwards(entries[end:])
    while end:
        start = _segment_start(entries, end)
        first, last = entries[start].id, entries[end - 1].id
        is_clear = bisect_left(apart, first) == bisect_left(apart, last + 1)
        if is_clear and (found := _passage(steps, entries, start, end)):
            before, passage = found
            yield from steps.backwards(entries[start + before + len(passage.members) : unread])
            yield (passage,)
            unread = start + before
        end = start
    yield from steps.backwards(entries[:unread])


def _segment_start(entries: Sequence[Entry], end: int) -> int:
    start = index_of(entries, entries[end - 1].id // SPAN * SPAN)
    while start and entries[start].role == "tool":
        start -= 1
    return start


def _passage(
    steps: Steps, entries: Sequence[Entry], start: int, end: int
) -> tuple[int, Passage] | None:
    """A segment's passage, and how many messages come before it.

    The last message keeps it, since all that is before a message never changes.
    """
    memo, key, first = entries[end - 1].memo, (Passage, steps.target), entries[start].id
    if key not in memo or memo[key][0] != first:
        memo[key] = first, _inside(steps, entries[start:end])
    found: tuple[int, Passage] | None = memo[key][1]
    return found


def _inside(steps: Steps, segment: Sequence[Entry]) -> tuple[int, Passage] | None:
    """The first and last steps stay outside, where they can be joined with their neighbours."""
    in_order = list(steps.backwards(segment))[::-1]
    shown = list(chain.from_iterable(in_order))
    is_plain = (
        [each.id for each in shown] == [each.id for each in segment]
        and all(type(each) in (Entry, AdaptedMessage) for each in shown)
        and arrange(shown, steps.target, asking=False)[-len(shown) :] == shown
        and shown[0].role != "system"
        and not (steps.target.needs_unique_ids and any(each.role == "tool" for each in shown))
    )
    if not is_plain or not (members := tuple(chain.from_iterable(in_order[1:-1]))):
        return None
    return len(in_order[0]), Passage(members[0].id, members[0].parent, {}, members=members)
