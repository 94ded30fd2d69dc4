import pytest

from chatledger.domain.projects import Project
from chatledger.errors import InvalidInput


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"memory": {"summary": "on"}}, "memory.summary: must be true, false, or an object"),
        ({"memory": {"summary": {"after": 6}}}, "memory.summary: `keep` (10) must be less"),
        ({"memory": {"summary": {"keep": "2"}}}, "memory.summary.keep: Input should be"),
        (
            {"memory": {"summary": {"enabled": True}}},
            "memory.summary: 'enabled' is not a setting: choose from after, keep",
        ),
        ({"memory": {"recall": {"top_k": 5}}}, "memory.recall: must be true, false, or a number"),
        ({"memory": {"recall": 21}}, "memory.recall: must be true, false, or a number"),
        ({"prices": {"input": 1}}, "prices: must be by model"),
        ({"prices": {"m": {"prompt": 1}}}, "prices.m: 'prompt' is not a setting: choose from in"),
        ({"theme": "dark"}, "theme: must be an object with any of accent, scheme"),
    ],
)
def test_a_refusal_says_what_would_be_right(settings, told):
    with pytest.raises(InvalidInput) as raised:
        Project.parse(settings)
    assert str(raised.value).startswith(told)
    assert ";" not in str(raised.value)
