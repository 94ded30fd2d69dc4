"""The window: the messages a model gets. A pure function of state and policy."""

from dataclasses import dataclass

from chatledger.domain.state import Conversation
from chatledger.domain.tools import Part, steps_backwards, valid_parts


@dataclass(frozen=True, slots=True)
class Policy:
    """How much a model is given to remember."""

    max_messages: int = 20


def window(state: Conversation, policy: Policy) -> list[Part]:
    """The leading system messages, and the latest whole steps that fit."""
    required_after = state.running.base if state.running else state.last_id
    parts: list[Part] = []
    for step in steps_backwards(state.memory.recent):
        valid = valid_parts(step)
        if len(parts) + len(valid) > policy.max_messages and step[-1].id <= required_after:
            break
        parts[:0] = valid
    return [*state.memory.preamble, *parts]
