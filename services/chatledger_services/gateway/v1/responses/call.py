"""One call of the Responses API, from its start to its last event."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from chatledger.domain.deltas import Delta
from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json
from chatledger.domain.wire.responses import labels_in, references_in
from chatledger.errors import LedgerError, TurnEnded
from chatledger.models.answers import AnswerPart
from chatledger.models.errors import ProviderError
from chatledger.models.provider import COMPLETIONS
from chatledger.models.sse import DONE, Frame
from chatledger.turns.intake import DeltaBatch
from chatledger_services.gateway.v1.call import Call
from chatledger_services.gateway.v1.responses.events import own_item_id, usage_of
from chatledger_services.gateway.v1.responses.lookup import stored_responses
from chatledger_services.gateway.v1.responses.stored import event_builder


class ResponseCall(Call):
    """A call to a provider that speaks Responses.

    The ledger ends a stream that the provider could not, and tells one in the background itself.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        body = self.upstream.asked.body
        self.wire: Json = self.send.wire or {}
        self.builder = event_builder(self.turn_id, self.wire, self.send.options)
        self.streams = bool(body.get("stream"))
        self._deltas: list[Delta] = []
        if body.get("background"):
            self.sink = None

    async def start(self) -> None:
        await super().start()
        self.remember([self.turn_id])

    async def frames(self) -> AsyncGenerator[list[Frame]]:
        if self.in_background:
            async with aclosing(self._follow()) as groups:
                async for frames in groups:
                    yield frames
            return
        has_begun = False
        try:
            async with aclosing(super().frames()) as groups:
                async for frames in groups:
                    has_begun = True
                    yield frames
        except LedgerError as error:
            is_told = has_begun or (isinstance(error, TurnEnded) and "compacts" not in self.wire)
            if not (is_told and self.owner.ending and (last := self.ending_frames())):
                raise
            yield last

    async def answer(self) -> AsyncGenerator[DeltaBatch]:
        async with aclosing(super().answer()) as batches:
            async for batch in batches:
                yield batch if self.in_background else self.told(batch)

    async def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[AnswerPart]:
        """A window may hold messages that came by other routes, where nothing checked their ids."""
        await self.upstream.guard(references_in(body), labels_in(body))
        async with aclosing(super().stream(body, retries)) as parts:
            async for part in parts:
                yield part

    def told(self, batch: DeltaBatch) -> DeltaBatch:
        """A part of the answer, with the frames in which the client gets it."""
        self._deltas.append(batch.delta)
        return batch

    def ending_frames(self) -> list[Frame]:
        """The ledger's own last events, unless the provider's have been sent."""
        for delta in self._deltas:
            list(self.builder.feed(delta))
        if not (events := list(self.builder.end(self.ending))):
            return []
        return [*as_frames(events), DONE] if self.streams else [Frame.body(self.builder.response)]

    @property
    def ending(self) -> RecordedEvent:
        """The event that ended the turn."""
        owner, state = self.owner, self.owner.snapshot.state
        if owner.ending is None or state.updated_at is None:
            raise owner.refusal()
        return RecordedEvent.of(owner.ending, state.id, state.version, state.updated_at, "")

    async def _follow(self) -> AsyncGenerator[list[Frame]]:
        if not self.streams:
            yield [Frame.body(self.builder.response | {"status": "queued", "output": []})]
            return
        stored = stored_responses(self.upstream.asked.http)
        events = stored.follow(self.owner.conversation, self.turn_id, self.version)
        async with aclosing(event_stream(events)) as groups:
            async for frames in groups:
                yield frames


class TranslatedCall(ResponseCall):
    """A call to a provider that speaks chat completions alone. The ledger makes every event."""

    async def frames(self) -> AsyncGenerator[list[Frame]]:
        async with aclosing(super().frames()) as groups:
            async for frames in groups:
                yield frames
        if not (self.in_background or self.builder.has_ended):
            yield self._compaction() if "compacts" in self.wire else self.ending_frames()

    def stream(self, body: Json, retries: int | None = None) -> AsyncGenerator[AnswerPart]:
        request = self.upstream.translated(COMPLETIONS, body)
        return self.upstream.provider.answer(request, self.reader, retries)

    def told(self, batch: DeltaBatch) -> DeltaBatch:
        is_told = batch.delta and "compacts" not in self.wire
        events = list(self.builder.feed(batch.delta)) if is_told else []
        return DeltaBatch(batch.delta, as_frames(events) if self.streams else [])

    def _compaction(self) -> list[Frame]:
        """The ledger's own item is only a name for the stored summary."""
        ending, item_id = self.ending, own_item_id("cmp", self.turn_id)
        if not (ending.data["message"] or {}).get("content"):
            raise ProviderError("the model answered with no summary")
        item = {"type": "compaction", "id": item_id, "encrypted_content": item_id}
        if not self.upstream.asked.http.url.path.endswith("/compact"):
            added = as_frames(self.builder.add_whole(item))
            return (added if self.streams else []) + self.ending_frames()
        head = {"id": self.turn_id, "object": "response.compaction"}
        usage, created_at = usage_of(ending.data["usage"] or {}), self.wire["created_at"]
        return [Frame.body(head | {"created_at": created_at, "output": [item], "usage": usage})]


async def event_stream(groups: AsyncGenerator[list[Json]]) -> AsyncGenerator[list[Frame]]:
    """A whole stream of events that the ledger tells itself."""
    async with aclosing(groups):
        async for events in groups:
            yield as_frames(events)
    yield [DONE]


def as_frames(events: Iterable[Json]) -> list[Frame]:
    """Each event under its type."""
    return [Frame.of(event, str(event.get("type"))) for event in events]
