"""Rules for ending a turn, and for an answer that its application then rewrites."""

from msgspec import Struct
from msgspec.structs import replace

from chatledger.domain.commands.continue_turn import RecordDelta, close_draft, owned_turn
from chatledger.domain.decide import Decision
from chatledger.domain.deltas import CallMetadata, Delta, answer_fields, as_message
from chatledger.domain.events import (
    ENDINGS,
    ConversationClosed,
    Ending,
    ResponseDeleted,
    Status,
    TurnCompleted,
)
from chatledger.domain.values import Json
from chatledger.errors import NotFound


class EndTurn(Struct, frozen=True):
    """End a turn with its answer so far. Without `turn_id`, end the one that is running.

    With `owner`, leave alone a turn that has the same id but another owner.
    """

    turn_id: str | None
    status: Status
    reason: str | None = None
    error: Json | None = None
    owner: str | None = None
    call: CallMetadata = CallMetadata()

    def decide(self, decision: Decision) -> Ending | None:
        state = decision.state
        turn = state.running if self.turn_id is None else state.open_turn(self.turn_id)
        if turn is None or self.owner not in (None, turn.owner):
            return None  # It has ended already, and ending twice is not an error.
        fields = self.call.fields | turn.omissions
        # An answer that was stopped before its first word still shows in history, empty.
        if turn is state.running and (turn.draft or self.status != "completed"):
            fields |= answer_fields(turn.draft, turn.target)
            fields |= {"id": state.last_id + 1, "parent": state.head}
        ending = ENDINGS[self.status](
            turn_id=turn.id, reason=self.reason, error=self.error, **fields
        )
        decision.emit(ending)
        return ending


class CompleteWithDelta(Struct, frozen=True):
    """Add the last of the answer, and complete the turn in the same commit."""

    last: RecordDelta
    call: CallMetadata

    def decide(self, decision: Decision) -> Ending | None:
        self.last.decide(decision)
        return EndTurn(self.last.turn_id, "completed", call=self.call).decide(decision)


class CompleteTurn(Struct, frozen=True):
    """End a turn with an answer that the caller has whole."""

    turn_id: str
    owner: str
    message: Json
    call: CallMetadata

    def decide(self, decision: Decision) -> Ending:
        turn = owned_turn(decision.state, self.turn_id, self.owner)
        if turn.draft and as_message(turn.draft).get("content") != self.message.get("content"):
            close_draft(decision, turn, CallMetadata())  # A reader may have seen it, so it stays.
        state = decision.state
        ending = TurnCompleted(
            turn_id=turn.id,
            id=state.last_id + 1,
            parent=state.head,
            message=self.message,
            **self.call.fields,
            **turn.omissions,
        )
        decision.emit(ending)
        return ending


class DeleteResponse(Struct, frozen=True):
    """Close the Responses API's way to a turn, and cancel the turn if it is open."""

    turn_id: str

    def decide(self, decision: Decision) -> None:
        EndTurn(self.turn_id, "cancelled", reason="requested").decide(decision)
        decision.emit(ResponseDeleted(response=self.turn_id))


class Close(Struct, frozen=True):
    """End every open turn, and the conversation's memory."""

    def decide(self, decision: Decision) -> None:
        if decision.state.version == 0:
            raise NotFound(f"{decision.state.id} has no event, so there is nothing to close")
        for turn in decision.state.open_turns:
            EndTurn(turn.id, "cancelled", reason="closed").decide(decision)
        if not decision.state.closed:
            decision.emit(ConversationClosed())


class ReviseAnswer(Struct, frozen=True):
    """Make `answer` the message, in place of the deltas so far, which stay in the log alone.

    Unless it calls tools, it ends the turn, and the ending is answered.
    """

    turn_id: str
    owner: str
    answer: Delta
    call: CallMetadata

    def decide(self, decision: Decision) -> Ending | None:
        turn = replace(owned_turn(decision.state, self.turn_id, self.owner), draft=self.answer)
        if self.answer.get("tool_calls"):
            close_draft(decision, turn, self.call)
            return None
        decision.state = replace(decision.state, running=turn)
        return EndTurn(turn.id, "completed", owner=self.owner, call=self.call).decide(decision)
