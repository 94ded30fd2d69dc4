"""Turns whose model runs in another program, which reports each piece by a separate call."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from chatledger.domain.commands.continue_turn import (
    OWNER_PREFIX,
    DeclareRequest,
    RecordNumberedDelta,
    external_turn,
)
from chatledger.domain.commands.end_turn import CompleteTurn, EndTurn
from chatledger.domain.commands.preview import preview
from chatledger.domain.commands.refusals import Learn, Refused
from chatledger.domain.decide import Command, Decision
from chatledger.domain.deltas import CallMetadata
from chatledger.domain.events import Status
from chatledger.domain.ids import ConversationId
from chatledger.domain.messages import MessagesLike, as_answer, as_messages
from chatledger.domain.prompt.requests import LeftOut, params_of
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.state import OpenTurn
from chatledger.domain.values import Json, storable
from chatledger.errors import InvalidInput, LedgerError, TurnEnded
from chatledger.models.assembly import resume_assembly
from chatledger.models.errors import ProviderError
from chatledger.turns.outcomes import outcome_of, unproven_lesson
from chatledger.turns.service import TurnOptions, Turns

T = TypeVar("T")

_REASONS = {"completed": None, "cancelled": "requested", "failed": "error"}
_LEASES = 3
"""An external lease is this many ordinary ones, since a silent model renews nothing."""


@dataclass(frozen=True, slots=True)
class ExternalStart:
    """What to send to the model, and how long the turn lives without word from its caller."""

    turn_id: str
    messages: list[Json]
    lease_seconds: float
    left_out: list[LeftOut]
    shortened: list[int]


async def start_external(
    turns: Turns,
    conversation: ConversationId,
    actor: str,
    question: MessagesLike,
    options: TurnOptions,
) -> ExternalStart:
    """Record the question, and wait until the turn has started. It is safe to repeat."""
    owner = await turns.prepare(conversation, actor, question, options)
    send = owner.send = replace(owner.send, owner=OWNER_PREFIX + owner.send.owner)
    if (await owner.admit()).outcome == "repeated":
        state = owner.snapshot.state
        holder = external_turn(state, send.turn_id).owner
        request = preview(state, send.prompt, datetime.now(UTC))
    else:
        try:
            holder, request = send.owner, await owner.wait()
        except BaseException as error:
            await asyncio.shield(owner.end_in_background(outcome_of(error)))
            raise
        turns.host.leases.release(holder)  # From here on, only the caller's requests renew it.
    lease = ExternalTurn(turns, conversation, actor, send.turn_id).renew(holder)
    left_out = list(request.left_out)
    messages = await owner.whole(request, request.messages)
    return ExternalStart(send.turn_id, messages, lease, left_out, request.shortened)


@dataclass(frozen=True, slots=True)
class ExternalTurn:
    """A running external turn. Each call renews its lease."""

    turns: Turns
    conversation: ConversationId
    actor: str
    turn_id: str

    async def delta(self, seq: int, chunks: list[Any]) -> None:
        """Record text or OpenAI chunks under the next number. A number sent again is ignored."""
        try:
            command = RecordNumberedDelta(self.turn_id, seq, partial(resume_assembly, chunks))
            self.renew(await self._execute(command))
        except ProviderError as error:
            raise InvalidInput(f"delta {seq} was not recorded, because {error}") from None

    async def heartbeat(self) -> None:
        """Say that the model is still being waited for."""
        state = await self.turns.loader.state(self.conversation)
        self.renew(external_turn(state, self.turn_id).owner)

    async def declare(self, body: Json) -> None:
        """Record the request that was really sent."""
        if not isinstance(body.get("messages"), list):
            raise InvalidInput("a request needs a list of `messages`")
        params, messages = params_of(body), as_messages(body["messages"])

        def declare(decision: Decision, turn: OpenTurn) -> str:
            DeclareRequest(turn.id, turn.owner, params, messages, None, turn.call).decide(decision)
            return turn.owner

        self.renew(await self._execute(_AsOwner(self.turn_id, declare)))

    async def end(
        self,
        status: Status,
        answer: MessagesLike | None,
        call: CallMetadata,
        error: ProviderError | None,
    ) -> RecordedEvent:
        """End the turn, and return its ending. Ending it the same way again is no error."""
        if answer is not None and status != "completed":
            raise InvalidInput("only a completed turn is given its answer whole: send deltas")
        message = None if answer is None else as_answer(answer)
        checked = CallMetadata(*storable([call.model, call.usage, call.finish_reason], "usage"))
        if status == "failed" and error:
            with suppress(LedgerError):  # The turn must end, whether or not it can learn.
                await self._learn(error)

        def end(decision: Decision, turn: OpenTurn) -> RecordedEvent:
            facts = turn.call.amended(checked)
            command: CompleteTurn | EndTurn
            if message is None:
                details = outcome_of(error).error if error else None
                command = EndTurn(turn.id, status, _REASONS[status], details, turn.owner, facts)
            else:
                command = CompleteTurn(turn.id, turn.owner, message, facts)
            ending, state = command.decide(decision), decision.state
            assert ending is not None
            return RecordedEvent.of(ending, state.id, state.version, decision.now, self.actor)

        try:
            return await self._execute(_AsOwner(self.turn_id, end))
        except TurnEnded:
            ending = await self.turns.ending(self.conversation, self.turn_id)
            if ending.status != status:
                raise
            return ending

    def renew(self, owner: str) -> float:
        """Hold the caller's lease for a while. Returns the seconds until the lease can lapse."""
        leases, lease = self.turns.host.leases, self.turns.host.settings.lease_seconds
        leases.acquire(owner)
        asyncio.get_running_loop().call_later((_LEASES - 1) * lease, leases.release, owner)
        return _LEASES * lease

    async def _learn(self, error: ProviderError) -> None:
        turns, conversation = self.turns, self.conversation
        state = await turns.loader.state(conversation)
        prompt = turns.projects.prompt(
            await turns.projects.get(conversation.project),
            params=state.options.get("params", {}),
            variables=state.variables,
            system_prompt=state.options.get("system_prompt"),
        )

        def learn(decision: Decision, turn: OpenTurn) -> None:
            if not turn.draft:  # A refusal comes before any answer.
                request = prompt.assemble(decision.state)
                refused = Refused(decision.state, prompt, request, decision.now)
                lesson = unproven_lesson(refused, error)
                Learn(turn.id, turn.owner, refused, lesson).decide(decision)

        await self._execute(_AsOwner(self.turn_id, learn))

    async def _execute(self, command: Command[T]) -> T:
        return await self.turns.execute(self.conversation, command, self.actor)


@dataclass(frozen=True, slots=True)
class _AsOwner(Generic[T]):
    """Apply a rule to a running external turn, whose owner only the log knows."""

    turn_id: str
    rule: Callable[[Decision, OpenTurn], T]

    def decide(self, decision: Decision) -> T:
        return self.rule(decision, external_turn(decision.state, self.turn_id))
