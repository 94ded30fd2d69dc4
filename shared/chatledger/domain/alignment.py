"""Finding what is new in a history that a client sends whole with every request.

Clients trim their history, put a summary in the place of its start, rewrite their system prompt,
add context or a reminder to the newest question alone, and send an answer back in another spelling
than they got it in. None of that is a new message.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from chatledger.domain.attachments import detached
from chatledger.domain.idempotency import fingerprint
from chatledger.domain.messages import INSTRUCTION_ROLES, leading_instructions, text_of
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json, digest, encode

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_UNIQUE_ID_LENGTH = 20
"""A call's id this long is random. Some servers only count: `call_0`."""


class Client(NamedTuple):
    """Who sends a request through the proxy."""

    caller: str
    """Names its credential. Only requests of one caller are joined by what they say."""
    is_side: bool = False
    """It has marked the request as a side call."""


class Alignment(NamedTuple):
    """The messages to add, and the message to add them under."""

    parent: int
    new: Sequence[Json]


class NormalisedMessage(NamedTuple):
    """What a message says, without what clients add, drop or respell when they send it back."""

    role: str
    tool_call_id: str | None
    calls: tuple[str, ...]
    text: str
    media: tuple[str, ...]


def align(state: Conversation, history: Sequence[Json]) -> Alignment:
    """Prefer to go on from the head, which loses nothing. Else branch where the two diverge."""
    if state.last_id == 0:
        return Alignment(0, history)
    leading = leading_instructions(history)
    said = history[len(leading) :]
    gists = [normalise_message(message) for message in said]
    # A session may have stored the question already, or a tool's result.
    may_be_stored = bool(said) and said[-1]["role"] != "assistant"
    if known := _known_up_to_head(state, gists, least_new=0 if may_be_stored else 1):
        return Alignment(state.head, said[known:])
    parent, known = _longest_match(state.whole_tree(), gists)
    if known:
        return Alignment(parent, said[known:])
    preamble = list(takewhile(lambda e: e.role in INSTRUCTION_ROLES, state.path_to(state.head)))
    return Alignment(preamble[-1].id, said) if preamble else Alignment(0, history)


def beyond_head(state: Conversation, messages: Sequence[Json]) -> Sequence[Json]:
    """`messages`, without those at their start that repeat the end of the active branch."""
    return messages[
        _known_up_to_head(state, [normalise_message(message) for message in messages]) :
    ]


def normalise_message(message: Json) -> NormalisedMessage:
    """Equal for two spellings of one message. The history view keeps hashes of it."""
    content = message.get("content")
    parts = detached(content) if isinstance(content, list) else ()
    media = tuple(_media(part) for part in parts if part.keys().isdisjoint(("text", "refusal")))
    calls = tuple(call.get("id") for call in message.get("tool_calls") or ())
    refusals = (each.get("refusal") for each in (message, *parts))
    text = (text_of(message) or str(next(filter(None, refusals), ""))).strip()
    if message["role"] == "assistant":
        # Clients join an answer's parts, and drop its thinking and the words beside its calls.
        text = "" if calls else "".join(_THINKING.sub("", text).split())
    if any(len(str(call_id)) >= _UNIQUE_ID_LENGTH for call_id in calls):
        text = ""  # Some clients send back only the calls.
    return NormalisedMessage(message["role"], message.get("tool_call_id"), calls, text, media)


def normalise_entry(entry: Entry) -> NormalisedMessage:
    """`normalise_message` for a stored message, worked out once."""
    if normalise_message not in entry.memo:
        entry.memo[normalise_message] = normalise_message(entry.message)
    found: NormalisedMessage = entry.memo[normalise_message]
    return found


def history_digests(caller: str, messages: Sequence[Json], ends: Collection[int]) -> dict[int, str]:
    """For each of `ends`, a hash of what the messages before it say, less all instructions."""
    running, found = hashlib.sha256(encode(caller)), {}
    for at in range(max(ends, default=-1) + 1):
        if at in ends:
            found[at] = running.hexdigest()[:32]
        if at < len(messages) and messages[at]["role"] not in INSTRUCTION_ROLES:
            running.update(encode(normalise_message(messages[at])))
    return found


def instructions_key(messages: Sequence[Json], params: Json) -> str | None:
    """A hash of a request's system prompt, if it has one. Some APIs give that as a parameter."""
    given = params.get("instructions") or params.get("system") or ()
    blocks = given if isinstance(given, list | tuple) else [given]
    texts = [block.get("text") if isinstance(block, dict) else block for block in blocks]
    texts = texts or [text_of(message) for message in leading_instructions(messages)]
    return fingerprint(texts) if any(texts) else None


def answer_key(place: int, answer: Json) -> str:
    """A hash of an answer, and of how many messages it follows."""
    return fingerprint([place, normalise_message(answer)])


def answer_keys(said: Sequence[Json]) -> Iterator[str]:
    """The `answer_key` of each answer in a history."""
    return (answer_key(at, each) for at, each in enumerate(said) if each["role"] == "assistant")


def is_whole_branch(state: Conversation, history: Sequence[Json], params: Json) -> bool:
    """Whether `history` says all that the active branch does, and no more.

    Strangers exchange the same greeting, so one plain exchange needs the same system prompt too.
    """
    ours = [normalise_entry(e) for e in state.memory.recent if e.role not in INSTRUCTION_ROLES]
    theirs = [normalise_message(m) for m in history if m["role"] not in INSTRUCTION_ROLES]
    if not ours or ours != (theirs[-len(ours) :] if state.memory.truncated else theirs):
        return False
    is_distinct = len(ours) > 3 or any(gist.calls for gist in ours)
    return is_distinct or state.instructions == instructions_key(history, params)


def _media(part: Json) -> str:
    """An image is its URL, whatever `detail` it is asked for in."""
    held = part.get(part["type"], part)
    return digest(held.get("url", held) if isinstance(held, dict) else held)


def _known_up_to_head(
    state: Conversation, gists: Sequence[NormalisedMessage], least_new: int = 1
) -> int:
    """How many of the messages lead up to the head, leaving at least `least_new`."""
    recent = state.memory.recent
    for known in range(len(gists) - least_new, 0, -1):
        run = passed = 0
        for ours in reversed(recent):
            if run == known:
                break
            theirs = gists[known - 1 - run]
            if theirs == normalise_entry(ours) or (
                run and _is_shortened(theirs, normalise_entry(ours))
            ):
                run += 1
            elif not (run and ours.role in INSTRUCTION_ROLES):  # Else a reminder, sent only once.
                break
            passed += 1
        whole = run == known or (passed == len(recent) and state.memory.truncated)
        if whole or _is_abridged(run, known, len(recent) - (passed - run)):
            return known
    return 0


def _is_shortened(theirs: NormalisedMessage, ours: NormalisedMessage) -> bool:
    """Agents cut old tool results, and apps drop the context that they put around a question."""
    if theirs[:2] != ours[:2]:
        return False
    return ours.role == "tool" or (
        ours.role == "user" and theirs.text in ours.text and theirs.media in (ours.media, ())
    )


def _longest_match(tree: Sequence[Entry], gists: Sequence[NormalisedMessage]) -> tuple[int, int]:
    """The stored message that the most of the history leads up to, and how many messages do."""
    depths, holders = {0: 0}, defaultdict(list)
    for entry in tree:
        leads = entry.role in INSTRUCTION_ROLES and depths[entry.parent] == 0
        depths[entry.id] = depths[entry.parent] + (not leads)
        holders[normalise_entry(entry)].append(entry)
    best, runs = (0, 0, False, 0), dict[int, int]()
    for known, theirs in enumerate(gists, 1):
        runs = {entry.id: runs.get(entry.parent, 0) + 1 for entry in holders.get(theirs, ())}
        for found, run in runs.items():
            from_the_root = run == known == depths[found]
            trimmed = run == known and (known > 1 or theirs.role != "user")
            # An answer that was given only once marks the place, whatever stands before it.
            marked = theirs.role == "assistant" and len(runs) == 1 and known < depths[found]
            if from_the_root or trimmed or marked or _is_abridged(run, known, depths[found]):
                best = max(best, (known, run, from_the_root, found))
    return best[3], best[0]


def _is_abridged(run: int, known: int, depth: int) -> bool:
    """A history that ends like ours but is shorter was abridged. One as long was edited."""
    return run >= 2 and known < depth
