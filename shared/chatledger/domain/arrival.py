"""What happens before any live message is added: expiry, and a project's opening line."""

from collections.abc import Sequence

from chatledger.domain.alignment import gist
from chatledger.domain.decide import Decision
from chatledger.domain.events import MemoryCleared
from chatledger.domain.messages import leading_instructions
from chatledger.domain.projects import Project
from chatledger.domain.state import Conversation
from chatledger.domain.values import Json
from chatledger.errors import Closed


def require_open(state: Conversation) -> None:
    """A closed conversation is a record, and takes no more messages."""
    if state.closed:
        raise Closed(f"{state.id} is closed: start a new session, or fork it")


def expire_if_idle(decision: Decision, project: Project) -> None:
    """Forget everything at once, so that the model is never left with a memory full of holes."""
    state, ttl = decision.state, project.memory.ttl_seconds
    if ttl is None or state.active_at is None or state.running or not state.remembers:
        return
    if (decision.now - state.active_at).total_seconds() > ttl:
        decision.emit(MemoryCleared(reason="expired"))


def with_opening(state: Conversation, project: Project, messages: Sequence[Json]) -> Sequence[Json]:
    """`messages`, with the opening line after any system messages if nothing was said before."""
    if not project.opening or state.last_id > len(state.memory.preamble):
        return messages
    leading = leading_instructions(messages)
    if messages and len(leading) == len(messages):
        return messages
    opening, said = {"role": "assistant", "content": project.opening}, messages[len(leading) :]
    if said and gist(said[0]) == gist(opening):  # A page that shows it sends it back.
        return messages
    return [*leading, opening, *said]
