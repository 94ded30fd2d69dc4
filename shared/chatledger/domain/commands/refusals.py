"""Rules for going on after a failure, so that the next request is not the one that failed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec.structs import replace

from chatledger.domain.alignment import normalise_message
from chatledger.domain.commands.branches import move_head
from chatledger.domain.commands.continue_turn import owned_turn
from chatledger.domain.decide import Decision
from chatledger.domain.events import ContextLimited, MessagesWithdrawn, Withdrawal
from chatledger.domain.messages import attachments, has_content
from chatledger.domain.prompt.assembly import PromptBuilder
from chatledger.domain.prompt.requests import Request, record
from chatledger.domain.prompt.shape import ModelTarget, arrange
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import Json


class ProviderRefusal(NamedTuple):
    """A provider would not take a request: for its length, an attachment, or what it says."""

    kind: Literal["context", "media", "content"]
    limit: int | None = None
    """The tokens that the model takes, if the provider has said."""
    blamed: tuple[int, ...] = ()
    """The earlier messages that it refuses, if probes have found any. 0 is the summary."""


@dataclass(frozen=True, slots=True)
class Probe:
    """Record a request with some steps of a refused one, to learn whether they are to blame."""

    turn_id: str
    owner: str
    prompt: PromptBuilder
    refused: Request
    steps: Sequence[Sequence[Entry]]

    def decide(self, decision: Decision) -> Request:
        state, refused = decision.state, self.refused
        owned_turn(state, self.turn_id, self.owner)
        window = [*self.prompt.leading(state), *(entry for step in self.steps for entry in step)]
        target = refused.target or ModelTarget()
        parts = self.prompt.in_wire_format(state, arrange(window, target, asking=True), target)
        request = replace(refused, parts=parts, tokens=None)
        decision.emit(record(state, request, turn_id=self.turn_id, probe=True))
        return request


def steps_of_refused(
    state: Conversation, refused: Request
) -> tuple[list[list[Entry]], list[list[Entry]]]:
    """The steps of a refused request: the earlier ones, and those that bring new input."""
    summary = state.memory.summary
    steps: list[list[Entry]] = [[summary.entry]] if summary else []
    for entry in refused.window:
        if steps and entry.role == "tool":
            steps[-1].append(entry)
        else:
            steps.append([entry])
    new = {entry.id for entry in _unanswered(state)}
    earlier = list(takewhile(lambda step: new.isdisjoint(entry.id for entry in step), steps))
    return earlier, steps[len(earlier) :]


def to_blame(state: Conversation, step: Sequence[Entry]) -> tuple[int, ...]:
    """Of a refused step, its results go first, and its call only if it is refused again."""
    results = [each.id for each in step[1:] if each.id and each.id not in state.memory.withdrawn]
    return tuple(results) or (step[0].id,)


@dataclass(frozen=True, slots=True)
class RecoverFromRefusal:
    """Learn from a refusal. With `retry`, returns another request if one could pass."""

    turn_id: str
    owner: str
    prompt: PromptBuilder
    refused: Request
    refusal: ProviderRefusal
    retry: bool

    def decide(self, decision: Decision) -> Request | None:
        owned_turn(decision.state, self.turn_id, self.owner)
        recover = self._shrink if self.refusal.kind == "context" else self._withdraw
        if not (recover(decision) and self.retry):
            return None
        request = self.prompt.assemble(decision.state)
        decision.emit(record(decision.state, request, turn_id=self.turn_id))
        return request

    def _shrink(self, decision: Decision) -> bool:
        """A quarter of a stated limit is left for the answer, and for counting it wrong."""
        sent, limit, target = self.refused.tokens or 0, self.refusal.limit, self.prompt.target
        stated = limit and limit * 3 // 4
        known = decision.state.context
        tokens = stated if stated and stated < sent else sent * 2 // 3
        decision.emit(ContextLimited(target=target, tokens=max(tokens, 1)))
        if (self.prompt.assemble(decision.state).tokens or 0) < sent:
            return True
        # The question alone is too long, which says nothing of how much else would have fitted.
        if tokens != stated:
            before = known[1] if known and known[0] == target else None
            decision.emit(ContextLimited(target=target, tokens=before or stated))
        _withdraw(decision, _unanswered(decision.state), "refused")
        return False

    def _withdraw(self, decision: Decision) -> bool:
        """An attachment of an earlier turn may be refused too, as after a change of model.

        That one, and one in a tool's result, gives way to a note, and the turn goes on.
        """
        if self.refusal.blamed:
            decision.emit(MessagesWithdrawn(ids=list(self.refusal.blamed), reason="refused"))
            return True
        state = decision.state
        new, sent = _unanswered(state), {part.id for part in self.refused.window}
        carrying = [
            entry
            for entry in state.memory.entries
            if entry.id in sent and attachments(entry.message)
            if entry.id not in state.memory.withdrawn
        ]
        if self.refusal.kind == "content" or not carrying:
            _withdraw(decision, new, "refused")
        elif own := [entry for entry in carrying if entry in new and entry.role != "tool"]:
            _withdraw(decision, own, "refused")
        else:
            _withdraw(decision, carrying, "media_refused")
            return True
        return False


def without_failed_attempt(
    decision: Decision, messages: Sequence[Json], *, as_branch: bool = False
) -> Sequence[Json]:
    """The input to store. If it repeats that of a turn that just failed, the model gets it once.

    With `as_branch`, history shows it once too, for an SDK repeats a request unasked.
    """
    state = decision.state
    if not messages or len(state.memory.recent) <= len(messages):
        return messages
    *asked, answer = state.memory.recent[-len(messages) - 1 :]
    failed = answer.id == state.failed or (answer.generated and not has_content(answer.message))
    if not failed or [normalise_message(entry.message) for entry in asked] != list(
        map(normalise_message, messages)
    ):
        return messages
    if as_branch:
        move_head(decision, answer.parent, "regenerate")
        return ()
    # A call takes one result, so that stays, and so does all that stands before it.
    kept = max((at for at, entry in enumerate(asked, 1) if entry.role == "tool"), default=0)
    _withdraw(decision, [*asked[kept:], answer], "retried")
    return messages[kept:]


def _unanswered(state: Conversation) -> list[Entry]:
    """What has been put to the model since it last spoke, or failed to."""
    newest_first = reversed(state.memory.recent)
    return list(takewhile(lambda entry: entry.role != "assistant", newest_first))[::-1]


def _withdraw(
    decision: Decision,
    entries: Sequence[Entry],
    reason: Withdrawal,
) -> None:
    if entries:
        decision.emit(MessagesWithdrawn(ids=[entry.id for entry in entries], reason=reason))
