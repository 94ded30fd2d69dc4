"""How a conversation's memory grows, and what bounds it."""

from collections.abc import Iterable

from msgspec.structs import replace

from chatledger.domain.messages import INSTRUCTION_ROLES
from chatledger.domain.state import Conversation, Entry, Memory

MAX_PREAMBLE = 64
MAX_RECENT = 1024
MIN_RECENT = 512
"""Memory always holds this many of the latest messages, unless they pass `MAX_RECENT_BYTES`."""
MAX_RECENT_BYTES = 96 * 2**20

_EVICTED_AT_ONCE = 256


def remember(memory: Memory, entry: Entry) -> Memory:
    """Add the newest message, and let the oldest go if memory is full."""
    leads = not memory.recent and entry.role in INSTRUCTION_ROLES
    if leads and len(memory.preamble) < MAX_PREAMBLE:
        return replace(memory, preamble=(*memory.preamble, entry))
    recent, size = memory.recent + (entry,), memory.size + entry.size  # noqa: RUF005 (one copy)
    if len(recent) <= MAX_RECENT and size <= MAX_RECENT_BYTES:
        return replace(memory, recent=recent, size=size)
    recent = recent[_EVICTED_AT_ONCE:] if len(recent) > MAX_RECENT else recent
    while _size(recent) > MAX_RECENT_BYTES:
        recent = recent[1:]
    return replace(memory, recent=recent, size=_size(recent), truncated=True)


def forget(state: Conversation) -> Memory:
    """A memory that holds none of the messages so far."""
    return Memory(cleared_through=state.last_id)


def memory_at(state: Conversation, head: int) -> Memory:
    """The memory of the branch that ends at message `head`."""
    memory = state.memory
    kept = tuple(entry for entry in memory.recent if entry.id <= head)
    if kept and kept[-1].id == head and (len(kept) >= MIN_RECENT or not memory.truncated):
        return replace(memory, recent=kept, size=_size(kept))
    memory = Memory(cleared_through=memory.cleared_through)
    for entry in state.path_to(head):
        if entry.id > memory.cleared_through:
            memory = remember(memory, entry)
    return memory


def _size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)
