"""What is folded away, and that it is never what a person typed."""

import pytest

from chatledger.audit.pieces import Piece, pieces_of, split_turn
from chatledger.domain.wire.kept import keeping
from chatledger.domain.wire.responses import answer_of, messages_of
from tests.audit.agent_session import INSTRUCTIONS, REMINDER, TITLE_PROMPT, TOOLS, user

RESULT = {"role": "tool", "tool_call_id": "c", "content": "A long result. " * 100}
SYSTEM = {"role": "system", "content": INSTRUCTIONS}
FILES = "Here are summaries of some files " + "that I wrote, " * 30


def folded(*messages, chore=None):
    return [piece.text for each in split_turn(messages, chore) for piece in each if piece.folded]


def test_instructions_and_boilerplate_around_a_question_are_folded():
    assert folded(user(REMINDER, "Hi"), SYSTEM) == [REMINDER, INSTRUCTIONS]
    assert folded(user(FILES), {"role": "assistant", "content": "Ok"}, user("Hi")) == [FILES]
    assert folded(user("Hi") | {"metadata": {"context": FILES}}) == [FILES]
    assert folded(user(TITLE_PROMPT), chore="tags") == [TITLE_PROMPT]


@pytest.mark.parametrize(
    "turn",
    [
        [user(REMINDER)],
        [user(FILES)],
        [user(f"{REMINDER} and hello")],
        [user("Hi"), user(REMINDER)],
        [user("Hi", REMINDER)],
        [user("A long question. " * 500)],
        [RESULT, user(REMINDER)],
        [RESULT, SYSTEM],
    ],
)
def test_what_a_person_may_have_typed_is_not_folded(turn):
    assert folded(*turn) == []


def test_nor_is_a_question_that_was_only_taken_for_a_side_call():
    assert folded(user(TITLE_PROMPT), chore="side") == []
    assert folded(user(f"Write a title for this conversation: {FILES}"), chore="title") == []


@pytest.mark.parametrize(
    "message",
    [*messages_of([TOOLS]), keeping(answer_of([TOOLS]), "responses", [TOOLS])],
    ids=["today", "0.2.0"],
)
def test_an_item_is_not_something_that_was_said(message):
    [piece] = pieces_of(message)
    assert (piece.kind, piece.name, piece.folded) == ("item", "additional_tools", True)


@pytest.mark.parametrize("text", ["[additional_tools]", '{"type":"additional_tools"}'])
@pytest.mark.parametrize("role", ["user", "assistant"])
def test_words_that_look_like_an_item_stay_words(role, text):
    [message] = messages_of([{"role": role, "content": text}])
    assert list(pieces_of(message)) == [Piece(text)]


def test_calls_are_shown_whoever_runs_them():
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    [own] = messages_of([call])
    [hosted] = messages_of([{"type": "web_search_call"}, {"role": "assistant", "content": "Hi"}])
    assert list(pieces_of(own)) == [Piece("{}", "calls", "look")]
    assert [piece.name or piece.text for piece in pieces_of(hosted)] == ["web_search_call", "Hi"]


def test_another_agents_message_names_that_agent():
    [message] = messages_of([{"type": "agent_message", "author": "/root", "content": "Count"}])
    assert list(pieces_of(message)) == [Piece("Count", "from", "/root")]
