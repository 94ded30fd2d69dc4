"""The session's two writes. Unlike other live writes, they take a result that has no call."""

from collections.abc import Sequence
from dataclasses import dataclass

from chatledger.domain.arrival import require_open
from chatledger.domain.branches import move
from chatledger.domain.decide import Decision
from chatledger.domain.values import Json
from chatledger.domain.writes import append_message, require_idle
from chatledger.integrations.openai_agents.items import items_of, messages_of


@dataclass(frozen=True, slots=True)
class AddItems:
    """Add items as one commit."""

    items: Sequence[Json]

    def decide(self, decision: Decision) -> None:
        """Add the items as messages, after the head."""
        require_open(decision.state)
        require_idle(decision.state)
        for message in messages_of(self.items):
            append_message(decision, message)


@dataclass(frozen=True, slots=True)
class PopItem:
    """Take the newest item off the active branch. Others of its message stay, in a new one."""

    def decide(self, decision: Decision) -> Json | None:
        """Take the last item out of memory and return it. The rest of its message stays."""
        require_idle(decision.state)
        for entry in reversed(decision.state.memory.entries):
            if items := items_of(entry.message):
                move(decision, entry.parent, "pop")
                AddItems(items[:-1]).decide(decision)
                return items[-1]
        return None
