"""What an exception means for the turn that it ends."""

from typing import NamedTuple

from chatledger.domain.commands.refusals import Lesson, Refused, with_media
from chatledger.domain.events import Status
from chatledger.domain.values import Json
from chatledger.errors import LedgerError
from chatledger.models.chunks import clean_text
from chatledger.models.errors import ProviderError, ProviderTimeout, classify

_MOST_CHARACTERS = 2000


class TurnOutcome(NamedTuple):
    """How a turn ends."""

    status: Status
    reason: str | None = None
    error: Json | None = None
    cause: ProviderError | None = None
    """The provider's failure behind it, if there is one."""


COMPLETED = TurnOutcome("completed")
ABANDONED = TurnOutcome("cancelled", "abandoned")
DISCONNECTED = TurnOutcome("cancelled", "disconnected")
INTERRUPTED = TurnOutcome(
    "failed", "interrupted", {"message": "the process that ran this turn stopped"}
)


def outcome_of(error: BaseException) -> TurnOutcome:
    """The ending for a turn whose owner raised `error`."""
    if not isinstance(error, Exception):  # A cancelled task, Ctrl-C or a closed generator.
        return ABANDONED
    details: Json = {"message": clean_text(str(error)[:_MOST_CHARACTERS]) or type(error).__name__}
    if isinstance(error, ProviderTimeout | TimeoutError):
        return TurnOutcome("failed", "timeout", details)
    if isinstance(error, ProviderError) and error.status is not None:
        details["status"] = error.status
    if isinstance(error, LedgerError):
        return TurnOutcome("failed", error.code, details, classify(error))
    return TurnOutcome("failed", "error", details | {"type": type(error).__name__}, classify(error))


def unproven_lesson(refused: Refused, error: ProviderError) -> Lesson:
    """What to learn from the failure of a caller's own model, which the ledger cannot probe.

    Only the provider's word is left to go by, so it costs no earlier text for good: a limit
    lapses, and a question that is taken out is one whose turn was seen to fail.
    """
    sent, stated, lesson = refused.request.tokens or 0, error.context_limit, Lesson(ends_turn=True)
    is_rejected = error.blames_request
    is_question = [entry.role for entry in refused.newest] == ["user"]
    if error.context_exceeded and sent > (stated or 0) // 4:  # Or it is about `max_tokens`.
        limited = lesson._replace(tokens=refused.within(stated) or sent * 2 // 3)
        if (refused.changed(limited).tokens or 0) < sent:
            return limited
        is_rejected = True  # The question alone is too long.
    elif error.refused_content and not error.moderated:
        own = with_media(refused.newest)
        if own and is_question:
            is_rejected = True
        elif media := with_media(refused.request.window) if is_rejected else own:
            return lesson._replace(media=media, lapses=not is_rejected)
    if error.moderated or (is_rejected and is_question):
        return lesson._replace(refused=refused.to_blame([refused.newest]))
    return lesson
