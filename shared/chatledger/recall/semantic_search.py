"""Searching by meaning. Whatever goes wrong with the embedder, the answer is only shorter."""

import asyncio
from itertools import islice
from typing import NamedTuple

from chatledger.log.notices import ask_consumer, progress_subject
from chatledger.recall.embedder import Vector
from chatledger.recall.embedding import MESSAGES_AT_ONCE, EmbeddingWorker
from chatledger.recall.index import Index
from chatledger.recall.matrix import VectorMatrix
from chatledger.recall.ranking import NEAREST_PASSAGES, PassageMatch
from chatledger.recall.tables import TextId
from chatledger.recall.vectors import load_vectors, nearest_in_pgvector
from chatledger.recall.view import RECALL
from chatledger.support.circuit_breaker import CircuitBreaker
from chatledger.support.tasks import Tasks
from chatledger.views.runner.store import ViewStore

_TEXTS_AT_ONCE = 400
_ASK_SECONDS = 1
_POLL_SECONDS = 0.5
_QUERY_CHARS = 1000


class Backfill(NamedTuple):
    """Work on one index, which outlasts whoever waits for it."""

    newest: asyncio.Task[None]
    """Ends when the index has the stored vectors, and those of its newest messages."""
    whole: asyncio.Task[None]


class SemanticSearch:
    """Finds the passages nearest to a query, and first gives the index the vectors it lacks."""

    def __init__(self, embedding: EmbeddingWorker, store: ViewStore, tasks: Tasks) -> None:
        self._embedding = embedding
        self._store = store
        self._tasks = tasks
        self._fills: dict[str, Backfill] = {}
        self._down = CircuitBreaker("the embedder does not answer, so recall is by full text")
        self._too_slow = CircuitBreaker(
            "the embedder is too slow for turns, which recall by full text"
        )

    async def nearest(
        self, index: Index, query: str, asker: str, seconds: float
    ) -> list[PassageMatch]:
        """Waits `seconds` at most for the query's vector and for those that the index lacks.

        `asker` is the key of the conversation whose turn asks, if any. It waits for no backlog.
        """
        if self._down.is_open or (asker and self._too_slow.is_open) or not index.refs:
            return []
        asking = self._tasks.spawn(self._vector_of(query))
        waited_for: list[asyncio.Task[object]] = [asking]
        if any(text.conversation != asker for text in index.without_vectors):
            fill = self._fill(index)
            waited_for.append(fill.newest if asker else fill.whole)
        try:
            await asyncio.wait(waited_for, timeout=seconds)
        finally:
            late = asking.cancel()
        if late:
            self._too_slow.trip(TimeoutError())
        if late or (vector := asking.result()) is None:
            return []
        found = await self._scan(index, vector, asker)
        return [PassageMatch(index.refs[text], near) for text, near in found if text in index.refs]

    async def _vector_of(self, query: str) -> Vector | None:
        with self._down.trip_on_outage():
            return (await self._embedding.embedder.embed([query[:_QUERY_CHARS]]))[0]
        return None

    async def _scan(self, index: Index, vector: Vector, asker: str) -> list[tuple[TextId, float]]:
        asked = vector, NEAREST_PASSAGES, asker
        if index.matrix:
            return index.matrix.nearest(*asked)
        key = self._embedding.key
        return await self._store.database.read(nearest_in_pgvector, key, index.scope_key, *asked)

    def _fill(self, index: Index) -> Backfill:
        """The newest messages are embedded here. A backlog is the consumer's, if one runs."""
        if (fill := self._fills.get(index.scope_key)) is None:
            newest = self._tasks.spawn(self._newest(index))
            whole = self._tasks.spawn(self._whole(index, newest))
            whole.add_done_callback(lambda _: self._fills.pop(index.scope_key))
            fill = self._fills[index.scope_key] = Backfill(newest, whole)
        return fill

    async def _newest(self, index: Index) -> None:
        with self._embedding.breaker.trip_on_outage():
            await self._load(index, list(index.without_vectors))
            await self._make_some(index)

    async def _whole(self, index: Index, newest: asyncio.Task[None]) -> None:
        await newest
        with self._embedding.breaker.trip_on_outage():
            while index.without_vectors:
                if not (await self._from_consumer(index) or await self._make_some(index)):
                    return

    async def _from_consumer(self, index: Index) -> bool:
        pointer, _ = await self._store.progress(self._store.views[RECALL])
        subject = progress_subject(pointer.database_id, RECALL, 0)
        if not await ask_consumer(self._store.log.connection, subject, 0, _ASK_SECONDS):
            return False
        await asyncio.sleep(_POLL_SECONDS)
        return await self._load(index, list(index.without_vectors))

    async def _make_some(self, index: Index) -> bool:
        some = dict(islice(reversed(index.without_vectors.items()), MESSAGES_AT_ONCE))
        if not some or self._embedding.breaker.is_open:
            return False
        await self._embedding.embed(list(some.values()))
        await self._load(index, list(some))
        for text in some:  # One that still has no vector has left the view.
            index.without_vectors.pop(text, None)
        return True

    async def _load(self, index: Index, texts: list[TextId]) -> bool:
        """Take in the stored vectors of these texts. Returns whether there were any."""
        any_found = False
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            wanted = set(texts[start : start + _TEXTS_AT_ONCE])
            stored = await self._store.database.read(load_vectors, self._embedding.key, wanted)
            for text, vector in (each for each in stored if each[0] in wanted):
                any_found = True
                index.without_vectors.pop(text, None)
                if vector is not None:
                    index.matrix = index.matrix or VectorMatrix(len(vector))
                    index.matrix.add(text, vector)
        return any_found
