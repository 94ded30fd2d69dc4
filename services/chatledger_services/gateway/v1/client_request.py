"""A request under /v1: its bytes, which are passed on, and what they say, which is recorded."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import msgspec
from fastapi import Request

from chatledger import Ledger
from chatledger.api.internals import parts_of
from chatledger.domain.values import Json, encode, storable
from chatledger.errors import InvalidInput
from chatledger.wiring import Parts
from chatledger_services.gateway.http.bodies import parse_object, read_json

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True, slots=True)
class ClientRequest:
    """`raw` is the body as it came, apart from compression."""

    http: Request
    ledger: Ledger
    raw: bytes = b""
    body: Json = field(default_factory=dict)

    @classmethod
    async def read(cls, request: Request, ledger: Ledger) -> Self:
        """Refuse a body that could not be recorded. All else is for the provider to judge."""
        raw = await read_json(request)
        return cls(request, ledger, raw, storable(parse_body(raw), "the request"))

    @property
    def parts(self) -> Parts:
        """The parts of the process that serves it."""
        return parts_of(self.ledger)

    def with_fields(self, changes: Json) -> bytes:
        """The body with these fields changed, or removed by None. The rest keep their bytes."""
        if not changes:
            return self.raw
        fields = _split(self.raw) | changes
        return encode({name: value for name, value in fields.items() if value is not None})


def parse_body(raw: bytes) -> Json:
    """Refuses a key that is given twice: the provider might read the value that was not checked."""
    return parse_object(raw, "the body", _parse)


def _parse(raw: bytes | str) -> Any:
    return json.loads(raw if isinstance(raw, str) else raw.decode(), object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        names = sorted(name for name, _ in pairs)
        twice = next(name for name, after in pairwise(names) if name == after)
        raise InvalidInput(f"an object has the duplicate key {twice[:80]!a}")
    return fields
