"""The headers that pass between a client and its provider. All others stop at the gateway."""

import re
from collections.abc import Iterable
from contextvars import ContextVar

_FORWARDED = frozenset(
    {
        "anthropic-beta",
        "openai-beta",
        "traceparent",
        "tracestate",
        "x-client-request-id",
        "x-request-id",
    }
)
_RETURNED = re.compile(
    r"(x-|apim-)?request-id|(x-|anthropic-)ratelimit-[a-z0-9_-]+"
    r"|openai-(model|processing-ms|version)"
)

Pairs = Iterable[tuple[str, str]]


class HeaderRelay:
    """One request's headers for its provider, and those of the provider's latest response."""

    def __init__(self, received: Pairs) -> None:
        self.forwarded = _joined(pair for pair in received if pair[0] in _FORWARDED)
        self.returned: dict[str, str] = {}

    def note_response(self, headers: Pairs) -> None:
        """Keep those that the client may see."""
        named = ((name.lower(), value) for name, value in headers)
        self.returned = _joined(pair for pair in named if _RETURNED.fullmatch(pair[0]))


current_relay: ContextVar[HeaderRelay | None] = ContextVar("current_relay", default=None)
"""Like a trace, it follows a request into the task that calls the model."""


def _joined(pairs: Pairs) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in pairs:
        if value and value.isascii() and value.isprintable():
            headers[name] = f"{headers[name]},{value}" if name in headers else value
    return headers
