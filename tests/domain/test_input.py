from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatledger.domain.ids import ConversationId, parse_conversation
from chatledger.domain.messages import as_messages
from chatledger.domain.tree import appended, branch_ranges, children
from chatledger.errors import InvalidInput

names = st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="/"), min_size=1)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(names, names.filter(lambda session: ":" not in session))
def test_an_id_reads_back_and_its_key_holds_none_of_it(user, session):
    conversation = ConversationId(user, "shop", session)
    assert parse_conversation(str(conversation)) == conversation
    assert len(bytes.fromhex(conversation.key)) == 16


@pytest.mark.parametrize(
    ("given_id", "cause"),
    [
        ("ada:shop", "not user:project:session"),
        (":shop:1", "user must be"),
        ("ada:my shop:1", "not a slug"),
        ("ada:*:1", "not a slug"),
        ("ledger:_projects:shop", "not a slug"),
        ("a/b:shop:1", "must not hold '/'"),
        ("ada:shop:1\n", "must not hold"),
        ("a" * 257 + ":shop:1", "longer than 256"),
    ],
)
def test_a_malformed_id_is_refused_with_its_cause(given_id, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_conversation(given_id)


@given(values)
def test_unknown_fields_are_kept(value):
    message = {"role": "user", "content": "Hi", "unheard_of": value}
    assert as_messages(message) == [message]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"role": "robot"}, "role 'robot'"),
        ({"content": None}, "needs content"),
        ({"content": 7}, "content must be"),
        ({"content": "\ud83d"}, "half of a surrogate pair"),
        ({"tool_calls": [{}]}, "each have an id"),
        ({"metadata": {"score": float("nan")}}, "nan"),
        ({"metadata": {"tags": {"a"}}}, "holds a set"),
        ({"metadata": reduce(lambda inner, _: {"a": inner}, range(100), {})}, "nested more than"),
    ],
)
def test_a_malformed_message_is_refused_with_its_cause(fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        as_messages({"role": "user", "content": "Hi"} | fields)


@given(st.data(), st.integers(1, 30))
def test_forks_alone_give_every_path_and_every_set_of_siblings(data, count):
    parents = {n: data.draw(st.just(n - 1) | st.integers(0, n - 1)) for n in range(1, count + 1)}
    forks = {n: parent for n, parent in parents.items() if parent != n - 1}
    paths = {0: []}
    for number, parent in parents.items():
        paths[number] = [*paths[parent], number]
        ranges = branch_ranges(forks, number)
        assert [n for first, last in ranges for n in range(first, last + 1)] == paths[number]
        assert children(forks, count, parent) == [n for n in parents if parents[n] == parent]


def test_trees_that_grow_from_the_same_one_do_not_change_it_or_each_other():
    trunk = appended(appended((1,), 2), 3)
    left, right = appended(trunk, 4), appended(trunk, 5)
    assert [list(each) for each in (trunk, left, right)] == [[1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 5]]
    assert (trunk[-1], trunk[1:], len(trunk)) == (3, [2, 3], 3)
    with pytest.raises(IndexError):
        trunk[3]
