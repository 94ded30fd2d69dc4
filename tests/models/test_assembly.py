import json
import subprocess
import sys
from contextlib import suppress
from functools import reduce
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionChunk

from chatledger.domain.deltas import as_message, merge_deltas, other_choices
from chatledger.domain.values import storable
from chatledger.models.assembly import DeltaAssembler, resume_assembly
from chatledger.models.errors import ProviderError
from tests.rig.provider import USAGE, chunk

HIGH, LOW = "\ud83d", "\ude00"


def assemble(*chunks, assembler=None):
    assembler = assembler or DeltaAssembler()
    deltas = [*map(assembler.feed, chunks), assembler.finish()]
    return reduce(merge_deltas, storable(deltas, "the deltas"))


def message_of(*deltas):
    return as_message(assemble(*map(chunk, deltas)))


def piece(index=None, call_id=None, name=None, arguments=None, **fields):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": call_id, "function": function, **fields}]}


def test_text_mappings_and_the_sdks_chunks_all_feed():
    typed = ChatCompletionChunk.model_validate(chunk({"content": "c", "reasoning": "hm"}))
    message = as_message(assemble("a", chunk({"content": "b"}), typed))
    assert message == {"role": "assistant", "content": "abc", "reasoning": "hm"}


@pytest.mark.parametrize(
    "empty",
    [
        "",
        None,
        {},
        {"choices": None},
        {"choices": [], "prompt_filter_results": [{}]},
        {"choices": [{"index": 0, "content_filter_results": {}}]},
        chunk({"role": "assistant", "content": "", "tool_calls": [], "channel": "final"}),
        chunk(piece(0, "", "", "", type="function")),
    ],
)
def test_a_chunk_that_says_nothing_adds_nothing(empty):
    assert DeltaAssembler().feed(empty) == {}


@pytest.mark.parametrize(
    "last",
    [
        {"choices": [], "usage": USAGE},
        {"x_groq": {"usage": USAGE}},
        {"choices": [{"usage": USAGE, "finish_reason": ""}]},
    ],
)
def test_the_last_usage_counts_wherever_it_is(last):
    assembler = DeltaAssembler()
    first = chunk({"content": "a"}, "length", usage={"total_tokens": 8})
    assemble(first, last, chunk(model="", usage=None), assembler=assembler)
    assert assembler.usage == USAGE
    assert (assembler.finish_reason, assembler.model) == ("length", "scripted")


AB = [("a", "f", '{"x":1}'), ("b", "g", "{}")]
TOOL_CALL_STREAMS = {
    "interleaved": (
        [piece(0, "a", "f", '{"x"'), piece(1, "b", "g", "{}"), piece(0, arguments=":1}")],
        AB,
    ),
    "empty ids": ([piece(0, "a", "f", '{"x"'), piece(0, "", "", ":1}")], AB[:1]),
    "changing ids": ([piece(0, "a", "f", '{"x"'), piece(0, "z", None, ":1}")], AB[:1]),
    "always index 0": ([piece(0, *call) for call in AB], AB),
    "no index": ([piece(None, *call) for call in AB], AB),
    "only ids": (
        [piece(None, "a", "f", '{"x"'), piece(None, *AB[1]), piece(None, "a", None, ":1}")],
        AB,
    ),
    "first index is 1": ([piece(1, "a", "f"), piece(1, arguments='{"x":1}')], AB[:1]),
    "name repeated": ([piece(0, "a", "f", '{"x":'), piece(0, "a", "f", "1}")], AB[:1]),
    "name in pieces": ([piece(0, "a", "ge"), piece(0, None, "t", "{}")], [("a", "get", "{}")]),
    "call repeated whole": ([piece(0, *AB[0])] * 2, AB[:1]),
    "one id twice": ([piece(0, *AB[0]), piece(1, *AB[0])], AB[:1] * 2),
    "id comes late": ([piece(0, None, "f"), piece(0, "a", None, '{"x":1}')], AB[:1]),
    "arguments as an object": ([piece(0, "a", "f", {"x": 1})], [("a", "f", '{"x": 1}')]),
}


@pytest.mark.parametrize("kind", TOOL_CALL_STREAMS)
def test_fragments_find_their_call(kind):
    pieces, expected = TOOL_CALL_STREAMS[kind]
    calls = message_of(*pieces)["tool_calls"]
    assert [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in calls] == expected


ORDER = '{"order": 7}'
ARGUMENT_STREAMS = {
    "a placeholder, then pieces": (["{}", '{"order"', ": 7}"], ORDER),
    "a placeholder, then all": (["{}", "", ORDER], ORDER),
    "two placeholders": (["{}", "{}", "{", ORDER[1:]], ORDER),
    "a placeholder alone": (["{}"], "{}"),
    "a placeholder as an object": ([{}, {"order": 7}], ORDER),
    "a placeholder at the end": ([ORDER, {}], ORDER),
    "all so far each time": ([ORDER[:end] for end in range(1, len(ORDER) + 1)], ORDER),
    "all so far, and cut": (['{"or', '{"order"', '{"order": '], '{"order": '),
    "all again at the end": (['{"order"', ": 7}", ORDER], ORDER),
    "all again, respaced": (['{"order":7', "}", {"order": 7}], '{"order":7}'),
    "all in place of the last piece": (['{"order":', ORDER], ORDER),
    "an object that repeats its parent": (['{"a":', '{"a":1}', "}"], '{"a":{"a":1}}'),
    "ever larger objects": (
        ["{}", '{"a": "Pa"}', '{"a": "Paris"}', {"a": "Paris", "b": [1]}],
        '{"a": "Paris", "b": [1]}',
    ),
    "braces that meet in a string": (['{"a": "}', '{"}'], '{"a": "}{"}'),
    "an empty object inside": (['{"a":', "{}", "}"], '{"a":{}}'),
}


@pytest.mark.parametrize("head", [(), ("a",), ("a", "f"), (None, "f")], ids=str)
@pytest.mark.parametrize("kind", ARGUMENT_STREAMS)
def test_arguments_come_out_once_in_every_dialect(kind, head):
    (first, *rest), expected = ARGUMENT_STREAMS[kind]
    pieces = [piece(0, "a", "f", first), *(piece(0, *head, arguments=each) for each in rest)]
    chunks = [*map(chunk, pieces), chunk(finish_reason="tool_calls")]
    draft, carry = {}, {}
    for each in chunks:  # As when each chunk reaches another gateway.
        delta, carry = resume_assembly([each], draft, storable(carry, "the carry"))
        draft = merge_deltas(draft, delta)
    for message in (as_message(assemble(*chunks[:-1])), as_message(draft)):
        (call,) = message["tool_calls"]
        assert call["function"] == {"name": "f", "arguments": expected}


@settings(derandomize=True, max_examples=300)
@given(
    st.recursive(
        st.just({}),
        lambda inner: st.dictionaries(st.sampled_from("a{"), inner | st.text("{}a", max_size=2)),
    ),
    st.sets(st.integers(1, 40)),
    st.booleans(),
)
def test_arguments_are_the_same_however_they_are_cut(value, cuts, cumulative):
    text = json.dumps(value, separators=(",", ":"))
    ends = sorted({min(cut, len(text)) for cut in cuts} | {len(text)})
    pieces = [text[0 if cumulative else start : end] for start, end in pairwise([0, *ends])]
    (call,) = message_of(*(piece(0, arguments=each) for each in pieces))["tool_calls"]
    assert call["function"]["arguments"] == text


def test_calls_without_ids_get_their_own_and_keep_their_signature():
    signed = {"google": {"thought_signature": "s"}}
    first, second = message_of(
        piece(None, "", "f", '{"x":1}', extra_content=signed), piece(None, "", "f", '{"x":2}')
    )["tool_calls"]
    assert len({first["id"], second["id"], ""}) == 3
    assert first["extra_content"] == signed
    assert second["function"] == {"name": "f", "arguments": '{"x":2}'}


@pytest.mark.parametrize(
    ("delta", "field"),
    [
        ({"reasoning": "hm"}, "reasoning"),
        ({"reasoning_text": "hm"}, "reasoning_text"),
        ({"reasoning": "hm", "reasoning_content": "hm"}, "reasoning_content"),
        ({"reasoning": "hm", "reasoning_details": [{"text": "hm"}]}, "reasoning"),
        ({"reasoning_details": [{"type": "reasoning.summary", "summary": "hm"}]}, "reasoning"),
        ({"content": [{"type": "thinking", "thinking": [{"text": "hm"}]}]}, "thinking"),
    ],
)
def test_reasoning_is_kept_once_and_apart_from_the_text(delta, field):
    message = message_of(delta, delta, {"content": [{"type": "text", "text": "Hi"}]})
    message.pop("reasoning_details", None)
    assert message == {"role": "assistant", "content": "Hi", field: "hmhm"}


def test_other_fields_are_kept():
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    assert message_of(
        {"refusal": "no", "annotations": [1], "agent": "x", "notes": "a"},
        {"refusal": "no", "annotations": [2], "agent": "x", "notes": "b", "content": [image]},
    ) == {
        "role": "assistant",
        "content": None,
        "refusal": "nono",
        "annotations": [1, 2],
        "agent": "x",
        "notes": "ab",
        "content_parts": [image],
    }


def test_what_is_repeated_in_every_chunk_is_stored_once():
    def so_far(new, whole):
        choice = {"delta": {"content": new}, "message": {"content": whole}}
        return {"choices": [choice], "citations": ["u", "v"]}

    message = as_message(assemble(so_far("a", "a"), so_far("b", "ab"), so_far("", "ab")))
    assert message == {"role": "assistant", "content": "ab", "citations": ["u", "v"]}


def test_a_whole_completion_feeds():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": ""}}
    message = {"role": "assistant", "content": "Hi", "tool_calls": [call, call]}
    assert as_message(assemble({"choices": [{"message": message}]})) == message


def test_choices_stay_apart():
    assembler = DeltaAssembler()
    second = {"choices": [{"index": 1, "delta": {"content": "b"}, "finish_reason": "length"}]}
    delta = assemble(chunk({"content": "a"}, "stop"), second, assembler=assembler)
    assert (delta["text"], assembler.finish_reason) == ("a", "stop")
    assert other_choices(delta) == [
        {"index": 1, "message": {"role": "assistant", "content": "b"}, "finish_reason": "length"}
    ]


@pytest.mark.parametrize("metadata", ["trace-7", [1], {"pinned": True}])
def test_a_providers_metadata_is_kept_apart_from_the_messages_own(metadata):
    message = message_of({"content": "a", "metadata": metadata})
    assert message == {"role": "assistant", "content": "a", "provider_metadata": metadata}


def test_half_an_emoji_waits_for_its_other_half():
    halves = [{"content": h, "reasoning": h, **piece(0, "a", "f", h)} for h in (HIGH, LOW)]
    message = message_of(*halves)
    arguments = message["tool_calls"][0]["function"]["arguments"]
    assert message["content"] == message["reasoning"] == arguments == "😀"


def test_a_half_that_stays_alone_is_replaced():
    assert assemble(LOW, "\0\u2028", HIGH, "a", HIGH) == {"text": "\ufffd\0\u2028\ufffda\ufffd"}


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        ({"error": {"message": "boom", "code": 502}}, 502),
        ({"error": "boom"}, None),
        ({"object": "error", "message": "boom", "code": "400"}, 400),
        ({"x_groq": {"error": "boom"}}, None),
        ({"choices": [{"error": {"message": "boom", "status_code": 429}}]}, 429),
    ],
)
def test_an_error_chunk_raises_in_openais_shape(failure, status):
    with pytest.raises(ProviderError, match="boom") as caught:
        DeltaAssembler().feed(failure)
    assert (caught.value.status, caught.value.body["error"]["message"]) == (status, "boom")


def test_an_error_chunk_loses_neither_content_nor_usage():
    assembler = DeltaAssembler()
    with pytest.raises(ProviderError):
        assembler.feed(chunk({"content": "last"}, "error", usage=USAGE))
    assert (assembler.finish(), assembler.usage) == ({"text": "last"}, USAGE)


def test_a_malformed_or_too_deep_chunk_names_the_cause():
    with pytest.raises(ProviderError, match="content should be list, not int"):
        message_of({"content": 5})
    with pytest.raises(ProviderError, match="nested"):
        message_of({"x": reduce(lambda inner, _: [inner], range(100), 1)})


NAMES = "index id type name text function arguments thinking summary message code x"
junk = st.recursive(
    st.sampled_from([None, 0, 1, True, float("nan"), "", "a", "{", "thinking", HIGH, LOW, b"b"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*NAMES.split(), HIGH]), inner, max_size=3)
    ),
    max_leaves=4,
)
FIELDS = "content reasoning reasoning_details reasoning_field refusal tool_calls audio x"
junk_deltas = st.dictionaries(
    st.sampled_from(FIELDS.split()), junk | st.lists(junk, max_size=2), max_size=2
)
junk_chunks = junk_deltas.map(chunk) | st.dictionaries(
    st.sampled_from(["choices", "usage", "model", "error", "citations", "id"]), junk, max_size=2
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(junk_chunks, max_size=3))
def test_any_chunks_give_something_storable_or_a_provider_error(chunks):
    assembler, delta = DeltaAssembler(), {}
    for each in chunks:
        with suppress(ProviderError):
            delta = merge_deltas(delta, assembler.feed(each))
    message = as_message(merge_deltas(delta, assembler.finish()))
    storable([message, assembler.usage, assembler.model], "the answer")


def test_only_the_real_client_pays_for_importing_the_sdk():
    light = ", ".join(f"chatledger.models.{name}" for name in ("assembly", "local", "providers"))
    code = f"import sys, {light}; assert 'openai' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
