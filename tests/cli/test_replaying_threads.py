"""`replay` of an agent's session, from the log and from a bundle."""

import json

import pytest

from tests.audit.agent_session import CALLS, PRICES, RAW_ITEM, send_items, work
from tests.rig.commands import run
from tests.rig.provider import ScriptedProvider
from tests.web.conftest import client_of, running_up
from tests.web.tab import path_of

NAME = "ada:shop:swans"
HIDDEN = ("END OF INSTRUCTIONS", "END OF REMINDER", "END OF PROMPT", "binoculars", "7 white")


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """The folder of a running ledger that holds the session, and the requests that it sent."""
    folder = tmp_path_factory.mktemp("session")
    with ScriptedProvider() as provider, running_up(provider, folder) as up, client_of(up) as admin:
        admin.put("/api/projects/shop", json={"prices": PRICES}).raise_for_status()
        work(admin, provider, NAME)
        send_items(admin, "ada:shop:items")
        (folder / "one.zip").write_bytes(admin.get(f"{path_of(NAME)}/bundle").content)
        yield folder, [request.body for request in provider.requests[:CALLS]]


@pytest.fixture
def live(session):
    return lambda *more: run("replay", "--data-dir", str(session[0] / ".chatledger"), *more).stdout


@pytest.fixture(params=["log", "bundle"])
def replay(request, session, live):
    source = NAME if request.param == "log" else str(session[0] / "one.zip")
    return lambda *options: live(source, *options)


def test_threads_stand_once_under_their_turns_with_boilerplate_folded(replay):
    told = replay()
    expected = [
        "| Have the swans counted",
        "- calls delegate",
        "thread, sub-agent",
        ":       | Count the swans on the lake",
        ":       | I saw seven swans.",
        "| The count is 7",
        "| The lake has seven.",
        "thread, tags",
        ":       | birds, lakes",
        "| And the geese?",
        "thread, another answer to the same question",
        ":       | Two geese.",
        "| No geese.",
        "in all: 49 tokens in and 21 out",
    ]
    assert [told.count(each) for each in expected] == [1] * len(expected)
    assert sorted(expected, key=told.index) == expected
    assert [each for each in HIDDEN if each in told] == []


def test_full_folds_nothing(replay):
    told = replay("--full")
    assert [each for each in HIDDEN if each not in told] == []


def test_prompts_and_json_have_the_threads_too(replay, session):
    assert [json.loads(each) for each in replay("--prompts", "--json").splitlines()] == session[1]
    assert replay("--prompts").count("matches its hash") == CALLS
    events = [json.loads(line) for line in replay("--json").splitlines()]
    assert [event["type"] for event in events].count("turn.completed") == CALLS
    assert len({event["conversation"] for event in events}) == 4


def test_a_thread_stops_where_its_conversation_does(replay):
    events = [json.loads(line) for line in replay("--json").splitlines()]
    opened = next(event["version"] for event in events if event["type"] == "thread.opened")
    assert "seven" not in replay("--at", str(opened))
    later = replay("--at", str(opened + 1))
    assert "I saw seven swans." in later
    assert "birds, lakes" not in later


def test_the_cost_is_that_of_the_whole_or_says_why_it_is_unknown(live, session):
    assert live(NAME).endswith(", cost 0.091\n")
    assert live(str(session[0] / "one.zip")).endswith("unknown (a bundle holds no prices)\n")
    told = live(NAME, "--database-url", "sqlite:////no/such/folder/views.db")
    assert told.endswith("unknown (the database does not answer)\n")


def test_an_item_is_named_and_not_quoted(live):
    told = live("ada:shop:items")
    assert "+ item additional_tools" in told
    assert RAW_ITEM not in told
    assert RAW_ITEM in live("ada:shop:items", "--full")
