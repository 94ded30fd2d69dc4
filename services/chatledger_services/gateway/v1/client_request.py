"""A request under /v1: its bytes, which are passed on, and what they say, which is recorded."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

from fastapi import Request

from chatledger import Ledger
from chatledger.api.internals import parts_of
from chatledger.domain.state import ResentMessage
from chatledger.domain.values import Json, encode, storable
from chatledger.errors import InvalidInput
from chatledger.wiring import Parts
from chatledger_services.gateway.http.bodies import parse_object, read_json
from chatledger_services.gateway.v1.resent import Reader, ResentHistory, split_object

_NAMES_A_LINE = ("session-id", "thread-id", "agent-id", "chat-id", "conversation-id")


@dataclass(frozen=True, slots=True)
class ClientRequest:
    """`raw` is the body as it came, apart from compression."""

    http: Request
    ledger: Ledger
    raw: bytes = b""
    body: Json = field(default_factory=dict)
    unchecked: Json = field(default_factory=dict)
    """The body without the part of its history that an earlier request has had."""
    _history: ResentHistory | None = None

    @classmethod
    async def read(cls, request: Request, ledger: Ledger) -> Self:
        """Refuse a body that could not be recorded. All else is for the provider to judge."""
        raw, name = await read_json(request), request.scope["api"].history_field
        if (history := ResentHistory.of(raw, name)) is None:
            return cls(request, ledger, raw, body := _checked(raw), body)
        if earlier := parts_of(ledger).resent.get(_line_of(request, history)):
            history.reuse(earlier)
        unchecked = _checked(history.without_known(raw))
        if not history.take(unchecked[name]):  # The same bytes stand earlier in the body too.
            history = ResentHistory.of(raw, name) or history
            history.take((unchecked := _checked(raw))[name])
        body = unchecked | {name: [item for step in history.steps for item in step.items]}
        return cls(request, ledger, raw, body, unchecked, history)

    @property
    def parts(self) -> Parts:
        """The parts of the process that serves it."""
        return parts_of(self.ledger)

    def history(self, reader: Reader) -> list[ResentMessage]:
        """The messages of its history. It is empty unless the body has a list with items there."""
        return self._history.read(reader) if self._history else []

    def remember(self) -> None:
        """Keep its history for the client's next request, once it has passed every check."""
        if self._history and not self._history.unread:
            self.parts.resent[_line_of(self.http, self._history)] = self._history

    def with_fields(self, changes: Json) -> bytes:
        """The body with these fields changed, or removed by None. The rest keep their bytes."""
        if not changes:
            return self.raw
        fields = split_object(self.raw) | changes
        return encode({name: value for name, value in fields.items() if value is not None})


def parse_body(raw: bytes) -> Json:
    """Refuses a key that is given twice: the provider might read the value that was not checked."""
    return parse_object(raw, "the body", _parse)


def _line_of(request: Request, history: ResentHistory) -> Hashable:
    """What a request has in common with the one before it. Checks hold for that caller alone."""
    named = tuple(value for name, value in request.headers.items() if name.endswith(_NAMES_A_LINE))
    return request.auth.holder, request.scope["api"].name, named, history.landmark


def _checked(raw: bytes) -> Json:
    body: Json = storable(parse_body(raw), "the request")
    return body


def _parse(raw: bytes | str) -> Any:
    return json.loads(raw if isinstance(raw, str) else raw.decode(), object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        names = sorted(name for name, _ in pairs)
        twice = next(name for name, after in pairwise(names) if name == after)
        raise InvalidInput(f"an object has the duplicate key {twice[:80]!a}")
    return fields
