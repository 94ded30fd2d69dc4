from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from chatledger.domain import alignment
from chatledger.domain.commands.writes import append_message
from chatledger.domain.decide import Decision
from chatledger.domain.state import Conversation, Entry


def talk(*texts, first="user"):
    roles = ["user", "assistant"] if first == "user" else ["assistant", "user"]
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]


def holding(messages):
    decision = Decision(Conversation("u:p:s"), datetime.now(UTC))
    for message in messages:
        append_message(decision, message, generated=message["role"] == "assistant")
    return decision.state


def align(state, history):
    parent, new = alignment.align(state, [Entry(0, 0, message) for message in history])
    return parent, [entry.message for entry in new]


STORED = holding(talk("q1", "a1", "q2", "a2", "q3", "a3"))


@given(st.lists(st.sampled_from(["yes", "no"]), min_size=3, max_size=15), st.integers(2, 15))
def test_a_trimmed_history_adds_its_last_message_however_often_that_was_said(texts, kept):
    *earlier, new = talk(*texts[: len(texts) - 1 + len(texts) % 2])
    state = holding(earlier)
    assert align(state, [*earlier, new][-kept:]) == (state.head, [new])


def test_an_edit_branches_where_it_differs():
    assert align(STORED, talk("q1", "a1", "new")) == (2, talk("new"))


def test_an_edit_is_seen_even_when_every_answer_is_the_same():
    assert align(holding(talk("q1", "ok", "q2", "ok")), talk("q1", "ok", "new")) == (2, talk("new"))


def test_an_edit_in_place_branches_with_all_that_follows():
    edited = talk("q1", "a1", "new", "a2", "q3", "a3", "q4")
    assert align(STORED, edited) == (2, edited[2:])


def test_the_same_history_again_adds_nothing():
    assert align(STORED, talk("q1", "a1", "q2", "a2", "q3")) == (5, [])


def test_a_question_that_is_part_of_a_later_one_is_not_taken_for_it():
    state = holding(talk("go", "ok", "go on", "ok"))
    assert align(state, talk("go", "ok", "go on")) == (3, [])
    assert align(state, talk("go", "ok", "stop")) == (2, talk("stop"))


def test_a_history_may_match_by_an_instruction_alone():
    reminder = {"role": "system", "content": "Be brief"}
    state = holding([*talk("q1", "a1"), reminder])
    assert align(state, [reminder, *talk("q2")]) == (3, talk("q2"))


def test_a_summary_in_place_of_the_start_is_stored_and_is_no_divergence():
    resent = talk("summary", "a2", "q3", "a3", "q4")
    assert align(STORED, resent) == (6, [*talk("summary"), *talk("q4")])


def test_a_tool_result_that_the_client_has_shortened_is_not_a_divergence():
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "c"}]}
    result = {"role": "tool", "tool_call_id": "c", "content": "long"}
    state = holding([*talk("q"), call, result, *talk("a", first="assistant")])
    resent = [*talk("q"), call | {"content": ""}, result | {"content": "[cut]"}]
    assert align(state, [*resent, *talk("a", "q2", first="assistant")]) == (4, talk("q2"))


def test_a_history_that_keeps_only_its_first_and_last_message_stores_neither_again():
    assert align(STORED, talk("q1", "a3", "q4")) == (6, talk("q4"))


def test_context_that_was_sent_only_with_the_newest_question_is_not_a_divergence():
    state = holding(talk("Context: x. q1", "a1", "Context: y. q2", "a2"))
    assert align(state, talk("q1", "a1", "q2", "a2", "Context: z. q3"))[0] == 4


def test_a_question_that_is_edited_to_a_part_of_itself_branches():
    state = holding(talk("q1", "a1", "q2 and more", "a2"))
    assert align(state, talk("q1", "a1", "q2")) == (2, talk("q2"))


def test_a_reminder_that_was_sent_only_after_the_newest_question_is_not_a_divergence():
    reminder = {"role": "system", "content": "Be brief"}
    state = holding([*talk("q1"), reminder, *talk("a1", first="assistant")])
    assert align(state, [*talk("q1", "a1", "q2"), reminder]) == (3, talk("q2"))


def test_a_call_that_comes_back_without_its_words_is_not_a_divergence():
    call = {"role": "assistant", "content": "Let me look.", "tool_calls": [{"id": "c"}]}
    result = {"role": "tool", "tool_call_id": "c", "content": "found"}
    resent = [*talk("q"), call | {"content": None}, result]
    assert align(holding([*talk("q"), call]), resent) == (2, [result])


def test_an_image_that_comes_back_in_another_detail_is_not_a_divergence():
    def asked(**detail):
        image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png", **detail}}
        return talk([image], "a1")

    assert align(holding(asked()), [*asked(detail="low"), *talk("q2")]) == (2, talk("q2"))
