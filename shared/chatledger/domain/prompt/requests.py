"""Recording a model request by reference, so that it can be shown again without being stored."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypedDict

from msgspec import Struct

from chatledger.domain.attachments import detached
from chatledger.domain.events import ModelRequested, Reference, RequestSource
from chatledger.domain.placement import count_leading
from chatledger.domain.prompt.shape import AdaptedMessage, JoinedMessage, ModelTarget
from chatledger.domain.prompt.wire import body_of
from chatledger.domain.state import Conversation, Entry, ShortenedMessage, SyntheticMessage
from chatledger.domain.usage import PRICING
from chatledger.domain.values import Json, clone, decode, digest, encode, sha256, storable

ASSEMBLER = 2
"""Names the rules that replay needs as they were. A change to one needs a new number.

Under 1, a stored message is sent as `Entry.sent`. Under 2, it goes through `shape.as_sent`, and
neighbours through `shape.join`. Both use `quotes_message`.
"""
_SHORTEST_PREFIX = 16
_LATEST_ANSWERS = 3
"""A prefix stops before these, since clients move a cache marker among their latest messages."""


class LeftOut(TypedDict):
    """A run of remembered messages that a request lacks."""

    first: int
    last: int
    reason: str


class Request(Struct, frozen=True):
    """A call to a model. `params` is everything in its body but the messages."""

    source: RequestSource
    params: Json
    parts: Sequence[Entry]
    """Its messages."""
    tokens: int | None = None
    anchor: tuple[int, int] | None = None
    target: ModelTarget | None = None
    window: Sequence[Entry] = ()
    """The conversation's own messages in it, before they were arranged."""
    left_out: Sequence[LeftOut] = ()
    api: str | None = None
    """The API whose items its parts hold, unless it is for chat completions."""
    is_resent: bool = False
    """Whether it is a client's own history, most of which the next request will repeat."""

    @property
    def shortened(self) -> list[int]:
        """The ids of the messages that it holds only in part."""
        return [entry.id for entry in self.window if type(entry) is ShortenedMessage]

    @property
    def has_references(self) -> bool:
        """Whether `messages` and `body` lack the data of some attachment."""
        return any(part.attachments for part in self.parts)

    @property
    def messages(self) -> list[Json]:
        """The messages, as copies that the caller may change."""
        return [part.sent.copy() if part.is_flat else clone(part.sent) for part in self.parts]

    @property
    def body(self) -> Json:
        """What is sent."""
        return body_of(self.api, self.params, self.messages)


def params_of(body: Mapping[str, Any]) -> Json:
    """A checked copy of everything in a request's body but its messages."""
    params: Json = storable({k: v for k, v in body.items() if k != "messages"}, "the request")
    return params


def recognise(
    known: Sequence[Entry], messages: Iterable[Json], attachments: dict[str, str] | None = None
) -> list[Entry]:
    """Put the known message in the place of each of `messages` that equals one.

    The others lose their large data, which is added to `attachments`.
    """
    by_id = {entry.id: entry for entry in known if type(entry) in (Entry, AdaptedMessage)}
    by_digest = {entry.digest: entry for entry in known}
    parts: list[Entry] = []
    for message in messages:
        given = SyntheticMessage(0, 0, detached(message, attachments))
        # Of equal messages, prefer the one that continues a range.
        after = by_id.get(parts[-1].id + 1) if parts else None
        same = after if after and after.digest == given.digest else by_digest.get(given.digest)
        if same is None and given.message is not message:  # Format 1 kept the data inside.
            same = by_digest.get(digest(message))
        parts.append(same or given)
    return parts


def request_hash(digests: Iterable[str]) -> str:
    """The hash of a request, from the hash of its params and then of each message."""
    return sha256(" ".join(digests).encode())


def repeated_run(state: Conversation, parts: Sequence[Entry], start: int) -> range:
    """The places from `start` on at which `parts` repeat the prefix of the request before."""
    if prefix := state.prefix:
        end = start + prefix.end - prefix.start
        if request_hash([part.digest for part in parts[start:end]]) == prefix.sha256:
            return range(start, end)
    return range(0)


def record(state: Conversation, request: Request, **fields: Any) -> ModelRequested:
    """The event for `request`. A value that the turn's request before it held is given by hash."""
    params_digest = digest(request.params)
    model = request.params.get("model")
    parts, start = request.parts, count_leading(request.parts) if request.is_resent else 0
    run = repeated_run(state, parts, start) if request.is_resent else range(0)
    references = _references(parts[: run.start], state.literals)
    if run and (prefix := state.prefix):
        span = [prefix.start, prefix.end]
        references.append({"request": prefix.version, "span": span, "sha256": prefix.sha256})
    references += _references(parts[run.stop :], state.literals)
    reshaped = _is_reshaped(parts) or any(
        isinstance(each, dict) and "in" in each and "role" not in each for each in references
    )
    return ModelRequested(
        source=request.source,
        assembler=ASSEMBLER if reshaped else 1,
        sha256=request_hash([params_digest, *[part.digest for part in request.parts]]),
        model=model if isinstance(model, str) else None,
        params=params_digest if params_digest in state.literals else request.params or None,
        messages=references,
        prefix=_prefix(parts, start) if request.is_resent else None,
        tokens=request.tokens,
        anchor=request.anchor,
        target=request.target and request.target.name,
        thinking=(request.target and request.target.thinking) or None,
        left_out=[dict(run) for run in request.left_out] or None,
        shortened=request.shortened or None,
        pricing=PRICING,
        api=request.api,
        **fields,
    )


def _prefix(parts: Sequence[Entry], start: int) -> tuple[int, int, str] | None:
    answers = (at for at in reversed(range(start, len(parts))) if parts[at].role == "assistant")
    end = next(islice(answers, _LATEST_ANSWERS - 1, None), start)
    if end - start < _SHORTEST_PREFIX:
        return None
    return start, end, request_hash([part.digest for part in parts[start:end]])


def _is_reshaped(parts: Sequence[Entry]) -> bool:
    return not {AdaptedMessage, JoinedMessage}.isdisjoint(map(type, parts))


def _references(parts: Sequence[Entry], literals: tuple[str, ...]) -> list[Reference]:
    references: list[Reference] = []
    first = last = -1
    for part in parts:
        if type(part) is Entry or type(part) is AdaptedMessage:
            if part.id == last + 1:
                references[-1] = (first, part.id)
            else:
                first = part.id
                references.append((first, first))
            last = part.id
        elif type(part) is JoinedMessage:
            # As lists, which is how they come back from the log.
            members = decode(encode(_references(part.members, literals)))
            references.append({"join": members, "sha256": part.digest})
            last = -1
        elif isinstance(part, SyntheticMessage):
            references.append(
                part.reference or (part.digest if part.digest in literals else part.sent)
            )
            last = -1
    return references
