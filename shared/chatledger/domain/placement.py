"""Deciding what a request that brings its own history is to a conversation.

It is the next turn, a branch, another answer, or something apart, which then gets a thread.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from chatledger.domain.alignment import Alignment, align, normalise_entry
from chatledger.domain.clients import own_words, without_preface
from chatledger.domain.idempotency import fingerprint
from chatledger.domain.messages import INSTRUCTION_ROLES, text_of
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json

_SENTENCE_END = re.compile(r"[.!?:](\s|\Z)|\n")
_BEFORE_A_QUOTE, _AFTER_A_QUOTE = tuple(":\n>\"'`“"), tuple("\n<\"'`”")
_QUOTED_MESSAGES = 8


class Client(NamedTuple):
    """Who sends a request under /v1, and what it says of that request."""

    caller: str
    """Names its credential. Only requests of one caller are joined by what they say."""
    purpose: str | None = None
    """What the request is for, if it is a side call."""
    thread: str | None = None
    """The name of the sub-agent that sends it."""
    resends: bool = False
    """The program is known to resend its history, so a lone question replaces the first."""
    is_placed: bool = False
    """The request is known to belong where it is sent, whatever it says."""
    awaits: str | None = None
    """For a side call that has come before its conversation: the `question_key` that it quotes."""


def place(
    state: Conversation, history: Sequence[Entry], params: Json, client: Client, seen: int = 0
) -> Alignment | None:
    """Where a history's new messages go, or None if it is no part of this conversation.

    Its first `seen` messages were in the request before.
    """
    if not state.last_id:
        return Alignment(0, history) if client.purpose is None else None
    said = history[(leading := count_leading(history)) :]
    found = align(state, said, max(seen - leading, 0))
    resends = client.resends or state.is_resent or has_answers(said)
    if found and (resends or found.parent == state.head):
        return found
    if client.purpose is not None:
        return None
    questions = [entry for entry in state.memory.recent if entry.role == "user"]
    if not (found or client.is_placed) and questions:
        if len(questions) == 1 and _quotes(questions, said[:1]):
            return Alignment(0, history)  # A side call came first, and was taken for the question.
        latest = state.memory.recent[-_QUOTED_MESSAGES:]
        if _has_other_prompt(state, history, params, resends=resends) or (
            not has_answers(said) and _quotes(said, [questions[0], *latest])
        ):
            return None
    if not resends and questions and said:
        return _next_turn(state, questions, found.new if found else said, said[-1])
    branch = state.path_to(state.head)
    preamble = branch[: count_leading(branch)]
    # A system prompt that stands alone is the question.
    if preamble and (said or [*map(normalise_entry, history)] == [*map(normalise_entry, preamble)]):
        return Alignment(preamble[-1].id, said)
    return Alignment(0, history)


def count_leading(history: Sequence[Entry]) -> int:
    """How many system and developer messages stand before any other."""
    return sum(1 for _ in takewhile(lambda entry: entry.role in INSTRUCTION_ROLES, history))


def has_answers(history: Sequence[Entry]) -> bool:
    """Whether a request holds any earlier answer."""
    return any(entry.role == "assistant" for entry in history)


def last_spoken(history: Sequence[Entry], before: int | None = None) -> Entry | None:
    """The last message before a place, or before the end, that is no instruction."""
    backwards = (history[at] for at in reversed(range(len(history) if before is None else before)))
    return next((entry for entry in backwards if entry.role not in INSTRUCTION_ROLES), None)


def question_key(caller: str, question: Entry) -> str:
    """A hash of the message that a model answers, by which a later request finds that turn."""
    return fingerprint([caller, normalise_entry(question)])


def system_texts(history: Sequence[Entry], params: Json) -> list[str]:
    """The texts of a request's system prompt. Some APIs give that as a parameter."""
    if isinstance(given := params.get("instructions"), str) and given:
        return [given]
    return [text_of(entry.message) for entry in history[: count_leading(history)]]


def instructions_key(history: Sequence[Entry], params: Json) -> str | None:
    """A hash of a request's system prompt, if it has one."""
    texts = system_texts(history, params)
    return fingerprint(texts) if any(texts) else None


def _next_turn(
    state: Conversation, questions: Sequence[Entry], new: Sequence[Entry], last: Entry
) -> Alignment:
    """Place the request of a client that sends only its newest question. It may be a retry."""
    is_unanswered = state.failed == state.head or state.running is not None
    is_repeat = normalise_entry(last) == normalise_entry(questions[-1])
    if is_repeat and all(each is last for each in new) and (is_unanswered or len(questions) == 1):
        return Alignment(questions[-1].id, [])
    return Alignment(state.head, new or [last])


def _has_other_prompt(
    state: Conversation, history: Sequence[Entry], params: Json, *, resends: bool
) -> bool:
    """Whether the system prompt opens differently. Apps change a date or some context further on.

    A client that does not resend its history may have sent its system prompt only once.
    """
    theirs = _opening(system_texts(history, params))
    if instructions_key(history, params) == state.instructions or not (theirs or resends):
        return False
    return theirs != _opening(
        system_texts(state.memory.preamble, state.options.get("responses", {}))
    )


def _opening(texts: Sequence[str]) -> str:
    sentence = _SENTENCE_END.split(without_preface("\n".join(texts))[:200])[0]
    return "".join(filter(str.isalpha, sentence))


def _quotes(request: Sequence[Entry], messages: Sequence[Entry]) -> bool:
    """Whether a request holds the whole of one of these messages, set off as a quotation."""
    text = "\n".join(text_of(entry.message) for entry in request)
    for entry in messages:
        if entry.role in ("user", "assistant") and (quoted := own_words(entry.message).strip()):
            before, found, after = text.rpartition(quoted)
            is_set_off = before.rstrip(" ").endswith(_BEFORE_A_QUOTE)
            if found and is_set_off and (not after or after.startswith(_AFTER_A_QUOTE)):
                return True
    return False
