"""Whatever a client does to its history, each message is stored once, and in linear time."""

from datetime import UTC, datetime
from itertools import count
from random import Random

import pytest

from chatledger.domain import alignment
from chatledger.domain.clients import side_call_purpose, with_context_apart
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.writes import append_message
from chatledger.domain.decide import Decision
from chatledger.domain.placement import Client, place
from chatledger.domain.state import Conversation, Entry
from tests.domain.test_alignment import align, holding, talk

KNOWN_SUMMARY = "This session is being continued from a previous conversation: "


class Session:
    """A client's history, as turns that each begin with a question, and the ledger's state."""

    def __init__(self, seed):
        self.random, self.turns, self.sent, self.acts = Random(seed), [], set(), []
        self.decision = Decision(Conversation("u:p:s", tree=()), datetime.now(UTC))
        self._numbers = count()

    def new(self, role, opening=""):
        return {"role": role, "content": f"{opening}<{next(self._numbers)}>"}

    def get_answer(self):
        history = [Entry(0, 0, message) for turn in self.turns for message in turn]
        self.acts.append(" ".join(entry.message["content"][-6:] for entry in history))
        parent, new = place(self.decision.state, history, {}, Client("key", resends=True))
        move_head(self.decision, parent, "edit")
        for entry in new:
            append_message(self.decision, entry.message)
        append_message(self.decision, answer := self.new("assistant"), generated=True)
        self.turns[-1].append(answer)
        self.sent |= {message["content"] for turn in self.turns for message in turn}

    def ask(self):
        self.turns.append([self.new("user")])
        self.get_answer()

    def trim(self):
        self.turns = self.turns[-self.random.randint(1, 3) :]
        self.ask()

    def drop_the_middle(self):
        self.turns[1:-1] = []
        self.ask()

    def edit(self):
        del self.turns[self.random.randrange(len(self.turns)) :]
        self.ask()

    def regenerate(self):
        self.turns[-1].pop()
        self.get_answer()

    def choose_another_models_answer(self):
        self.turns[-1][-1] = self.new("assistant")

    def compact(self):
        summary = [self.new("user", self.random.choice([KNOWN_SUMMARY, ""])), self.new("assistant")]
        self.turns = [summary, *self.turns[len(self.turns) - self.random.randrange(2) :]]
        self.ask()


ACTS = ["ask", "trim", "drop_the_middle", "edit", "regenerate", "compact"]


def test_every_message_is_stored_and_none_twice():
    for seed in range(1000):
        session = Session(seed)
        session.ask()
        for act in session.random.choices([*ACTS, "choose_another_models_answer"], k=seed % 12):
            session.acts.append(act)
            getattr(session, act)()

        stored = [entry.message["content"] for entry in session.decision.state.whole_tree()]
        assert sorted(stored) == sorted(session.sent), "\n".join(session.acts)


def test_a_question_that_another_branch_has_too_is_new_on_this_one():
    decision = Decision(Conversation("u:p:s", tree=()), datetime.now(UTC))
    for parent, said in [(0, talk("q1", "a1")), (1, talk("q1", "b1", "go on", "a2")[1:])]:
        move_head(decision, parent, "regenerate")
        for message in said:
            append_message(decision, message, generated=message["role"] == "assistant")

    assert align(decision.state, talk("q1", "a1", "go on")) == (2, talk("go on"))


def repeating(length, odd_one_every=None):
    texts = ["continue", "ok"] * (length // 2)
    for at in range(0, length, odd_one_every) if odd_one_every else ():
        texts[at] = "and now?"
    return texts


RESENT = {
    "another ending": lambda length: [*repeating(length - 2), "stop"],
    "another half": lambda length: [*repeating(length // 2), *["go", "yes"] * (length // 4), "x"],
    "another start": lambda length: ["hello", *repeating(length)[1:], "stop"],
    "changes all along": lambda length: [*repeating(length, 50), "stop"],
    "other answers": lambda length: [*["continue", "no"] * (length // 2), "stop"],
}


@pytest.mark.parametrize("resend", RESENT.values(), ids=RESENT)
def test_the_work_on_a_repetitive_history_is_linear_in_its_length(resend, monkeypatch):
    def looks_at_messages(length):
        decision = Decision(Conversation("u:p:s", tree=()), datetime.now(UTC))
        for message in talk(*repeating(length)):
            append_message(decision, message, generated=message["role"] == "assistant")
        looks = count()
        with monkeypatch.context() as patch:
            look = alignment.normalise_entry
            patch.setattr(alignment, "normalise_entry", lambda e: (next(looks), look(e))[1])
            align(decision.state, talk(*resend(length)))
        return next(looks)

    short, long = looks_at_messages(900), looks_at_messages(9000)

    assert long <= 12 * short


def placed(stored, sent, **client):
    history = [Entry(0, 0, message) for message in sent]
    parent, new = place(holding(stored), history, {}, Client("key", **client))
    return parent, [entry.message for entry in new]


def test_what_comes_before_a_repeated_question_is_stored():
    sent = [*talk("The second file"), *talk("Sum it up")]
    assert placed(talk("Sum it up", "Of what?"), sent, is_placed=True) == (2, sent)


def test_a_request_that_is_only_a_system_prompt_is_stored():
    first, second = ({"role": "system", "content": f"Translate: {word}"} for word in "ab")
    stored = [first, *talk("A", first="assistant")]
    assert placed(stored, [second]) == (0, [second])
    assert placed(stored, [first]) == (1, [])


def test_a_task_of_many_spaces_does_not_hold_up_the_gateway():
    [question] = talk("### Task:" + " " * 1_000_000 + "x")
    assert side_call_purpose("", question, {}, streams=True) is None


@pytest.mark.parametrize("question", ["Why does </context> fail?", "Is it </source></context>?"])
def test_retrieved_context_is_kept_apart_from_the_whole_question(question):
    source = '<source id="1">A <context>tag</context> in a file</source>'
    context = f"### Task:\nRespond to the user query.\n<context>\n{source}\n</context>\n\n"

    stored = with_context_apart(*talk(context + question))

    assert (stored["content"], stored["metadata"]["context"]) == (question, context)
