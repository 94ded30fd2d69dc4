"""A side call in progress. Its owner drives it like a turn, and this makes its writes."""

from typing import Any

from msgspec.structs import replace

from chatledger.domain.commands.continue_turn import DeclareRequest, RecordDelta
from chatledger.domain.commands.end_turn import CompleteWithDelta, EndSideCall, EndTurn
from chatledger.domain.commands.side_calls import RecordSideDelta, RecordSideRequest
from chatledger.domain.commands.start_turn import Send
from chatledger.domain.decide import Command
from chatledger.domain.prompt.requests import Request
from chatledger.errors import InvalidInput


class SideCall:
    """A side call's request, and what stands in for the commands of a turn."""

    def __init__(self, send: Send, request: Request) -> None:
        self._send = send
        self._request = request

    def instead_of(self, command: Command[Any]) -> Command[Any]:
        """The side call's counterpart of a turn's command."""
        send = self._send
        history = None if send.client and send.client.is_side else send.input
        match command:
            case RecordDelta():
                return RecordSideDelta(send.turn_id, command.delta)
            case DeclareRequest():
                declared = replace(self._request, source="declared", params=command.params)
                return RecordSideRequest(send.turn_id, declared, is_first=False)
            case CompleteWithDelta(last, call):
                end = EndTurn(send.turn_id, "completed", call=call)
                return EndSideCall(end, history, last.delta)
            case EndTurn():
                return EndSideCall(command, history)
        raise InvalidInput("a side call is one call to the model, and takes nothing more")
