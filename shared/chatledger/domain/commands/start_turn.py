"""Rules for starting a turn, and for a second send while one runs."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from chatledger.domain.alignment import Alignment, align, normalise_entry, normalise_message
from chatledger.domain.attachments import attached_again, detached
from chatledger.domain.clients import with_context_apart
from chatledger.domain.commands.branches import move_head, question_above
from chatledger.domain.commands.end_turn import EndTurn
from chatledger.domain.commands.refusals import without_failed_attempt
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
from chatledger.domain.deltas import as_message
from chatledger.domain.events import ThreadStarted, TurnQueued, TurnStarted
from chatledger.domain.idempotency import find_duplicate_write
from chatledger.domain.messages import MAX_MESSAGES
from chatledger.domain.placement import (
    Client,
    has_answers,
    instructions_key,
    last_spoken,
    place,
    question_key,
)
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.quotes import quotations_among
from chatledger.domain.prompt.requests import Request, recognise, record
from chatledger.domain.prompt.wire import for_log
from chatledger.domain.rules import found_by, masked, masked_history
from chatledger.domain.state import (
    MAX_QUEUED_TURNS,
    Conversation,
    Entry,
    ResentMessage,
    SyntheticMessage,
)
from chatledger.domain.values import Json
from chatledger.errors import QueueFull, TooLarge, TurnEnded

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
    history: Sequence[ResentMessage] = ()
    """The client's own history: all of it is sent, and what is new in it is stored."""
    repeated: int = 0
    """How many messages at the start of that history are known to be stored already."""
    wire: Json | None = None
    """What the turn's first event records of the API that it came by."""
    client: Client | None = None
    """Set if it came through the proxy, where a request may get a thread."""
    opening: ThreadStarted | None = None
    """The first event of the thread that it is sent to, unless that exists."""
    offshoot: "Offshoot | None" = None
    unmasked: Sequence[ResentMessage] = ()
    """The history as it came, if standing redactions have masked any of it."""


class Offshoot(Struct, frozen=True):
    """A call that begins with a conversation's history, and has a thread for its own messages."""

    at: int
    new: Sequence[Json]
    request: Request
    """Its ranges name the conversation's messages."""
    attachments: dict[str, str]
    wire: Json | None
    follows_draft: bool = False
    """It holds the running turn's answer so far, so its client has probably just stopped that."""


class Admission(Struct, frozen=True):
    """What became of a send. `version` is that of the turn's first event.

    One that is `elsewhere` needs a thread: as an `offshoot`, or else for all of its history.
    """

    outcome: Literal["started", "queued", "repeated", "elsewhere"]
    version: int
    request: Request | None = None
    offshoot: Offshoot | None = None


class StartTurn(Struct, frozen=True):
    """Start a turn, queue it, recognise it as a retry, or find that it needs a thread."""

    send: Send

    @property
    def key(self) -> str | None:
        """The turn's id, if an earlier send may have had it."""
        return self.send.turn_id if self.send.may_repeat else None

    def decide(self, decision: Decision) -> Admission:
        state, send = decision.state, _masked(decision, self.send)
        if self.key and (earlier := find_duplicate_write(state, self.key, send.fingerprint)):
            return Admission("repeated", earlier.version)
        require_open(state)
        if send.opening and not state.version:
            decision.emit(send.opening)
        if send.offshoot:
            return _started(decision, _as_offshoot(decision, send, send.offshoot))
        if send.parent_id:
            require_message(state, send.parent_id)
        is_side = bool(send.client and send.client.purpose)
        if send.history:  # It never waits, since its provider would not have made it wait.
            if (found := _place(state, send)) is None:
                return Admission("elsewhere", state.version)
            send = replace(send, wire=_wire(state, send, found))
            if not (is_side or state.open_turns):
                return _started(decision, _with_client_history(decision, send, found))
            return _elsewhere(decision, send, _from_client_history(state, send, found))
        if is_side:
            return _elsewhere(decision, send, _from_ledger_memory(decision, send))
        if send.on_busy == "reject":
            require_idle(state)
        elif send.on_busy == "enqueue":
            if state.open_turns:
                return _enqueue(decision, send)
        elif (running := state.running) is not None:
            EndTurn(running.id, "cancelled", reason="superseded").decide(decision)
            if send.on_busy == "rollback":
                move_head(decision, running.base, "rollback")
        return _started(decision, _begin(decision, send))


class DequeueTurn(Struct, frozen=True):
    """Start a queued turn if it is next. Returns its request, or None if it must wait."""

    send: Send

    def decide(self, decision: Decision) -> Request | None:
        state = decision.state
        turn = state.open_turn(self.send.turn_id)
        if turn is None or turn.owner != self.send.owner:
            raise TurnEnded(f"turn {self.send.turn_id!r} of {state.id} ended while it was queued")
        is_next = state.running is None and state.queue[0] is turn
        return _begin(decision, _masked(decision, self.send)) if is_next else None


def _masked(decision: Decision, send: Send) -> Send:
    """Mask redacted text before anything is compared or hashed, and recall none."""
    if not (rules := decision.rules):
        return send
    if masked(rules, {"type": "turn.queued", "input": detached([*send.input])}):
        decision.is_masked = True  # The turn's fingerprint is emitted before its messages.
    if (history := masked_history(rules, send.history)) is not send.history:
        decision.is_masked, send = True, replace(send, history=history, unmasked=send.history)
    quotes = [quote for quote in send.prompt.quotes if not found_by(rules, quote.text)]
    return replace(send, prompt=replace(send.prompt, quotes=quotes))


def _record(decision: Decision, send: Send, request: Request, **fields: Any) -> Request:
    """Record the request that begins a turn, and return the one to send."""
    fields |= {"turn_id": send.turn_id, "masked": bool(send.unmasked) or None}
    decision.emit(record(decision.state, request, **fields))
    if not (send.unmasked and send.prompt.translated):  # Any other is relayed as its bytes.
        return request
    data: dict[str, str] = {}
    whole = send.prompt.as_given(decision.state, send.unmasked, data)
    parts = [SyntheticMessage(0, 0, attached_again(part.sent, data)) for part in whole.parts]
    return replace(whole, parts=parts)


def _started(decision: Decision, request: Request) -> Admission:
    assert decision.state.running is not None
    return Admission("started", decision.state.running.receipt.version, request)


def _elsewhere(decision: Decision, send: Send, offshoot: Offshoot) -> Admission:
    """What is new in a history that is compacted is never sent again, so it is stored now."""
    if (send.wire or {}).get("compacts") and not decision.state.open_turns:
        move_head(decision, offshoot.at, "edit")
        for message in offshoot.new[:-1]:
            append_message(decision, message)
        offshoot = replace(offshoot, at=decision.state.head, new=offshoot.new[-1:])
    return Admission("elsewhere", decision.state.version, offshoot=offshoot)


def _from_client_history(state: Conversation, send: Send, found: Alignment) -> Offshoot:
    data: dict[str, str] = {}
    request = send.prompt.as_given(replace(state, literals=(), prefix=None), send.history, data)
    draft = normalise_message(as_message(state.running.draft if state.running else {})).text
    first = next(map(normalise_entry, found.new), None)
    follows = bool(draft and first and first.role == "assistant" and draft.startswith(first.text))
    return Offshoot(
        found.parent, _to_store(found.new), _borrowing(request), data, send.wire, follows
    )


def _from_ledger_memory(decision: Decision, send: Send) -> Offshoot:
    """What the turn would have sent. Quotations are left out, for it would hold copies of them."""
    state = decision.state
    trial = Decision(replace(state, running=None, queue=()), decision.now, rules=decision.rules)
    request = _begin(trial, replace(send, prompt=replace(send.prompt, quotes=())))
    stored = [part for part in request.parts if 0 < part.id <= state.last_id]
    request = replace(request, parts=recognise(stored, request.messages), left_out=(), window=())
    at = state.head if send.parent_id is None else send.parent_id
    return Offshoot(
        at, [*map(for_log, send.input)], _borrowing(request), trial.attachments, send.wire
    )


def _borrowing(request: Request) -> Request:
    """Spell out the messages that have attachments, so that the thread gets its own copies."""
    parts = [SyntheticMessage(0, 0, p.sent) if p.attachments else p for p in request.parts]
    return replace(request, parts=parts, anchor=None, is_resent=False)


def _as_offshoot(decision: Decision, send: Send, offshoot: Offshoot) -> Request:
    decision.attachments |= offshoot.attachments
    decision.emit(_turn_started(decision.state, replace(send, wire=offshoot.wire)))
    for message in offshoot.new:
        append_message(decision, message, turn_id=send.turn_id)
    return _record(decision, send, offshoot.request, borrows=send.opening and send.opening.source)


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


def _place(state: Conversation, send: Send) -> Alignment | None:
    assert send.client is not None
    quotations = quotations_among([each.message for each in send.history])
    others = {*range(send.repeated), *quotations, *(at + 1 for at in quotations)}
    own = [each for at, each in enumerate(send.history) if at not in others]
    if send.parent_id:
        return Alignment(send.parent_id, own)
    if send.repeated:  # It goes on from a compaction, after which all may be new.
        return align(state, own) or Alignment(state.head, own)
    seen = send.prompt.repeated(state, send.history).stop - len(others)
    compacts = (send.wire or {}).get("compacts")
    client = send.client._replace(purpose=None, is_placed=True) if compacts else send.client
    return place(state, own, send.prompt.params, client, seen)


def _wire(state: Conversation, send: Send, found: Alignment) -> Json | None:
    """Mark a response as `partial` if its branch holds other messages than its client sent.

    It is only filed there, so a request that continues it by id must not be given those.
    """
    if send.wire is None or send.parent_id or send.wire["params"].get("store") is False:
        return send.wire
    branch = map(normalise_entry, (*state.path_to(found.parent), *found.new))
    is_whole = [*branch] == [*map(normalise_entry, send.history)]
    return send.wire if is_whole else send.wire | {"partial": True}


def _to_store(new: Sequence[Entry]) -> list[Json]:
    if len(new) > MAX_MESSAGES:
        raise TooLarge(f"the request has {len(new):,} new messages; the limit is {MAX_MESSAGES:,}")
    return [for_log(with_context_apart(each.message)) for each in new]


def _with_client_history(decision: Decision, send: Send, found: Alignment) -> Request:
    move_head(decision, found.parent, "edit" if found.new else "regenerate")
    decision.emit(_turn_started(decision.state, send))
    for message in _to_store(found.new):  # Unpaired results too: it is for the provider to say.
        append_message(decision, message, turn_id=send.turn_id)
    request = send.prompt.as_given(decision.state, send.history, decision.attachments)
    return _record(decision, send, request)


def _begin(decision: Decision, send: Send) -> Request:
    """Start a turn whose history the ledger holds."""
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
    decision.emit(_turn_started(decision.state, send))
    for message in messages[before_the_turn:]:
        add_message(decision, message, turn_id=send.turn_id)
    return _record(decision, send, send.prompt.assemble(decision.state))


def _turn_started(state: Conversation, send: Send) -> TurnStarted:
    history, client = send.history, send.client
    question = last_spoken(history)
    return TurnStarted(
        history=question_key(client.caller, question) if client and question else None,
        instructions=instructions_key(history, send.prompt.params) if history else None,
        resent=(not state.is_resent and has_answers(history)) or None,
        turn_id=send.turn_id,
        owner=send.owner,
        fingerprint=send.fingerprint,
        variables=send.prompt.variables or None,
        options=None if send.options == state.options else send.options,
        wire=send.wire,
    )
