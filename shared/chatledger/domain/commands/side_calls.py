"""Rules for side calls: a client's model calls that are about a conversation, and not part of it.

A title, follow-up questions or a grade is recorded and priced. It is no turn, so it waits for
none, and it adds no message.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from chatledger.domain.alignment import answer_key, answer_keys, normalise_entry, normalise_message
from chatledger.domain.decide import Decision
from chatledger.domain.deltas import Delta
from chatledger.domain.events import ENDINGS, STATUS_OF, Ending, SideDelta, SideEnded
from chatledger.domain.messages import leading_instructions
from chatledger.domain.prompt.requests import Request, record
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.state import MAX_SIDE_CALLS, Conversation, Entry
from chatledger.domain.values import Json
from chatledger.errors import QueueFull, TurnEnded

_FACTS = {"model", "usage", "finish_reason", "choices", "reason", "error"}


def is_unrelated(state: Conversation, history: Sequence[Json], instructions: str | None) -> bool:
    """Whether a request shares nothing with its conversation, and continues no side call."""
    if instructions is not None and instructions == state.instructions:
        return False
    leading = leading_instructions(history)
    said = history[len(leading) :]
    if _repeats_any(said, state.memory.recent):
        return False
    tree = state.whole_tree()
    if all(entry.role != "user" for entry in tree) or _repeats_any(said, tree):
        return False
    if _repeats_any(leading[-1:], tree):
        return False
    return set(state.side_answers).isdisjoint(answer_keys(said))


def _repeats_any(messages: Sequence[Json], entries: Sequence[Entry]) -> bool:
    known = set(map(normalise_entry, entries))
    return any(normalise_message(message) in known for message in reversed(messages))


@dataclass(frozen=True, slots=True)
class RecordSideRequest:
    """Record what a side call sends."""

    call: str
    request: Request
    stored: Json | None = None
    is_first: bool = True

    def decide(self, decision: Decision) -> None:
        if not self.is_first:
            _require_open(decision.state, self.call)
        elif len(decision.state.side_calls) >= MAX_SIDE_CALLS:
            raise QueueFull(f"{decision.state.id} has {MAX_SIDE_CALLS} side calls open: try later")
        # It gives no value by its hash, since later requests know only those of turns.
        alone = replace(decision.state, literals=())
        request = replace(self.request, anchor=None)
        decision.emit(record(alone, request, purpose="side", call=self.call, stored=self.stored))


@dataclass(frozen=True, slots=True)
class RecordSideDelta:
    """Add to a side call's answer."""

    call: str
    delta: Delta

    def decide(self, decision: Decision) -> None:
        _require_open(decision.state, self.call)
        decision.emit(SideDelta(call=self.call, delta=dict(self.delta)))


def end_side_call(decision: Decision, ending: Ending, history: Sequence[Json] | None) -> None:
    """End a side call as a turn would have ended. A request may later continue `history`."""
    key = None
    if history is not None and ending.message:
        key = answer_key(len(history) - len(leading_instructions(history)), ending.message)
    decision.emit(
        SideEnded(
            call=ending.turn_id,
            status=STATUS_OF[ending.type],
            answer=ending.message,
            fingerprint=key,
            **ending.model_dump(include=_FACTS),
        )
    )


def as_ending(event: SideEnded) -> Ending:
    """How a turn would have ended."""
    facts = event.model_dump(include=_FACTS)
    return ENDINGS[event.status](turn_id=event.call, message=event.answer, **facts)


def _require_open(state: Conversation, call: str) -> None:
    if call not in state.side_calls:
        raise TurnEnded(f"side call {call!r} of {state.id} has ended")


def as_turn_event(event: RecordedEvent) -> RecordedEvent:
    """A side call's event as a turn would have had it. Any other event stays as it is."""
    data = event.data
    match event.type:
        case "model.requested" if "stored" in data:
            kind, told = "turn.started", data["stored"] | {"call": data["call"]}
        case "side.delta":
            kind, told = "turn.delta", data["delta"]
        case "side.ended":
            kind = f"turn.{data['status']}"
            told = {"usage": None, "reason": None, "message": data.get("answer")} | data
        case _:
            return event
    return event.model_copy(update={"type": kind, "turn_id": data["call"], "data": told})
