"""Random events and policies. Memory's bounds are made small, so that short stories pass them."""

import random
from contextlib import suppress

import msgspec
import pytest
from msgspec.structs import replace

from chatledger.domain import memory
from chatledger.domain.commands.branches import Pop, Switch
from chatledger.domain.commands.pins_and_slots import Pin, SetState
from chatledger.domain.commands.writes import Clear
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.strategies import compress
from chatledger.domain.state import Conversation, SyntheticMessage
from chatledger.domain.values import encode
from chatledger.errors import Conflict, InvalidInput, NotFound, OverBudget
from tests.memory.story import (
    Story,
    assert_valid,
    assistant,
    calling,
    policy,
    result,
    system,
    user,
    words,
)

SEEDS = range(25)


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    for name, value in {"MAX_RECENT": 24, "MIN_RECENT": 12, "_EVICTED_AT_ONCE": 6}.items():
        monkeypatch.setattr(memory, name, value)


def any_text(rng):
    return rng.choice(["ok", "订单四十二", '{"a": 1}', f"{words(9)}. " * 9, words(400)])


def any_messages(rng):
    text, ids = any_text(rng), rng.choices("abc", k=rng.randint(1, 3))
    return rng.choice(
        [
            [user(text), assistant(any_text(rng))],
            [user(text, pinned=rng.random() < 0.3, importance=rng.random())],
            [calling(*ids), *(result(each, any_text(rng)) for each in reversed(ids))],
            [rng.choice([calling(*ids), result(ids[0], text), assistant(""), system(text)])],
        ]
    )


def any_prompt(rng):
    project = policy(
        max_tokens=rng.choice([None, "auto", 60, 300, 300, 1500]),
        max_messages=rng.choice([None, None, 1, 4, 15]),
        max_turns=rng.choice([None, None, 1, 3]),
        summary=rng.choice([False, {"after": 4, "keep": rng.randint(0, 3)}]),
    ).project
    return PromptBuilder(project, strategy=rng.choice([None, None, compress]))


def moments(seed):
    """A story after each of its steps, with a prompt, and the request if a turn has just begun."""
    rng = random.Random(seed)
    story = Story(system("rules"))
    for _ in range(120):
        prompt, some = any_prompt(rng), rng.randint(1, story.state.last_id)
        with suppress(InvalidInput, Conflict, NotFound):
            match rng.choices(["add", "turn", "edit", "summary", "other"], [9, 4, 1, 2, 4])[0]:
                case "add":
                    story.add(*any_messages(rng))
                case "turn" | "edit" as kind:
                    parent = max(story.state.head - 3, 1) if kind == "edit" else None
                    yield story, prompt, story.ask(prompt, user(any_text(rng)), parent_id=parent)
                    story.answer(any_text(rng))
                case "summary":
                    if prompt.project.memory.summary and (job := story.claim(prompt)):
                        story.settle(job, "so far")
                case _:
                    pin, state = Pin(some, pinned=rng.random() < 0.7), SetState({"n": some})
                    commands = [Pop(), Switch(some), pin, state, Clear()]
                    story.when(rng.choices(commands, [9, 3, 9, 2, 1])[0])
        with suppress(OverBudget):
            yield story, prompt, story.window(prompt)


def remembered(story):
    path = replace(story.state, tree=tuple(story.tree)).path_to(story.state.head)
    return [entry for entry in path if entry.id > story.state.memory.cleared_through]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_window_is_a_valid_request(seed):
    for story, prompt, request in moments(seed):
        limits, path, running = prompt.project.memory, remembered(story), story.state.running
        assert_valid(request.messages)
        costs = map(prompt.counter.message_cost, request.messages)
        assert request.tokens == prompt.counter.params_cost({}) + sum(costs)
        assert request.tokens <= prompt.budget(story.state).ceiling
        ids = list(dict.fromkeys(entry.id for entry in request.window if entry.id))
        assert sorted(ids) == [entry.id for entry in path if entry.id in ids]
        if path and path[0].role == "system":
            assert request.messages[0]["content"].startswith(path[0].message["content"])
        assert len(ids) <= (limits.max_messages or len(ids))
        if running:
            assert ids[-1] == story.state.head
            assert not isinstance(request.window[-1], SyntheticMessage)


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_a_move_near_or_far_leaves_the_memory_of_a_refold(seed):
    for story, _, _ in moments(seed):
        held, path = story.state.memory, remembered(story)
        with_full_tree = replace(story.state, tree=tuple(story.tree))
        refolded = memory._refolded(with_full_tree, story.state.head)
        assert list(held.recent) == path[len(path) - len(held.recent) :]
        assert held.size == sum(entry.size for entry in held.recent)
        for name in ("preamble", "summary", "anchor"):
            assert getattr(held, name) == getattr(refolded, name)
        assert {entry for entry in held.marked if entry in {each.id for each in path}} <= {
            entry.id for entry in held.entries
        }


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_a_state_that_was_stored_gives_the_same_window(seed):
    for story, prompt, request in moments(seed):
        stored = msgspec.json.decode(encode(story.state), type=Conversation)
        assert stored == story.state
        if not stored.running:
            assert prompt.assemble(stored).messages == request.messages
