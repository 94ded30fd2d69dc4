"""Rules for writes that come from outside a turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chatledger.domain.alignment import normalise_message
from chatledger.domain.decide import Decision, require_not_removed
from chatledger.domain.events import (
    ContextLimited,
    MemoryCleared,
    MessageAdded,
    MessagesRestored,
    TitleSet,
)
from chatledger.domain.idempotency import find_duplicate_write, fingerprint
from chatledger.domain.messages import leading_instructions
from chatledger.domain.projects import Project
from chatledger.domain.prompt.tool_pairing import is_awaited
from chatledger.domain.state import Conversation
from chatledger.domain.values import Json
from chatledger.errors import (
    Busy,
    Closed,
    InvalidInput,
    NotFound,
    UnpairedToolResult,
    VersionConflict,
)


def require_open(state: Conversation) -> None:
    """A closed conversation is a record, and takes no more messages."""
    require_not_removed(state)
    if state.closed:
        raise Closed(f"{state.id} is closed: start a new session, or fork it")


def expire_if_idle(decision: Decision, project: Project) -> None:
    """Let old lessons lapse, and forget an idle memory whole, so that it has no holes."""
    state, ttl = decision.state, project.memory.ttl_seconds
    if state.limit and state.limit[2] <= decision.now:
        decision.emit(ContextLimited(target=state.limit[0]))
    if due := [n for n, until in state.memory.withdrawn_until.items() if until <= decision.now]:
        decision.emit(MessagesRestored(ids=due))
    if ttl is None or state.active_at is None or state.running or not state.remembers:
        return
    if (decision.now - state.active_at).total_seconds() > ttl:
        decision.emit(MemoryCleared(reason="expired"))


def with_opening_line(
    state: Conversation, project: Project, messages: Sequence[Json]
) -> Sequence[Json]:
    """`messages`, with the opening line after any system messages if nothing was said before."""
    if not project.opening or state.last_id > len(state.memory.preamble):
        return messages
    leading = leading_instructions(messages)
    if messages and len(leading) == len(messages):
        return messages
    opening, said = {"role": "assistant", "content": project.opening}, messages[len(leading) :]
    if said and normalise_message(said[0]) == normalise_message(opening):
        return messages  # A page that shows it sends it back.
    return [*leading, opening, *said]


@dataclass(frozen=True, slots=True)
class AddMessages:
    """Add messages as one commit, with no model call. Returns the version after them."""

    messages: Sequence[Json]
    expected_version: int | None = None
    key: str | None = None
    project: Project = field(default_factory=Project)

    def decide(self, decision: Decision) -> int:
        state, receipt = decision.state, {}
        if self.key is not None:
            receipt = {"key": self.key, "fingerprint": fingerprint(self.messages)}
            if earlier := find_duplicate_write(state, **receipt):
                return earlier.version
        require_version(state, self.expected_version)
        require_open(state)
        require_idle(state)
        expire_if_idle(decision, self.project)
        *others, last = with_opening_line(state, self.project, self.messages)
        for message in others:
            add_message(decision, message)
        add_message(decision, last, **receipt)
        return decision.state.version


@dataclass(frozen=True, slots=True)
class Clear:
    """Make the model forget the conversation so far."""

    def decide(self, decision: Decision) -> None:
        require_idle(decision.state)
        if decision.state.remembers:
            decision.emit(MemoryCleared())


@dataclass(frozen=True, slots=True)
class SetTitle:
    """Name the conversation."""

    title: str

    def decide(self, decision: Decision) -> None:
        if self.title != decision.state.title:
            decision.emit(TitleSet(title=self.title))


def require_version(state: Conversation, expected: int | None) -> None:
    """Refuse a write that was decided on an older state."""
    if not isinstance(expected, int | None):
        raise InvalidInput(
            f"expected_version must be a whole number, not {type(expected).__name__}"
        )
    if expected is not None and expected != state.version:
        raise VersionConflict(state.id, expected, state.version)


def require_message(state: Conversation, message_id: int) -> int:
    """Refuse an id that names no message of this conversation."""
    if type(message_id) is not int or not 1 <= message_id <= state.last_id:
        raise NotFound(f"{state.id} has no message {str(message_id)[:40]}")
    return message_id


def require_idle(state: Conversation) -> None:
    """Refuse a write that would change what an open turn's model sees."""
    if turns := state.open_turns:
        raise Busy(f"{state.id} is busy with turn {turns[0].id!r}: wait for it, or cancel it")


def add_message(decision: Decision, message: Json, **fields: Any) -> None:
    """Add a live message under the head. A tool result must answer a call that awaits one."""
    state = decision.state
    if message["role"] == "tool":
        call_id = message.get("tool_call_id")
        if not is_awaited(state.memory, call_id):
            raise UnpairedToolResult(
                f"{state.id} has no tool call {str(call_id)[:80]!r} that awaits a result: "
                "each call takes one result, after the assistant message that made it"
            )
    append_message(decision, message, **fields)


def append_message(decision: Decision, message: Json, **fields: Any) -> int:
    """Add a message under the head, whatever it holds. Returns its id."""
    state = decision.state
    decision.emit(MessageAdded(id=state.last_id + 1, parent=state.head, message=message, **fields))
    return decision.state.last_id
