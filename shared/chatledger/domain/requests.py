"""Recording a model request by reference, so that it can be shown again without being stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chatledger.domain.events import ModelRequested, Reference, Source
from chatledger.domain.state import Conversation, Entry
from chatledger.domain.tools import Part
from chatledger.domain.values import Json, clone, digest, sha256

ASSEMBLER = 1
"""Names the rule in `Entry.sent`. A change to that rule needs a new number, and the old rule."""


@dataclass(frozen=True, slots=True)
class Request:
    """A call to a model. `params` is everything in its body but the messages."""

    source: Source
    params: Json
    parts: Sequence[Part]

    @property
    def messages(self) -> list[Json]:
        """The messages, as copies that the caller may change."""
        return messages_of(self.parts)

    @property
    def body(self) -> Json:
        """The body of a chat completions request."""
        return {**self.params, "messages": self.messages}


def messages_of(parts: Iterable[Part]) -> list[Json]:
    """Copies of `parts` as a model gets them."""
    return [clone(part.sent if isinstance(part, Entry) else part) for part in parts]


def recognise(known: Iterable[Entry], messages: Iterable[Json]) -> list[Part]:
    """Put the stored message in the place of each of `messages` that equals one."""
    by_id = {entry.id: entry for entry in known}
    by_digest = {entry.digest: entry for entry in by_id.values()}
    parts: list[Part] = []
    for message in messages:
        hashed = digest(message)
        # Of equal messages, prefer the one that continues a range.
        after = by_id.get(parts[-1].id + 1) if parts and isinstance(parts[-1], Entry) else None
        parts.append(after if after and after.digest == hashed else by_digest.get(hashed, message))
    return parts


def request_hash(digests: Iterable[str]) -> str:
    """The hash of a request, from the hash of its params and then of each message."""
    return sha256(" ".join(digests).encode())


def record(state: Conversation, turn_id: str, request: Request) -> ModelRequested:
    """The event for `request`. A value that the request before it held is given by hash."""
    digests = [digest(request.params)]
    params = digests[0] if digests[0] in state.literals else request.params or None
    references: list[Reference] = []
    for part in request.parts:
        if not isinstance(part, Entry):
            digests.append(digest(part))
            references.append(digests[-1] if digests[-1] in state.literals else part)
            continue
        digests.append(part.digest)
        if references and type(last := references[-1]) is tuple and last[1] == part.id - 1:
            references[-1] = (last[0], part.id)
        else:
            references.append((part.id, part.id))
    model = request.params.get("model")
    return ModelRequested(
        turn_id=turn_id,
        source=request.source,
        assembler=ASSEMBLER,
        sha256=request_hash(digests),
        model=model if isinstance(model, str) else None,
        params=params,
        messages=references,
    )


def literals_of(event: ModelRequested) -> tuple[str, ...]:
    """The hashes of the values in a recorded request that are not stored messages."""
    return tuple(
        value if isinstance(value, str) else digest(value)
        for value in (event.params, *event.messages)
        if isinstance(value, str | dict)
    )
