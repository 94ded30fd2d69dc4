"""How a model call fails, whatever the provider's own way of saying so."""

import re
import sys
from collections.abc import Iterator

from chatledger.domain.values import Json
from chatledger.errors import LedgerError

_MAX_CHARACTERS = 2000


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context[_ ](length|window|size)[_ ](has been |was |is )?exceed",  # OpenAI, Azure, Groq
    r"max(imum|\.)? (context|prompt|model|input) length",  # vLLM, DeepSeek, Mistral, xAI
    r"exceed\w*[_ ].{0,40}context[_ ](length|window|size|limit)",  # llama.cpp, Ollama, Anthropic
    r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
    r"input token count.{0,40}exceeds",  # Gemini
    r"input tokens exceed",  # OpenAI
    r"reduce the length of the messages",  # Groq
    r"range of input length",  # DashScope
    r"context length of only|(greater|longer) than the .{0,10}context length",  # LM Studio, SGLang
    r"exceeded model token limit",  # Moonshot
    r"`inputs` tokens \+ `max_new_tokens`",  # Text Generation Inference
)
_NUMBER = r"(\d[\d,]{0,11})"
_LIMIT = _any_of(
    rf"(?:context|prompt|model|input) (?:length|window|size) (?:is |of )?(?:only )?\(?{_NUMBER}",
    rf"{_NUMBER} maximum",
    rf"context limit: [\d +]+> {_NUMBER}",
    rf"tokens allowed \(?{_NUMBER}",
    rf"(?:configured|token) limit(?: of|:) {_NUMBER}",
    rf"should be \[\d+, ?{_NUMBER}",
    rf"must be <= {_NUMBER}",
    rf"n_ctx\W{{1,3}}{_NUMBER}",
)
_RATE_LIMITED = _any_of(r"rate[_ ]?limit", r"per (min|hour|day)", r"\bquota")
_MODERATED = _any_of(
    r"content[_ ](filter|policy|management policy|moderation)",  # Azure, OpenAI
    r"invalid_prompt|\bflagged\b|moderation_blocked|safety system",  # OpenAI, OpenRouter
    r"data_?inspection_?failed|inappropriate content",  # DashScope
    r"content exists risk",  # DeepSeek
    r"prohibited[_ ]content|violates usage guidelines",  # Gemini, xAI
    r"considered high risk|sensitive ?content",  # Moonshot, Volcengine
)
_MEDIA = _any_of(
    r"(?<![a-z])(image|audio|video|file|pdf|document)s?(?![a-z])",
    r"(image|audio|video)(format|url|size)|multi-?modal|\bvision\b|\bmime|media[_ ]type",
)
_NOT_THE_INPUT = _any_of(
    r"api[_ ]?key|model_not_found|(unknown|invalid|no such) model",
    r"model\b.{0,80}(not found|does not exist|decommissioned|deprecated)",
    r"schema|\btools?[.\[]|tool_(call|choice|use)|function[_ ](call|decl)|response_format",
    r"(unknown|unsupported|unrecognized)[_ ](parameter|request argument)|\bmodalities",
)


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
        self.was_relayed = False
        """Whether the client has had it already, among the frames of the answer."""

    @property
    def context_exceeded(self) -> bool:
        """Whether the provider says that the prompt is too long, so that a shorter one may pass."""
        said = self._wording()
        if self.status not in (None, 400, 413, 422) or _RATE_LIMITED.search(said):
            return False
        return bool(_TOO_LONG.search(said)) or (self.status == 413 and not _MEDIA.search(said))

    @property
    def context_limit(self) -> int | None:
        """The tokens that the model takes, if the context was exceeded and the provider says."""
        stated = _LIMIT.search(self._wording()) if self.context_exceeded else None
        if stated is None:
            return None
        return int("".join(filter(None, stated.groups())).replace(",", "")) or None

    @property
    def refused_content(self) -> bool:
        """Whether the input itself was refused: an attachment, or a prompt that was moderated.

        The same input would be refused again, whatever the key, the parameters or the hour.
        """
        said = self._wording()
        if self.context_exceeded or _RATE_LIMITED.search(said):
            return False
        if self.status == 403:  # OpenRouter's status for a flagged prompt.
            return bool(_MODERATED.search(said))
        if self.status not in (None, 400, 413, 415, 422, 451):
            return False
        if _MODERATED.search(said):
            return not re.search(r"\boutput\b", said, re.IGNORECASE)
        error = (self.body or {}).get("error")
        parameter = error.get("param") if isinstance(error, dict) else None
        if parameter and not re.match("messages|input|prompt|image|file", str(parameter)):
            return False
        answered = self.status is not None or self.body is not None
        return answered and bool(_MEDIA.search(said)) and not _NOT_THE_INPUT.search(said)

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
        if openai and isinstance(cause, openai.APIError) and not _is_unanswered(cause):
            said = cause.body if isinstance(cause.body, dict) else {"message": str(cause)}
            status = getattr(cause, "status_code", None) or said.get("code")
            return ProviderError(
                str(cause), status=status if type(status) is int else None, body={"error": said}
            )
        seen.append(cause)
        cause = cause.__cause__
    return None


def _is_unanswered(error: BaseException) -> bool:
    return isinstance(error, sys.modules["openai"].APIConnectionError)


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
