import json

from tests.importing.samples import active, messages


def dialogue(*turns, **fields):
    return {"conversations": [{"from": who, "value": text} for who, text in turns], **fields}


def test_roles_system_and_tools_are_mapped(read):
    record = dialogue(("human", "Hi"), ("gpt", "Hello"), system="Be kind", tools='[{"name": "f"}]')
    (result,) = read([record])
    assert active(result) == [("system", "Be kind"), ("user", "Hi"), ("assistant", "Hello")]
    assert messages(result)[0]["metadata"] == {"tools": [{"name": "f"}]}


def test_parallel_calls_are_paired_with_their_results_alike_in_every_run(read):
    calls = json.dumps([{"name": "weather", "arguments": {"city": city}} for city in "AB"])
    record = dialogue(("function_call", calls), ("observation", '["sun", "rain"]'))
    asked, *answers = messages(read(record)[0])
    assert [answer["content"] for answer in answers] == ["sun", "rain"]
    first, second = asked["tool_calls"]
    assert first["function"] == {"name": "weather", "arguments": '{"city":"A"}'}
    assert first["id"] == answers[0]["tool_call_id"] != answers[1]["tool_call_id"] == second["id"]
    assert read(record) == read(record)


def test_a_malformed_call_and_a_result_without_a_call_stay_in_history(read):
    (result,) = read(dialogue(("function_call", "{oops"), ("observation", "[1]")))
    assert active(result) == [("assistant", "{oops"), ("tool", "[1]")]


def test_an_id_that_no_session_can_spell_is_hashed(read):
    plain, hashed = read([dialogue(("human", "Hi"), id=name) for name in ("a_0", "set/a:0")])
    assert plain.transcript.session == "a_0"
    assert hashed.transcript.session.startswith("id-")


def test_an_unknown_speaker_is_a_bad_record(read):
    assert "'narrator'" in read(dialogue(("narrator", "Once")))[0].cause
