"""Rules for what a turn's owner writes while it runs.

An external turn's owner is a program at the other end of HTTP. Any process may take its next
write, so all that one write leaves for the next is in the log.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from chatledger.domain.commands.writes import add_message
from chatledger.domain.decide import Decision
from chatledger.domain.deltas import CallMetadata, Delta, answer_fields
from chatledger.domain.events import TurnDelta
from chatledger.domain.idempotency import require_turn
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.quotes import without_quotes
from chatledger.domain.prompt.requests import Request, recognise, record
from chatledger.domain.prompt.shape import ModelTarget, as_sent
from chatledger.domain.prompt.tool_pairing import awaited_calls
from chatledger.domain.state import Conversation, OpenTurn, SyntheticMessage
from chatledger.domain.values import MAX_BYTES, Json, encode
from chatledger.errors import Conflict, OutOfOrder, TooLarge, TurnEnded

OWNER_PREFIX = "external-"
_FROM_ONE = "from_one"
"""Carried by a turn that had no delta 0, so that a late one is not acknowledged as a repeat."""

NextDelta = Callable[[Delta, Json], tuple[Delta, Json]]
"""From the answer so far and what the last chunk left over: the next delta, and its leftovers."""


class RecordDelta(Struct, frozen=True):
    """Add to the answer."""

    turn_id: str
    owner: str
    delta: Delta

    def decide(self, decision: Decision) -> None:
        owned_turn(decision.state, self.turn_id, self.owner)
        decision.emit(TurnDelta(turn_id=self.turn_id, **self.delta))


class SettleTail(Struct, frozen=True):
    """Add an empty delta, whose commit carries those before it, unless more has been written."""

    version: int

    def decide(self, decision: Decision) -> None:
        if (turn := decision.state.running) and decision.state.version == self.version:
            decision.emit(TurnDelta(turn_id=turn.id, seq=turn.seq))


class RecordNumberedDelta(Struct, frozen=True):
    """Add to the answer, unless this number has been taken. Returns the turn's owner."""

    turn_id: str
    seq: int
    read: NextDelta

    def decide(self, decision: Decision) -> str:
        turn = external_turn(decision.state, self.turn_id)
        expected = (0, 1) if turn.seq is None else (turn.seq + 1,)
        if self.seq > expected[-1]:
            raise OutOfOrder(
                f"turn {turn.id!r} of {decision.state.id} needs delta {expected[-1]} next, "
                f"not {self.seq}: send them in order"
            )
        if self.seq == 0 and _FROM_ONE in turn.carry:
            raise OutOfOrder(
                f"turn {turn.id!r} of {decision.state.id} began with delta 1, so delta 0 is too "
                "late: send them in order"
            )
        if self.seq in expected:
            delta, carry = self.read(turn.draft, turn.carry)
            if _FROM_ONE in turn.carry or (turn.seq is None and self.seq == 1):
                carry = carry | {_FROM_ONE: True}
            changed = carry if carry != turn.carry else None
            decision.emit(TurnDelta(turn_id=turn.id, seq=self.seq, carry=changed, **delta))
            if len(encode(external_turn(decision.state, turn.id).draft)) > MAX_BYTES:
                raise TooLarge(f"the answer would pass the limit of {MAX_BYTES:,} bytes")
        return turn.owner


class ExtendTurn(Struct, frozen=True):
    """Close the answer so far and add messages after it, as a tool loop does.

    Returns the next request, or None while a tool call still awaits its result.
    """

    turn_id: str
    owner: str
    messages: Sequence[Json]
    prompt: PromptBuilder
    call: CallMetadata

    def decide(self, decision: Decision) -> Request | None:
        close_draft(decision, owned_turn(decision.state, self.turn_id, self.owner), self.call)
        for message in self.messages:
            add_message(decision, message, turn_id=self.turn_id)
        if awaited_calls(decision.state.memory.recent):
            return None
        request = self.prompt.assemble(decision.state)
        decision.emit(record(decision.state, request, turn_id=self.turn_id))
        return request


class DeclareRequest(Struct, frozen=True):
    """Record what the caller really sent to its own model."""

    turn_id: str
    owner: str
    params: Json
    messages: Sequence[Json]
    handed_over: Request | None
    call: CallMetadata

    def decide(self, decision: Decision) -> None:
        turn = owned_turn(decision.state, self.turn_id, self.owner)
        close_draft(decision, turn, self.call)
        given = self.handed_over
        target = (given and given.target) or ModelTarget()
        stored = [as_sent(entry, target) for entry in decision.state.memory.entries]
        handed_over = given.parts if given else []
        synthetic = [part for part in handed_over if isinstance(part, SyntheticMessage)]
        parts = recognise([*synthetic, *stored], self.messages, decision.attachments)
        if turn.quoted:
            parts = [without_quotes(part, turn.quoted) for part in parts]
        request = Request("declared", self.params, parts, target=target)
        decision.emit(record(decision.state, request, turn_id=self.turn_id))


def owned_turn(state: Conversation, turn_id: str, owner: str) -> OpenTurn:
    """The running turn, if it is this owner's. This fences off an owner that was thought dead."""
    turn = state.running
    if turn is None or (turn.id, turn.owner) != (turn_id, owner):
        raise TurnEnded(f"turn {turn_id!r} of {state.id} has ended, and takes no more writes")
    return turn


def external_turn(state: Conversation, turn_id: str) -> OpenTurn:
    """The running turn with this id, if its caller runs the model."""
    require_turn(state, turn_id)
    turn = state.open_turn(turn_id)
    if turn is not None and not turn.owner.startswith(OWNER_PREFIX):
        raise Conflict(f"turn {turn_id!r} of {state.id} is not external, so only its owner writes")
    return owned_turn(state, turn_id, turn.owner if turn else "")


def close_draft(decision: Decision, turn: OpenTurn, call: CallMetadata) -> None:
    """Make the deltas so far a message of their own."""
    if turn.draft:
        answer = answer_fields(turn.draft, turn.target)
        add_message(decision, turn_id=turn.id, **answer, **call.fields)
