"""`evolve`: the state after an event. Writers, views, replay and verify all use this one."""

from datetime import datetime

from msgspec.structs import replace

from chatledger.domain.attachments import whole_size
from chatledger.domain.deltas import merge_deltas
from chatledger.domain.events import (
    Ending,
    Event,
    MessageAdded,
    ModelRequested,
    TurnQueued,
    TurnStarted,
)
from chatledger.domain.holds import Hold
from chatledger.domain.idempotency import receipt_of
from chatledger.domain.memory import (
    apply_pin_and_importance,
    forget,
    memory_at,
    remember,
    with_pin,
    with_withdrawn,
)
from chatledger.domain.state import (
    MAX_RECEIPTS,
    Conversation,
    Entry,
    JobAttempt,
    OpenTurn,
    Prefix,
    Summary,
    Thread,
    WriteReceipt,
)
from chatledger.domain.tree import appended
from chatledger.domain.values import Json


class ImpossibleEvent(Exception):
    """No rule could have produced this event from this state, so the log is damaged."""


def evolve(state: Conversation, event: Event) -> Conversation:  # noqa: C901 (one case a type)
    """Apply one event. This reads no settings, tokenizer or clock."""
    state = replace(state, version=state.version + 1)
    match event.type:
        case "turn.delta":
            turn = _running(state, event.turn_id)
            carry = turn.carry if event.carry is None else event.carry
            turn = replace(
                turn, draft=merge_deltas(turn.draft, event.delta), seq=event.seq, carry=carry
            )
            return replace(state, running=turn)
        case "message.added":
            return _message_added(state, event)
        case "turn.started":
            return _turn_started(state, event)
        case "model.requested":
            return _model_requested(state, event)
        case "turn.completed" | "turn.cancelled" | "turn.failed":
            return _turn_ended(state, event)
        case "turn.queued":
            state, turn = _open(state, event)
            return replace(state, queue=(*state.queue, turn))
        case "head.moved":
            memory = memory_at(state, _known(state, event.to))
            if event.reason == "regenerate":  # To ask for it again is to have it sent again.
                memory = with_withdrawn(memory, [event.to], None)
            return replace(state, head=event.to, memory=memory)
        case "messages.withdrawn":
            memory = with_withdrawn(
                state.memory, event.ids, event.reason, event.target, event.until
            )
            return replace(state, memory=memory)
        case "messages.restored":
            return replace(state, memory=with_withdrawn(state.memory, event.ids, None))
        case "context.limited":
            limit = (
                (event.target, event.tokens, event.until) if event.tokens and event.until else None
            )
            return replace(state, limit=limit)
        case "message.pinned" | "message.unpinned":
            pinned = event.type == "message.pinned"
            return replace(state, memory=with_pin(state, _known(state, event.id), pinned=pinned))
        case "summary.created":
            summary = Summary(event.text, event.first, event.through, event.reading)
            memory = replace(state.memory, summary=summary)
            return replace(_job_done(state, "summary"), memory=memory)
        case "profile.updated":
            through = event.through or state.profiled_through
            return replace(_job_done(state, "profile"), profiled_through=through)
        case "model.failed":
            return _with_job_attempt(state, event.purpose, event.retry_at, event.reason)
        case "state.set":
            return replace(state, slots=_patched(state.slots, event.values))
        case "metadata.set":
            return replace(state, metadata=_patched(state.metadata, event.values))
        case "thread.opened":
            return replace(state, has_threads=True)
        case "thread.started":
            thread = Thread(event.purpose, bool(event.side), event.source, event.at)
            return replace(state, thread=thread)
        case "response.deleted":
            return replace(state, deletion_version=state.version)
        case "conversation.removed":
            return replace(state, removed=True, memory=forget(state))
        case "conversation.held" | "conversation.released":
            return replace(state, held=event.type == "conversation.held")
        case "hold.placed":
            return replace(state, holds=state.holds | {event.hold: Hold.placed(event)})
        case "hold.released":
            return replace(state, holds={k: v for k, v in state.holds.items() if k != event.hold})
        case "conversation.erased":
            return Conversation(state.id, state.version, erased=True)
        case "conversation.closed":
            return replace(state, closed=True, memory=forget(state))
        case "project.set":
            return replace(state, settings=event.settings)
        case "project.deleted":
            return replace(state, settings=None)
        case "memory.cleared":
            return replace(state, memory=forget(state))
        case "title.set":
            return replace(state, title=event.title)
        case _:  # The other events are for people to read, and no rule depends on them.
            return state


def stamp(state: Conversation, time: datetime) -> Conversation:
    """The state at the end of a commit that was made at `time`."""
    return replace(state, updated_at=time, active_at=state.active_at or time, tree=None)


def entry_of(event: Event) -> Entry | None:
    """The message that this event adds to the tree, if any."""
    match event.type:
        case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
            if (message := event.message) is not None:
                place, size = (event.id or 0, event.parent or 0), whole_size(message)
                return Entry(*place, message, bool(event.generated), size, event.origin)
    return None


def _message_added(state: Conversation, event: MessageAdded) -> Conversation:
    if event.generated and event.turn_id is not None:
        state = replace(state, running=replace(_running(state, event.turn_id), draft={}, carry={}))
    if receipt := receipt_of(event, state.version):
        state = _with_receipt(state, receipt)
    return _with_message(state, event)


def _turn_started(state: Conversation, event: TurnStarted) -> Conversation:
    if state.running is not None:
        raise ImpossibleEvent(f"turn {event.turn_id!r} starts while another runs")
    if event.variables or state.variables:
        state = replace(state, variables=event.variables or {})
    if event.resent or event.instructions != state.instructions:
        is_resent = state.is_resent or bool(event.resent)
        state = replace(state, instructions=event.instructions, is_resent=is_resent)
    if event.options is not None:
        state = replace(state, options=event.options, options_version=state.version)
    turn = state.open_turn(event.turn_id) if state.queue else None
    if turn is None:
        state, turn = _open(state, event)
        return replace(state, running=turn)
    return replace(state, running=replace(turn, base=state.head), queue=_others(state, turn))


def _turn_ended(state: Conversation, event: Ending) -> Conversation:
    if state.running is not None and state.running.id == event.turn_id:
        failed = (event.id or 0) if event.type == "turn.failed" else state.failed
        return _with_message(replace(state, running=None, failed=failed), event)
    if (turn := state.open_turn(event.turn_id)) is None:
        raise ImpossibleEvent(f"turn {event.turn_id!r} ends, but is not open")
    return replace(state, queue=_others(state, turn))


def _with_message(state: Conversation, event: Event) -> Conversation:
    if (entry := entry_of(event)) is None:
        return state
    if (entry.id, entry.parent) != (state.last_id + 1, state.head) or "role" not in entry.message:
        raise ImpossibleEvent(f"message {entry.id} does not follow message {state.head}")
    tree = None if state.tree is None else appended(state.tree, entry)
    if entry.origin and "reasoning_content" in entry.message:
        state = replace(state, reasoning_target=entry.origin)
    memory = remember(apply_pin_and_importance(state.memory, entry), entry)
    return replace(state, head=entry.id, last_id=entry.id, memory=memory, tree=tree, active_at=None)


def _model_requested(state: Conversation, event: ModelRequested) -> Conversation:
    if event.call is not None:
        return state
    if event.purpose is not None and event.until is not None:
        return _with_job_attempt(state, event.purpose, event.until, None)
    memory = replace(state.memory, anchor=event.anchor) if event.anchor else state.memory
    if (turn := state.running) and event.target and not event.probe:
        omissions = {"left_out": event.left_out, "shortened": event.shortened}
        quoted = (event.source != "declared" and next(event.quotations(), None)) or turn.quoted
        turn = replace(turn, target=event.target, omissions=omissions, quoted=quoted)
    literals = tuple(name for name, _ in event.literals())
    prefix = event.prefix and Prefix(state.version, *event.prefix)
    return replace(state, literals=literals, prefix=prefix, memory=memory, running=turn)


def _with_job_attempt(
    state: Conversation, purpose: str, time: datetime, failure: str | None
) -> Conversation:
    last = state.jobs.get(purpose, JobAttempt(time))
    attempt = JobAttempt(time, last.failures + bool(failure), failure or last.reason)
    return replace(state, jobs=state.jobs | {purpose: attempt})


def _job_done(state: Conversation, purpose: str) -> Conversation:
    return replace(state, jobs={k: v for k, v in state.jobs.items() if k != purpose})


def _patched(values: Json, changes: Json) -> Json:
    return {name: value for name, value in (values | changes).items() if value is not None}


def _known(state: Conversation, message_id: int) -> int:
    if not 0 <= message_id <= state.last_id:
        raise ImpossibleEvent(f"message {message_id} is unknown")
    return message_id


def _open(state: Conversation, event: TurnQueued | TurnStarted) -> tuple[Conversation, OpenTurn]:
    receipt = receipt_of(event, state.version)
    assert receipt is not None
    return _with_receipt(state, receipt), OpenTurn(event.turn_id, event.owner, receipt, state.head)


def _with_receipt(state: Conversation, receipt: WriteReceipt) -> Conversation:
    return replace(state, receipts=(*state.receipts[1 - MAX_RECEIPTS :], receipt))


def _running(state: Conversation, turn_id: str | None) -> OpenTurn:
    if state.running is None or state.running.id != turn_id:
        raise ImpossibleEvent(f"turn {turn_id!r} writes, but is not running")
    return state.running


def _others(state: Conversation, turn: OpenTurn) -> tuple[OpenTurn, ...]:
    return tuple(queued for queued in state.queue if queued.id != turn.id)
