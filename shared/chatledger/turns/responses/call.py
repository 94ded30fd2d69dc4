"""One call of the Responses API, from its start to its last event."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from chatledger.domain.recorded import RecordedEvent
from chatledger.domain.values import Json
from chatledger.domain.wire.kept import wire_of
from chatledger.errors import LedgerError, TurnEnded
from chatledger.models.errors import ProviderError
from chatledger.models.providers import ChunkSource
from chatledger.models.responses.events import own_item_id, usage_of
from chatledger.models.responses.recording import LAST_EVENTS
from chatledger.turns.driver import ChunkSink, TurnDriver
from chatledger.turns.intake import DeltaBatch
from chatledger.turns.owner import TurnOwner
from chatledger.turns.responses.ids import IssuedIds
from chatledger.turns.responses.stored import (
    PreviousResponse,
    StoredResponse,
    StoredResponses,
    event_builder,
)
from chatledger.views.history.issued_ids import IssuedAt


class RepeatedCall:
    """A `ResponseCall` for the response of an earlier attempt, which never reached the client."""

    def __init__(self, earlier: StoredResponse, stored: StoredResponses) -> None:
        self.turn_id = earlier.turn_id
        self.events = partial(stored.replay, earlier, -1)
        self.result = self.compaction = partial(stored.read, earlier)

    async def start(self) -> None:
        """There is nothing left to ask."""


class ResponseCall:
    """Call `start`, and then read `events`, `result` or `compaction`.

    Unless it runs in the background, a reader that leaves cancels it.
    """

    def __init__(
        self, owner: TurnOwner, source: ChunkSource, ids: IssuedIds, stored: StoredResponses
    ) -> None:
        send = owner.send
        self.turn_id = send.turn_id
        self._owner = owner
        self._source = source
        self._ids = ids
        self._stored = stored
        self._wire: Json = send.wire or {}
        self._builder = event_builder(send.turn_id, self._wire, send.options)
        self._sink = None if self._wire["params"].get("background") else ChunkSink()
        self._driver = TurnDriver(owner, self._answer(), self._sink)

    async def start(self) -> None:
        """Record the question, and ask the model."""
        admission = await self._driver.start()
        self._version = admission.version
        if not self._owner.is_side:
            self._ids.remember([self.turn_id], IssuedAt(self._owner.conversation, self._version))

    async def events(self) -> AsyncGenerator[list[Json]]:
        """The events, each group once the log has it. A failure before the first is raised."""
        last: Json = {}
        if self._sink is not None:
            try:
                while events := await self._sink.get():
                    if (last := events[-1]).get("type") in LAST_EVENTS:
                        with suppress(LedgerError):  # A client may leave at once after this event.
                            await self._sink.get()
                        break
                    yield events
                else:
                    events = list(self._builder.end(self._ending()))
                self._remember(events[-1]["response"].get("id"))
                yield events
                return
            except LedgerError as error:
                is_recorded = self._owner.ending is not None and not self._owner.is_side
                if not (is_recorded and (last or isinstance(error, TurnEnded))):
                    raise
            finally:
                self._driver.disconnect()
        place = self._owner.conversation, self.turn_id, self._version
        async with aclosing(self._stored.follow(*place, last.get("sequence_number", -1))) as rest:
            async for events in rest:
                yield events

    async def result(self) -> Json:
        """The whole response. One in the background is returned as it begins."""
        if self._sink is None:
            return self._builder.response | {"status": "queued", "output": []}
        async with aclosing(self.events()) as groups:
            async for events in groups:
                last = events[-1]
        response: Json = last["response"]
        return response

    async def compaction(self) -> Json:
        """What `compact` answers. The ledger's own item is only a name for the stored summary."""
        response = await self.result()
        ending = self._ending()
        if ending.status != "completed":
            raise self._owner.refusal()
        if not self._wire.get("translated"):
            return response
        if not (ending.data["message"] or {}).get("content"):
            raise ProviderError("the model answered with no summary")
        item_id = own_item_id("cmp", self.turn_id)
        return {
            "id": self.turn_id,
            "object": "response.compaction",
            "created_at": response["created_at"],
            "output": [{"type": "compaction", "id": item_id, "encrypted_content": item_id}],
            "usage": usage_of(ending.data["usage"] or {}),
        }

    async def _answer(self) -> AsyncGenerator[DeltaBatch]:
        owner, ids = self._owner, [self.turn_id]
        translates = self._wire.get("translated") and self._sink is not None
        async with aclosing(owner.ask(self._source, 0 if self._sink else None)) as batches:
            async for batch in batches:
                ids += wire_of(batch.delta.get("other", {})).get("ids", ())
                if ids and not owner.is_side:
                    state = owner.snapshot.state
                    version = state.running.receipt.version if state.running else self._version
                    # The last delta may have come in the commit that made the message.
                    message_id = state.last_id + 1 if state.running else state.last_id
                    self._ids.remember(ids, IssuedAt(owner.conversation, version, message_id))
                    ids = []
                if not translates:
                    yield batch
                elif batch.delta:
                    yield DeltaBatch(batch.delta, list(self._builder.feed(batch.delta)))

    def _remember(self, response_id: object) -> None:
        owner, state = self._owner, self._owner.snapshot.state
        is_stored = self._wire["params"].get("store") is not False and not owner.is_side
        # A cancel from elsewhere may have deleted the response as well.
        ending = owner.ending if owner.ending and owner.ending.type == "turn.completed" else None
        if is_stored and ending and ending.id and isinstance(response_id, str):
            response = PreviousResponse(
                owner.conversation, ending.id, "upstream_state" in self._wire
            )
            self._stored.remember(response_id, response, state.version)

    def _ending(self) -> RecordedEvent:
        owner, state = self._owner, self._owner.snapshot.state
        if owner.ending is None or state.updated_at is None:
            raise owner.refusal()
        return RecordedEvent.of(owner.ending, state.id, state.version, state.updated_at, "")
