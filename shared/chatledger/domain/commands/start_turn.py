"""Rules for starting a turn, and for a second send while one runs."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from chatledger.domain.alignment import Client, align, history_digests, instructions_key
from chatledger.domain.attachments import detached
from chatledger.domain.commands.branches import move_head, question_above
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.commands.refusals import without_failed_attempt
from chatledger.domain.commands.side_calls import RecordSideRequest, is_unrelated
from chatledger.domain.commands.writes import (
    add_message,
    append_message,
    expire_if_idle,
    require_idle,
    require_message,
    require_open,
    with_opening_line,
)
from chatledger.domain.decide import Decision
from chatledger.domain.events import TurnQueued, TurnStarted
from chatledger.domain.idempotency import find_duplicate_write
from chatledger.domain.messages import leading_instructions
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.quotes import without_quotations
from chatledger.domain.prompt.requests import Request, recognise, record
from chatledger.domain.prompt.wire import for_log
from chatledger.domain.state import MAX_QUEUED_TURNS, Conversation, OpenTurn
from chatledger.domain.values import Json
from chatledger.errors import QueueFull, TurnEnded

OnBusy = Literal["enqueue", "reject", "interrupt", "rollback"]


class Send(Struct, frozen=True):
    """What a caller asks of a turn."""

    turn_id: str
    owner: str
    fingerprint: str
    input: Sequence[Json]
    prompt: PromptBuilder
    on_busy: OnBusy = "enqueue"
    parent_id: int | None = None
    """The message to go on from, if not the head. 0 is the root."""
    regenerate: bool = False
    """Answer the latest question, or the one at `parent_id`, again."""
    may_repeat: bool = True
    """False if the id was made for this send, so that there is no earlier one to look for."""
    options: Json = {}
    """The caller's `params` and `system_prompt`, for a turn that carries on from this one."""
    whole_history: bool = False
    """`input` is the client's own history: all of it is sent, and what is new in it is stored."""
    repeated: int = 0
    """How many messages at the start of that history are known to be stored already."""
    wire: Json | None = None
    """What the turn's first event records of the API that it came by."""
    client: Client | None = None
    """Set if it came through the proxy, where a request may be a side call."""


class Admission(Struct, frozen=True):
    """What became of a send. `version` is that of the turn's first event."""

    outcome: Literal["started", "queued", "repeated", "aside"]
    version: int
    request: Request | None = None


class StartTurn(Struct, frozen=True):
    """Start a turn, queue it, or recognise it as a retry or a side call."""

    send: Send

    @property
    def key(self) -> str | None:
        """The turn's id, if an earlier send may have had it."""
        return self.send.turn_id if self.send.may_repeat else None

    def decide(self, decision: Decision) -> Admission:
        state, send = decision.state, self.send
        if self.key and (earlier := find_duplicate_write(state, self.key, send.fingerprint)):
            return Admission("repeated", earlier.version)
        if send.client and send.turn_id in state.side_calls:
            return Admission("repeated", state.version)
        require_open(state)
        if send.parent_id:
            require_message(state, send.parent_id)
        if _is_side(state, send):
            request = _side_request(decision, send)
            RecordSideRequest(send.turn_id, request, _stored(decision, send)).decide(decision)
            admission = Admission("aside", decision.state.version, request)
            if (send.wire or {}).get("compacts") and not state.open_turns:
                _store_compacted(decision, send)
            return admission
        if send.on_busy == "reject":
            require_idle(state)
        elif send.on_busy == "enqueue":
            if state.open_turns:
                return _enqueue(decision, send)
        elif state.running is not None:
            _supersede(decision, state.running, send.on_busy)
        request = _begin(decision, send)
        assert decision.state.running is not None
        return Admission("started", decision.state.running.receipt.version, request)


class DequeueTurn(Struct, frozen=True):
    """Start a queued turn if it is next. Returns its request, or None if it must wait."""

    send: Send

    def decide(self, decision: Decision) -> Request | None:
        state = decision.state
        turn = state.open_turn(self.send.turn_id)
        if turn is None or turn.owner != self.send.owner:
            raise TurnEnded(f"turn {self.send.turn_id!r} of {state.id} ended while it was queued")
        is_next = state.running is None and state.queue[0] is turn
        return _begin(decision, self.send) if is_next else None


def _is_side(state: Conversation, send: Send) -> bool:
    if send.client is None or send.client.is_side:
        return send.client is not None
    if not send.whole_history or send.parent_id or send.repeated or not state.last_id:
        return False
    return is_unrelated(state, send.input, instructions_key(send.input, send.prompt.params))


def _side_request(decision: Decision, send: Send) -> Request:
    """What the turn would have sent. Quotations are left out, for it would hold copies of them."""
    state = decision.state
    if send.whole_history:
        alone = replace(state, literals=())
        return send.prompt.as_given(alone, send.input, decision.attachments)
    idle = replace(state, running=None, queue=())
    trial = Decision(idle, decision.now, attachments=decision.attachments)
    request = _with_ledger_memory(trial, replace(send, prompt=replace(send.prompt, quotes=())))
    stored = [part for part in request.parts if 0 < part.id <= state.last_id]
    return replace(request, parts=recognise(stored, request.messages, decision.attachments))


def _stored(decision: Decision, send: Send) -> Json | None:
    """A side call adds no message, so a later request can continue it only from this."""
    if send.wire is not None and "compacts" in send.wire:  # Its summary is found by its id.
        return {"wire": send.wire}
    if send.wire is None or send.wire["params"].get("store") is False:
        return None
    parent = decision.state.head if send.parent_id is None else send.parent_id
    return {
        "wire": send.wire,
        "options": send.options,
        "input": detached([for_log(message) for message in send.input], decision.attachments),
        "parent": None if send.whole_history else parent,
    }


def _store_compacted(decision: Decision, send: Send) -> None:
    """What is new in a history that is compacted is never sent again, so it is stored now."""
    state, said = decision.state, replace(send, input=send.input[:-1])
    parent, new = state.head if send.parent_id is None else send.parent_id, said.input
    if send.whole_history:
        parent, new = _new_in_history(state, said)
    move_head(decision, parent, "edit")
    for message in new:
        append_message(decision, for_log(message))


def _enqueue(decision: Decision, send: Send) -> Admission:
    if len(decision.state.queue) >= MAX_QUEUED_TURNS:
        raise QueueFull(f"{decision.state.id} has {MAX_QUEUED_TURNS} turns waiting: try later")
    if send.input and send.input[-1]["role"] == "user":  # Refuse now what could never start.
        alone = Conversation(decision.state.id, slots=decision.state.slots)
        _begin(Decision(alone, decision.now), replace(send, input=send.input[-1:], parent_id=None))
    decision.emit(
        TurnQueued(
            turn_id=send.turn_id,
            owner=send.owner,
            fingerprint=send.fingerprint,
            input=[for_log(message) for message in send.input],
            wire=send.wire,
        )
    )
    return Admission("queued", decision.state.version)


def _supersede(decision: Decision, running: OpenTurn, on_busy: OnBusy) -> None:
    EndTurn(running.id, "cancelled", reason="superseded").decide(decision)
    if on_busy == "rollback":
        move_head(decision, running.base, "rollback")


def _begin(decision: Decision, send: Send) -> Request:
    request = (_with_client_history if send.whole_history else _with_ledger_memory)(decision, send)
    decision.emit(record(decision.state, request, turn_id=send.turn_id))
    return request


def _new_in_history(state: Conversation, send: Send) -> tuple[int, Sequence[Json]]:
    history = without_quotations(send.input[send.repeated :])
    if send.parent_id:
        return send.parent_id, history
    parent, new = align(state, history)
    is_all_new = len(new) >= len(history) - len(leading_instructions(history))
    return state.head if send.repeated and is_all_new else parent, new


def _with_client_history(decision: Decision, send: Send) -> Request:
    parent, new = _new_in_history(decision.state, send)
    move_head(decision, parent, "edit" if new else "regenerate")
    decision.emit(_started(decision.state, send))
    for message in new:  # Unpaired results too: it is for the provider to refuse them.
        append_message(decision, for_log(message), turn_id=send.turn_id)
    return send.prompt.as_given(decision.state, send.input, decision.attachments)


def _with_ledger_memory(decision: Decision, send: Send) -> Request:
    project = send.prompt.project
    expire_if_idle(decision, project)
    if send.regenerate:
        below = decision.state.head if send.parent_id is None else send.parent_id
        move_head(decision, question_above(decision.state, below), "regenerate")
    elif send.parent_id is not None:
        move_head(decision, send.parent_id, "edit" if send.input else "regenerate")
    new = without_failed_attempt(decision, send.input, as_branch=send.client is not None)
    messages = with_opening_line(decision.state, project, new)
    before_the_turn = len(messages) > len(new) and messages[0]["role"] == "assistant"
    if before_the_turn:  # So that a rollback keeps the opening line.
        add_message(decision, messages[0])
    decision.emit(_started(decision.state, send))
    for message in messages[before_the_turn:]:
        add_message(decision, message, turn_id=send.turn_id)
    return send.prompt.assemble(decision.state)


def _started(state: Conversation, send: Send) -> TurnStarted:
    history = instructions = None
    if send.client is not None and send.whole_history:
        [history] = history_digests(send.client.caller, send.input, [len(send.input)]).values()
        instructions = instructions_key(send.input, send.prompt.params)
    return TurnStarted(
        history=history,
        instructions=instructions,
        turn_id=send.turn_id,
        owner=send.owner,
        fingerprint=send.fingerprint,
        variables=send.prompt.variables or None,
        options=None if send.options == state.options else send.options,
        wire=send.wire,
    )
