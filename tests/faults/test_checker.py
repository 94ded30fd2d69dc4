"""A checker that cannot fail proves nothing, so each promise is broken here on purpose."""

import asyncio
import copy
from collections import Counter

import pytest

import chatledger
from tests.faults import checker
from tests.faults.damage import Aftermath, silent_losses
from tests.faults.injector import GATEWAY_FAULTS, schedule
from tests.faults.outcome import Outcome
from tests.faults.records import (
    Added,
    Backup,
    Delta,
    Evidence,
    Journal,
    NodeRead,
    Read,
    Refused,
    Relayed,
    Search,
    Secret,
    Shown,
)
from tests.faults.script import answer_to, question_of
from tests.faults.transcript import last_said
from tests.rig.provider import MODEL, ScriptedProvider
from tests.rig.servers import NatsServer

CHAT = "ada:default:first"
NOTE = [{"role": "user", "content": "a note"}]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The evidence of a write and two turns on a real ledger, with no fault."""
    script = lambda request: answer_to(last_said(request.body["messages"]))  # noqa: E731
    with NatsServer() as nats, ScriptedProvider(script) as provider:
        settings = chatledger.Settings.model_construct(data_dir=tmp_path_factory.mktemp("ledger"))
        connecting = chatledger.connect(
            settings, nats_url=nats.url, openai_base_url=provider.url, model=MODEL
        )
        journal, log = asyncio.run(converse(connecting))
    prompts = [request.body["messages"] for request in provider.requests]
    rows = {"history_messages": Counter(["a row"])}
    return Evidence(journal, prompts, {CHAT: log}, rows, copy.deepcopy(rows))


async def converse(connecting):
    journal = Journal()
    async with connecting as ledger:
        chat = ledger.conversation(CHAT)
        journal.added.append(Added(CHAT, NOTE, await chat.add(NOTE)))
        for turn_id in ("t1", "t2"):
            events = await dumped(chat.reply(question_of(turn_id), turn_id=turn_id))
            journal.shown.append(Shown(CHAT, turn_id, 0, events))
            answer = events[-1]["data"]["message"]["content"]
            journal.relayed.append(Relayed(CHAT, question_of(turn_id), turn_id, answer, True))
            page, window = await chat.history(order="desc"), await chat.window()
            seen = {"messages": window.messages, "version": window.version}
            floor = events[-1]["version"]
            journal.reads.append(Read(CHAT, "history", floor, {"items": page.items}))
            journal.reads.append(Read(CHAT, "window", floor, seen))
        return journal, await dumped(chat.events())


async def dumped(events):
    return [event.model_dump(mode="json") async for event in events]


def last(evidence, kind):
    return next(event for event in reversed(evidence.log[CHAT]) if event["type"] == kind)


def append(evidence, kind):
    log = evidence.log[CHAT]
    log.append(last(evidence, kind) | {"version": len(log) + 1})


def lose_the_last_commit(evidence):
    evidence.log[CHAT].pop()


def show_other_text(evidence):
    evidence.journal.shown[0].events[-2]["data"]["text"] += "!"


def relay_other_text(evidence):
    evidence.journal.relayed[0].text += "!"


def relay_without_recording(evidence):
    evidence.journal.relayed.append(Relayed(CHAT, question_of("t3"), "t3"))


def relay_half_an_answer(evidence):
    evidence.journal.relayed[0].text = evidence.journal.relayed[0].text[:-1]


def acknowledge_without_storing(evidence):
    evidence.journal.added.append(Added(CHAT, [{"role": "user", "content": "lost"}], 1))


def skip_a_version(evidence):
    evidence.log[CHAT][-1]["version"] += 1


def drop_an_event_from_a_stream(evidence):
    del evidence.journal.shown[0].events[1]


def resume_too_early(evidence):
    evidence.journal.shown.append(Shown(CHAT, None, 2, evidence.log[CHAT][1:]))


def store_a_question_twice(evidence):
    append(evidence, "message.added")


def store_a_refused_turn(evidence):
    evidence.journal.refused.append(Refused(CHAT, "t2"))


def hide_an_answer_from_the_model(evidence):
    del evidence.prompts[-1][-2]


def ask_without_recording(evidence):
    evidence.prompts.append([{"role": "user", "content": question_of("t3")}])


def end_twice(evidence):
    append(evidence, "turn.completed")


def write_after_the_ending(evidence):
    append(evidence, "turn.delta")


def end_without_the_text(evidence):
    last(evidence, "turn.completed")["data"]["message"]["content"] = ""


def complete_half_an_answer(evidence):
    delta, message = (
        last(evidence, "turn.delta"),
        last(evidence, "turn.completed")["data"]["message"],
    )
    delta["data"]["text"], message["content"] = delta["data"]["text"][:-1], message["content"][:-1]


def project_a_row_twice(evidence):
    evidence.rows["history_messages"]["a row"] += 1


def serve_old_history(evidence):
    evidence.journal.reads[2].body = evidence.journal.reads[0].body


def serve_an_old_window(evidence):
    evidence.journal.reads[3].body = evidence.journal.reads[1].body


def serve_an_old_window_as_new(evidence):
    evidence.journal.reads[3].body["messages"] = evidence.journal.reads[1].body["messages"]


def invent_a_tool_call(evidence):
    call = {"id": "call_1", "function": {"name": "search", "arguments": "{}"}}
    last(evidence, "turn.completed")["data"]["message"]["tool_calls"] = [call]


def send_a_result_without_its_call(evidence):
    evidence.prompts[-1].insert(0, {"role": "tool", "tool_call_id": "call_1", "content": "12:00"})


def acknowledge_a_delta_without_storing(evidence):
    evidence.journal.deltas.append(Delta(CHAT, "t2", 0, "lost"))


def back_up_too_little(evidence):
    evidence.journal.backups.append(Backup({CHAT: 5}, {CHAT: 4}))


def read_from_a_deposed_leader(evidence):
    evidence.journal.node_reads.append(NodeRead("a node", CHAT, 5, 4))


def erase_nothing(evidence):
    evidence.erased[CHAT] = [False, True]


def restore_a_redacted_text(evidence):
    evidence.journal.secrets.append(Secret(CHAT, "a password", "redacted"))
    evidence.searches.append(Search("files", True, {"a password": "1.blk"}))


def lose_a_held_text(evidence):
    evidence.journal.secrets.append(Secret(CHAT, "a promise", "held"))
    evidence.searches.append(Search("export", False, {}))


BREAKAGES = [
    (restore_a_redacted_text, checker.removed_text_is_nowhere),
    (lose_a_held_text, checker.held_text_is_everywhere),
    (acknowledge_a_delta_without_storing, checker.acknowledged_deltas_are_in_the_log),
    (back_up_too_little, checker.backups_hold_earlier_writes),
    (read_from_a_deposed_leader, checker.no_node_gives_a_stale_read),
    (erase_nothing, checker.erasures_leave_only_a_tombstone),
    (invent_a_tool_call, checker.completed_turns_keep_their_tool_calls),
    (send_a_result_without_its_call, checker.the_model_got_a_result_for_each_call),
    (lose_the_last_commit, checker.shown_events_are_in_the_log),
    (show_other_text, checker.shown_events_are_in_the_log),
    (relay_other_text, checker.relayed_answers_are_in_the_log),
    (relay_without_recording, checker.relayed_answers_are_in_the_log),
    (lose_the_last_commit, checker.relayed_answers_are_in_the_log),
    (relay_half_an_answer, checker.whole_answers_are_relayed_whole),
    (acknowledge_without_storing, checker.acknowledged_messages_are_in_the_log),
    (skip_a_version, checker.versions_count_from_one),
    (drop_an_event_from_a_stream, checker.streams_neither_skip_nor_repeat),
    (resume_too_early, checker.streams_neither_skip_nor_repeat),
    (store_a_question_twice, checker.retries_are_stored_once),
    (store_a_refused_turn, checker.refusals_store_nothing),
    (hide_an_answer_from_the_model, checker.the_model_saw_the_stored_order),
    (ask_without_recording, checker.the_model_saw_the_stored_order),
    (lose_the_last_commit, checker.turns_end_once),
    (end_twice, checker.turns_end_once),
    (write_after_the_ending, checker.turns_end_once),
    (end_without_the_text, checker.endings_keep_the_text),
    (complete_half_an_answer, checker.endings_keep_the_text),
    (project_a_row_twice, checker.a_rebuild_gives_the_same_rows),
    (serve_old_history, checker.reads_hold_earlier_writes),
    (serve_an_old_window, checker.reads_hold_earlier_writes),
    (serve_an_old_window_as_new, checker.reads_hold_earlier_writes),
]


def test_sound_evidence_breaks_no_promise(sound):
    assert checker.check(sound) == []


@pytest.mark.parametrize(("breakage", "rule"), BREAKAGES)
def test_a_broken_promise_is_caught_by_its_rule(sound, breakage, rule):
    evidence = copy.deepcopy(sound)
    breakage(evidence)
    caught = set(rule(evidence))
    assert caught
    assert caught <= {violation.detail for violation in checker.check(evidence)}


def test_every_rule_is_seen_to_fail():
    rules = {rule for rules in checker.PROMISES.values() for rule in rules}
    assert {rule for _, rule in BREAKAGES} == rules


def test_a_run_in_which_little_worked_fails_though_it_broke_no_promise(sound):
    faults = [(0, next(schedule(1, GATEWAY_FAULTS)))] * 3
    outcome = Outcome(sound, faults, wanted=4, seconds=1, settle_seconds=0)
    assert outcome.violations == []
    assert "too little work: 2 turns completed under 3 faults" in outcome.failures
    assert "too little work: 3 of 4 faults fit in the time" in outcome.failures
    assert "too little work: no resumes succeeded" in outcome.failures


@pytest.mark.parametrize(
    ("kept", "healthy", "named", "silences"),
    [(None, True, (), 0), (-1, False, [CHAT], 0), (-1, False, (), 1), (-1, True, (), 2)],
)
def test_a_loss_must_be_named_and_make_the_ledger_unhealthy(sound, kept, healthy, named, silences):
    after = Aftermath("a cut", {CHAT: sound.log[CHAT][:kept]}, healthy, set(named))
    assert len(list(silent_losses(sound.log, after))) == silences
