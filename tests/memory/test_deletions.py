"""A deleted message is kept from the summary and the profile, and no other is."""

from chatledger.domain.commands.fact_extraction import ExtractFacts
from chatledger.domain.events import HeadMoved, MessagesWithdrawn
from chatledger.domain.memory import MAX_RECENT
from chatledger.domain.prompt.token_counter import TokenCounter
from tests.memory.story import Story, contents, exchanges, policy
from tests.memory.test_forgetting import summarise

PROMPT = policy(summary={"after": 6, "keep": 2})


def deleted(*ids):
    return MessagesWithdrawn(ids=list(ids), reason="deleted")


def test_only_a_summary_that_tells_of_it_is_dropped_and_the_rest_is_read_again():
    story = Story(*exchanges(5))
    summarise(story, PROMPT)
    story.happen(deleted(9))
    assert story.state.memory.summary.through == 8

    story.happen(deleted(3))
    assert "so far" not in str(story.window(PROMPT).messages)
    shown = "".join(summarise(story, PROMPT))
    assert [f"user: q{number}" in shown for number in range(3)] == [True, False, True]


def test_a_summary_that_was_being_written_is_refused_if_it_read_the_message():
    for message_id, outcome in ((3, "model.failed"), (9, "summary.created")):
        story = Story(*exchanges(5))
        job = story.claim(PROMPT)
        story.happen(deleted(message_id))
        story.settle(job, "so far")
        assert story.events[0].type == outcome


def test_no_facts_are_drawn_from_it():
    story = Story(*exchanges(3))
    story.happen(deleted(3))
    assert ExtractFacts([], {}, TokenCounter(), 4000).due(story.state).ids == [1, 5]


def test_no_later_withdrawal_or_regeneration_undoes_a_deletion():
    story = Story(*exchanges(MAX_RECENT))
    story.happen(deleted(3), MessagesWithdrawn(ids=[*range(3, 2 * MAX_RECENT)], reason="refused"))
    story.happen(deleted(2), HeadMoved(to=3, reason="regenerate"))
    assert contents(story.window(policy()).messages) == ["q0"]
