"""A window that is kept from turn to turn is the one that would be built from nothing."""

import random
from contextlib import suppress

import pytest

from chatledger.domain.commands.branches import Pop
from chatledger.domain.commands.pins_and_slots import Pin
from chatledger.domain.events import MessagesWithdrawn
from chatledger.domain.prompt import passages
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.passages import spread
from chatledger.domain.prompt.requests import record
from chatledger.domain.state import Passage
from chatledger.errors import OverBudget
from tests.memory.story import (
    Story,
    assistant,
    calling,
    exchanges,
    policy,
    result,
    system,
    user,
    words,
)

MODELS = ["gpt-5", "claude-x", "gemma-3", "mistral-large"]


def add_anything(story, rng):
    """Mostly what is in shape, so that there are passages for the rest to disturb."""
    text, ids = words(rng.choice([1, 5, 5, 40, 400])), rng.sample("abc", k=rng.randint(1, 2))
    some = rng.randint(1, story.state.last_id)
    odd = [calling(*ids), result(ids[0], text), assistant(""), system(text), user(text)]
    match rng.choices(["talk", "tools", "odd", "pop", "pin", "withdraw"], [30, 12, 4, 4, 1, 1])[0]:
        case "talk":
            story.add(user(text), assistant(text) | rng.choice([{}, {"unknown": 1}]))
        case "tools":
            results = [result(each, text) for each in rng.sample(ids, k=len(ids))]
            story.add(user("go"), calling(*ids), *results, assistant("done"))
        case "odd":
            story.add(rng.choice(odd))
        case "pop":
            story.when(Pop())
            story.when(Pop())
        case "pin" if some in {entry.id for entry in story.state.memory.recent}:
            story.when(Pin(some, pinned=True))
        case "withdraw":
            story.happen(MessagesWithdrawn(ids=[some], reason="refused"))


def outcome(prompt, state):
    request = prompt.assemble(state)
    return request.messages, spread(request.window), record(state, request, turn_id="t")


@pytest.mark.parametrize("seed", range(16))
def test_passages_change_no_request(seed, monkeypatch):
    rng, story, used = random.Random(seed), Story(*exchanges(10)), 0
    budget = rng.choice([None, "auto", 700, 4000])
    prompt = PromptBuilder(policy(max_tokens=budget).project, params={"model": MODELS[seed % 4]})
    for _ in range(70):
        add_anything(story, rng)
        with suppress(OverBudget):
            monkeypatch.setattr(passages, "SPAN", 10**9)
            from_nothing = outcome(prompt, story.state)
            monkeypatch.setattr(passages, "SPAN", 7)
            assert outcome(prompt, story.state) == from_nothing
            used += Passage in map(type, prompt.assemble(story.state).parts)
    assert used


def test_a_long_window_is_a_few_parts():
    request = Story(*exchanges(250)).ask(PromptBuilder(), user("next"))
    assert len(request.messages) == 501
    assert len(request.parts) < 80
