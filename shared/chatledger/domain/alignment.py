"""Finding what is new in a history that a client sends whole with every request.

Clients trim their history, put a summary in the place of its start, rewrite their system prompt,
and send an answer back in another spelling than they got it in. None of that is a new message.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from chatledger.domain.messages import INSTRUCTION_ROLES, text_of
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json, digest


class Alignment(NamedTuple):
    """The messages to add, and the message to add them under."""

    parent: int
    new: Sequence[Json]


def align(state: Conversation, history: Sequence[Json]) -> Alignment:
    """Prefer to go on from the head, which loses nothing. Else branch where the two diverge."""
    if state.last_id == 0:
        return Alignment(0, history)
    leading = list(takewhile(lambda message: message["role"] in INSTRUCTION_ROLES, history))
    said = history[len(leading) :]
    gists = [gist(message) for message in said]
    if known := _known_up_to_head(state, gists):
        return Alignment(state.head, said[known:])
    parent, known = _longest_match(state.whole_tree(), gists)
    if known:
        return Alignment(parent, said[known:])
    preamble = list(takewhile(lambda e: e.role in INSTRUCTION_ROLES, state.path_to(state.head)))
    return Alignment(preamble[-1].id, said) if preamble else Alignment(0, history)


def beyond_head(state: Conversation, messages: Sequence[Json]) -> Sequence[Json]:
    """`messages`, without those at their start that repeat the end of the active branch."""
    return messages[_known_up_to_head(state, [gist(message) for message in messages]) :]


def gist(message: Json) -> tuple[object, ...]:
    """What a message says, without what clients add, drop or respell when they send it back."""
    content = message.get("content")
    parts = content if isinstance(content, list) else ()
    media = tuple(digest(part.get(part["type"], part)) for part in parts if "text" not in part)
    calls = tuple(call.get("id") for call in message.get("tool_calls") or ())
    text = (text_of(message) or str(message.get("refusal") or "")).strip()
    return message["role"], message.get("tool_call_id"), calls, text, media


def _gist_of(entry: Entry) -> tuple[object, ...]:
    if gist not in entry.memo:
        entry.memo[gist] = gist(entry.message)
    found: tuple[object, ...] = entry.memo[gist]
    return found


def _known_up_to_head(state: Conversation, gists: Sequence[tuple[object, ...]]) -> int:
    """How many of the messages lead up to the head, leaving at least one that is new."""
    recent = state.memory.recent
    for known in range(len(gists) - 1, 0, -1):
        run = 0
        for theirs, ours in zip(gists[known - 1 :: -1], reversed(recent), strict=False):
            # Agents shorten old tool results, which is no reason to store all that follows again.
            width = 2 if run and ours.role == "tool" else None
            if theirs[:width] != _gist_of(ours)[:width]:
                break
            run += 1
        whole = run == known or (run == len(recent) and state.memory.truncated)
        if whole or _is_abridged(run, known, len(recent)):
            return known
    return 0


def _longest_match(tree: Sequence[Entry], gists: Sequence[tuple[object, ...]]) -> tuple[int, int]:
    """The stored message that the most of the history leads up to, and how many messages do."""
    depths, holders = {0: 0}, defaultdict(list)
    for entry in tree:
        leads = entry.role in INSTRUCTION_ROLES and depths[entry.parent] == 0
        depths[entry.id] = depths[entry.parent] + (not leads)
        holders[_gist_of(entry)].append(entry)
    best, runs = (0, 0, False, 0), dict[int, int]()
    for known, theirs in enumerate(gists, 1):
        runs = {entry.id: runs.get(entry.parent, 0) + 1 for entry in holders.get(theirs, ())}
        for found, run in runs.items():
            from_the_root = run == known == depths[found]
            trimmed = run == known and (known > 1 or theirs[0] != "user")
            if from_the_root or trimmed or _is_abridged(run, known, depths[found]):
                best = max(best, (known, run, from_the_root, found))
    return best[3], best[0]


def _is_abridged(run: int, known: int, depth: int) -> bool:
    """A history that ends like ours but is shorter was abridged. One as long was edited."""
    return run >= 2 and known < depth
