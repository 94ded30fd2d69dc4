"""Anthropic's requests become common messages, from which the same request can be made again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatledger.domain.alignment import normalise_message
from chatledger.domain.prompt.wire import for_log, items_of
from chatledger.domain.values import canonical, decode, encode
from chatledger.domain.wire.anthropic import (
    API,
    stored_ids,
    to_body,
    to_messages,
    to_params,
    without_cache_marks,
)
from chatledger.errors import InvalidInput


def block(kind, **fields):
    mark = {"cache_control": st.just({"type": "ephemeral"})}
    return st.fixed_dictionaries({"type": st.just(kind), **fields}, optional=mark)


texts = st.sampled_from(["", "Hi", "A text that is long enough for a pointer", "é" * 20])
names = st.sampled_from(["$", "type", "input", "cache_control", "city"])
inputs = st.dictionaries(names, texts | st.sampled_from([1, 1.0, True, None]), max_size=3)
sources = st.sampled_from(
    [
        {"type": "url", "url": "https://example.com/a.png"},
        {"type": "base64", "media_type": "image/png", "data": "AAAA" * 8},
        {"type": "text", "media_type": "text/plain", "data": "The words of a document"},
        {"type": "file", "file_id": "file_1"},
    ]
)
parts = st.one_of(
    block("text", text=texts),
    block("image", source=sources),
    block("document", source=sources),
    block("not_invented_yet", content=texts),
)
results = block(
    "tool_result", tool_use_id=st.just("a"), content=texts | st.lists(parts, max_size=2)
)
said = st.one_of(
    block("text", text=texts),
    block("thinking", thinking=texts, signature=texts),
    block("tool_use", id=st.just("a"), name=st.just("look"), input=inputs),
    block("server_tool_use", id=st.just("b"), input=inputs),
)


def message(role, blocks):
    content = texts | st.lists(blocks, max_size=4)
    return st.fixed_dictionaries(
        {"role": st.just(role), "content": content}, optional={"type": texts}
    )


messages = message("user", parts | results) | message("assistant", said) | message("system", parts)
bodies = st.fixed_dictionaries(
    {"model": st.just("m"), "messages": st.lists(messages, min_size=1, max_size=5)},
    optional={"system": st.none() | texts | st.lists(block("text", text=texts), max_size=2)},
)


def rebuilt(body, each):
    items = [item for message in to_messages(body) for item in items_of(each(message), API)]
    return canonical(to_body(to_params(body), items))


@given(bodies)
def test_a_request_is_made_again_from_its_messages_and_stored_without_its_cache_marks(body):
    assert rebuilt(body, lambda message: message) == canonical(body)
    stored = rebuilt(body, lambda message: decode(encode(for_log(message))))
    assert stored == canonical(without_cache_marks(body))


@given(bodies)
def test_cache_marks_make_no_message_a_new_one(body):
    marked, bare = (to_messages(each) for each in (body, without_cache_marks(body)))
    assert [*map(normalise_message, marked)] == [*map(normalise_message, bare)]


def test_a_tools_input_is_stored_once():
    call = {"type": "tool_use", "id": "a", "name": "write", "input": {"text": "needle " * 9}}
    thought = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    (answer,) = to_messages({"messages": [{"role": "assistant", "content": [thought, call]}]})
    assert encode(for_log(answer)).count(b"needle") == 9


def test_only_the_providers_own_ids_are_upstream_ids():
    file = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    call = {"type": "tool_use", "input": {"file_id": "the tool's own"}}
    skills = [{"type": "anthropic", "skill_id": "pdf"}, {"type": "custom", "skill_id": "skill_1"}]
    body = {"messages": [{"content": [file, call]}], "container": {"id": "c_1", "skills": skills}}
    assert {*stored_ids(body)} == {"file_1", "c_1", "skill_1"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"messages": ["Hi"]}, r"messages\[0\] must be an object"),
        ({"messages": [{"content": "Hi"}]}, "needs a `role`"),
        ({"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}, "needs `content`"),
        ({"messages": [{"role": "user", "content": "Hi"}], "system": 1}, "`system` must be"),
    ],
)
def test_a_request_that_cannot_be_recorded_is_refused_by_its_cause(body, cause):
    with pytest.raises(InvalidInput, match=cause):
        to_messages(body)
