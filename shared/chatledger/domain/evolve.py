"""`evolve`: the state after an event. Writers, views, replay and verify all use this one."""

from typing import assert_never

from msgspec.structs import replace

from chatledger.domain.deltas import join
from chatledger.domain.events import Ending, Event, MessageAdded, TurnQueued, TurnStarted
from chatledger.domain.memory import forget, memory_at, remember
from chatledger.domain.requests import literals_of
from chatledger.domain.state import MAX_RECEIPTS, Conversation, Entry, OpenTurn, Receipt
from chatledger.domain.values import encode


class ImpossibleEvent(Exception):
    """No rule could have produced this event from this state, so the log is damaged."""


def evolve(state: Conversation, event: Event) -> Conversation:
    """Apply one event. This reads no settings, tokenizer or clock."""
    state = replace(state, version=state.version + 1)
    match event.type:
        case "turn.delta":
            turn = _running(state, event.turn_id)
            return replace(state, running=replace(turn, draft=join(turn.draft, event.delta)))
        case "message.added":
            return _message_added(state, event)
        case "turn.started":
            return _turn_started(state, event)
        case "model.requested":
            return replace(state, literals=literals_of(event))
        case "turn.completed" | "turn.cancelled" | "turn.failed":
            return _turn_ended(state, event)
        case "turn.queued":
            state, turn = _open(state, event)
            return replace(state, queue=(*state.queue, turn))
        case "head.moved":
            if not 0 <= event.to <= state.last_id:
                raise ImpossibleEvent(f"the head moves to message {event.to}, which is unknown")
            return replace(state, head=event.to, memory=memory_at(state, event.to))
        case "memory.cleared":
            return replace(state, memory=forget(state))
        case "title.set":
            return replace(state, title=event.title)
        case _:
            assert_never(event)


def entry_of(event: Event) -> Entry | None:
    """The message that this event adds to the tree, if any."""
    match event.type:
        case "message.added" | "turn.completed" | "turn.cancelled" | "turn.failed":
            if (message := event.message) is not None:
                size = len(encode(message))
                return Entry(event.id or 0, event.parent or 0, message, bool(event.generated), size)
    return None


def _message_added(state: Conversation, event: MessageAdded) -> Conversation:
    if event.generated:
        state = replace(state, running=replace(_running(state, event.turn_id), draft={}))
    if event.key is not None:
        receipt = Receipt(event.key, event.fingerprint or "", state.version, is_turn=False)
        state = _with_receipt(state, receipt)
    return _with_message(state, event)


def _turn_started(state: Conversation, event: TurnStarted) -> Conversation:
    if state.running is not None:
        raise ImpossibleEvent(f"turn {event.turn_id!r} starts while another runs")
    turn = state.open_turn(event.turn_id) if state.queue else None
    if turn is None:
        state, turn = _open(state, event)
        return replace(state, running=turn)
    return replace(state, running=replace(turn, base=state.head), queue=_others(state, turn))


def _turn_ended(state: Conversation, event: Ending) -> Conversation:
    if state.running is not None and state.running.id == event.turn_id:
        return _with_message(replace(state, running=None), event)
    if (turn := state.open_turn(event.turn_id)) is None:
        raise ImpossibleEvent(f"turn {event.turn_id!r} ends, but is not open")
    return replace(state, queue=_others(state, turn))


def _with_message(state: Conversation, event: Event) -> Conversation:
    if (entry := entry_of(event)) is None:
        return state
    if (entry.id, entry.parent) != (state.last_id + 1, state.head) or "role" not in entry.message:
        raise ImpossibleEvent(f"message {entry.id} does not follow message {state.head}")
    tree = None if state.tree is None else (*state.tree, entry)
    memory = remember(state.memory, entry)
    return replace(state, head=entry.id, last_id=entry.id, memory=memory, tree=tree)


def _open(state: Conversation, event: TurnQueued | TurnStarted) -> tuple[Conversation, OpenTurn]:
    receipt = Receipt(event.turn_id, event.fingerprint, state.version, is_turn=True)
    return _with_receipt(state, receipt), OpenTurn(event.turn_id, event.owner, receipt, state.head)


def _with_receipt(state: Conversation, receipt: Receipt) -> Conversation:
    return replace(state, receipts=(*state.receipts[1 - MAX_RECEIPTS :], receipt))


def _running(state: Conversation, turn_id: str | None) -> OpenTurn:
    if state.running is None or state.running.id != turn_id:
        raise ImpossibleEvent(f"turn {turn_id!r} writes, but is not running")
    return state.running


def _others(state: Conversation, turn: OpenTurn) -> tuple[OpenTurn, ...]:
    return tuple(queued for queued in state.queue if queued.id != turn.id)
