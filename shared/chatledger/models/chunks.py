"""Reading the fields of a provider's chunk, and cleaning them so that the log can store them."""

import math
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from chatledger.domain.values import Json
from chatledger.models.errors import ProviderError

T = TypeVar("T")

MAX_DEPTH = 32
REPLACEMENT = "\ufffd"

_ESCAPE = re.compile(
    rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)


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


def has_output(chunk: Chunk) -> bool:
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
            return provider_error(place)
    if any(choice.get("finish_reason") == "error" for choice in choices):
        return provider_error("the model stopped with an error")
    if not choices and (isinstance(chunk.get("message"), str) or chunk.get("detail")):
        return provider_error(chunk)
    return None


def without_failure(chunk: Chunk) -> Json:
    """What else an error chunk carries: its content and its usage."""
    head = {name: chunk[name] for name in ("id", "object", "created", "model") if name in chunk}
    choices = [
        {name: value for name, value in choice.items() if name != "error"} | {"finish_reason": None}
        for choice in choices_of(chunk)
    ]
    return head | {"choices": choices, "usage": usage_in(chunk)}


def provider_error(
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


def expect(value: object, kind: type[T], name: str) -> T:
    """`value`, which must be a `kind`. Providers write null for nothing, so null is empty."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise ProviderError(
            f"the provider sent a malformed chunk: {name} should be {kind.__name__}, "
            f"not {type(value).__name__}"
        )
    return value


def clean(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A copy of `value` that JSON can hold. NaN and the infinities become null."""
    if isinstance(value, str):
        return clean_text(str.__str__(value))
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if depth == 0:
        raise ProviderError(f"the provider sent a value nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        return {clean_text(str(key)): clean(item, depth - 1) for key, item in value.items()}
    return [clean(item, depth - 1) for item in expect(value, list, "a value that is no scalar")]


def clean_text(text: str) -> str:
    """Pair the surrogates that belong together, and replace the rest."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_escapes(json: bytes) -> tuple[bytes, int]:
    """JSON text with U+FFFD for each half of a surrogate pair, and how many there were."""
    halves = sum(1 for match in _ESCAPE.finditer(json) if match["half"])
    if halves:
        json = _ESCAPE.sub(lambda match: rb"\ufffd" if match["half"] else match[0], json)
    return json, halves


class SurrogateBuffer:
    """One streamed string. Holds back the first half of an emoji until the second comes."""

    def __init__(self) -> None:
        self.held = ""

    def repair_surrogates(self, piece: str) -> str:
        """The clean text, with half a surrogate pair at its end held for the next piece."""
        piece = self.held + piece
        self.held = piece[-1] if "\ud800" <= piece[-1:] <= "\udbff" else ""
        return clean_text(piece[:-1] if self.held else piece)

    def finish(self) -> str:
        """A replacement character, if half a pair is still held."""
        held, self.held = self.held, ""
        return REPLACEMENT if held else ""


class UnknownFields:
    """Fields we do not know. One that has only ever repeated itself is a label, and kept once."""

    def __init__(self) -> None:
        self._constant: Json = {}

    def new_in(self, fields: Json, known: frozenset[str]) -> Json:
        """The fields that are not `known`, empty, or a repeat of a label."""
        added = {}
        for name, value in fields.items():
            if name in known or value in (None, "", [], {}) or self._constant.get(name) == value:
                continue
            self._constant[name] = None if name in self._constant else value
            added[name] = value
        return dict(clean(added)) if added else added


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
