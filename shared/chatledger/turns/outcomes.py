"""What an exception means for the turn that it ends."""

from typing import NamedTuple

from chatledger.domain.events import Status
from chatledger.domain.values import Json
from chatledger.errors import LedgerError
from chatledger.models.cleaning import clean_text
from chatledger.models.errors import ProviderError, ProviderTimeout

_MOST_CHARACTERS = 2000


class Outcome(NamedTuple):
    """How a turn ends."""

    status: Status
    reason: str | None = None
    error: Json | None = None


COMPLETED = Outcome("completed")
ABANDONED = Outcome("cancelled", "abandoned")
DISCONNECTED = Outcome("cancelled", "disconnected")
INTERRUPTED = Outcome(
    "failed", "interrupted", {"message": "the process that ran this turn stopped"}
)


def outcome_of(error: BaseException) -> Outcome:
    """The ending for a turn whose owner raised `error`."""
    if not isinstance(error, Exception):  # A cancelled task, Ctrl-C or a closed generator.
        return ABANDONED
    details: Json = {"message": clean_text(str(error)[:_MOST_CHARACTERS]) or type(error).__name__}
    if isinstance(error, ProviderTimeout | TimeoutError):
        return Outcome("failed", "timeout", details)
    if isinstance(error, ProviderError) and error.status is not None:
        details["status"] = error.status
    if isinstance(error, LedgerError):
        return Outcome("failed", error.code, details)
    return Outcome("failed", "error", details | {"type": type(error).__name__})
