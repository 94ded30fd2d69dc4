"""Searching by meaning. Whatever goes wrong with the embedder, the answer is only shorter."""

import asyncio

from chatledger.recall.embedder import Vector
from chatledger.recall.embedding import Embedding
from chatledger.recall.filling import Filler
from chatledger.recall.index import Index
from chatledger.recall.matches import PassageMatch
from chatledger.recall.pause import Pause
from chatledger.recall.queries import TextId
from chatledger.recall.ranking import NEAREST_PASSAGES
from chatledger.recall.vectors import nearest_in_pgvector
from chatledger.tasks import Tasks
from chatledger.views.store import ViewStore

_QUERY_CHARS = 1000


class Meaning:
    """Finds the passages nearest to a query."""

    def __init__(self, embedding: Embedding, store: ViewStore, tasks: Tasks) -> None:
        self._embedding = embedding
        self._database = store.database
        self._tasks = tasks
        self._filler = Filler(embedding, store, tasks)
        self._pause = Pause("the embedder does not answer, so recall is by full text")
        self._too_slow = Pause("the embedder is too slow for turns, which recall by full text")

    async def nearest(
        self, index: Index, query: str, asker: str, seconds: float
    ) -> list[PassageMatch]:
        """Waits `seconds` at most for the query's vector and for those that the index lacks.

        `asker` is the key of the conversation whose turn asks, if any. It waits for no backlog.
        """
        if self._pause or (asker and self._too_slow) or not index.refs:
            return []
        asking = self._tasks.spawn(self._vector_of(query))
        waited_for: list[asyncio.Task[object]] = [asking]
        if any(text.conversation != asker for text in index.without_vectors):
            fill = self._filler.fill(index)
            waited_for.append(fill.newest if asker else fill.whole)
        try:
            await asyncio.wait(waited_for, timeout=seconds)
        finally:
            late = asking.cancel()
        if late:
            self._too_slow.begin(TimeoutError())
        if late or (vector := asking.result()) is None:
            return []
        found = await self._scan(index, vector, asker)
        return [PassageMatch(index.refs[text], near) for text, near in found if text in index.refs]

    async def _vector_of(self, query: str) -> Vector | None:
        with self._pause.on_outage():
            return (await self._embedding.embedder.embed([query[:_QUERY_CHARS]]))[0]
        return None

    async def _scan(self, index: Index, vector: Vector, asker: str) -> list[tuple[TextId, float]]:
        asked = vector, NEAREST_PASSAGES, asker
        if index.matrix:
            return index.matrix.nearest(*asked)
        key = self._embedding.key
        return await self._database.read(nearest_in_pgvector, key, index.scope_key, *asked)
