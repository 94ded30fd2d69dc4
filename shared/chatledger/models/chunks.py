"""What one chunk tells by itself: whether it says anything, and whether it reports a failure."""

from collections.abc import Mapping
from typing import Any

from chatledger.domain.values import Json
from chatledger.models.cleaning import clean, expect
from chatledger.models.errors import ProviderError

Chunk = Mapping[str, Any]

FRAMING = frozenset({"role", "index", "channel", "token_id"})
"""Fields of a delta that describe the chunk, not the message."""

MAX_ERROR_CHARACTERS = 2000


def choices_of(chunk: Chunk) -> list[Json]:
    return [expect(c, dict, "a choice") for c in expect(chunk.get("choices"), list, "choices")]


def index_of(choice: Json) -> int:
    return expect(choice.get("index"), int, "a choice's index")


def has_tokens(delta: object) -> bool:
    """Whether a delta holds anything besides framing."""
    fields = expect(delta, dict, "a delta")
    return any(value for name, value in fields.items() if name not in FRAMING)


def says_something(chunk: Chunk) -> bool:
    """Whether any choice of the chunk holds output."""
    return any(
        has_tokens(choice.get("delta")) or has_tokens(choice.get("message")) or choice.get("text")
        for choice in choices_of(chunk)
    )


def usage_in(chunk: Chunk) -> object:
    """Groq reports usage under its own name, and Moonshot inside the choice."""
    places = (chunk, expect(chunk.get("x_groq"), dict, "x_groq"), *choices_of(chunk))
    return next((place["usage"] for place in places if place.get("usage")), None)


def failure_in(chunk: Chunk) -> ProviderError | None:
    """The error that a chunk reports, though the response's status was 200."""
    choices = choices_of(chunk)
    for place in (chunk, expect(chunk.get("x_groq"), dict, "x_groq"), *choices):
        if place.get("error"):
            return reported(place)
    if any(choice.get("finish_reason") == "error" for choice in choices):
        return reported("the model stopped with an error")
    if not choices and (isinstance(chunk.get("message"), str) or chunk.get("detail")):
        return reported(chunk)
    return None


def without_failure(chunk: Chunk) -> Json:
    """What else an error chunk carries: its content and its usage."""
    head = {name: chunk[name] for name in ("id", "object", "created", "model") if name in chunk}
    choices = [
        {name: value for name, value in choice.items() if name != "error"} | {"finish_reason": None}
        for choice in choices_of(chunk)
    ]
    return head | {"choices": choices, "usage": usage_in(chunk)}


def reported(
    body: object, status: int | None = None, retry_after: float | None = None
) -> ProviderError:
    """A provider's error, in whatever shape it came, as one in OpenAI's shape."""
    error = _error_object(clean(body))
    named = (error.get(name) for name in ("status_code", "status", "code"))
    status = status or next((n for n in map(_as_status, named) if n), None)
    cause = " ".join(error["message"][:MAX_ERROR_CHARACTERS].split())
    return ProviderError(
        f"the provider answered {status}: {cause}" if status else f"the provider failed: {cause}",
        status=status,
        body={"error": error},
        retry_after=retry_after,
    )


def _error_object(body: Any) -> Json:
    if isinstance(body, list) and body:  # Gemini wraps its error in a list.
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    if not isinstance(body, dict):
        body = {"message": str(body or "")[:MAX_ERROR_CHARACTERS]}
    message = body.get("message") or body.get("detail") or body.get("code") or "no reason given"
    return {"type": "provider_error", "param": None, "code": None, **body, "message": str(message)}


def _as_status(code: object) -> int | None:
    text = str(code)
    return int(text) if len(text) == 3 and text.isdecimal() and text[0] in "45" else None
