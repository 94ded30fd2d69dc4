"""A profile's facts are read from a model's answer as a person would read them."""

import pytest

from chatledger.domain.commands.fact_extraction import ProfileJob
from chatledger.domain.commands.jobs import UnusableAnswer
from chatledger.domain.deltas import CallMetadata
from chatledger.domain.prompt.requests import Request
from chatledger.domain.state import Conversation

FACTS = '{"facts": [{"text": "Writes {braces}", "sources": [1]}], "outdated": []}'


def facts_in(answer):
    job = ProfileJob(Request("sent", {}, []), [1], [])
    return [fact.text for fact in job.result(Conversation("c"), answer, CallMetadata()).facts]


@pytest.mark.parametrize(
    "answer",
    [
        "Here is the {facts} object:\nJSON",
        "JSON\nI left out {passing requests}.",
        'An open { and a quote {" come first.\n```json\nJSON\n```\nDone }',
        'The format is {"facts": []}, so: JSON',
        'JSON Other: {"note": 1}',
        'JSON\nWith nothing to keep I would write {"facts": []}.',
        '{"profile": JSON}',
    ],
)
def test_facts_are_found_among_other_braces(answer):
    assert facts_in(answer.replace("JSON", FACTS)) == ["Writes {braces}"]


def test_an_empty_list_is_an_answer():
    assert facts_in('Nothing {new}: {"facts": []}') == []


@pytest.mark.parametrize("answer", ["No {facts}", FACTS[:-20], '{"a":' * 19_000], ids=len)
def test_an_answer_with_no_whole_object_is_malformed(answer):
    with pytest.raises(UnusableAnswer, match="malformed"):
        facts_in(answer)
