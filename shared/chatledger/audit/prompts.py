"""Making a recorded request whole again, and proving it by its hash."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from cachetools import LRUCache

from chatledger.audit.past import LoggedRequest, PastState
from chatledger.domain.events import REDACTED, CallPurpose, ModelRequested, RequestSource
from chatledger.domain.ids import ConversationId
from chatledger.domain.prompt.quotes import (
    Quote,
    QuoteSource,
    quote_from,
    quoted_keys,
    quotes_message,
    with_quotes,
)
from chatledger.domain.prompt.requests import ASSEMBLER, request_hash
from chatledger.domain.prompt.shape import ModelTarget, as_sent, join_messages
from chatledger.domain.prompt.wire import FORMATS, as_items, body_of, respelled
from chatledger.domain.state import Entry, SyntheticMessage
from chatledger.domain.values import Json, clone, digest
from chatledger.errors import InvalidInput, NotFound, Quarantined, UpgradeNeeded
from chatledger.log.log import Log

ERASED = "[erased]"
"""Stands for recalled text whose source has been erased."""

_CACHED_QUOTES = 1000


class RecordedPrompt(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One request to a model. `body` is what was sent, in the shape of its `api`."""

    version: int
    time: datetime
    turn_id: str | None = None
    purpose: CallPurpose | None = None
    source: RequestSource
    body: Json
    verified: bool
    """False if it is `redacted`, or recalled text in it is erased or was changed by the caller."""
    redacted: bool = False
    """True if a redaction has masked text in it, or has taken its hash."""
    api: str | None = None
    """None is chat completions."""
    recalled: list[str] = []
    """The keys of the conversations that it quotes."""

    @property
    def params(self) -> Json:
        """The body without its messages."""
        return {name: v for name, v in self.body.items() if name not in ("messages", "input")}

    @property
    def messages(self) -> list[Json]:
        """What the body says, in the common shape, for people to read."""
        return FORMATS[self.api].to_messages(self.body) if self.api else list(self.body["messages"])


class RequestMismatch(Quarantined):
    """A request, made whole, is not the one whose hash was recorded."""

    code = "request_mismatch"

    def __init__(self, conversation: str, version: int, fault: str) -> None:
        super().__init__(f"the request at version {version} of {conversation} {fault}")


class DanglingReference(Exception):
    """A reference leads nowhere. The argument says what it names."""


class _ErasedQuote(SyntheticMessage, frozen=True):
    """A message that quotes erased text. It has the hash that was recorded for it."""

    recorded: str = ""


class RequestResolver:
    """Resolves the references in one conversation's requests."""

    def __init__(
        self,
        read_quote: Callable[[QuoteSource], Awaitable[Quote | None]],
        past: PastState,
        read_past: Callable[[ConversationId], Awaitable[PastState]],
        absent: str = ERASED,
    ) -> None:
        self._read_past = read_past
        self._latest: tuple[int, list[Entry]] = 0, []
        """The version and the messages of the request last resolved, which the next may repeat."""
        self._read_quote = read_quote
        self._absent = absent
        self._past = past
        self._quotes: LRUCache[QuoteSource, Quote | None] = LRUCache(_CACHED_QUOTES)

    async def prompt(self, asked: LoggedRequest) -> RecordedPrompt:
        """The request as it was made, or `RequestMismatch`."""
        event, (params, parts) = asked.event, await self.prove(asked)
        is_redacted = event.sha256 == REDACTED or bool(event.masked)
        return RecordedPrompt(
            version=asked.version,
            time=asked.time,
            turn_id=event.turn_id,
            purpose=event.purpose,
            source=event.source,
            api=event.api,
            body=clone(body_of(event.api, params, [part.sent for part in parts])),
            verified=not (is_redacted or any(isinstance(part, _ErasedQuote) for part in parts)),
            redacted=is_redacted,
            recalled=sorted(set(quoted_keys([event]))),
        )

    async def prove(self, asked: LoggedRequest) -> tuple[Json, list[Entry]]:
        """The request's params and messages, checked against its hash. It builds no body."""
        event, conversation = asked.event, str(self._past.conversation)
        if event.assembler > ASSEMBLER or event.api not in (None, *FORMATS):
            raise UpgradeNeeded(
                f"upgrade needed: the request at version {asked.version} of {conversation} "
                f"was made by assembler {event.assembler}"
            )
        try:
            params = self._literal(event.params or {})
            if event.borrows:
                parts = await self._borrowed(event.borrows, event)
            else:
                parts = await self._in_order(asked)
        except DanglingReference as dangling:
            fault = f"refers to {dangling}, which the log does not hold"
            raise RequestMismatch(conversation, asked.version, fault) from None
        digests = (
            each.recorded if isinstance(each, _ErasedQuote) else each.digest for each in parts
        )
        if event.sha256 not in (REDACTED, request_hash([digest(params), *digests])):
            raise RequestMismatch(conversation, asked.version, "does not match its recorded hash")
        return params, parts

    async def _borrowed(self, name: str, event: ModelRequested) -> list[Entry]:
        """The messages of a thread's request, whose ranges name those of another conversation."""
        with suppress(NotFound, InvalidInput):
            if (source := ConversationId.parse(name)).root == self._past.conversation.root:
                past = await self._read_past(source)
                lender = RequestResolver(self._read_quote, past, self._read_past, self._absent)
                return await lender._parts(event.messages, event)
        raise DanglingReference("the history of its parent")

    async def _in_order(self, asked: LoggedRequest) -> list[Entry]:
        """A request's messages, after those of each earlier request that it repeats."""
        chain = [asked]
        while (version := _repeats(chain[-1].event)) and version != self._latest[0]:
            if not (version < chain[-1].version and version in self._past.requests):
                raise DanglingReference(f"the request at version {version}")
            chain.append(self._past.requests[version])
        for each in reversed(chain):
            parts = await self._parts(each.event.messages, each.event)
            if each.event.prefix or each is not asked:
                self._latest = each.version, parts
        return parts

    async def _parts(self, references: Iterable[Any], event: ModelRequested) -> list[Entry]:
        parts: list[Entry] = []
        for reference in references:
            match self._literal(reference) if isinstance(reference, str) else reference:
                case [int(first), int(last)]:
                    parts += self._stored(first, last, event)
                case {"role": _} as message:
                    parts.append(SyntheticMessage(0, 0, message))
                case {"quotes": [], "in": dict(inside), "sha256": str(recorded)}:
                    parts.append(_ErasedQuote(0, 0, inside, recorded=recorded))
                case {"quotes": places, "in": dict(inside), "sha256": str(recorded)}:
                    quoted = await self._quoted(places, recorded)
                    message = with_quotes(inside, quoted.sent)
                    parts.append(msgspec.structs.replace(quoted, message=message))
                case {"quotes": places, "sha256": str(recorded)}:
                    parts.append(await self._quoted(places, recorded))
                case {"request": int(version), "span": [int(start), int(end)]} if (
                    version == self._latest[0]
                ):
                    parts += self._latest[1][start:end]
                case {"like": int(number), "outline": items}:
                    parts.append(respelled(self._entries(number, number)[0], items))
                case {"join": [_, *_] as joined, "sha256": str(recorded)}:
                    whole = join_messages(members := await self._parts(joined, event))
                    proven = not any(isinstance(member, _ErasedQuote) for member in members)
                    parts.append(
                        whole if proven else _ErasedQuote(0, 0, whole.sent, recorded=recorded)
                    )
                case _:
                    raise DanglingReference("a malformed message")
        return parts

    def _entries(self, first: int, last: int) -> list[Entry]:
        if not 1 <= first <= last <= len(self._past.tree):
            raise DanglingReference(f"messages {first} to {last}")
        return self._past.tree[first - 1 : last]

    def _stored(self, first: int, last: int, event: ModelRequested) -> list[Entry]:
        stored = self._entries(first, last)
        target = ModelTarget(event.target or "", bool(event.thinking))
        if event.api:
            return [as_items(entry, event.api, target) for entry in stored]
        if event.assembler == 1:
            return stored
        return [as_sent(entry, target) for entry in stored]

    def _literal(self, given: str | Json) -> Json:
        if isinstance(given, dict):
            return given
        if given not in self._past.literals:
            raise DanglingReference(f"the value {given[:43]}")
        return self._past.literals[given]

    async def _quoted(self, given: object, recorded: str) -> Entry:
        try:
            places = msgspec.convert(given, list[QuoteSource])
        except msgspec.ValidationError:
            raise DanglingReference("a malformed quotation") from None
        found = [(place, await self._quote(place)) for place in places]
        message = quotes_message([quote or Quote(place, self._absent) for place, quote in found])
        if all(quote for _, quote in found):
            return SyntheticMessage(0, 0, message)
        return _ErasedQuote(0, 0, message, recorded=recorded)

    async def _quote(self, place: QuoteSource) -> Quote | None:
        """None if its conversation has been erased."""
        if place not in self._quotes:
            self._quotes[place] = await self._read_quote(place)
        return self._quotes[place]


def _repeats(event: ModelRequested) -> int | None:
    """The version of the earlier request whose messages this one repeats."""
    own = (each for each in event.messages if isinstance(each, dict) and "role" not in each)
    return next((each["request"] for each in own if type(each.get("request")) is int), None)


async def read_quote(log: Log, place: QuoteSource) -> Quote | None:
    """A quotation, from its source. None if that has been erased."""
    address, version = log.address_by_key(place.project, place.key), place.version
    if await log.tombstone(address):
        return None
    for commit in [each async for each in log.read_versions(address, version, version)]:
        if commit.is_tombstone:
            return None
        if quote := quote_from(place, commit.events[version - commit.first_version]):
            return quote
    raise DanglingReference(f"version {version} of the conversation with key {place.key}")
