"""Finding what is new in a history that a client sends whole with every request.

Clients trim their history, put a summary in the place of its start, rewrite their system prompt,
add context or a reminder to the newest question alone, and send an answer back in another spelling
than they got it in. None of that is a new message. Every search here is linear in the history.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from chatledger.domain.attachments import detached
from chatledger.domain.clients import is_summary, own_words
from chatledger.domain.messages import INSTRUCTION_ROLES, MASK, text_of
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json, digest

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_LONG_RUN = 64
"""This many messages in a row prove a place, so no more are compared."""
_FEW = 8
"""How many stored messages are tried for one place, and how many are searched for a part."""


class Alignment(NamedTuple):
    """The messages to add, and the message to add them under."""

    parent: int
    new: Sequence[Entry]


class NormalisedMessage(NamedTuple):
    """What a message says, without what clients add, drop or respell when they send it back."""

    role: str
    tool_call_id: str | None
    calls: tuple[str, ...]
    text: str
    media: tuple[str, ...]


class _Match(NamedTuple):
    """The first `known` messages lead up to stored message `id`, the last `run` of them exactly."""

    known: int
    run: int
    id: int


def align(state: Conversation, said: Sequence[Entry], seen: int = 0) -> Alignment | None:
    """Where a history goes on, or None if it shares nothing with the conversation.

    `said` lacks the leading instructions. Its first `seen` messages were in the request before.
    Going on from the head is preferred, since that loses nothing.
    """
    match = _at_head(state, said)
    if match is None or _starts_further_up(state.memory.recent, said[: match.known]):
        match = _in_tree(state.whole_tree(), said) or match
    known, run, parent = match or (0, 0, 0)
    summaries = [at for at in range(known, len(said)) if is_summary(said[at].message)]
    if summaries:  # What a compaction has kept stands before its summary, in no fixed way.
        known, run, parent = summaries[-1], 0, state.head
    elif match is None:
        return None
    new = _without_repeats(state, parent, said[known:], is_rearranged=run < min(known, _LONG_RUN))
    # What the client has added further up is stored too, but never between a call and its result.
    results = next((at for at, each in enumerate(new) if each.role != "tool"), len(new))
    added = _not_stored(state, said[seen : known - run])
    return Alignment(parent, [*new[:results], *added, *new[results:]])


def beyond_head(state: Conversation, messages: Sequence[Json]) -> Sequence[Json]:
    """`messages`, without those at their start that repeat the end of the active branch."""
    match = _at_head(state, [Entry(0, 0, message) for message in messages[:-1]])
    return messages[match.known if match else 0 :]


def ends_at_head(state: Conversation, said: Sequence[Entry]) -> bool:
    """Whether the active branch ends with all of these messages."""
    return _run(reversed(state.memory.recent), said, len(said)) >= min(len(said), _LONG_RUN)


def normalise_message(message: Json) -> NormalisedMessage:
    """Equal for two spellings of one message. The history view keeps hashes of it."""
    content, role = message.get("content"), message["role"]
    parts = detached(content) if isinstance(content, list) else ()
    media = tuple(_media(part) for part in parts if part.keys().isdisjoint(("text", "refusal")))
    calls = tuple(call.get("id") for call in message.get("tool_calls") or ())
    refusals = (each.get("refusal") for each in (message, *parts))
    text = (role == "user" and own_words(message)) or text_of(message)
    text = (text or str(next(filter(None, refusals), ""))).strip()
    if role == "assistant":
        # Clients join an answer's parts, and drop its thinking and the words beside its calls.
        text = "" if calls else "".join(_THINKING.sub("", text).split())
    return NormalisedMessage(role, message.get("tool_call_id"), calls, text, media)


def normalise_entry(entry: Entry) -> NormalisedMessage:
    """`normalise_message` for an entry, worked out once."""
    if normalise_message not in entry.memo:
        entry.memo[normalise_message] = normalise_message(entry.message)
    found: NormalisedMessage = entry.memo[normalise_message]
    return found


def depth_of(entries: Iterable[Entry]) -> int:
    """How many of the messages are no instructions, which clients add and drop freely."""
    return sum(entry.role not in INSTRUCTION_ROLES for entry in entries)


def _media(part: Json) -> str:
    """An image is its URL, whatever `detail` it is asked for in."""
    held = part.get(part["type"], part)
    return digest(held.get("url", held) if isinstance(held, dict) else held)


def _at_head(state: Conversation, said: Sequence[Entry]) -> _Match | None:
    """The longest start of the history that leads up to the head. It needs only the state."""
    recent, tries = state.memory.recent, 0
    for known in range(len(said) if recent else 0, 0, -1):
        if not (run := _run(reversed(recent), said, known)):
            continue
        match = _Match(known, run, state.head)
        if run >= min(known, _LONG_RUN):
            return match
        if (tries := tries + 1) <= _FEW:
            theirs, ours = depth_of(said[:known]), depth_of(recent)
            ours += state.memory.truncated * theirs
            is_marked = theirs != ours and _marks(recent[-1], said[known - 1], recent, said)
            if is_marked or _is_abridged(match, theirs, ours):
                return match
    return None


def _starts_further_up(recent: Sequence[Entry], matched: Sequence[Entry]) -> bool:
    """Whether the first message only resembles its match, and is itself stored before that."""
    if len(matched) >= _LONG_RUN:
        return False
    upwards = (normalise_entry(e) for e in reversed(recent) if e.role not in INSTRUCTION_ROLES)
    first = normalise_entry(matched[0])
    ours = next(islice(upwards, depth_of(matched[1:]), None), first)
    return first != ours and _is_shortened(first, ours) and first in upwards


def _in_tree(tree: Sequence[Entry], said: Sequence[Entry]) -> _Match | None:
    """The stored message that the most of the history leads up to."""
    depths, asked = {0: 0}, dict[int, NormalisedMessage | None]({0: None})
    holders, answers = defaultdict[object, list[Entry]](list), defaultdict(list)
    for entry in tree:
        gist, is_spoken = normalise_entry(entry), entry.role not in INSTRUCTION_ROLES
        depths[entry.id] = depths[entry.parent] + is_spoken
        asked[entry.id] = gist if is_spoken and entry.role != "assistant" else asked[entry.parent]
        holders[gist].append(entry)
        holders[gist, depths[entry.id]].append(entry)
        if entry.role == "assistant":  # It may come back cut short, or joined to the one before.
            answers[asked[entry.id]].append(entry)
    counts = [0, *accumulate(entry.role not in INSTRUCTION_ROLES for entry in said)]
    gists = [*map(normalise_entry, said)]
    new = {at: g.role for at, g in enumerate(gists) if g not in holders}
    first_change = next((at for at in new if new[at] in ("user", "assistant")), None)
    for known in range(len(said), 0, -1):
        gist, before, depth = gists[known - 1], gists[max(known - 2, 0)], counts[known]
        likely = [*holders[gist, depth][-_FEW:], *holders[gist][-_FEW:]]
        likely += answers[before][-_FEW:] if gist.role == "assistant" else ()
        # The client may have chosen another model's answer, which stands in a thread.
        is_answered = gist.role == "user" and new.get(known) == "assistant"
        found = []
        for entry in likely:
            match = _Match(known, _run(_upwards(tree, entry), said, known), entry.id)
            is_in_place = depth == depths[entry.id]
            if match.run >= min(known, _LONG_RUN):
                fits = is_in_place or known > 1 or gist.role != "user" or is_answered
            else:
                is_marked = _marks(entry, said[known - 1], holders[gist][:2], ())
                if holders[gist] == [entry]:  # A summary may stand between it and the one before.
                    above = map(normalise_entry, islice(_upwards(tree, entry), 1, _LONG_RUN))
                    is_marked = is_marked or is_answered or before in above
                is_edit = is_in_place and first_change == known - match.run - 1
                fits = (is_marked and not is_edit) or _is_abridged(match, depth, depths[entry.id])
            if fits:
                found.append((match.run, normalise_entry(entry) == gist, is_in_place, match))
        if found:
            return max(found)[-1]
    return None


def _upwards(tree: Sequence[Entry], entry: Entry) -> Iterator[Entry]:
    yield entry
    while entry.parent:
        yield (entry := tree[entry.parent - 1])


def _run(branch: Iterable[Entry], said: Sequence[Entry], known: int) -> int:
    """How many of the messages before place `known` a branch has, reading both backwards."""
    at, rest = known, None
    for _, ours in zip(range(4 * _LONG_RUN), map(normalise_entry, branch), strict=False):
        while known > at > 0 and said[at - 1].role in INSTRUCTION_ROLES:
            at -= 1
        if at == 0 or known - at >= _LONG_RUN:
            break
        theirs = rest or normalise_entry(said[at - 1])
        if theirs == ours or (
            (at < known or ours.role == "assistant") and _is_shortened(theirs, ours)
        ):
            at, rest = at - 1, None
        elif ours[:3] == theirs[:3] == ("assistant", None, ()) and theirs.text.endswith(ours.text):
            rest = theirs._replace(text=theirs.text.removesuffix(ours.text))  # It was continued.
        elif at == known or ours.role not in INSTRUCTION_ROLES:
            break
    return known - at


def _is_shortened(theirs: NormalisedMessage, ours: NormalisedMessage) -> bool:
    """Agents cut old tool results, apps drop a question's context, and stopped answers lag."""
    if theirs[:3] == ours[:3] and ours.text == MASK and MASK in theirs.text:
        return True  # A redacted message comes back with each of its parts masked.
    if theirs[:3] != ours[:3] or theirs.media not in (ours.media, ()):
        return False
    if ours.role == "assistant":
        return ours.text.startswith(theirs.text)
    return ours.role == "tool" or (ours.role == "user" and theirs.text in ours.text)


def _marks(ours: Entry, theirs: Entry, *among: Sequence[Entry]) -> bool:
    """Whether both are a model's answer that stands only once, and so marks its place."""
    gist = normalise_entry(ours)
    is_same = ours.generated and gist == normalise_entry(theirs)
    return is_same and all([*map(normalise_entry, each)].count(gist) <= 1 for each in among)


def _is_abridged(match: _Match, theirs: int, ours: int) -> bool:
    """Whether a history ends like ours, and is less deep. One as deep may have been edited."""
    return match.run >= 2 and theirs < ours


def _without_repeats(
    state: Conversation, parent: int, new: Sequence[Entry], *, is_rearranged: bool
) -> Sequence[Entry]:
    """Leave out the reminders and made-up exchanges that a client moves along with its question."""
    roles = (*INSTRUCTION_ROLES, "assistant") if is_rearranged else INSTRUCTION_ROLES
    if not any(entry.role in roles for entry in new):
        return new
    given = {normalise_entry(e) for e in state.memory.recent if e.id <= parent and not e.generated}
    moved = {at for at, e in enumerate(new) if e.role in roles and normalise_entry(e) in given}
    for at, (question, answer) in enumerate(pairwise(new)):
        if answer.role == "assistant" and at + 1 in moved and normalise_entry(question) in given:
            moved.add(at)
    return [entry for at, entry in enumerate(new) if at not in moved]


def _not_stored(state: Conversation, messages: Sequence[Entry]) -> Sequence[Entry]:
    """Those of the messages that the conversation holds neither whole nor as a longer text."""

    def missing_from(entries: Sequence[Entry]) -> list[Entry]:
        stored = {*map(normalise_entry, entries)}
        calls = {gist.tool_call_id for gist in stored} - {None}
        others = [
            entry
            for entry in messages
            if (gist := normalise_entry(entry)) not in stored and gist.tool_call_id not in calls
        ]
        whole = "".join(normalise_entry(entry).text for entry in entries if others)
        parts = [e for e in others[:_FEW] if (text := normalise_entry(e).text) and text in whole]
        return [entry for entry in others if not any(entry is part for part in parts)]

    messages = [entry for entry in messages if entry.role not in INSTRUCTION_ROLES]
    messages = messages and missing_from(state.memory.recent)
    return messages and missing_from(state.whole_tree())
