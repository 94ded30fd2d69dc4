"""How a conversation's memory grows, and what bounds it."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from operator import attrgetter

from msgspec.structs import replace

from chatledger.domain.messages import INSTRUCTION_ROLES
from chatledger.domain.state import Conversation, Entry, Memory

MAX_PREAMBLE = 64
MAX_RECENT = 1024
MIN_RECENT = 512
"""Memory always holds this many of the latest messages, unless they pass `MAX_RECENT_BYTES`."""
MAX_RECENT_BYTES = 96 * 2**20
MAX_PINS = 64
MAX_IMPORTANT = 64

_EVICTED_AT_ONCE = 256
_IMPORTANT_FROM = 0.5
_ID = attrgetter("id")


def remember(memory: Memory, entry: Entry) -> Memory:
    """Add the newest message, and let the oldest go if memory is full."""
    leads = not memory.recent and not memory.truncated and entry.role in INSTRUCTION_ROLES
    if leads and len(memory.preamble) < MAX_PREAMBLE:
        return replace(memory, preamble=(*memory.preamble, entry))
    memory = replace(memory, recent=(*memory.recent, entry), size=memory.size + entry.size)
    has_room = len(memory.recent) <= MAX_RECENT and memory.size <= MAX_RECENT_BYTES
    return memory if has_room else _evict(memory)


def apply_pin_and_importance(memory: Memory, entry: Entry) -> Memory:
    """Honour `pinned` and `importance` in a new message's metadata."""
    if not isinstance(metadata := entry.message.get("metadata"), dict):
        return memory
    if metadata.get("pinned") is True and len(memory.pins) < MAX_PINS:
        return replace(memory, pins=(*memory.pins, entry.id))
    importance = metadata.get("importance")
    if isinstance(importance, int | float) and _IMPORTANT_FROM <= importance < 2**32:
        ranked = sorted([*memory.important, (float(importance), entry.id)], reverse=True)
        return replace(memory, important=tuple(ranked[:MAX_IMPORTANT]))
    return memory


def with_pin(state: Conversation, message_id: int, *, pinned: bool) -> Memory:
    """Pin or unpin a message. One that has fallen out of memory is fetched back."""
    pins = {*state.memory.pins, message_id} if pinned else set(state.memory.pins) - {message_id}
    memory = replace(state.memory, pins=tuple(sorted(pins)))
    if pinned and memory.truncated and not step_around(memory.entries, message_id):
        return _refolded(replace(state, memory=memory), state.head)
    return memory


def with_withdrawn(
    memory: Memory,
    ids: Collection[int],
    reason: str | None,
    target: str | None = None,
    until: datetime | None = None,
) -> Memory:
    """Keep messages from `target` or every model, or with no `reason`, give them back.

    Id 0 is the summary, which is dropped, so that its messages come back. A deletion is final,
    and also drops a summary that tells of the message.
    """
    if reason and 0 in ids:
        memory, ids = replace(memory, summary=None, anchor=None), set(ids) - {0}
    summary = memory.summary
    if reason == "deleted" and summary and any(summary.first <= n <= summary.reach for n in ids):
        summary = None
    withdrawn = {number: why for number, why in memory.withdrawn.items() if number not in ids}
    withdrawn |= (dict.fromkeys(ids, reason) if reason else {}) | deletions(memory)
    old = set(sorted(withdrawn)[:-MAX_RECENT])
    withdrawn = {n: why for n, why in sorted(withdrawn.items()) if why == "deleted" or n not in old}
    # They may be what pushed older messages out, and those now have room again.
    anchor = memory.anchor if reason in (None, "retried") else None
    kept, added = withdrawn.keys() - set(ids), [n for n in ids if withdrawn.get(n) == reason]
    refusers = {n: by for n, by in memory.refusers.items() if n in kept}
    times = {n: time for n, time in memory.withdrawn_until.items() if n in kept}
    return replace(
        memory,
        withdrawn=withdrawn,
        refusers=refusers | (dict.fromkeys(added, target) if target else {}),
        withdrawn_until=times | (dict.fromkeys(added, until) if until else {}),
        summary=summary,
        anchor=anchor,
    )


def as_seen_by(state: Conversation, target: str) -> Conversation:
    """The state in which the messages that only other models have refused are back."""
    memory = state.memory
    kept = {
        n: why for n, why in memory.withdrawn.items() if memory.refusers.get(n, target) == target
    }
    return replace(state, memory=replace(memory, withdrawn=kept))


def deletions(memory: Memory) -> dict[int, str]:
    """The part of `withdrawn` that a user has deleted."""
    return {number: why for number, why in memory.withdrawn.items() if why == "deleted"}


def undeleted(memory: Memory, entries: Iterable[Entry]) -> list[Entry]:
    """Those of the entries that no user has deleted."""
    return [entry for entry in entries if memory.withdrawn.get(entry.id) != "deleted"]


def forget(state: Conversation) -> Memory:
    """A memory that holds none of the messages so far."""
    return Memory(cleared_through=state.last_id, withdrawn=deletions(state.memory))


def memory_at(state: Conversation, head: int) -> Memory:
    """The memory of the branch that ends at message `head`."""
    memory = state.memory
    kept = tuple(entry for entry in memory.recent if entry.id <= head)
    if not (kept and kept[-1].id == head and (len(kept) >= MIN_RECENT or not memory.truncated)):
        return _refolded(state, head)
    summary = memory.summary if memory.summary and memory.summary.reach <= head else None
    anchor = memory.anchor if memory.anchor and memory.anchor[0] <= head else None
    return replace(memory, recent=kept, size=_size(kept), summary=summary, anchor=anchor)


def index_of(entries: Sequence[Entry], message_id: int) -> int:
    """Where this id is, or would be. Ids rise along a branch."""
    return bisect_left(entries, message_id, key=_ID)


def step_around(entries: Sequence[Entry], message_id: int) -> Sequence[Entry]:
    """A message with the tool call and results that it belongs with, if it is in `entries`."""
    start = end = index_of(entries, message_id)
    if start == len(entries) or entries[start].id != message_id:
        return ()
    while start and entries[start].role == "tool":
        start -= 1
    while end + 1 < len(entries) and entries[end + 1].role == "tool":
        end += 1
    return entries[start : end + 1]


def _refolded(state: Conversation, head: int) -> Memory:
    old = state.memory
    memory = Memory(
        cleared_through=old.cleared_through,
        pins=old.pins,
        important=old.important,
        withdrawn=old.withdrawn,
        refusers=old.refusers,
        withdrawn_until=old.withdrawn_until,
    )
    for entry in state.path_to(head):
        if entry.id > memory.cleared_through:
            memory = remember(memory, entry)
        if old.summary and old.summary.reach == entry.id:
            memory = replace(memory, summary=old.summary)
        if old.anchor and old.anchor[0] == entry.id:
            memory = replace(memory, anchor=old.anchor)
    return memory


def _evict(memory: Memory) -> Memory:
    """Drop the oldest steps, but for those that are pinned or important."""
    recent = memory.recent
    cut = _EVICTED_AT_ONCE if len(recent) > MAX_RECENT else 0
    size = _size(recent[cut:])
    while size > MAX_RECENT_BYTES:
        size -= recent[cut].size
        cut += 1
    while cut < len(recent) - 1 and recent[cut].role == "tool":
        cut += 1
    old = memory.older + recent[:cut]
    marked = {entry.id for mark in memory.marked for entry in step_around(old, mark)}
    older = tuple(entry for entry in old if entry.id in marked)
    return replace(
        memory, older=older, recent=recent[cut:], size=_size(recent[cut:]), truncated=True
    )


def _size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)
