"""How a model call fails, whatever the provider's own way of saying so."""

import re
import sys
from collections.abc import Iterator, Mapping

from chatledger.domain.values import Json
from chatledger.errors import LedgerError

_MAX_CHARACTERS = 2000

# These are hints, and no list can be whole. `turns/experiment.py` decides what a provider refuses.
_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|model|input) (length|token)"
    r"|(prompt|input|request) (is )?too (long|large)|length of the messages|token limit",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"(?:length|window|size|limit|allowed|n_ctx)(?: is| of| only|:)* \(?(\d[\d,]{2,11})"
    r"|(\d[\d,]{2,11}) maximum",
    re.IGNORECASE,
)
_MODERATED = re.compile(
    r"content[_ ](filter|polic|manag|exists risk)|moderation|flagged"
    r"|(inappropriate|prohibited)[_ ]content",
    re.IGNORECASE,
)
_MEDIA = re.compile(r"(?<![a-z-])(image|audio|video|pdf|multi-?modal)(?!-)", re.IGNORECASE)


class ProviderError(LedgerError):
    """The model's provider refused the request, failed, or sent something unreadable.

    `status` is the HTTP status it gave or named, `body` its error as `{"error": {"message": ...}}`,
    and `retry_after` the seconds it asked us to wait.
    """

    code = "provider_error"

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        body: Json | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        self.retry_after = retry_after
        self.raw: bytes | None = None
        """The body of the provider's response, if its client is to get that as it is."""
        self.headers: Mapping[str, str] | None = None
        """Those of that response, since the responses to probes may have come after it."""
        self.was_relayed = False
        """Whether the client has had it already, among the frames of the answer."""

    @property
    def is_passing(self) -> bool:
        """Whether it says nothing of the request: a timeout, or a 429 that names a wait."""
        waits = self.status == 429 and (self.retry_after or 0) >= 1 and not self.context_exceeded
        return waits or isinstance(self, ProviderTimeout)

    @property
    def blames_request(self) -> bool:
        """Whether its status or words say that the input is at fault, as no outage's do."""
        return self.status in (400, 413, 415, 422, 451) or self.moderated

    @property
    def context_exceeded(self) -> bool:
        """Whether the provider's words suggest that the prompt is too long."""
        said = self._wording()  # A passing rate limit also speaks of tokens and lengths.
        return bool(_TOO_LONG.search(said)) and (self.status != 429 or "too large" in said)

    @property
    def context_limit(self) -> int | None:
        """The tokens that the model takes, if those words give a number."""
        stated = _LIMIT.findall(self._wording()) if self.context_exceeded else []
        return min((int("".join(each).replace(",", "")) for each in stated), default=None)

    @property
    def refused_content(self) -> bool:
        """Whether the provider's words name an attachment or its content policy."""
        is_about_input = self.status not in (401, 402, 403, 429)
        return self.moderated or (is_about_input and bool(_MEDIA.search(self._wording())))

    @property
    def moderated(self) -> bool:
        """Whether the provider names its content policy."""
        return bool(_MODERATED.search(self._wording()))

    def _wording(self) -> str:
        return " ".join(_reasons(self.body)) or str(self)[:_MAX_CHARACTERS]


class ProviderTimeout(ProviderError):
    """The model did not start in time, or fell silent."""


class ProviderDisconnected(ProviderError):
    """The connection could not be made, or ended before the answer did."""


def classify(error: BaseException) -> ProviderError | None:
    """The provider's failure behind an exception from a caller's own model call, if there is one.

    It reads the openai SDK's errors, also where a framework has raised its own from them.
    """
    openai = sys.modules.get("openai")  # Slow to import, and loaded already if it has raised.
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        if isinstance(cause, ProviderError):
            return cause
        is_unanswered = openai and isinstance(cause, openai.APIConnectionError)
        if openai and isinstance(cause, openai.APIError) and not is_unanswered:
            said = cause.body if isinstance(cause.body, dict) else {"message": str(cause)}
            status = getattr(cause, "status_code", None) or said.get("code")
            return ProviderError(
                str(cause), status=status if type(status) is int else None, body={"error": said}
            )
        seen.append(cause)
        cause = cause.__cause__
    return None


def _reasons(error: object) -> Iterator[str]:
    """What an error says, without the fields in which providers quote the user's own text."""
    if isinstance(error, str):
        yield error[:_MAX_CHARACTERS]
    elif isinstance(error, dict):
        # OpenRouter passes on its upstream's error as `metadata.raw`.
        for name in ("error", "message", "detail", "code", "type", "param", "metadata", "raw"):
            yield from _reasons(error.get(name))
        if "n_ctx" in error:
            yield f"n_ctx: {error['n_ctx']}"
