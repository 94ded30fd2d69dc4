"""The promises, each a pure function from the evidence to what contradicts it."""

from collections import Counter
from dataclasses import astuple
from itertools import product
from typing import NamedTuple

from tests.faults.script import answer_to, calls_for, question_of
from tests.faults.transcript import (
    ENDINGS,
    OPENINGS,
    Message,
    last_said,
    moments,
    text_of,
    threads_in,
    turns,
)

HISTORY_PAGE = 30


class Violation(NamedTuple):
    promise: str
    detail: str


def check(evidence):
    """Everything in the evidence that breaks a promise."""
    return [
        Violation(promise, detail)
        for promise, rules in PROMISES.items()
        for rule in rules
        for detail in rule(evidence)
    ]


def shown_events_are_in_the_log(evidence):
    for shown in evidence.journal.shown:
        log = evidence.log[shown.conversation]
        for event in shown.events:
            if log[event["version"] - 1 : event["version"]] != [event]:
                yield f"{shown.conversation}: a client saw {event}, which the log does not hold"


def relayed_answers_are_in_the_log(evidence):
    for shown in evidence.journal.relayed:
        family = [shown.conversation, *threads_in(evidence.log[shown.conversation])]
        events = [e for each in family for e in turns(evidence.log[each]).get(shown.turn_id, [])]
        name = f"{shown.conversation}: turn {shown.turn_id}"
        if shown.turn_id and not events:
            yield f"{name} was named to a client, and is not there"
        elif not _streamed(events).startswith(shown.text):
            yield f"{name} lacks some of {shown.text!r}, which a client saw"
        elif shown.is_whole and events[-1]["type"] != "turn.completed":
            yield f"{name} was shown as whole, and is not completed"


def whole_answers_are_relayed_whole(evidence):
    for shown in evidence.journal.relayed:
        if shown.is_whole and shown.text != "".join(answer_to(shown.question)):
            yield f"{shown.conversation}: a client got {shown.text!r} as a whole answer"


def acknowledged_messages_are_in_the_log(evidence):
    for added in evidence.journal.added:
        events = evidence.log[added.conversation][added.version - len(added.messages) :]
        if [e["data"].get("message") for e in events[: len(added.messages)]] != added.messages:
            yield f"{added.conversation}: the write acknowledged at {added.version} is not there"


def acknowledged_deltas_are_in_the_log(evidence):
    stored = {
        (conversation, event["turn_id"], event["data"].get("seq"), event["data"].get("text"))
        for conversation, events in evidence.log.items()
        for event in events
        if event["type"] == "turn.delta"
    }
    for delta in evidence.journal.deltas:
        if astuple(delta) not in stored:
            yield f"{delta} was acknowledged, and is not there"


def backups_hold_earlier_writes(evidence):
    for backup in evidence.journal.backups:
        for conversation, floor in backup.floors.items():
            if (version := backup.versions.get(conversation, 0)) < floor:
                yield f"{conversation}: a backup ends at {version}, though {floor} had been shown"


def erasures_leave_only_a_tombstone(evidence):
    for conversation, tombstones in evidence.erased.items():
        if tombstones != [True]:
            yield f"{conversation} was erased, and has {len(tombstones)} messages in the log"


def removed_text_is_nowhere(evidence):
    for search, secret in product(evidence.searches, evidence.journal.secrets):
        if secret.fate in ("redacted", "erased") and (where := search.found.get(secret.text)):
            yield f"{secret.conversation}: its {secret.fate} {secret.text} is in {search}: {where}"


def held_text_is_everywhere(evidence):
    """This also shows that each search can find a secret."""
    for search, secret in product(evidence.searches, evidence.journal.secrets):
        is_due = secret.fate == "held" and (secret.is_backed_up or not search.is_restored)
        if is_due and secret.text not in search.found:
            yield f"{secret.conversation}: {secret.text} is held, and is not in {search}"


def versions_count_from_one(evidence):
    for conversation, events in evidence.log.items():
        if [event["version"] for event in events] != list(range(1, len(events) + 1)):
            yield f"{conversation}: its versions have a gap or a repeat"


def streams_neither_skip_nor_repeat(evidence):
    for shown in evidence.journal.shown:
        log = evidence.log[shown.conversation][shown.after :]
        due = [event["version"] for event in log if shown.turn_id in (None, event.get("turn_id"))]
        got = [event["version"] for event in shown.events]
        if got != due[: len(got)]:
            yield f"{shown.conversation}: a stream after {shown.after} gave versions {got}"


def retries_are_stored_once(evidence):
    for conversation, events in evidence.log.items():
        added = [event["data"]["message"] for event in events if event["type"] == "message.added"]
        for text, copies in Counter(map(text_of, added)).items():
            if copies > 1:
                yield f"{conversation}: {text!r} is stored {copies} times"


def refusals_store_nothing(evidence):
    for refused in evidence.journal.refused:
        if refused.turn_id in turns(evidence.log[refused.conversation]):
            yield f"{refused.conversation}: turn {refused.turn_id} was refused, yet is stored"


def the_model_saw_the_stored_order(evidence):
    asked = {}
    for conversation, events in evidence.log.items():
        questions = _questions(evidence, conversation)
        for event, moment in zip(events, moments(evidence.log, conversation)[1:], strict=True):
            if event["type"] == "model.requested" and "turn_id" in event:
                asked[questions[event["turn_id"]]] = conversation, moment
    for messages in evidence.prompts:
        question = last_said(messages)
        if question in asked:
            conversation, moment = asked[question]
            if not moment.ends_with(messages):
                yield f"{conversation}: with {question!r} the model saw another order"
        elif question.startswith(question_of("")):  # Anything else asks for a summary.
            yield f"the model got {question!r}, which no conversation holds"


def turns_end_once(evidence):
    for name, _, events in _every_turn(evidence):
        kinds = [event["type"] for event in events]
        if (endings := sum(kind in ENDINGS for kind in kinds)) != 1:
            yield f"{name} has {endings} endings"
        elif kinds[-1] not in ENDINGS:
            yield f"{name} wrote after its ending"
        elif kinds[0] not in OPENINGS or kinds.count("turn.started") > 1:
            yield f"{name} did not start once"


def endings_keep_the_text(evidence):
    for name, question, events in _every_turn(evidence):
        last, streamed, whole = events[-1], _streamed(events), "".join(answer_to(question))
        if last["type"] in ENDINGS and text_of(last["data"]["message"]) != streamed:
            yield f"{name} ended without the text it had streamed"
        if not whole.startswith(streamed):
            yield f"{name} holds text that the model did not send"
        elif last["type"] == "turn.completed" and streamed != whole:
            yield f"{name} is completed, but has only part of its answer"


def completed_turns_keep_their_tool_calls(evidence):
    for name, question, events in _every_turn(evidence):
        if (last := events[-1])["type"] == "turn.completed":
            stored = last["data"]["message"].get("tool_calls", [])
            got = [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in stored]
            sent = [(c.id, c.name, c.arguments) for c in calls_for(question)]
            if got != sent:
                yield f"{name} has the tool calls {got}, and the model sent {sent}"


def the_model_got_a_result_for_each_call(evidence):
    for messages in evidence.prompts:
        calls = [call["id"] for message in messages for call in message.get("tool_calls", [])]
        results = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        if calls != results:
            yield f"the model got the calls {calls} with the results {results}"


def a_rebuild_gives_the_same_rows(evidence):
    for table, rows in evidence.rows.items():
        rebuilt = evidence.rebuilt_rows[table]
        if differing := (rows - rebuilt) + (rebuilt - rows):
            yield f"{table}: {differing.total()} rows differ, such as {next(iter(differing))}"


def reads_hold_earlier_writes(evidence):
    timelines = {conversation: moments(evidence.log, conversation) for conversation in evidence.log}
    for read in evidence.journal.reads:
        is_fresh = _history_is_fresh if read.view == "history" else _window_is_fresh
        if not is_fresh(read, timelines[read.conversation]):
            yield f"{read.conversation}: its {read.view} matches no version from {read.floor} on"


def no_node_gives_a_stale_read(evidence):
    for node, conversation, floor, version in map(astuple, evidence.journal.node_reads):
        if version < floor:
            yield f"{conversation}: {node} gave version {version}, though {floor} had been shown"


def _history_is_fresh(read, timeline):
    page = [Message(m["role"], text_of(m), m["status"]) for m in reversed(read.body["items"])]
    return any(moment.history[-HISTORY_PAGE:] == page for moment in timeline[read.floor :])


def _window_is_fresh(read, timeline):
    version, messages = read.body["version"], read.body["messages"]
    return read.floor <= version < len(timeline) and timeline[version].ends_with(messages)


def _every_turn(evidence):
    for conversation, events in evidence.log.items():
        questions = _questions(evidence, conversation)
        for turn_id, its_events in turns(events).items():
            yield f"{conversation}: turn {turn_id}", questions[turn_id], its_events


def _questions(evidence, conversation):
    """Each turn's question. Under /v1 the gateway names the turns, so there the log must tell."""
    events = evidence.log[conversation]
    questions = {turn_id: question_of(turn_id) for turn_id in turns(events)}
    root = conversation.partition("~~")[0]
    if any(shown.conversation == root for shown in evidence.journal.relayed):
        for event, moment in zip(events, moments(evidence.log, conversation)[1:], strict=True):
            if event["type"] == "model.requested" and "turn_id" in event:
                questions[event["turn_id"]] = moment.branch[-1].text
    return questions


def _streamed(events):
    return "".join(e["data"].get("text", "") for e in events if e["type"] == "turn.delta")


PROMISES = {
    "durable before visible": [
        shown_events_are_in_the_log,
        relayed_answers_are_in_the_log,
        acknowledged_messages_are_in_the_log,
        acknowledged_deltas_are_in_the_log,
    ],
    "one order": [
        versions_count_from_one,
        streams_neither_skip_nor_repeat,
        whole_answers_are_relayed_whole,
        retries_are_stored_once,
        refusals_store_nothing,
        the_model_saw_the_stored_order,
        the_model_got_a_result_for_each_call,
    ],
    "every turn ends, once": [
        turns_end_once,
        endings_keep_the_text,
        completed_turns_keep_their_tool_calls,
    ],
    "views are disposable": [a_rebuild_gives_the_same_rows],
    "read your writes": [
        reads_hold_earlier_writes,
        no_node_gives_a_stale_read,
        backups_hold_earlier_writes,
    ],
    "erased is gone": [erasures_leave_only_a_tombstone, removed_text_is_nowhere],
    "held is kept": [held_text_is_everywhere],
}
