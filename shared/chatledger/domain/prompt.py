"""Assembling the request for a turn's next model call."""

from dataclasses import dataclass, field

from chatledger.domain.events import Source
from chatledger.domain.requests import Request
from chatledger.domain.state import Conversation
from chatledger.domain.values import Json
from chatledger.domain.window import Policy, window


@dataclass(frozen=True, slots=True)
class Prompt:
    """Everything that goes into a request besides the conversation itself."""

    source: Source = "handed_over"
    policy: Policy = field(default_factory=Policy)
    params: Json = field(default_factory=dict)

    def assemble(self, state: Conversation) -> Request:
        """The request that a model would get in `state`."""
        return Request(self.source, self.params, window(state, self.policy))
