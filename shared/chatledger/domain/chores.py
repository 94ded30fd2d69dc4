"""Chores: model calls that the ledger makes on its own account, such as for a summary.

The request is recorded first, with a time until which the chore is claimed. So only one process
makes the call, the back-off after a failure is shared, and a claimant's death costs only time.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from chatledger.domain.answers import Call
from chatledger.domain.decide import Decision
from chatledger.domain.events import Event, ModelFailed, Purpose
from chatledger.domain.messages import text_of
from chatledger.domain.requests import Request, record
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.values import encode

CLAIM_SECONDS = 120
_MOST_BACK_OFF_SECONDS = 3600


class Unusable(Exception):
    """The model's answer must not be stored. The argument is a short code that says why."""


class Job(Protocol):
    """One call that is due."""

    @property
    def request(self) -> Request:
        """What to ask."""

    def result(self, state: Conversation, text: str, call: Call) -> Event:
        """The event that stores the model's answer, or `Unusable`."""


class Chore(Protocol):
    """A kind of job."""

    @property
    def purpose(self) -> Purpose:
        """Its name in the log."""

    def due(self, state: Conversation) -> Job | None:
        """The job to do now, if any."""


@dataclass(frozen=True, slots=True)
class Claim:
    """Answers the job, if it is due and nobody else has it."""

    chore: Chore

    def decide(self, decision: Decision) -> Job | None:
        state, purpose = decision.state, self.chore.purpose
        if (attempt := state.chores.get(purpose)) and decision.now < attempt.not_before:
            return None
        if (job := self.chore.due(state)) is not None:
            until = decision.now + timedelta(seconds=CLAIM_SECONDS)
            decision.emit(record(state, job.request, purpose=purpose, until=until))
        return job


@dataclass(frozen=True, slots=True)
class Settle:
    """Store a job's result, or its failure. Answers the seconds to wait before a retry, if any."""

    purpose: Purpose
    job: Job
    text: str
    call: Call
    failure: str | None = None

    def decide(self, decision: Decision) -> float | None:
        try:
            decision.emit(self._result(decision.state))
        except Unusable as unusable:
            attempt = decision.state.chores.get(self.purpose)
            seconds = min(2 ** (attempt.failures if attempt else 0), _MOST_BACK_OFF_SECONDS)
            decision.emit(
                ModelFailed(
                    purpose=self.purpose,
                    reason=str(unusable),
                    retry_at=decision.now + timedelta(seconds=seconds),
                    model=self.call.model,
                    usage=self.call.usage,
                )
            )
            return float(seconds)
        return None

    def _result(self, state: Conversation) -> Event:
        if self.failure is not None:
            raise Unusable(self.failure)
        if self.call.finish_reason in ("length", "content_filter", "model_length", "error"):
            raise Unusable("cut_off")
        if not self.text.strip():
            raise Unusable("empty")
        return self.job.result(state, self.text.strip(), self.call)


def spoken(entry: Entry) -> str:
    """A message as a line of a transcript, which any model can read, with tools or without."""
    calls = [call.get("function", call) for call in entry.sent.get("tool_calls") or ()]
    called = f" [calls {encode(calls).decode()}]" if calls else ""
    return f"{entry.role}: {text_of(entry.sent)}{called}"
